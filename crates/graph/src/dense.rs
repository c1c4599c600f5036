//! A dense row of features for each node, in memory or on disk.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use half::bf16;
use rayon::prelude::*;

use crate::memory::{self, NoRoom};
use crate::{NodeId, Pages};

/// The width that holds `width` values in whole 16-byte units, in f32 and in bf16.
pub fn padded(width: usize) -> usize {
    width.next_multiple_of(8)
}

/// Row-major, with each row filled out to [`padded`] with zeros.
#[derive(Clone)]
pub struct DenseFeatures {
    rows: usize,
    width: usize,
    values: Values,
    /// What is still to be done to each row as it is read.
    scaling: Option<Scaling>,
}

type Scaling = Arc<dyn Fn(&mut [f32]) + Send + Sync>;

#[derive(Clone)]
enum Values {
    F32(Pages<f32>),
    Bf16(Pages<bf16>),
}

impl DenseFeatures {
    /// In memory if the limit leaves room.
    pub fn zeroed(rows: usize, width: usize) -> Result<Self, NoRoom> {
        let values = Values::F32(Pages::bulk(rows.saturating_mul(padded(width)))?);
        Ok(Self { rows, width, values, scaling: None })
    }

    /// `None` unless `values` holds `rows` padded rows.
    pub fn from_padded(rows: usize, width: usize, values: Pages<f32>) -> Option<Self> {
        Self::holding(rows, width, values.len(), Values::F32(values))
    }

    /// As [`Self::from_padded`].
    pub fn from_padded_bf16(rows: usize, width: usize, values: Pages<bf16>) -> Option<Self> {
        Self::holding(rows, width, values.len(), Values::Bf16(values))
    }

    fn holding(rows: usize, width: usize, len: usize, values: Values) -> Option<Self> {
        (rows.checked_mul(padded(width)) == Some(len)).then_some(Self { rows, width, values, scaling: None })
    }

    pub fn from_fn(rows: usize, width: usize, value: impl Fn(usize, usize) -> f32 + Sync) -> Result<Self, NoRoom> {
        let mut features = Self::zeroed(rows, width)?;
        features.each_row(|node, row| (0..width).for_each(|column| row[column] = value(node.index(), column)));
        Ok(features)
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub fn stride(&self) -> usize {
        padded(self.width)
    }

    /// Every row with its padding, if they are in memory and ready for use. Otherwise they have to be read.
    pub fn in_memory(&self) -> Option<&[f32]> {
        match &self.values {
            Values::F32(values) if !values.is_on_disk() => Some(values),
            _ => None,
        }
    }

    pub fn resident_bytes(&self) -> usize {
        match &self.values {
            Values::F32(values) => values.resident_bytes(),
            Values::Bf16(values) => values.resident_bytes(),
        }
    }

    /// What reading a row takes from the disk, if that is where they are.
    pub fn disk_row_bytes(&self) -> Option<usize> {
        match &self.values {
            Values::F32(values) => values.is_on_disk().then_some(4 * self.stride()),
            Values::Bf16(values) => values.is_on_disk().then_some(2 * self.stride()),
        }
    }

    pub fn row(&self, node: NodeId) -> Cow<'_, [f32]> {
        let Some(values) = self.in_memory() else {
            let mut row = self.read_range(node.index()..node.index() + 1).into_owned();
            row.truncate(self.width);
            return row.into();
        };
        values[node.index() * self.stride()..][..self.width].into()
    }

    /// Fills `out` with the padded `rows`.
    pub fn read(&self, rows: impl Iterator<Item = usize> + Clone, out: &mut [f32]) {
        let stride = self.stride();
        match &self.values {
            Values::F32(values) => values.read_rows(rows.map(|row| row * stride), stride, out),
            Values::Bf16(values) => {
                let mut narrow = bytemuck::zeroed_vec(out.len());
                values.read_rows(rows.map(|row| row * stride), stride, &mut narrow);
                let widen = |value: bf16| f32::from_bits(u32::from(value.to_bits()) << 16);
                out.iter_mut().zip(narrow).for_each(|(out, value)| *out = widen(value));
            }
        }
        if let Some(scale) = &self.scaling {
            out.chunks_mut(stride).for_each(|row| scale(&mut row[..self.width]));
        }
    }

    /// Says that `rows` will soon be read. They are best in ascending order.
    pub fn read_ahead(&self, rows: impl Iterator<Item = usize> + Clone) {
        let starts = rows.map(|row| row * self.stride());
        match &self.values {
            Values::F32(values) => values.read_ahead(starts, self.stride()),
            Values::Bf16(values) => values.read_ahead(starts, self.stride()),
        }
    }

    /// The padded `rows`.
    pub fn read_range(&self, rows: Range<usize>) -> Cow<'_, [f32]> {
        let Some(values) = self.in_memory() else {
            let mut values = vec![0.0; rows.len() * self.stride()];
            self.read(rows, &mut values);
            return values.into();
        };
        values[rows.start * self.stride()..rows.end * self.stride()].into()
    }

    /// All the rows, in ranges that a thread may read at once.
    pub fn pieces(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let (rows, step) = (self.rows, self.piece_rows());
        (0..rows).step_by(step).map(move |start| start..rows.min(start + step))
    }

    pub fn piece_rows(&self) -> usize {
        (memory::piece_bytes().min(1 << 20) / (4 * self.stride()).max(1)).max(1)
    }

    /// Every row with its padding, which must stay zero. Panics unless they are in f32, as [`Self::zeroed`] makes them.
    pub fn values_mut(&mut self) -> &mut [f32] {
        let Values::F32(values) = &mut self.values else { panic!("features in bf16 are never changed") };
        values
    }

    /// Changes the rows in parallel, a piece at a time. `change` gets the number of the first, and the padded rows.
    pub fn each_piece(&mut self, change: impl Fn(usize, &mut [f32]) + Sync) {
        let (rows, stride) = (self.piece_rows(), self.stride());
        self.values_mut().par_chunks_mut((rows * stride).max(1)).enumerate().for_each(|(piece, values)| {
            change(piece * rows, values);
            memory::release(values);
        });
    }

    pub fn each_row(&mut self, change: impl Fn(NodeId, &mut [f32]) + Sync) {
        let (width, stride) = (self.width, self.stride());
        self.each_piece(|first, values| {
            values
                .chunks_mut(stride)
                .zip(first..)
                .for_each(|(row, node)| change(NodeId(node as u32), &mut row[..width]));
        });
    }

    /// The same values in f32 in memory, where steps read them fastest, if there is room.
    pub fn widened(self) -> Result<Self, NoRoom> {
        if self.in_memory().is_some() || !memory::has_room(4 * self.rows * self.stride()) {
            return Ok(self);
        }
        let mut wide = Self::zeroed(self.rows, self.width)?;
        wide.each_piece(|first, values| self.read(first..first + values.len() / self.stride(), values));
        Ok(wide)
    }

    /// Applies `scale` to each row: now if they are in memory, and else whenever one is read, which spares a copy.
    pub fn scale(&mut self, scale: impl Fn(&mut [f32]) + Send + Sync + 'static) {
        if self.in_memory().is_some() {
            return self.each_row(|_, row| scale(row));
        }
        assert!(self.scaling.replace(Arc::new(scale)).is_none(), "features are scaled once");
    }
}

impl fmt::Debug for DenseFeatures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DenseFeatures({} x {})", self.rows, self.width)
    }
}
