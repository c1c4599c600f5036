"""Lays arrays and frames out as flat buffers, for `crates/python/src/data.rs` to borrow. Rust interprets the values."""

import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import pandas as pd


@dataclass
class Array:
    dtype: str
    shape: tuple[int, ...]
    column_major: bool
    bytes: NDArray[np.uint8]


@dataclass
class Sparse:
    shape: tuple[int, ...]
    indptr: Array
    indices: Array
    data: Array


@dataclass
class Texts:
    codes: Array
    texts: list[str]


@dataclass
class Lists:
    offsets: Array
    missing: Array
    items: "Column"


Column: TypeAlias = Array | Texts | Lists


@dataclass
class Frame:
    rows: int
    columns: list[tuple[str, Column]]


@dataclass
class Tables:
    edges: Frame | Array | None = None
    nodes: Frame | Array | None = None
    features: Frame | Array | None = None
    labels: Frame | Array | None = None


@dataclass
class Ends:
    sources: Array
    targets: Array
    weights: Array | None


@dataclass
class Arrays:
    edges: Ends | Sparse
    features: Array | Sparse | None
    labels: Frame | Array | None
    train_mask: Array | None = None
    val_mask: Array | None = None
    test_mask: Array | None = None


InMemory: TypeAlias = Tables | Arrays


def _is_from(module: str, value: object, *classes: str) -> bool:
    """A library that has not been imported has made no objects, so none need be imported to ask."""
    library = sys.modules.get(module)
    return library is not None and isinstance(value, tuple(getattr(library, name) for name in classes))


def is_pandas(value: object) -> bool:
    return _is_from("pandas", value, "DataFrame", "Series")


def is_sparse(value: object) -> bool:
    return _is_from("scipy.sparse", value, "sparray", "spmatrix")


def to_numpy(values: Any) -> NDArray[Any]:
    return values.numpy(force=True) if _is_from("torch", values, "Tensor") else np.asarray(values)


def array(name: str, values: object) -> Array:
    """Without a copy, if it is contiguous."""
    held = to_numpy(values)
    if held.dtype.kind not in "biuf":
        raise TypeError(f"`{name}` must be an array of numbers, not of {held.dtype}; text goes in pandas frames")
    column_major = held.flags.fnc
    return Array(held.dtype.str, held.shape, column_major, held.ravel("F" if column_major else "C").view(np.uint8))


def sparse(matrix: Any) -> Sparse:
    rows = matrix.tocsr()
    return Sparse(rows.shape, *(array(name, getattr(rows, name)) for name in ("indptr", "indices", "data")))


def frame(table: "pd.DataFrame") -> Frame:
    return Frame(len(table), [(str(name), _column(values)) for name, values in table.items()])


def frame_of_arrays(columns: dict[str, NDArray[Any]]) -> Frame:
    """Needs no pandas."""

    def column(name: str, values: NDArray[Any]) -> Column:
        if values.dtype.kind in "iuf":
            return array(name, values)
        present = np.where(np.equal(values, np.array(None)), "", values) if values.dtype == object else values
        texts, codes = np.unique(present.astype(object if values.dtype.kind == "T" else str), return_inverse=True)
        return Texts(array(name, codes), texts.tolist())

    return Frame(max(map(len, columns.values())), [(name, column(name, values)) for name, values in columns.items()])


def _column(values: "pd.Series[Any]") -> Column:
    from pandas.api.types import infer_dtype, is_list_like

    kind = values.dtype.kind
    if kind == "f":
        is_nullable = not isinstance(values.dtype, np.dtype)
        return array("column", values.to_numpy(np.float64, na_value=np.nan) if is_nullable else values)
    # Other whole numbers go as text, which keeps a large id exact.
    if kind in "iu" and not values.hasnans and (kind == "i" or not (values >= 2**63).any()):
        return array("column", values.to_numpy(np.int64))
    if infer_dtype(values).startswith(("mixed", "unknown")) and any(map(is_list_like, values)):
        return _lists(values)
    codes, distinct = values.factorize()
    return Texts(array("codes", codes), list(map(str, distinct.tolist())))


def _lists(values: "pd.Series[Any]") -> Lists:
    import pandas as pd

    missing = values.isna().to_numpy()
    lengths = np.array([len(cell) if pd.api.types.is_list_like(cell) else 1 for cell in values]) * ~missing
    filled = values[lengths > 0]
    are_vectors = len(filled) > 0 and all(isinstance(cell, np.ndarray) and cell.ndim == 1 for cell in filled)
    items = pd.Series(np.concatenate(filled.tolist())) if are_vectors else filled.explode().infer_objects()
    return Lists(array("offsets", np.append(0, lengths.cumsum())), array("missing", missing), _column(items))
