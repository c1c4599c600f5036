"""Train graph neural networks on large graphs, fast.

>>> import lazygnn
>>> model = lazygnn.train("demo")
>>> labels = model.predict().labels
"""

import sys as _sys
from pathlib import Path as _Path

from . import _native
from ._model import Model, load, train
from ._native import __version__
from ._results import Embeddings, Predictions, Progress

__all__ = ["Embeddings", "Model", "Predictions", "Progress", "__version__", "load", "train"]

# Where NVIDIA's wheels for CUDA 13 and CUDA 12 put the library.
_native.also_search_for_nvrtc([_Path(root, "nvidia", wheel) for wheel in ("cu13", "cuda_nvrtc") for root in _sys.path])
