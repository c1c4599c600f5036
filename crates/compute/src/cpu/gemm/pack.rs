//! Laying the right operand out in panels, each a run of narrow rows.

use crate::cpu::simd::vectorised;
use crate::cpu::view::View;

pub const PANEL: usize = 64;

/// Fills `panel` with `b`, which is no wider than one, row after row.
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
