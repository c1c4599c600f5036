//! Products that skip the zeros which ReLU and dropout leave in one operand.
//!
//! Each non-zero value adds a row of the other operand to its sums. That takes a load for every multiply-add, so it
//! keeps up with the dense kernel only because those rows are a panel that stays in the first-level cache.

pub mod forward;
pub mod gradient;

use lazygnn_graph::prefetch;
use pulp::Simd;

use crate::cpu::simd::lanes;
use crate::cpu::view::View;

/// The rows of a panel: one for each bit of a mask.
const SLAB: usize = 64;
/// The values of a cache line.
pub const LINE: usize = 16;
/// Above this share of non-zero values, the dense kernel is the faster.
const MOST_FILLED: f64 = 0.6;

/// The columns that are summed in registers at once. A slab of them takes most of the first-level cache.
pub fn strip_width() -> usize {
    (12 * lanes()).min(8 * LINE)
}

/// Judged from a few rows, of whose values dropout will keep the share `kept`. It depends on nothing else, so the result
/// still does not depend on the threads.
pub fn is_worthwhile(sparse: View, kept: f32) -> bool {
    let rows = (0..sparse.rows).step_by(sparse.rows.div_ceil(LINE).max(1));
    let values = (rows.len() * sparse.columns) as f64;
    let filled: usize = rows.map(|row| sparse.row(row).iter().filter(|&&value| value != 0.0).count()).sum();
    filled as f64 * f64::from(kept) < MOST_FILLED * values
}

/// Adds `value(row) * panel[row]` to `sums`, for each row in `mask`.
///
/// # Safety
/// `panel` holds those rows, and its rows are `VECTORS` vectors long.
#[inline(always)]
unsafe fn add_rows<S: Simd, const VECTORS: usize>(
    simd: S,
    sums: &mut [S::f32s; VECTORS],
    mut mask: u64,
    panel: *const f32,
    value: impl Fn(usize) -> f32,
) {
    while mask != 0 {
        let row = mask.trailing_zeros() as usize;
        mask &= mask - 1;
        let value = simd.splat_f32s(value(row));
        // SAFETY: passed on to the caller.
        let factors = unsafe { panel.cast::<[S::f32s; VECTORS]>().add(row).read_unaligned() };
        for vector in 0..VECTORS {
            sums[vector] = simd.mul_add_e_f32s(value, factors[vector], sums[vector]);
        }
    }
}

/// Prefetches the start of each instalment of a view. It has no branches, which the loops here would mispredict.
struct Skim {
    next: *const f32,
    step: usize,
}

impl Skim {
    const LINES: usize = 2;

    #[inline(always)]
    fn new(view: View, instalments: usize) -> Self {
        let step = (view.rows * view.stride).div_ceil(instalments).next_multiple_of(LINE);
        Self { next: view.address(0, 0), step }
    }

    #[inline(always)]
    fn advance(&mut self) {
        for line in 0..Self::LINES {
            prefetch(self.next.wrapping_add(line * LINE));
        }
        self.next = self.next.wrapping_add(self.step);
    }
}
