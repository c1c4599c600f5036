"""Training, and using a trained model."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arguments import Data, StrPath, separate
from ._results import Embeddings, Predictions, Progress


class Model:
    """A trained network, with what it learnt of its input columns. `train` and `load` make one.

    `predict`, `embed` and `evaluate` take data in the same forms as `train`, with the data and hardware options.
    Without data they use the training data.
    """

    summary: dict[str, Any] | None
    """The run's scores and timings, as in `summary.json`. A model file on its own has none."""

    def __init__(self, native: _native.Model, summary: dict[str, Any] | None) -> None:
        self._native = native
        self.summary = summary

    @property
    def classes(self) -> NDArray[Any]:
        """The class of each column of the probabilities."""
        return _names(self._native.classes)

    def predict(self, data: Data | None = None, **options: Any) -> Predictions:
        """Every node's label and class probabilities."""
        ids, probabilities = _node_rows(*self._native.probabilities(*separate(data, options)))
        return Predictions(ids, probabilities, self.classes, self._native.multi_label)

    def embed(self, data: Data | None = None, **options: Any) -> Embeddings:
        """Every node's last hidden layer."""
        return Embeddings(*_node_rows(*self._native.embeddings(*separate(data, options))))

    def evaluate(self, data: Data | None = None, **options: Any) -> dict[str, Any]:
        """`class_names`, and the scores of `train`, `val` and `test`: None for a part without nodes."""
        return json.loads(self._native.evaluate(*separate(data, options)))

    def save(self, path: StrPath) -> None:
        """Write or replace one safetensors file, which `load` and the `lazygnn` command open."""
        self._native.save(path)

    def __repr__(self) -> str:
        score = (self.summary or {}).get("test_f1")
        return f"<lazygnn.Model: {len(self.classes)} classes{'' if score is None else f', test F1 {score:.4f}'}>"


def train(
    data: Data | None = None,
    *,
    config: StrPath | None = None,
    progress: Callable[[Progress], object] | None = None,
    **options: Any,
) -> Model:
    """Train a model, and score it.

    Args:
        data: A path, a data set's name such as "demo" or "cora", a PyG `Data`, `(edges, nodes)` as pandas frames, or
            `(edges, features, labels)` as NumPy, SciPy or torch arrays. The parts may be keywords instead: `edges`,
            `nodes`, `features` and `labels`, and with arrays `edge_weight`, `train_mask`, `val_mask` and `test_mask`.
            A frame or array on its own is the edges.
        config: A TOML file of options. Keywords win over it.
        progress: Called about ten times a second. An exception that it raises stops the run, as Ctrl-C does.
        **options: The flags of `lazygnn train`, with underscores: `model="sage"`, `fanout=[10, 5]`. A run folder is
            kept only with `out` or `resume`.

    Raises:
        TypeError: For an unknown keyword, or data of another kind.
        ValueError: For options or data that cannot work.
        KeyboardInterrupt: On Ctrl-C, once a checkpoint has been written.
    """
    report = None if progress is None else lambda *fields: progress(Progress(*fields))
    native, summary = _native.train(*separate(data, options), config, report)
    return Model(native, json.loads(summary))


def load(path: StrPath) -> Model:
    """Open a run folder, or a file from `Model.save`."""
    os.stat(path)  # For the usual FileNotFoundError.
    summary = Path(path, "summary.json")
    return Model(_native.Model(path), json.loads(summary.read_bytes()) if summary.exists() else None)


def _names(names: list[int] | list[str]) -> NDArray[Any]:
    return np.array(names, dtype=np.int64 if isinstance(names[0], int) else object)


def _node_rows(
    ids: list[int] | list[str] | None, values: bytearray, width: int
) -> tuple[NDArray[Any], NDArray[np.float32]]:
    rows = np.frombuffer(values, np.float32).reshape(-1, width)
    return np.arange(len(rows)) if ids is None else _names(ids), rows
