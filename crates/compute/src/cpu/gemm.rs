//! Dense products. The right operand is packed into panels, the left is read where it lies, and each tile of sums goes
//! from registers through the epilogue to the output. Every sum runs in index order, however the work is shared out.

use std::ops::Range;

use lazygnn_graph::prefetch;
use pulp::{Simd, WithSimd};
use rayon::prelude::*;

use super::epilogue::{Sink, add};
use super::simd::{dispatch, vectorised};
use super::storage::Scratch;
use super::view::{View, ViewMut, for_each_row, pieces};

/// Six rows of four vectors take 24 of 32 registers, and six of two take 12 of 16.
const TILE_ROWS: usize = 6;
const PANEL: usize = 64;
/// How much of the left operand a task keeps in the second-level cache while the panels pass.
const LEFT_BLOCK_VALUES: usize = 96 << 10;
/// Multiply-adds below which a task is not worth sharing out.
const TASK_WORK: usize = 1 << 20;
/// Rows that a weight gradient takes in at once, so that one panel fits the first-level cache.
const GRADIENT_DEPTH: usize = 128;
/// A weight gradient's rows are cut into up to this many parts, as long as the partial sums stay within
/// `PARTIAL_VALUES`. Neither depends on the thread count, so nor does the result.
const GRADIENT_PARTS: usize = 32;
const PARTIAL_VALUES: usize = 5 << 18;

/// `sink = a · b`, or `a · bᵀ`.
pub fn multiply(sink: &Sink, a: View, b: View, transposed: bool, scratch: &Scratch) {
    let (rows, columns, depth) = (sink.out.rows, sink.out.columns, a.columns);
    let expected = if transposed { (columns, depth) } else { (depth, columns) };
    assert!(a.rows == rows && (b.rows, b.columns) == expected, "gemm of {a:?} and {b:?} into {:?}", sink.out);
    if rows == 0 {
        return;
    }
    scratch.with(depth * columns, |packed| {
        let pack = if transposed { pack_transposed } else { pack_panel };
        let panels = packed.par_chunks_mut(depth * PANEL).with_min_len(TASK_WORK.div_ceil(16 * depth * PANEL));
        panels.enumerate().for_each(|(index, panel)| pack(panel, b, index * PANEL));

        let tasks = (rows * columns * depth / TASK_WORK).clamp(1, 4 * rayon::current_num_threads());
        let block_rows = rows.div_ceil(tasks).clamp(48, (LEFT_BLOCK_VALUES / depth).clamp(48, 192));
        let block_rows = block_rows.next_multiple_of(TILE_ROWS);
        let block_columns = columns.div_ceil(tasks.div_ceil(rows.div_ceil(block_rows))).next_multiple_of(PANEL);
        let left = Left { view: a, row_step: a.stride, depth_step: 1, depth };
        pieces(rows, block_rows).for_each(|rows| {
            let next = a.window(rows.end..a.rows.min(rows.end + block_rows), 0..depth);
            pieces(columns, block_columns).for_each(|columns| {
                let upcoming = [next, next.window(0..0, 0..0)];
                let packed = &packed[columns.start * depth..columns.end * depth];
                dispatch(sink.out.columns, Block { sink, left, packed, rows: rows.clone(), columns, upcoming });
            });
        });
    });
}

/// `out = aᵀ · b`.
pub fn multiply_left_transposed(out: ViewMut, a: View, b: View, scratch: &Scratch) {
    assert!(
        a.rows == b.rows && (out.rows, out.columns) == (a.columns, b.columns),
        "gemm of {a:?}ᵀ and {b:?} into {out:?}"
    );
    let size = out.rows * out.columns;
    let parts = (a.rows / (8 * GRADIENT_DEPTH)).min(PARTIAL_VALUES / size).clamp(1, GRADIENT_PARTS);
    // A power of two divides evenly among the usual core counts.
    let parts = 1 << parts.ilog2();
    let tasks = (a.rows * size / TASK_WORK).clamp(1, rayon::current_num_threads());
    let band = out.rows.div_ceil(tasks.div_ceil(parts)).next_multiple_of(TILE_ROWS);
    scratch.with((parts - 1) * size, |partials| {
        let partials = ViewMut::over(partials, (parts - 1) * out.rows, out.columns);
        let partial = |part: usize| partials.window((part - 1) * out.rows..part * out.rows, 0..out.columns);
        pieces(parts, 1).for_each(|Range { start: part, .. }| {
            let rows = a.rows * part / parts..a.rows * (part + 1) / parts;
            let sums = if part == 0 { out } else { partial(part) };
            pieces(out.rows, band).for_each(|band| {
                let (a, b) = (a.window(rows.clone(), band.clone()), b.window(rows.clone(), 0..b.columns));
                accumulate(sums.window(band, 0..out.columns), a, b, scratch);
            });
        });
        if parts > 1 {
            for_each_row(
                &out,
                #[inline(always)]
                |row| {
                    for part in 1..parts {
                        // SAFETY: each row goes to one task.
                        add(unsafe { out.row_mut(row) }, partial(part).row(row));
                    }
                },
            );
        }
    });
}

/// `sums = aᵀ · b` on one thread, a slab of rows at a time.
fn accumulate(sums: ViewMut, a: View, b: View, scratch: &Scratch) {
    let slab =
        |view: View, start: usize| view.window(start.min(a.rows)..a.rows.min(start + GRADIENT_DEPTH), 0..view.columns);
    scratch.with(GRADIENT_DEPTH * b.columns, |packed| {
        // Without rows, one empty slab still writes the zeros.
        for start in (0..a.rows.max(1)).step_by(GRADIENT_DEPTH) {
            let view = slab(a, start);
            let left = Left { view, row_step: 1, depth_step: a.stride, depth: view.rows };
            let packed = &mut packed[..view.rows * b.columns];
            for (index, panel) in packed.chunks_mut(view.rows.max(1) * PANEL).enumerate() {
                pack_panel(panel, slab(b, start), index * PANEL);
            }
            let sink = &Sink { addends: [(start > 0).then_some(*sums), None], ..Sink::plain(sums) };
            let upcoming = [slab(b, start + GRADIENT_DEPTH), slab(a, start + GRADIENT_DEPTH)];
            dispatch(b.columns, Block { sink, left, packed, rows: 0..sums.rows, columns: 0..b.columns, upcoming });
        }
    });
}

/// Fills `panel` with the columns of `b` from `first` on, row after row.
fn pack_panel(panel: &mut [f32], b: View, first: usize) {
    let width = PANEL.min(b.columns - first);
    vectorised(
        #[inline(always)]
        || {
            for (row, packed) in panel.chunks_exact_mut(width).enumerate() {
                let values = &b.row(row)[first..][..width];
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
fn pack_transposed(panel: &mut [f32], b: View, first: usize) {
    let width = PANEL.min(b.rows - first);
    for (block, packed) in panel.chunks_exact_mut(8 * width).enumerate() {
        for column in 0..width {
            for (row, &value) in b.row(first + column)[8 * block..][..8].iter().enumerate() {
                packed[row * width + column] = value;
            }
        }
    }
}

/// The left operand, either way round: element `(i, k)` lies `i * row_step + k * depth_step` into the view.
#[derive(Clone, Copy)]
struct Left {
    view: View,
    row_step: usize,
    depth_step: usize,
    depth: usize,
}

/// One task: these rows and columns of the output, which no other task has.
struct Block<'a> {
    sink: &'a Sink,
    left: Left,
    /// The panels of `columns`.
    packed: &'a [f32],
    rows: Range<usize>,
    columns: Range<usize>,
    /// What this thread is likely to read next, fetched a little with each tile.
    upcoming: [View; 2],
}

impl WithSimd for Block<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let strip = S::F32_LANES * if S::REGISTER_COUNT >= 32 { 4 } else { 2 };
        let tiles = self.rows.len().div_ceil(TILE_ROWS) * self.columns.len().div_ceil(strip);
        let mut lookahead = self.upcoming.map(|view| Lookahead::new(view, tiles));
        for column in self.columns.clone().step_by(strip) {
            let local = column - self.columns.start;
            let panel_start = local / PANEL * PANEL;
            let panel_width = PANEL.min(self.columns.len() - panel_start);
            let panel = View::over(&self.packed[panel_start * self.left.depth..], self.left.depth, panel_width);
            let right = panel.window(0..panel.rows, local % PANEL..panel_width.min(local % PANEL + strip));
            for row in self.rows.clone().step_by(TILE_ROWS) {
                lookahead[0].advance();
                lookahead[1].advance();
                match right.columns / S::F32_LANES {
                    1 => self.tile::<S, 1>(simd, right, row, column),
                    2 => self.tile::<S, 2>(simd, right, row, column),
                    3 => self.tile::<S, 3>(simd, right, row, column),
                    _ => self.tile::<S, 4>(simd, right, row, column),
                }
            }
        }
    }
}

impl Block<'_> {
    #[inline(always)]
    fn tile<S: Simd, const VECTORS: usize>(&self, simd: S, right: View, first_row: usize, column: usize) {
        let Left { view, row_step, depth_step, depth } = self.left;
        let rows = TILE_ROWS.min(self.rows.end - first_row);
        let mut left = [view.address(0, 0); TILE_ROWS];
        for (index, start) in left.iter_mut().enumerate() {
            // A short tile repeats its last row, and does not store the repeats.
            let row = first_row + index.min(rows - 1);
            *start = start.wrapping_add(row * row_step);
            self.sink.prepare(row, column, right.columns);
        }
        let mut sums = [[simd.splat_f32s(0.0); VECTORS]; TILE_ROWS];
        for k in 0..depth {
            // SAFETY: `right` has `depth` rows of `VECTORS` vectors.
            let factors = unsafe { right.address(k, 0).cast::<[S::f32s; VECTORS]>().read_unaligned() };
            for row in 0..TILE_ROWS {
                // SAFETY: the callers checked the left operand's shape against the output's and the depth.
                let value = simd.splat_f32s(unsafe { *left[row].add(k * depth_step) });
                for vector in 0..VECTORS {
                    sums[row][vector] = simd.mul_add_e_f32s(value, factors[vector], sums[row][vector]);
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
