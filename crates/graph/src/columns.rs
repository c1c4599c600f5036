//! A table's feature columns, before anything is learnt about them.

use crate::memory::sweep;
use crate::{Names, Pages};

#[derive(Clone, Debug)]
pub struct Column {
    /// As the header has it. A column that is known only by its place ends in that: `[3]`, or `embedding[3]`.
    pub name: String,
    pub cells: Cells,
}

/// One value for each node.
#[derive(Clone, Debug)]
pub enum Cells {
    /// Within the range of `f32`, or NaN where missing. 64 bits keep a small spread around a large value.
    Numbers(Pages<f64>),
    /// Places in `names`, or [`Cells::MISSING`].
    Categories { codes: Pages<u32>, names: Names },
}

impl Cells {
    pub const MISSING: u32 = u32::MAX;

    pub fn rows(&self) -> usize {
        match self {
            Self::Numbers(values) => values.len(),
            Self::Categories { codes, .. } => codes.len(),
        }
    }

    pub fn missing(&self) -> usize {
        match self {
            Self::Numbers(values) => sweep(values).filter(|value| value.is_nan()).count(),
            Self::Categories { codes, .. } => sweep(codes).filter(|&code| code == Self::MISSING).count(),
        }
    }
}
