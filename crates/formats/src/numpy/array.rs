//! A numeric array whose header has been checked against its size, and whose values are read on demand.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use bytemuck::Pod;
use lazygnn_graph::memory::release;
use lazygnn_graph::{Features, Pages, RawFeatures};
use npyz::{DType, NpyHeader, Order};
use rayon::prelude::*;

use super::scalar::{Refused, Scalar};
use super::source::Source;
use crate::error::{Error, Origin, Result};
use crate::limits;
use crate::number::{Element, refusal};
use crate::parts::{check_feature_shape, zeroed_features};

/// Small enough that a block is still in the cache when it is converted.
const BLOCK_BYTES: usize = 256 << 10;
/// Column-major arrays are turned this many columns at a time: one cache line of each row.
const BAND_COLUMNS: usize = 16;
/// The header's parser recurses and backtracks on brackets, of which a plain array has two.
const MAX_BRACKETS: usize = 8;

pub struct Header {
    pub dtype: DType,
    pub shape: Vec<u64>,
    pub order: Order,
    /// The bytes ahead of the values.
    pub len: usize,
}

impl Header {
    pub fn read(source: &Source) -> Result<Self> {
        let front = source.front(limits::NPY_HEADER_BYTES)?;
        let (text_start, text_len) = match *front.strip_prefix(b"\x93NUMPY").unwrap_or_default() {
            [1, _, a, b, ..] => (10, u16::from_le_bytes([a, b]) as usize),
            [_, _, a, b, c, d, ..] => (12, u32::from_le_bytes([a, b, c, d]) as usize),
            _ => return Err(source.origin.invalid("is not a NumPy array")),
        };
        let len = text_start + text_len;
        let text = front.get(text_start..len).ok_or_else(|| source.origin.invalid("has a cut or overlong header"))?;
        if text.iter().filter(|byte| b"([{".contains(byte)).count() > MAX_BRACKETS {
            return Err(source.origin.invalid("is not a plain array of numbers"));
        }
        let header = NpyHeader::from_reader(&front[..len])
            .map_err(|cause| source.origin.invalid(format!("has a malformed header: {cause}")))?;
        Ok(Self { dtype: header.dtype(), shape: header.shape().to_vec(), order: header.order(), len })
    }
}

/// A vector counts as one column, and a lone value as one row of it.
pub struct Array {
    pub rows: usize,
    pub columns: usize,
    scalar: Scalar,
    column_major: bool,
    header_len: usize,
    source: Source,
}

impl Array {
    pub fn open(path: &Path) -> Result<Self> {
        Self::from_npy(Source::file(path.to_owned())?)
    }

    pub(super) fn from_npy(source: Source) -> Result<Self> {
        Self::new(Header::read(&source)?, source)
    }

    pub(super) fn new(header: Header, source: Source) -> Result<Self> {
        let origin = &source.origin;
        let scalar = if let DType::Plain(dtype) = &header.dtype { Scalar::new(dtype) } else { None };
        let scalar =
            scalar.ok_or_else(|| origin.invalid(format!("holds {}, not plain numbers", header.dtype.descr())))?;
        let (rows, columns) = match header.shape[..] {
            [] => (1, 1),
            [rows] => (rows, 1),
            [rows, columns] => (rows, columns),
            _ => return Err(origin.invalid(format!("has shape {:?}: more than two dimensions", header.shape))),
        };
        let held = source.len - header.len as u64;
        if rows.checked_mul(columns).and_then(|values| values.checked_mul(scalar.size() as u64)) != Some(held) {
            let (shape, size) = (&header.shape, scalar.size());
            return Err(origin.invalid(format!(
                "is cut short or damaged: its header claims shape {shape:?} of {size}-byte values, but {held} bytes follow"
            )));
        }
        // An empty array's other dimension is backed by no bytes, so nothing may be sized by it.
        let (rows, columns) = if columns == 0 { (0, 0) } else { (rows as usize, columns as usize) };
        let column_major = header.order == Order::Fortran && rows > 1 && columns > 1;
        Ok(Self { rows, columns, scalar, column_major, header_len: header.len, source })
    }

    pub fn origin(&self) -> &Origin {
        &self.source.origin
    }

    pub fn len(&self) -> usize {
        self.rows * self.columns
    }

    /// Every value, row by row.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        self.origin().check_memory::<T>(self.rows, self.columns)?;
        let mut values = vec![T::default(); self.len()];
        self.read_rows(&mut values, self.columns).map(|()| values)
    }

    /// As [`Self::to_vec`], for large arrays. They may end up on disk.
    pub fn to_pages<T: Element + Pod>(&self) -> Result<Pages<T>> {
        let mut values = Pages::bulk(self.len())?;
        self.read_rows(&mut values, self.columns).map(|()| values)
    }

    /// The number of nodes, for an array that holds their features.
    pub fn feature_rows(&self) -> Result<usize> {
        check_feature_shape(self.origin(), self.rows, self.columns).map(|()| self.rows)
    }

    pub fn to_raw_features(&self) -> Result<RawFeatures> {
        let mut features = zeroed_features(self.origin(), self.rows, self.columns)?;
        let stride = features.stride();
        self.read_rows(features.values_mut(), stride).map(|()| RawFeatures::Matrix(Features::Dense(features)))
    }

    pub fn has_zero(&self) -> Result<bool> {
        let found = AtomicBool::new(false);
        let blocks = vec![(); (self.len() * self.scalar.size()).div_ceil(BLOCK_BYTES)];
        self.source.scatter(self.header_len, BLOCK_BYTES, blocks, |_, bytes, ()| {
            let mut set = vec![false; bytes.len() / self.scalar.size()];
            let decoded = self.scalar.decode(bytes, &mut set).is_ok();
            found.fetch_or(!set.iter().fold(decoded, |all, &set| all & set), Ordering::Relaxed);
            Ok(())
        })?;
        Ok(found.into_inner())
    }

    /// Writes row `r` at `out[r * stride..]`.
    fn read_rows<T: Element>(&self, out: &mut [T], stride: usize) -> Result<()> {
        if out.is_empty() {
            return Ok(());
        }
        if self.column_major {
            return self.read_columns(out, stride);
        }
        let size = self.scalar.size();
        // Unpadded rows are one run, which may be cut anywhere.
        let (run, run_stride) =
            if stride == self.columns { (BLOCK_BYTES / size, BLOCK_BYTES / size) } else { (self.columns, stride) };
        let runs = (BLOCK_BYTES / (run * size)).max(1);
        let sinks = out.chunks_mut(runs * run_stride).collect();
        self.source.scatter(self.header_len, runs * run * size, sinks, |block, bytes, out| {
            for (index, (bytes, out)) in bytes.chunks_mut(run * size).zip(out.chunks_mut(run_stride)).enumerate() {
                let first = (block * runs + index) * run;
                self.scalar.decode(bytes, out).map_err(|refused| self.refuse::<T>(first, refused))?;
            }
            release(out);
            Ok(())
        })
    }

    fn read_columns<T: Element>(&self, out: &mut [T], stride: usize) -> Result<()> {
        let mut band = Vec::new();
        self.source.stream(self.header_len, BAND_COLUMNS * self.rows * self.scalar.size(), |block, bytes| {
            let first_column = block * BAND_COLUMNS;
            band.resize(bytes.len() / self.scalar.size(), T::default());
            self.scalar
                .decode(bytes, &mut band)
                .map_err(|refused| self.refuse::<T>(first_column * self.rows, refused))?;
            let piece_rows = BLOCK_BYTES.div_ceil(stride * size_of::<T>());
            out.par_chunks_mut(piece_rows * stride).enumerate().for_each(|(piece, out)| {
                for (out, row) in out.chunks_mut(stride).zip(piece * piece_rows..) {
                    let values = band[row..].iter().step_by(self.rows);
                    out[first_column..].iter_mut().zip(values).for_each(|(slot, &value)| *slot = value);
                }
                release(out);
            });
            Ok(())
        })
    }

    /// `first` is the place, in the file's order, of the run that held the value.
    fn refuse<T: Element>(&self, first: usize, refused: Refused) -> Error {
        let place = first + refused.place;
        let (row, column) = if self.column_major {
            (place % self.rows, place / self.rows)
        } else {
            (place / self.columns, place % self.columns)
        };
        self.origin().invalid(refusal::<T>(row, column, refused.value))
    }
}
