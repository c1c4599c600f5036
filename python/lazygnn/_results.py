"""What training and a model report."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import pandas as pd


class Progress(NamedTuple):
    """Where a run stands. `seconds` counts training and validation so far."""

    step: int
    steps: int
    seconds: float
    loss: float | None
    val_f1: float | None


class Embeddings(NamedTuple):
    """The last hidden layer: row `i` of `vectors` belongs to the node `ids[i]`."""

    ids: NDArray[Any]
    vectors: NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Predictions:
    """`probabilities[i, j]` is the probability that the node `ids[i]` has the class `classes[j]`."""

    ids: NDArray[Any]
    probabilities: NDArray[np.float32]
    classes: NDArray[Any]
    multi_label: bool

    @property
    def labels(self) -> NDArray[Any]:
        """Each node's most probable class. For multi-label data, a boolean matrix: which probabilities pass 0.5."""
        return self.probabilities > 0.5 if self.multi_label else self.classes[self.probabilities.argmax(axis=1)]

    def to_frame(self) -> "pd.DataFrame":
        """The columns `id`, `label` and `p_CLASS`. A multi-label cell is a list of classes."""
        import pandas as pd

        frame = pd.DataFrame(self.probabilities, columns=[f"p_{name}" for name in self.classes])
        labels = [self.classes[row].tolist() for row in self.labels] if self.multi_label else self.labels
        return pd.concat([pd.DataFrame({"id": self.ids, "label": labels}), frame], axis=1)
