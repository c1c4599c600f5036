//! Node features.

use crate::{DenseFeatures, NodeId};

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
