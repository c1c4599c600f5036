//! One thread's share of a product. Each tile of sums goes from registers through the epilogue to the output.

use std::ops::Range;

use lazygnn_graph::prefetch;
use pulp::{Simd, WithSimd};

use super::pack::PANEL;
use crate::cpu::epilogue::Sink;
use crate::cpu::view::View;

/// Six rows of four vectors take 24 of 32 registers, and six of two take 12 of 16.
pub const TILE_ROWS: usize = 6;

/// The left operand of a block's rows, either way round: element `(i, k)` lies `i * row_step + k * depth_step` into the view.
#[derive(Clone, Copy)]
pub struct Left {
    pub view: View,
    pub row_step: usize,
    pub depth_step: usize,
    pub depth: usize,
    /// Past this much of the depth, the right operand is zero.
    pub terms: usize,
}

/// One task: these rows and columns of the output, which no other task has.
pub struct Block<'a> {
    pub sink: &'a Sink,
    pub left: Left,
    /// The panels of `columns`.
    pub packed: &'a [f32],
    pub rows: Range<usize>,
    pub columns: Range<usize>,
    /// What this thread is likely to read next, fetched a little with each tile.
    pub upcoming: [View; 2],
}

impl WithSimd for Block<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        self.compute::<S, Floats>(simd);
    }
}

/// What a vector instruction does with two operands and the running sums.
pub trait MultiplyAdd {
    fn apply<S: Simd>(simd: S, a: S::f32s, b: S::f32s, sums: S::f32s) -> S::f32s;
}

struct Floats;

impl MultiplyAdd for Floats {
    #[inline(always)]
    fn apply<S: Simd>(simd: S, a: S::f32s, b: S::f32s, sums: S::f32s) -> S::f32s {
        simd.mul_add_e_f32s(a, b, sums)
    }
}

impl Block<'_> {
    /// Up to `width` columns of the right operand from `column` on, if it is packed in panels of `panel_width`.
    #[inline(always)]
    pub fn strip(&self, column: usize, width: usize, panel_width: usize) -> View {
        let (local, depth) = (column - self.columns.start, self.left.depth);
        let first = local % panel_width;
        let columns = panel_width.min(self.columns.len() - (local - first));
        View::over(&self.packed[(local - first) * depth..], depth, columns)
            .window(0..depth, first..columns.min(first + width))
    }

    #[inline(always)]
    pub fn compute<S: Simd, M: MultiplyAdd>(self, simd: S) {
        let strip = S::F32_LANES * if S::REGISTER_COUNT >= 32 { 4 } else { 2 };
        let tiles = self.rows.len().div_ceil(TILE_ROWS) * self.columns.len().div_ceil(strip);
        let mut lookahead = self.upcoming.map(|view| Lookahead::new(view, tiles));
        for column in self.columns.clone().step_by(strip) {
            let right = self.strip(column, strip, PANEL);
            for row in self.rows.clone().step_by(TILE_ROWS) {
                lookahead[0].advance();
                lookahead[1].advance();
                match right.columns / S::F32_LANES {
                    1 => self.tile::<S, M, 1>(simd, right, row, column),
                    2 => self.tile::<S, M, 2>(simd, right, row, column),
                    3 => self.tile::<S, M, 3>(simd, right, row, column),
                    _ => self.tile::<S, M, 4>(simd, right, row, column),
                }
            }
        }
    }

    #[inline(always)]
    fn tile<S: Simd, M: MultiplyAdd, const VECTORS: usize>(
        &self,
        simd: S,
        right: View,
        first_row: usize,
        column: usize,
    ) {
        let Left { view, row_step, depth_step, terms, .. } = self.left;
        let rows = TILE_ROWS.min(self.rows.end - first_row);
        let mut left = [view.address(0, 0); TILE_ROWS];
        for (index, start) in left.iter_mut().enumerate() {
            // A short tile repeats its last row, and does not store the repeats.
            let row = first_row + index.min(rows - 1);
            *start = start.wrapping_add((row - self.rows.start) * row_step);
            self.sink.prepare(row, column, right.columns);
        }
        let mut sums = [[simd.splat_f32s(0.0); VECTORS]; TILE_ROWS];
        for k in 0..terms {
            // SAFETY: `right` has at least `terms` rows of `VECTORS` vectors.
            let factors = unsafe { right.address(k, 0).cast::<[S::f32s; VECTORS]>().read_unaligned() };
            for row in 0..TILE_ROWS {
                // SAFETY: the callers checked the left operand's shape against the output's and the depth.
                let value = simd.splat_f32s(unsafe { *left[row].add(k * depth_step) });
                for vector in 0..VECTORS {
                    sums[row][vector] = M::apply(simd, value, factors[vector], sums[row][vector]);
                }
            }
        }
        for (index, mut sums) in sums.into_iter().enumerate().take(rows) {
            // SAFETY: this part of the output belongs to this task.
            unsafe { self.sink.store(first_row + index, column, bytemuck::cast_slice_mut(&mut sums)) };
        }
    }
}

/// Prefetches a view in equal instalments, so that reading memory hides behind arithmetic.
struct Lookahead {
    view: View,
    row: usize,
    column: usize,
    lines_each: usize,
}

impl Lookahead {
    const LINE: usize = 16;

    #[inline(always)]
    fn new(view: View, instalments: usize) -> Self {
        let lines = view.rows * view.columns.div_ceil(Self::LINE);
        Self { view, row: 0, column: 0, lines_each: lines.div_ceil(instalments) }
    }

    #[inline(always)]
    fn advance(&mut self) {
        for _ in 0..self.lines_each {
            if self.row == self.view.rows {
                return;
            }
            prefetch(self.view.address(self.row, self.column));
            self.column += Self::LINE;
            if self.column >= self.view.columns {
                (self.row, self.column) = (self.row + 1, 0);
            }
        }
    }
}
