//! Dense products. The right operand is packed into panels and the left is read where it lies. Every sum runs in index
//! order, however the work is shared out.

pub mod bf16;
mod block;
mod pack;
mod skipping;

use std::ops::Range;

use rayon::prelude::*;

use self::block::{Block, Left, TILE_ROWS};
use self::pack::{PANEL, pack_panel, pack_transposed, transpose};
use self::skipping::LINE;
use super::epilogue::{Sink, add};
use super::rows::Dropping;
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
/// With fewer rows, turning a weight gradient round costs more than skipping zeros saves.
const TURNED_ROWS: usize = 1024;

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
    /// `sink = a · b`, or `a · bᵀ`. With `dropping`, `a` is made here, so that reading its source hides behind arithmetic.
    pub fn multiply(self, sink: &Sink, a: View, dropping: Option<Dropping>, b: View, transposed: bool) {
        let (rows, columns) = (sink.out.rows, sink.out.columns);
        let expected = if transposed { (columns, a.columns) } else { (a.columns, columns) };
        assert!(a.rows == rows && (b.rows, b.columns) == expected, "gemm of {a:?} and {b:?} into {:?}", sink.out);
        if rows == 0 {
            return;
        }
        let (source, kept) = dropping.map_or((a, 1.0), |dropping| (dropping.source, 1.0 - dropping.dropout.rate));
        let skips = !self.in_bf16 && columns.is_multiple_of(LINE) && skipping::is_worthwhile(source, kept);
        let panel_width = if skips { skipping::strip_width() } else { PANEL };
        let depth = a.columns / self.terms_a_lane();
        self.scratch.with(depth * columns, |packed| {
            let panels =
                packed.par_chunks_mut(depth * panel_width).with_min_len(TASK_WORK.div_ceil(16 * depth * panel_width));
            panels.enumerate().for_each(|(index, panel)| {
                let own = index * panel_width..columns.min((index + 1) * panel_width);
                if transposed {
                    self.operand(b.window(own, 0..b.columns), Depth::AlongRows, |b| pack_transposed(panel, b));
                } else {
                    self.operand(b.window(0..b.rows, own), Depth::DownColumns, |b| pack_panel(panel, b));
                }
            });

            // Padding is a seventh of a classifier's 48 columns for 41 classes.
            let is_padding = |term: &usize| {
                let mut panels = packed.chunks(depth * panel_width);
                panels.all(|panel| {
                    panel.chunks(panel.len() / depth).nth(*term).into_iter().flatten().all(|value| value.to_bits() == 0)
                })
            };
            let terms = depth - (0..depth).rev().take(LINE).take_while(is_padding).count();
            let tasks = (rows * columns * depth / TASK_WORK).clamp(1, 4 * rayon::current_num_threads());
            let block_rows = rows.div_ceil(tasks).clamp(48, (LEFT_BLOCK_VALUES / a.columns).clamp(48, 192));
            let block_rows = block_rows.next_multiple_of(TILE_ROWS);
            let block_columns =
                columns.div_ceil(tasks.div_ceil(rows.div_ceil(block_rows))).next_multiple_of(panel_width);
            pieces(rows, block_rows).for_each(|rows| {
                dropping.inspect(|dropping| dropping.fill(rows.clone()));
                let next = source.window(rows.end..a.rows.min(rows.end + block_rows), 0..a.columns);
                self.operand(a.window(rows.clone(), 0..a.columns), Depth::AlongRows, |view| {
                    let left = Left { view, row_step: view.stride, depth_step: 1, depth, terms };
                    pieces(columns, block_columns).for_each(|columns| {
                        let upcoming = [next, next.window(0..0, 0..0)];
                        let packed = &packed[columns.start * depth..columns.end * depth];
                        let block = Block { sink, left, packed, rows: rows.clone(), columns, upcoming };
                        if skips { skipping::forward::compute(block, self.scratch) } else { self.compute(block) }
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
        let skips =
            |view: View| !self.in_bf16 && view.columns.is_multiple_of(LINE) && skipping::is_worthwhile(view, 1.0);
        let skipping = |sums, sparse, dense| skipping::gradient::accumulate(sums, sparse, dense, self.scratch);
        if a.rows >= TURNED_ROWS && a.columns >= PANEL && skips(b) {
            let padded = a.columns.next_multiple_of(LINE);
            self.scratch.with(b.columns * padded, |turned| {
                let turned = ViewMut::over(turned, b.columns, padded);
                self.in_parts(turned, b, a, LINE, skipping);
                transpose(out, *turned);
            });
        } else if b.columns.is_multiple_of(LINE) && skips(a) {
            self.in_parts(out, a, b, LINE, skipping);
        } else {
            self.in_parts(out, a, b, TILE_ROWS, |sums, a, b| self.accumulate(sums, a, b));
        }
    }

    /// Shares `out = aᵀ · b` among the threads, each of which calls `accumulate` for a multiple of `unit` rows of sums.
    fn in_parts(self, out: ViewMut, a: View, b: View, unit: usize, accumulate: impl Fn(ViewMut, View, View) + Sync) {
        let size = out.rows * out.columns;
        let parts = (a.rows / (15 * GRADIENT_DEPTH)).min(PARTIAL_VALUES / size).clamp(1, GRADIENT_PARTS);
        // A power of two divides evenly among the usual core counts.
        let parts = 1 << parts.ilog2();
        let tasks = (a.rows * size / TASK_WORK).clamp(1, rayon::current_num_threads());
        let band = out.rows.div_ceil(tasks.div_ceil(parts)).next_multiple_of(unit);
        self.scratch.with((parts - 1) * size, |partials| {
            let partials = ViewMut::over(partials, (parts - 1) * out.rows, out.columns);
            let partial = |part: usize| partials.window((part - 1) * out.rows..part * out.rows, 0..out.columns);
            pieces(parts, 1).for_each(|Range { start: part, .. }| {
                let rows = a.rows * part / parts..a.rows * (part + 1) / parts;
                let sums = if part == 0 { out } else { partial(part) };
                pieces(out.rows, band).for_each(|band| {
                    let (a, b) = (a.window(rows.clone(), band.clone()), b.window(rows.clone(), 0..b.columns));
                    accumulate(sums.window(band, 0..out.columns), a, b);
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
                    let left = Left { view, row_step: 1, depth_step: view.stride, depth, terms: depth };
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
