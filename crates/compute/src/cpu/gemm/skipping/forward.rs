//! `sparse · weights`. The sums run in index order, as the dense kernel's do, so both give the same values.

use pulp::{Simd, WithSimd};

use super::{LINE, SLAB, Skim, add_rows, strip_width};
use crate::cpu::gemm::block::Block;
use crate::cpu::simd::{dispatch, with_vectors};
use crate::cpu::storage::Scratch;
use crate::cpu::view::View;

/// The block's columns fill whole lines. Each panel is one strip wide: part of a wider one would crowd part of the cache.
pub fn compute(block: Block<'_>, scratch: &Scratch) {
    let (rows, slabs) = (block.rows.len(), block.left.depth.div_ceil(SLAB));
    scratch.with(rows * (strip_width() + 2 * slabs), |space| {
        let (partials, masks) = space.split_at_mut(rows * strip_width());
        dispatch(LINE, Task { block, partials, masks: bytemuck::cast_slice_mut(masks) });
    });
}

struct Task<'a> {
    block: Block<'a>,
    /// Each row's sums over the slabs so far.
    partials: &'a mut [f32],
    /// For each slab of the depth and each row, the values that are not zero.
    masks: &'a mut [u64],
}

impl WithSimd for Task<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let (left, columns) = (self.block.left.view, self.block.columns.clone());
        for row in 0..left.rows {
            let (slabs, rest) = left.row(row).as_chunks::<SLAB>();
            for (slab, values) in slabs.iter().enumerate() {
                self.masks[slab * left.rows + row] = non_zero(simd, values);
            }
            if !rest.is_empty() {
                self.masks[slabs.len() * left.rows + row] = non_zero(simd, rest);
            }
        }
        let strip = strip_width();
        let mut lookahead = Skim::new(self.block.upcoming[0], self.masks.len() * columns.len().div_ceil(strip));
        for column in columns.step_by(strip) {
            let right = self.block.strip(column, strip, strip);
            with_vectors!(right.columns / S::F32_LANES, self.strip::<S>(simd, right, column, &mut lookahead));
        }
    }
}

#[inline(always)]
fn non_zero<S: Simd>(simd: S, values: &[f32]) -> u64 {
    let (mut mask, mut done) = (0, 0);
    // AVX-512 compares into a bit for each lane.
    if S::F32_LANES == LINE && size_of::<S::m32s>() == size_of::<u16>() {
        for &vector in S::as_simd_f32s(values).0 {
            let zeros: u16 =
                bytemuck::pod_read_unaligned(bytemuck::bytes_of(&simd.equal_f32s(vector, simd.splat_f32s(0.0))));
            (mask, done) = (mask | u64::from(!zeros) << done, done + LINE);
        }
    }
    if done < values.len() {
        let mut flags = [0; SLAB];
        for (flag, &value) in flags.iter_mut().zip(values) {
            *flag = u8::from(value != 0.0);
        }
        for (index, &eight) in flags.as_chunks().0.iter().enumerate() {
            // The product has the lowest bit of each byte in its top byte.
            mask |= u64::from_le_bytes(eight).wrapping_mul(0x0102_0408_1020_4080) >> 56 << (8 * index);
        }
    }
    mask
}

impl Task<'_> {
    #[inline(always)]
    fn strip<S: Simd, const VECTORS: usize>(&mut self, simd: S, right: View, column: usize, ahead: &mut Skim) {
        let Block { sink, left, ref rows, .. } = self.block;
        let partials = self.partials[..rows.len() * right.columns].as_mut_ptr().cast::<[S::f32s; VECTORS]>();
        for (first, masks) in (0..left.depth).step_by(SLAB).zip(self.masks.chunks_exact(rows.len())) {
            let panel = right.address(first, 0);
            for (row, &mask) in masks.iter().enumerate() {
                ahead.advance();
                let values = left.view.address(row, first);
                // SAFETY: a mask has bits only for the row's values, and the panel has a row for each of those. It was
                // packed one strip wide, so its rows are `VECTORS` vectors apart. There are partial sums for each row.
                unsafe {
                    let mut sums =
                        if first == 0 { [simd.splat_f32s(0.0); VECTORS] } else { partials.add(row).read_unaligned() };
                    add_rows(simd, &mut sums, mask, panel, |place| *values.add(place));
                    partials.add(row).write_unaligned(sums);
                }
            }
        }
        // Apart from the loop above, whose end is never predicted, the rows' epilogues overlap.
        for (row, index) in rows.clone().zip(0..) {
            sink.prepare(row + 8, column, right.columns);
            // SAFETY: as above, and this part of the output belongs to this task.
            unsafe { sink.store(row, column, bytemuck::cast_slice_mut(&mut partials.add(index).read_unaligned())) };
        }
    }
}
