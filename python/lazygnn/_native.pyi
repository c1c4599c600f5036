from collections.abc import Callable, Sequence
from typing import TypeAlias, final

from _typeshed import StrPath

from ._buffers import InMemory

__all__ = ["Model", "__version__", "also_search_for_nvrtc", "train"]
__version__: str

_NodeRows: TypeAlias = tuple[list[int] | list[str] | None, bytearray, int]

@final
class Model:
    def __new__(cls, path: StrPath) -> Model: ...
    @property
    def classes(self) -> list[int] | list[str]: ...
    @property
    def multi_label(self) -> bool: ...
    def save(self, path: StrPath) -> None: ...
    def probabilities(self, data: InMemory | None, keywords: str) -> _NodeRows: ...
    def embeddings(self, data: InMemory | None, keywords: str) -> _NodeRows: ...
    def evaluate(self, data: InMemory | None, keywords: str) -> str: ...

def train(
    data: InMemory | None,
    keywords: str,
    config: StrPath | None,
    on_progress: Callable[[int, int, float, float | None, float | None], object] | None,
) -> tuple[Model, str]: ...
def also_search_for_nvrtc(folders: Sequence[StrPath]) -> None: ...
