//! The last touches to a kernel's sums, made while they are still in registers.

use lazygnn_graph::{Key, prefetch};

use super::view::{View, ViewMut};
use crate::Dropout;

/// An output, with the [`crate::Epilogue`] that leads to it.
#[derive(Clone, Copy)]
pub struct Sink {
    pub out: ViewMut,
    pub bias: Option<View>,
    pub addends: [Option<View>; 2],
    pub relu: bool,
    pub dropout: Option<(Dropout, Key)>,
    pub gate: Option<(View, f32)>,
}

impl Sink {
    pub fn plain(out: ViewMut) -> Self {
        Self { out, bias: None, addends: [None; 2], relu: false, dropout: None, gate: None }
    }

    /// Asks early for the memory that [`Self::store`] will touch.
    #[inline(always)]
    pub fn prepare(&self, row: usize, column: usize, len: usize) {
        for line in (0..len).step_by(16) {
            prefetch(self.out.address(row, column + line));
        }
    }

    /// Finishes `values` and stores them in `row` from `column` on.
    ///
    /// # Safety
    /// No other thread may touch that part of the output.
    #[inline(always)]
    pub unsafe fn store(&self, row: usize, column: usize, values: &mut [f32]) {
        let len = values.len();
        if let Some(bias) = &self.bias {
            add(values, &bias.row(0)[column..][..len]);
        }
        for addend in &self.addends {
            if let Some(addend) = addend.as_ref().filter(|addend| row < addend.rows) {
                add(values, &addend.row(row)[column..][..len]);
            }
        }
        if self.relu {
            for value in values.iter_mut() {
                *value = if *value < 0.0 { 0.0 } else { *value };
            }
        }
        if let Some((dropout, key)) = self.dropout {
            let mask = RowMask::new(dropout, key, row);
            for (index, value) in values.iter_mut().enumerate() {
                *value = mask.apply(*value, column + index);
            }
        }
        if let Some((activations, scale)) = &self.gate {
            for (value, &activation) in values.iter_mut().zip(&activations.row(row)[column..][..len]) {
                // A choice between the two values would compile to a gather.
                *value = f32::from_bits((*value * scale).to_bits() & u32::from(activation > 0.0).wrapping_neg());
            }
        }
        // SAFETY: the caller has sole use, and an addend or gate that is the output has been read by now.
        unsafe { self.out.segment(row, column..column + len) }.copy_from_slice(values);
    }
}

#[inline(always)]
pub fn add(sums: &mut [f32], values: &[f32]) {
    for (sum, value) in sums.iter_mut().zip(values) {
        *sum += value;
    }
}

/// One row's dropout.
pub struct RowMask {
    row_key: u32,
    threshold: u32,
    scale: f32,
}

impl RowMask {
    #[inline(always)]
    pub fn new(dropout: Dropout, key: Key, row: usize) -> Self {
        Self { row_key: dropout.row_key(key, row), threshold: dropout.threshold(), scale: dropout.scale() }
    }

    #[inline(always)]
    pub fn copy(&self, out: &mut [f32], row: &[f32]) {
        for (column, (out, &value)) in out.iter_mut().zip(row).enumerate() {
            *out = self.apply(value, column);
        }
    }

    #[inline(always)]
    fn apply(&self, value: f32, column: usize) -> f32 {
        if Dropout::bits(self.row_key, column as u32) >= self.threshold { value * self.scale } else { 0.0 }
    }
}
