//! `sparseᵀ · dense`, a weight gradient.

use lazygnn_graph::prefetch;
use pulp::{Simd, WithSimd};

use super::{LINE, SLAB, Skim, add_rows, strip_width};
use crate::cpu::simd::{dispatch, with_vectors};
use crate::cpu::storage::Scratch;
use crate::cpu::view::{View, ViewMut};

/// `sums = sparseᵀ · dense` on one thread. The columns of `sparse` and of `sums` fill whole lines.
pub fn accumulate(sums: ViewMut, sparse: View, dense: View, scratch: &Scratch) {
    scratch.with((SLAB + 2) * sparse.columns + SLAB * strip_width(), |space| {
        let (tiles, rest) = space.split_at_mut(SLAB * sparse.columns);
        let (masks, panel) = rest.split_at_mut(2 * sparse.columns);
        let (tiles, masks) = (bytemuck::cast_slice_mut(tiles), bytemuck::cast_slice_mut(masks));
        dispatch(LINE, Task { sums, sparse, dense, tiles, masks, panel });
    });
}

struct Task<'a> {
    sums: ViewMut,
    sparse: View,
    dense: View,
    /// The slab of `sparse`: for each line of its columns, every row.
    tiles: &'a mut [[f32; LINE]],
    /// For each of its columns, the rows that are not zero.
    masks: &'a mut [u64],
    /// A strip of the slab of `dense`.
    panel: &'a mut [f32],
}

impl WithSimd for Task<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        for row in 0..self.sums.rows {
            // SAFETY: the sums belong to this task.
            unsafe { self.sums.row_mut(row) }.fill(0.0);
        }
        let vectors = self.sums.columns / S::F32_LANES;
        let strips = self.sums.columns.div_ceil(strip_width());
        let slab =
            |view: View, start: usize| view.window(start.min(view.rows)..view.rows.min(start + SLAB), 0..view.columns);
        for start in (0..self.sparse.rows).step_by(SLAB) {
            self.take_in(simd, slab(self.sparse, start));
            let upcoming = |view| Skim::new(slab(view, start + SLAB), strips * self.masks.len());
            let mut lookahead = [upcoming(self.sparse), upcoming(self.dense)];
            for strip in 0..strips {
                let [first, end] = [strip, strip + 1].map(|strip| vectors * strip / strips);
                let (dense, column, ahead) = (slab(self.dense, start), first * S::F32_LANES, &mut lookahead);
                with_vectors!(end - first, self.strip::<S>(simd, dense, column, ahead));
            }
        }
    }
}

impl Task<'_> {
    #[inline(always)]
    fn take_in<S: Simd>(&mut self, simd: S, sparse: View) {
        let lines = self.tiles.chunks_exact_mut(SLAB).zip(self.masks.as_chunks_mut::<LINE>().0);
        for (line, (tile, masks)) in lines.enumerate() {
            // In halves, whose bits fill lanes as wide as the values.
            let mut halves = [[0u32; LINE]; 2];
            for (half, found) in halves.iter_mut().enumerate() {
                for (row, kept) in (32 * half..sparse.rows).zip(&mut tile[32 * half..][..32]) {
                    *kept = sparse.row(row).as_chunks().0[line];
                    let bit = simd.splat_u32s(1 << (row % 32));
                    for (found, &values) in S::as_mut_simd_u32s(found).0.iter_mut().zip(S::as_simd_f32s(kept).0) {
                        let is_zero = simd.equal_f32s(values, simd.splat_f32s(0.0));
                        *found = simd.select_u32s(is_zero, *found, simd.or_u32s(*found, bit));
                    }
                }
            }
            for lane in 0..LINE {
                masks[lane] = u64::from(halves[1][lane]) << 32 | u64::from(halves[0][lane]);
            }
        }
    }

    #[inline(always)]
    fn strip<S: Simd, const VECTORS: usize>(&mut self, simd: S, dense: View, first: usize, ahead: &mut [Skim; 2]) {
        let width = VECTORS * S::F32_LANES;
        for (row, packed) in self.panel.chunks_exact_mut(width).enumerate().take(dense.rows) {
            match dense.row(row).get(first..first + width) {
                Some(whole) => packed.copy_from_slice(whole),
                // What lies beyond goes to columns of the sums that are padding.
                None => {
                    let rest = &dense.row(row)[first.min(dense.columns)..];
                    packed.fill(0.0);
                    packed[..rest.len()].copy_from_slice(rest);
                }
            }
        }
        let panel = self.panel[..SLAB * width].as_ptr();
        for (column, &mask) in self.masks.iter().enumerate() {
            ahead[0].advance();
            ahead[1].advance();
            let tile = &self.tiles[column / LINE * SLAB..][..SLAB];
            // SAFETY: the sums belong to this task.
            let out = unsafe { self.sums.segment(column, first..first + width) }.as_mut_ptr();
            // Starting from the stored sums would hold every multiply-add up until they had arrived.
            let mut sums = [simd.splat_f32s(0.0); VECTORS];
            for line in (0..width).step_by(LINE) {
                prefetch(out.wrapping_add(line));
            }
            let value = |row: usize| tile[row][column % LINE];
            // SAFETY: the panel has a row of `VECTORS` vectors for each bit of a mask, and so has `out`.
            unsafe {
                add_rows(simd, &mut sums, mask, panel, value);
                for (vector, sum) in sums.into_iter().enumerate() {
                    let out = out.cast::<S::f32s>().add(vector);
                    out.write_unaligned(simd.add_f32s(out.read_unaligned(), sum));
                }
            }
        }
    }
}
