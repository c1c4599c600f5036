//! Laying the right operand out in panels, each a run of narrow rows.

use rayon::prelude::*;

use crate::cpu::simd::vectorised;
use crate::cpu::view::{View, ViewMut, pieces};

pub const PANEL: usize = 64;

/// Fills `panel` with `b`, row after row.
pub fn pack_panel(panel: &mut [f32], b: View) {
    let width = b.columns;
    vectorised(
        #[inline(always)]
        || {
            for (row, packed) in panel.chunks_exact_mut(width).enumerate() {
                let values = b.row(row);
                // A copy of fixed length is inlined.
                match <&mut [f32; PANEL]>::try_from(&mut *packed) {
                    Ok(whole) => whole.copy_from_slice(values),
                    Err(_) => packed.copy_from_slice(values),
                }
            }
        },
    );
}

/// As [`pack_panel`], for the transpose of `b`.
pub fn pack_transposed(panel: &mut [f32], b: View) {
    let width = b.rows;
    for (block, packed) in panel.chunks_exact_mut(4 * width).enumerate() {
        for column in 0..width {
            for (row, &value) in b.row(column)[4 * block..][..4].iter().enumerate() {
                packed[row * width + column] = value;
            }
        }
    }
}

/// Fills `out`, whose sides are multiples of eight, from the first columns of `source`.
pub fn transpose(out: ViewMut, source: View) {
    pieces(out.rows, PANEL).for_each(|rows| {
        for column in (0..out.columns).step_by(8) {
            let lines: [_; 8] = std::array::from_fn(|line| &source.row(column + line)[rows.clone()]);
            for (index, row) in rows.clone().enumerate() {
                // SAFETY: each row goes to one task.
                unsafe { out.segment(row, column..column + 8) }.copy_from_slice(&lines.map(|line| line[index]));
            }
        }
    });
}
