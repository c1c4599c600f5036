//! Sparse products and gathers whose source is not in memory.
//!
//! A product reads each row that it needs once, in the order of the file, and adds it wherever it belongs. So its sums
//! run in the order of the source's rows, and agree with those from memory only up to rounding.

use std::ops::Range;

use lazygnn_graph::{DenseFeatures, Key, Pages, memory};
use rayon::prelude::*;

use super::epilogue::{RowMask, Sink};
use super::gemm::bf16;
use super::simd::vectorised;
use super::spmm;
use super::storage::Scratch;
use super::view::{View, ViewMut, pieces};
use crate::{Dropout, Element, Matrix};

/// The rows that a thread takes at a time, of an output or from the source.
const PIECE_ROWS: usize = 256;
/// A term, and its source in the list of those that are wanted.
const TERM_BYTES: usize = 16;

#[derive(Clone, Copy)]
pub enum Holder<'a> {
    Features(&'a DenseFeatures),
    Buffer(&'a Pages<f32>),
}

/// A matrix whose rows have to be read.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub holder: Holder<'a>,
    pub matrix: Matrix,
}

impl Source<'_> {
    fn read(&self, rows: impl Iterator<Item = usize> + Clone, out: &mut [f32]) {
        let Matrix { offset, stride, columns, .. } = self.matrix;
        match self.holder {
            Holder::Features(features) => features.read(rows.map(|row| offset / stride + row), out),
            Holder::Buffer(pages) => pages.read_rows(rows.map(|row| offset + row * stride), columns, out),
        }
    }
}

/// The working space of one product: half for the rows that it has read, and half for its terms and sums.
pub fn stage_bytes() -> usize {
    8 * memory::piece_bytes()
}

fn piece_rows(columns: usize) -> usize {
    (stage_bytes() / (16 * rayon::current_num_threads() * columns)).clamp(1, PIECE_ROWS)
}

pub fn gather(
    out: ViewMut,
    source: Source<'_>,
    rows: Option<&[u32]>,
    dropout: Option<(Dropout, Key)>,
    scratch: &Scratch,
) {
    let piece_rows = piece_rows(out.columns);
    pieces(out.rows, piece_rows).for_each(|piece| {
        scratch.with(piece_rows * out.columns, |stage| {
            let stage = &mut stage[..piece.len() * out.columns];
            source.read(piece.clone().map(|row| rows.map_or(row, |rows| rows[row] as usize)), stage);
            for (row, values) in piece.clone().zip(stage.chunks(out.columns)) {
                // SAFETY: each row goes to one task.
                let out = unsafe { out.row_mut(row) };
                match dropout {
                    Some((dropout, key)) => RowMask::new(dropout, key, row).copy(out, values),
                    None => out.copy_from_slice(values),
                }
            }
        });
        out.window(piece, 0..out.columns).release();
    });
}

/// The output is none of the sink's other matrices.
pub fn multiply(
    sink: &Sink,
    out_is_far: bool,
    sparse: &spmm::Rows<'_>,
    source: Source<'_>,
    read_as: Element,
    scratch: &Scratch,
) {
    let (out, step) = (sink.out, piece_rows(sink.out.columns));
    let mut done = 0;
    while done < out.rows {
        // The more rows share one pass over the source, the more often a row that was read serves again.
        let (mut block, mut bytes) = (Vec::new(), 0);
        while done < out.rows && bytes < stage_bytes() / 2 {
            let (first, round) = (done, (out.rows - done).min(rayon::current_num_threads() * step));
            let listed = block.len();
            block.par_extend(
                pieces(round, step).map(|rows| Piece::new(sparse, out, first + rows.start..first + rows.end)),
            );
            bytes += block[listed..].iter().map(|piece| TERM_BYTES * piece.terms.len()).sum::<usize>();
            bytes += if out_is_far { size_of::<f32>() * round * out.stride } else { 0 };
            done += round;
        }
        add_sources(&mut block, out, source, read_as, scratch);
        block.par_iter().for_each(|piece| piece.finish(sink));
    }
}

fn add_sources(block: &mut [Piece], out: ViewMut, source: Source<'_>, read_as: Element, scratch: &Scratch) {
    let distinct = block.iter().flat_map(|piece| piece.terms.chunk_by(|a, b| a.source == b.source));
    let mut wanted: Vec<_> = distinct.map(|same| same[0].source).collect();
    wanted.par_sort_unstable();
    wanted.dedup();
    let (columns, step) = (out.columns, piece_rows(out.columns));
    let capacity = (stage_bytes() / 2 / (size_of::<f32>() * columns)).max(1);
    scratch.with(capacity * columns, |stage| {
        for sources in wanted.chunks(capacity) {
            stage[..sources.len() * columns].par_chunks_mut(step * columns).zip(sources.par_chunks(step)).for_each(
                |(rows, sources)| {
                    source.read(sources.iter().map(|&row| row as usize), rows);
                    if read_as == Element::Bf16 {
                        rows.iter_mut().for_each(|value| *value = f32::from_bits(bf16::round(*value)));
                    }
                },
            );
            let rows = View::over(stage, sources.len(), columns);
            block.par_iter_mut().for_each(|piece| piece.add(out, sources, rows));
        }
    });
}

#[derive(Clone, Copy)]
struct Term {
    source: u32,
    /// In the piece.
    row: u32,
    weight: f32,
}

/// Some rows of the output, which no other task has.
struct Piece {
    rows: Range<usize>,
    /// By source.
    terms: Vec<Term>,
    added: usize,
}

impl Piece {
    fn new(sparse: &spmm::Rows<'_>, out: ViewMut, rows: Range<usize>) -> Self {
        let mut terms = spmm::with_entries(sparse, rows.clone(), |entries| {
            let mut terms = Vec::with_capacity((entries.offsets[rows.len()] - entries.offsets[0]) as usize);
            for (ends, row) in entries.offsets.windows(2).zip(0..) {
                let term = |entry: usize| Term { source: entries.columns[entry], row, weight: entries.weights[entry] };
                terms.extend((ends[0] as usize..ends[1] as usize).map(term));
            }
            terms
        });
        terms.sort_by_key(|term| term.source);
        // SAFETY: these rows belong to this task.
        rows.clone().for_each(|row| unsafe { out.row_mut(row) }.fill(0.0));
        Self { rows, terms, added: 0 }
    }

    /// Adds the terms of `sources`, the next that are wanted, which are the rows of `values`.
    fn add(&mut self, out: ViewMut, sources: &[u32], values: View) {
        vectorised(
            #[inline(always)]
            || {
                let mut place = 0;
                for term in self.terms[self.added..].iter().take_while(|term| Some(&term.source) <= sources.last()) {
                    if sources[place] != term.source {
                        place += sources[place..].partition_point(|&source| source < term.source);
                    }
                    // SAFETY: these rows belong to this task.
                    let sums = unsafe { out.row_mut(self.rows.start + term.row as usize) };
                    sums.iter_mut().zip(values.row(place)).for_each(|(sum, value)| *sum += term.weight * value);
                    self.added += 1;
                }
            },
        );
    }

    fn finish(&self, sink: &Sink) {
        let mut sums = vec![0.0; sink.out.columns];
        vectorised(
            #[inline(always)]
            || {
                for row in self.rows.clone() {
                    sums.copy_from_slice(sink.out.row(row));
                    // SAFETY: these rows belong to this task.
                    unsafe { sink.store(row, 0, &mut sums) };
                }
            },
        );
        sink.out.window(self.rows.clone(), 0..sink.out.columns).release();
    }
}
