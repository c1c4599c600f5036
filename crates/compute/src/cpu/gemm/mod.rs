//! Dense products. The right operand is packed into panels and the left is read where it lies. Every sum runs in index
//! order, however the work is shared out.

pub mod bf16;
mod block;
mod pack;

use std::ops::Range;

use rayon::prelude::*;

use self::block::{Block, Left, TILE_ROWS};
use self::pack::{PANEL, pack_panel, pack_transposed};
use super::epilogue::{Sink, add};
use super::simd::dispatch;
use super::storage::Scratch;
use super::view::{View, ViewMut, for_each_row, pieces};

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

#[derive(Clone, Copy)]
pub struct Multiplier<'a> {
    pub scratch: &'a Scratch,
    pub in_bf16: bool,
}

/// The direction in which an operand's terms are summed.
#[derive(Clone, Copy)]
enum Depth {
    AlongRows,
    DownColumns,
}

impl Multiplier<'_> {
    /// `sink = a · b`, or `a · bᵀ`.
    pub fn multiply(self, sink: &Sink, a: View, b: View, transposed: bool) {
        let (rows, columns) = (sink.out.rows, sink.out.columns);
        let expected = if transposed { (columns, a.columns) } else { (a.columns, columns) };
        assert!(a.rows == rows && (b.rows, b.columns) == expected, "gemm of {a:?} and {b:?} into {:?}", sink.out);
        if rows == 0 {
            return;
        }
        let depth = a.columns / self.terms_a_lane();
        self.scratch.with(depth * columns, |packed| {
            let panels = packed.par_chunks_mut(depth * PANEL).with_min_len(TASK_WORK.div_ceil(16 * depth * PANEL));
            panels.enumerate().for_each(|(index, panel)| {
                let own = index * PANEL..columns.min((index + 1) * PANEL);
                if transposed {
                    self.operand(b.window(own, 0..b.columns), Depth::AlongRows, |b| pack_transposed(panel, b));
                } else {
                    self.operand(b.window(0..b.rows, own), Depth::DownColumns, |b| pack_panel(panel, b));
                }
            });

            let tasks = (rows * columns * depth / TASK_WORK).clamp(1, 4 * rayon::current_num_threads());
            let block_rows = rows.div_ceil(tasks).clamp(48, (LEFT_BLOCK_VALUES / a.columns).clamp(48, 192));
            let block_rows = block_rows.next_multiple_of(TILE_ROWS);
            let block_columns = columns.div_ceil(tasks.div_ceil(rows.div_ceil(block_rows))).next_multiple_of(PANEL);
            pieces(rows, block_rows).for_each(|rows| {
                let next = a.window(rows.end..a.rows.min(rows.end + block_rows), 0..a.columns);
                self.operand(a.window(rows.clone(), 0..a.columns), Depth::AlongRows, |view| {
                    let left = Left { view, row_step: view.stride, depth_step: 1, depth };
                    pieces(columns, block_columns).for_each(|columns| {
                        let upcoming = [next, next.window(0..0, 0..0)];
                        let packed = &packed[columns.start * depth..columns.end * depth];
                        self.compute(Block { sink, left, packed, rows: rows.clone(), columns, upcoming });
                    });
                });
            });
        });
    }

    /// `out = aᵀ · b`.
    pub fn multiply_left_transposed(self, out: ViewMut, a: View, b: View) {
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
        self.scratch.with((parts - 1) * size, |partials| {
            let partials = ViewMut::over(partials, (parts - 1) * out.rows, out.columns);
            let partial = |part: usize| partials.window((part - 1) * out.rows..part * out.rows, 0..out.columns);
            pieces(parts, 1).for_each(|Range { start: part, .. }| {
                let rows = a.rows * part / parts..a.rows * (part + 1) / parts;
                let sums = if part == 0 { out } else { partial(part) };
                pieces(out.rows, band).for_each(|band| {
                    let (a, b) = (a.window(rows.clone(), band.clone()), b.window(rows.clone(), 0..b.columns));
                    self.accumulate(sums.window(band, 0..out.columns), a, b);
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
    fn accumulate(self, sums: ViewMut, a: View, b: View) {
        let height = GRADIENT_DEPTH * self.terms_a_lane();
        let slab =
            |view: View, start: usize| view.window(start.min(a.rows)..a.rows.min(start + height), 0..view.columns);
        self.scratch.with(GRADIENT_DEPTH * b.columns, |packed| {
            // Without rows, one empty slab still writes the zeros.
            for start in (0..a.rows.max(1)).step_by(height) {
                let depth = slab(a, start).rows.div_ceil(self.terms_a_lane());
                let packed = &mut packed[..depth * b.columns];
                self.operand(slab(b, start), Depth::DownColumns, |b| {
                    for (panel, first) in packed.chunks_mut(depth.max(1) * PANEL).zip((0..).step_by(PANEL)) {
                        pack_panel(panel, b.window(0..depth, first..b.columns.min(first + PANEL)));
                    }
                });
                let sink = &Sink { addends: [(start > 0).then_some(*sums), None], ..Sink::plain(sums) };
                let upcoming = [slab(b, start + height), slab(a, start + height)];
                self.operand(slab(a, start), Depth::DownColumns, |view| {
                    let left = Left { view, row_step: 1, depth_step: view.stride, depth };
                    self.compute(Block { sink, left, packed, rows: 0..sums.rows, columns: 0..b.columns, upcoming });
                });
            }
        });
    }

    fn terms_a_lane(self) -> usize {
        1 + usize::from(self.in_bf16)
    }

    /// Calls `work` with `view` as the vector instructions take it.
    fn operand(self, view: View, depth: Depth, work: impl FnOnce(View)) {
        match depth {
            _ if !self.in_bf16 => work(view),
            Depth::AlongRows => {
                self.scratch.with(view.rows * view.columns / 2, |out| work(bf16::pair_columns(view, out)))
            }
            Depth::DownColumns => {
                self.scratch.with(view.rows.div_ceil(2) * view.columns, |out| work(bf16::pair_rows(view, out)))
            }
        }
    }

    fn compute(self, block: Block<'_>) {
        if self.in_bf16 { bf16::compute(block) } else { dispatch(block.sink.out.columns, block) }
    }
}
