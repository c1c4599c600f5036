//! NumPy arrays and SciPy matrices that lie in a caller's memory.

use std::ops::Range;
use std::sync::Arc;

use npyz::{DType, Order, TypeStr};

use super::array::Header;
use super::source::Source;
use super::sparse::Layout;
use super::{Array, SparseMatrix};
use crate::error::{Origin, Result};
use crate::number::Element;

pub type SharedBytes = Arc<dyn AsRef<[u8]> + Send + Sync>;

/// A contiguous array, described as in the header of an `.npy` file.
#[derive(Clone)]
pub struct ArrayView {
    /// Such as `<f4`.
    pub dtype: String,
    pub shape: Vec<u64>,
    pub column_major: bool,
    pub bytes: SharedBytes,
}

/// A matrix in SciPy's compressed sparse row format.
#[derive(Clone)]
pub struct SparseView {
    pub shape: Vec<u64>,
    pub indptr: ArrayView,
    pub indices: ArrayView,
    pub data: ArrayView,
}

impl ArrayView {
    pub(crate) fn open(&self, origin: Origin) -> Result<Array> {
        let dtype = self.dtype.parse::<TypeStr>().map_err(|cause| origin.invalid(cause))?;
        let order = if self.column_major { Order::Fortran } else { Order::C };
        let header = Header { dtype: DType::Plain(dtype), shape: self.shape.clone(), order, len: 0 };
        Array::new(header, Source::shared(origin, self.bytes.clone()))
    }

    pub(crate) fn rows(&self) -> usize {
        self.shape.first().map_or(0, |&rows| rows as usize)
    }

    /// Some values of a vector.
    pub(crate) fn values<T: Element>(&self, origin: &Origin, range: Range<usize>) -> Result<Vec<T>> {
        let bytes = (*self.bytes).as_ref();
        let size = bytes.len() / self.rows().max(1);
        let part = bytes.get(range.start * size..range.end * size).ok_or_else(|| origin.invalid("is cut short"))?;
        let part = Self { shape: vec![range.len() as u64], bytes: Arc::new(part.to_vec()), ..self.clone() };
        part.open(origin.clone())?.to_vec()
    }
}

impl SparseView {
    pub(crate) fn open(&self, origin: Origin) -> Result<SparseMatrix> {
        let (offsets, columns) = (self.indptr.open(origin.part("indptr"))?, self.indices.open(origin.part("indices"))?);
        let values = self.data.open(origin.part("data"))?;
        SparseMatrix::new(origin, &self.shape, Layout::Rows { offsets, columns }, values)
    }
}
