//! Node features.

use crate::{NodeId, Pages};

/// The width that holds `width` values in whole 16-byte units, in f32 and in bf16.
pub fn padded(width: usize) -> usize {
    width.next_multiple_of(8)
}

/// One row of finite values for each node.
#[derive(Clone, Debug)]
pub enum Features {
    Dense(DenseFeatures),
    Sparse(SparseFeatures),
}

impl Features {
    pub fn rows(&self) -> usize {
        match self {
            Self::Dense(dense) => dense.rows(),
            Self::Sparse(sparse) => sparse.rows(),
        }
    }

    pub fn width(&self) -> usize {
        match self {
            Self::Dense(dense) => dense.width(),
            Self::Sparse(sparse) => sparse.width,
        }
    }
}

/// Row-major, with each row filled out to [`padded`] with zeros.
#[derive(Clone, Debug)]
pub struct DenseFeatures {
    rows: usize,
    width: usize,
    values: Pages<f32>,
}

impl DenseFeatures {
    pub fn zeroed(rows: usize, width: usize) -> Self {
        Self { rows, width, values: Pages::zeroed(rows * padded(width)) }
    }

    /// `None` unless `values` holds `rows` padded rows.
    pub fn from_padded(rows: usize, width: usize, values: Pages<f32>) -> Option<Self> {
        (rows.checked_mul(padded(width)) == Some(values.len())).then_some(Self { rows, width, values })
    }

    pub fn from_fn(rows: usize, width: usize, value: impl Fn(usize, usize) -> f32) -> Self {
        let mut features = Self::zeroed(rows, width);
        for (row, values) in features.values.chunks_mut(padded(width)).enumerate() {
            values[..width].iter_mut().enumerate().for_each(|(column, slot)| *slot = value(row, column));
        }
        features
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

    pub fn row(&self, node: NodeId) -> &[f32] {
        &self.values[node.index() * self.stride()..][..self.width]
    }

    /// Every row with its padding.
    pub fn values(&self) -> &[f32] {
        &self.values
    }

    /// Every row with its padding, which must stay zero.
    pub fn values_mut(&mut self) -> &mut [f32] {
        &mut self.values
    }
}

/// Compressed rows. Within a row, columns ascend and are below `width`.
#[derive(Clone, Debug)]
pub struct SparseFeatures {
    pub width: usize,
    pub offsets: Vec<u64>,
    pub columns: Vec<u32>,
    pub values: Vec<f32>,
}

impl SparseFeatures {
    pub fn rows(&self) -> usize {
        self.offsets.len() - 1
    }

    pub fn row(&self, node: NodeId) -> (&[u32], &[f32]) {
        let range = self.offsets[node.index()] as usize..self.offsets[node.index() + 1] as usize;
        (&self.columns[range.clone()], &self.values[range])
    }
}
