"""Sorts a call's arguments into data that lies in memory, and options."""

import json
import os
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import numpy as np

from . import _buffers
from ._buffers import Arrays, Ends, InMemory, Tables, is_pandas, is_sparse, to_numpy

if TYPE_CHECKING:
    import pandas as pd

TABLES = ("edges", "nodes", "features", "labels")
MASKS = ("train_mask", "val_mask", "test_mask")
ARRAYS_ONLY = ("edge_weight", *MASKS)


class PygData(Protocol):
    @property
    def edge_index(self) -> Any: ...


class Shaped(Protocol):
    @property
    def shape(self) -> Any: ...


StrPath: TypeAlias = str | os.PathLike[str]
Data: TypeAlias = StrPath | PygData | Shaped | tuple[Any, Any] | tuple[Any, Any, Any]


def separate(data: Data | None, keywords: dict[str, Any]) -> tuple[InMemory | None, str]:
    """The data that lies in memory, if any does, and all else as a JSON object."""
    options = _parts_of(data) | {name: value for name, value in keywords.items() if value is not None}
    held = {name: options.pop(name) for name in (*TABLES, *ARRAYS_ONLY) if not _is_path(options.get(name, ""))}
    in_memory: InMemory | None = None
    if held and "data" in options:
        raise TypeError(f"`data` names a data set, so `{next(iter(held))}` cannot come from memory")
    if held and "edges" not in held | options:
        raise TypeError("the data has no `edges`")
    is_tabular = "nodes" in held or is_pandas(held.get("edges")) or is_pandas(held.get("features"))
    if held:
        in_memory = _tables(held) if is_tabular or options.keys() & TABLES else _arrays(held)
    # A misspelt keyword is refused even if its value is None.
    options = dict.fromkeys(keywords.keys() - ARRAYS_ONLY) | options
    return in_memory, json.dumps(options, default=_plain, allow_nan=False)


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _plain(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"an option cannot be of type {type(value).__name__}")


def _parts_of(data: Any) -> dict[str, Any]:
    parts: dict[str, Any]
    match data:
        case None:
            parts = {}
        case str() | os.PathLike():
            parts = {"data": data}
        case (edges, nodes) if is_pandas(nodes) or _is_path(nodes):
            parts = {"edges": edges, "nodes": nodes}
        case (edges, features):
            parts = {"edges": edges, "features": features}
        case (edges, features, labels):
            parts = {"edges": edges, "features": features, "labels": labels}
        case _ if hasattr(data, "shape"):
            parts = {"edges": data}
        case _ if getattr(data, "edge_index", None) is not None:
            parts = {name: getattr(data, name, None) for name in ARRAYS_ONLY}
            # Labels say how many nodes there are, which the edges alone may not.
            labels = np.full(data.num_nodes, -1) if data.y is None else data.y
            parts |= {"edges": data.edge_index.T, "features": data.x, "labels": labels}
        case _:
            raise TypeError(
                "`data` must be a path, a data set's name, a PyG Data with an edge_index, (edges, nodes) or "
                f"(edges, features, labels), not this {type(data).__name__}"
            )
    return {name: part for name, part in parts.items() if part is not None}


def _tables(held: dict[str, Any]) -> Tables:
    for name, part in held.items():
        if name in ARRAYS_ONLY:
            raise TypeError(f"`{name}` goes with arrays; tables have `weight` and `split` columns instead")
        if is_sparse(part):
            raise TypeError(f"`{name}` is a sparse matrix, which goes with arrays and not with tables")
    return Tables(**{name: _table(name, part) for name, part in held.items()})


def _table(name: str, part: Any) -> _buffers.Frame | _buffers.Array:
    if is_pandas(part):
        return _buffers.frame(_with_index(name, part.to_frame("label") if part.ndim == 1 else part))
    if name == "edges":
        return _buffers.frame_of_arrays(dict(zip(("source", "target"), _ends(part), strict=True)))
    values = to_numpy(part)
    if name == "labels" and values.ndim == 1 and values.dtype.kind in "OUST":
        return _buffers.frame_of_arrays({"label": values})
    return _buffers.array(name, values)


def _with_index(name: str, frame: "pd.DataFrame") -> "pd.DataFrame":
    """An index that says more than the row number becomes a column, as it does in a Parquet file."""
    is_named = any(level is not None for level in frame.index.names)
    if name == "edges" or (not is_named and np.array_equal(frame.index, np.arange(len(frame)))):
        return frame
    if is_named:
        return frame.reset_index(drop=all(level in frame.columns for level in frame.index.names))
    if name == "nodes":
        return frame.reset_index(names=[""] * frame.index.nlevels, allow_duplicates=True)
    if "id" in frame.columns:
        return frame
    raise ValueError(
        f"the index of `{name}` may or may not hold node ids; use .rename_axis('id') if it does, "
        "and .reset_index(drop=True) if the rows are in the nodes' order"
    )


def _arrays(held: dict[str, Any]) -> Arrays:
    edges, features, labels, weights = (held.get(name) for name in ("edges", "features", "labels", "edge_weight"))
    if is_sparse(edges) and weights is not None:
        raise TypeError("`edge_weight` goes with a list of edges, not with an adjacency matrix")
    if features is not None:
        features = _buffers.sparse(features) if is_sparse(features) else _buffers.array("features", features)
    if is_sparse(edges):
        edges = _buffers.sparse(edges)
    else:
        sources, targets = (_buffers.array("edges", ends) for ends in _ends(edges))
        edges = Ends(sources, targets, None if weights is None else _buffers.array("edge_weight", weights))
    masks = {name: _mask(name, held[name]) for name in MASKS if name in held}
    return Arrays(edges, features, None if labels is None else _table("labels", labels), **masks)


def _ends(edges: object) -> np.ndarray:
    """The sources in one row and the targets in another. A 2 x 2 array has a row for each edge, as in a file."""
    pairs = to_numpy(edges)
    if pairs.ndim != 2 or 2 not in pairs.shape:
        raise ValueError(
            f"`edges` has shape {pairs.shape}, not (E, 2) or (2, E); give an adjacency matrix as a SciPy sparse one"
        )
    return pairs.T if pairs.shape[1] == 2 else pairs


def _mask(name: str, mask: object) -> _buffers.Array:
    flags = to_numpy(mask)
    if flags.dtype != bool:
        raise TypeError(f"`{name}` must hold a boolean for each node, not {flags.dtype}")
    # PyG gives several splits as columns.
    return _buffers.array(name, flags[:, 0] if flags.ndim == 2 else flags)
