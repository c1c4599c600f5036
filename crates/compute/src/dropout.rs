//! Dropout masks, as a function of position. The CUDA kernels repeat this arithmetic bit for bit.

use lazygnn_graph::Key;

/// Zeroes each value with probability `rate`, and scales the others to keep the mean.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Dropout {
    pub rate: f32,
    /// Tells apart the masks of one step.
    pub salt: u32,
    /// The number of the first row, so that the parts of a matrix get the mask of the whole.
    pub first_row: u32,
}

impl Dropout {
    #[inline(always)]
    pub fn scale(self) -> f32 {
        1.0 / (1.0 - self.rate)
    }

    #[inline(always)]
    pub fn threshold(self) -> u32 {
        (f64::from(self.rate) * (1u64 << 32) as f64) as u32
    }

    #[inline(always)]
    pub fn row_key(self, frame_key: Key, row: usize) -> u32 {
        frame_key.with(self.salt.into()).with(u64::from(self.first_row) + row as u64).0 as u32
    }

    /// A value is kept when this is at least [`Self::threshold`]. It stays within 32 bits so that it vectorises.
    #[inline(always)]
    pub fn bits(row_key: u32, column: u32) -> u32 {
        let x = row_key.wrapping_add(column.wrapping_mul(0x9e37_79b9));
        let x = (x ^ (x >> 16)).wrapping_mul(0x85eb_ca6b);
        (x ^ (x >> 13)).wrapping_mul(0xc2b2_ae35)
    }
}
