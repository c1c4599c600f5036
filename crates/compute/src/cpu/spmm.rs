//! Sparse times dense. It is bound by reading the source's rows at random, so those are asked for well ahead.

use std::cell::RefCell;
use std::ops::Range;

use lazygnn_graph::{Draw, Key, NodeId, Operator, prefetch};
use pulp::{Simd, WithSimd};
use rayon::prelude::*;

use super::epilogue::Sink;
use super::simd::{dispatch, with_vectors};
use super::view::{TASK_VALUES, View, pieces};
use crate::{Dropout, Element};

/// Vectors of a row that are summed in registers at once.
const STRIP_VECTORS: usize = 8;
const LONG_ROW: usize = 24;
/// How far reading runs ahead of summing.
const BYTES_AHEAD: usize = 24 << 10;

/// Compressed rows. `offsets` index the other two.
#[derive(Clone, Copy)]
pub struct Entries<'a> {
    pub offsets: &'a [u32],
    pub columns: &'a [u32],
    pub weights: &'a [f32],
}

pub enum Rows<'a> {
    Listed(Entries<'a>),
    Dropped { entries: Entries<'a>, dropout: Dropout, key: Key, transposed: bool },
    Graph { operator: &'a Operator, targets: &'a [NodeId], positions: Option<&'a [u32]>, draw: Option<Draw> },
}

/// Entries that a task works out for itself.
#[derive(Default)]
struct Listing {
    offsets: Vec<u32>,
    columns: Vec<u32>,
    weights: Vec<f32>,
    chosen: Vec<u32>,
}

thread_local! {
    static LISTING: RefCell<Listing> = RefCell::default();
}

pub fn multiply(sink: &Sink, sparse: &Rows<'_>, source: View, read_as: Element) {
    assert_eq!(sink.out.columns, source.columns, "spmm into {:?} from {source:?}", sink.out);
    let shares = sink.out.rows.div_ceil(4 * rayon::current_num_threads());
    let task_rows = shares.clamp(TASK_VALUES.div_ceil(8 * source.columns).min(256), 256);
    pieces(sink.out.rows, task_rows).for_each(|rows| {
        let first_row = rows.start;
        with_entries(sparse, rows.clone(), |entries| {
            dispatch(source.columns, Task { sink, entries, source, read_as, first_row })
        });
        sink.out.window(rows, 0..sink.out.columns).release();
    });
}

/// Lends `work` the entries of `rows`.
pub fn with_entries<R>(sparse: &Rows<'_>, rows: Range<usize>, work: impl FnOnce(Entries<'_>) -> R) -> R {
    LISTING.with_borrow_mut(|listing| work(listing.of(sparse, rows)))
}

impl Listing {
    fn of<'a>(&'a mut self, sparse: &Rows<'a>, rows: Range<usize>) -> Entries<'a> {
        self.offsets.clear();
        self.offsets.push(0);
        self.columns.clear();
        self.weights.clear();
        match *sparse {
            Rows::Listed(entries) => return Entries { offsets: &entries.offsets[rows.start..=rows.end], ..entries },
            Rows::Dropped { entries, dropout, key, transposed } => {
                self.list_kept(entries, rows, dropout, key, transposed)
            }
            Rows::Graph { operator, targets, positions, draw } => {
                self.list_graph(operator, &targets[rows], draw);
                if let Some(positions) = positions {
                    self.columns.iter_mut().for_each(|column| *column = positions[*column as usize]);
                }
            }
        }
        Entries { offsets: &self.offsets, columns: &self.columns, weights: &self.weights }
    }

    fn list_kept(&mut self, entries: Entries<'_>, rows: Range<usize>, dropout: Dropout, key: Key, transposed: bool) {
        let (threshold, scale) = (dropout.threshold(), dropout.scale());
        let most = (entries.offsets[rows.end] - entries.offsets[rows.start]) as usize;
        self.columns.resize(most, 0);
        self.weights.resize(most, 0.0);
        let mut kept = 0;
        for row in rows {
            for entry in entries.offsets[row] as usize..entries.offsets[row + 1] as usize {
                let column = entries.columns[entry];
                let (mask_row, mask_column) = if transposed { (column as usize, row as u32) } else { (row, column) };
                // Written whether kept or not: a branch on a coin toss would be mispredicted half the time.
                (self.columns[kept], self.weights[kept]) = (column, entries.weights[entry] * scale);
                kept += usize::from(Dropout::bits(dropout.row_key(key, mask_row), mask_column) >= threshold);
            }
            self.offsets.push(kept as u32);
        }
        self.columns.truncate(kept);
        self.weights.truncate(kept);
    }

    fn list_graph(&mut self, operator: &Operator, targets: &[NodeId], draw: Option<Draw>) {
        for (index, &target) in targets.iter().enumerate() {
            operator.prefetch_rows(&targets[index..]);
            let push = |source: NodeId, weight| {
                self.columns.push(source.0);
                self.weights.push(weight);
            };
            match draw {
                Some(draw) => operator.visit_drawn(target, draw, &mut self.chosen, push),
                None => operator.visit_row(target, push),
            }
            self.offsets.push(u32::try_from(self.columns.len()).expect("a few rows hold under 2^32 entries"));
        }
    }
}

/// Some rows of the output, which no other task has.
struct Task<'a> {
    sink: &'a Sink,
    entries: Entries<'a>,
    source: View,
    read_as: Element,
    first_row: usize,
}

impl WithSimd for Task<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let vectors = self.source.columns / S::F32_LANES;
        let strip = vectors.div_ceil(vectors.div_ceil(STRIP_VECTORS));
        let ahead = BYTES_AHEAD.div_ceil(4 * S::F32_LANES * strip);
        // Long rows share their sources, which stay in the cache if all rows take one strip before any takes the next.
        // Short ones do not, and read each source from memory in one go.
        let rows = self.entries.offsets.len() - 1;
        let entries = (self.entries.offsets[rows] - self.entries.offsets[0]) as usize;
        let together = if entries > LONG_ROW * rows { rows } else { 1 };
        for (start, first) in
            (0..rows).step_by(together).flat_map(|row| (0..vectors).step_by(strip).map(move |first| (row, first)))
        {
            for row in start..start + together {
                let column = first * S::F32_LANES;
                with_vectors!(strip.min(vectors - first), self.strip::<S>(simd, row, column, ahead));
            }
        }
    }
}

impl Task<'_> {
    #[inline(always)]
    fn strip<S: Simd, const VECTORS: usize>(&self, simd: S, row: usize, column: usize, ahead: usize) {
        let Entries { offsets, columns, weights } = self.entries;
        let (source, width) = (self.source, VECTORS * S::F32_LANES);
        self.sink.prepare(self.first_row + row + 2, column, width);
        let mut sums = [simd.splat_f32s(0.0); VECTORS];
        for entry in offsets[row] as usize..offsets[row + 1] as usize {
            if let Some(&later) = columns.get(entry + ahead) {
                for line in (0..width).step_by(16) {
                    prefetch(source.address(later as usize, column + line));
                }
                // Only these rows start in the middle of cache lines.
                if S::F32_LANES < 16 {
                    prefetch(source.address(later as usize, column + width - 1));
                }
            }
            let source_row = source.row(columns[entry] as usize).as_ptr();
            // SAFETY: the strip lies within the source's columns.
            let mut values = unsafe { source_row.add(column).cast::<[S::f32s; VECTORS]>().read_unaligned() };
            if self.read_as == Element::Bf16 {
                for value in bytemuck::cast_slice_mut::<_, f32>(&mut values) {
                    *value = f32::from_bits(super::gemm::bf16::round(*value));
                }
            }
            let weight = simd.splat_f32s(weights[entry]);
            for vector in 0..VECTORS {
                sums[vector] = simd.mul_add_e_f32s(weight, values[vector], sums[vector]);
            }
        }
        // SAFETY: this row belongs to this task.
        unsafe { self.sink.store(self.first_row + row, column, bytemuck::cast_slice_mut(&mut sums)) };
    }
}
