//! Borrows the arrays and frames that `lazygnn/_buffers.py` lays out. The fields' names are those of its classes.

use std::sync::Arc;

use lazygnn_formats::{
    ArrayView, EdgeArrays, FeatureArrays, Frame, FrameColumn, InMemory, MemoryArrays, MemoryTable, MemoryTables,
    SparseView,
};
use pyo3::buffer::PyBuffer;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

type Object<'py> = Bound<'py, PyAny>;

pub fn in_memory(data: &Object<'_>) -> PyResult<InMemory> {
    let table = |name| optional(data, name, table);
    if !data.hasattr("train_mask")? {
        let (edges, nodes, features, labels) = (table("edges")?, table("nodes")?, table("features")?, table("labels")?);
        return Ok(InMemory::Tables(Box::new(MemoryTables { edges, nodes, features, labels })));
    }
    let mask = |name| optional(data, name, array);
    Ok(InMemory::Arrays(Box::new(MemoryArrays {
        edges: edges(&data.getattr("edges")?)?,
        features: optional(data, "features", features)?,
        labels: table("labels")?,
        masks: [mask("train_mask")?, mask("val_mask")?, mask("test_mask")?],
    })))
}

fn optional<T>(owner: &Object<'_>, name: &str, read: fn(&Object<'_>) -> PyResult<T>) -> PyResult<Option<T>> {
    Some(owner.getattr(name)?).filter(|field| !field.is_none()).as_ref().map(read).transpose()
}

fn edges(edges: &Object<'_>) -> PyResult<EdgeArrays> {
    if edges.hasattr("indptr")? {
        return sparse(edges).map(EdgeArrays::Adjacency);
    }
    let (sources, targets) = (array_in(edges, "sources")?, array_in(edges, "targets")?);
    Ok(EdgeArrays::Ends { sources, targets, weights: optional(edges, "weights", array)? })
}

fn features(matrix: &Object<'_>) -> PyResult<FeatureArrays> {
    if matrix.hasattr("indptr")? {
        sparse(matrix).map(FeatureArrays::Sparse)
    } else {
        array(matrix).map(FeatureArrays::Dense)
    }
}

fn table(table: &Object<'_>) -> PyResult<MemoryTable> {
    if !table.hasattr("columns")? {
        return array(table).map(MemoryTable::Array);
    }
    let columns: Vec<(String, Object<'_>)> = table.getattr("columns")?.extract()?;
    let columns = columns.into_iter().map(|(name, values)| Ok((name, column(&values)?))).collect::<PyResult<_>>()?;
    Ok(MemoryTable::Frame(Arc::new(Frame { rows: table.getattr("rows")?.extract()?, columns })))
}

fn column(values: &Object<'_>) -> PyResult<FrameColumn> {
    Ok(if values.hasattr("texts")? {
        FrameColumn::Texts { codes: array_in(values, "codes")?, texts: values.getattr("texts")?.extract()? }
    } else if values.hasattr("items")? {
        let items = Box::new(column(&values.getattr("items")?)?);
        FrameColumn::Lists { offsets: array_in(values, "offsets")?, missing: array_in(values, "missing")?, items }
    } else {
        FrameColumn::Numbers(array(values)?)
    })
}

fn sparse(matrix: &Object<'_>) -> PyResult<SparseView> {
    Ok(SparseView {
        shape: matrix.getattr("shape")?.extract()?,
        indptr: array_in(matrix, "indptr")?,
        indices: array_in(matrix, "indices")?,
        data: array_in(matrix, "data")?,
    })
}

fn array_in(owner: &Object<'_>, name: &str) -> PyResult<ArrayView> {
    array(&owner.getattr(name)?)
}

fn array(array: &Object<'_>) -> PyResult<ArrayView> {
    let buffer = PyBuffer::get(&array.getattr("bytes")?)?;
    if !buffer.is_c_contiguous() {
        return Err(PyValueError::new_err("the array's bytes are not contiguous"));
    }
    Ok(ArrayView {
        dtype: array.getattr("dtype")?.extract()?,
        shape: array.getattr("shape")?.extract()?,
        column_major: array.getattr("column_major")?.extract()?,
        bytes: Arc::new(ContiguousBytes(buffer)),
    })
}

struct ContiguousBytes(PyBuffer<u8>);

impl AsRef<[u8]> for ContiguousBytes {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: an exporter keeps its bytes in place while a buffer is held. As with any NumPy operation that
        // releases the GIL, the user must not write to the array from another thread meanwhile.
        self.0.as_slice_ptr().map_or(&[], |bytes| unsafe { bytes.as_ref() })
    }
}
