//! Sparse products and gathers whose source is not in memory. The rows that a piece of the output needs are read
//! into a stage, each once, and the usual kernel runs on that. The sums are the same as from memory, bit for bit.

use std::ops::Range;

use lazygnn_graph::{DenseFeatures, Key, Pages, memory};
use rayon::prelude::*;

use super::epilogue::{RowMask, Sink};
use super::gemm::bf16;
use super::spmm::{self, Entries};
use super::storage::Scratch;
use super::view::{View, ViewMut, pieces};
use crate::{Dropout, Element, Matrix};

/// How many rows a stage remembers having read. One that it has forgotten is simply read again.
const REMEMBERED: usize = 1 << 14;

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

    fn stage_rows(&self) -> usize {
        (stage_bytes() / rayon::current_num_threads() / (4 * self.matrix.columns)).max(16)
    }
}

/// The size of the stages of one pool's threads together.
pub fn stage_bytes() -> usize {
    8 * memory::piece_bytes()
}

pub fn gather(
    out: ViewMut,
    source: Source<'_>,
    rows: Option<&[u32]>,
    dropout: Option<(Dropout, Key)>,
    scratch: &Scratch,
) {
    let piece_rows = source.stage_rows().min(256);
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

pub fn multiply(sink: &Sink, sparse: &spmm::Rows<'_>, source: Source<'_>, read_as: Element, scratch: &Scratch) {
    let (capacity, columns) = (source.stage_rows(), source.matrix.columns);
    spmm::in_pieces(sink, sparse, |entries, first_row| {
        scratch.with((capacity + 1) * columns, |values| {
            let mut stage = Stage::new(source, read_as, values);
            let row_entries = |row: usize| entries.offsets[row] as usize..entries.offsets[row + 1] as usize;
            let (rows, mut row) = (entries.offsets.len() - 1, 0);
            while row < rows {
                let (start, mut rest) = (row, row_entries(row));
                // A row that is longer than the stage goes in parts, each of which starts from the sum so far.
                while rest.len() > capacity {
                    stage.add_row(entries, rest.start..rest.start + capacity);
                    stage.carry();
                    rest.start += capacity;
                }
                stage.add_row(entries, rest);
                row += 1;
                while row < rows && stage.wanted.len() + row_entries(row).len() <= capacity {
                    stage.add_row(entries, row_entries(row));
                    row += 1;
                }
                stage.finish(sink, first_row + start);
            }
        });
    });
}

/// Some rows of a sparse matrix, with places in `values` for columns. Place 0 holds a long row's sum so far.
struct Stage<'a> {
    source: Source<'a>,
    read_as: Element,
    values: &'a mut [f32],
    /// The source's rows for places 1, 2, …
    wanted: Vec<u32>,
    /// By hash, the index in `wanted` that a row may have.
    seen: Vec<u32>,
    offsets: Vec<u32>,
    places: Vec<u32>,
    weights: Vec<f32>,
}

impl<'a> Stage<'a> {
    fn new(source: Source<'a>, read_as: Element, values: &'a mut [f32]) -> Self {
        let (wanted, places, weights) = Default::default();
        Self { source, read_as, values, wanted, seen: vec![0; REMEMBERED], offsets: vec![0], places, weights }
    }

    fn add_row(&mut self, entries: Entries<'_>, range: Range<usize>) {
        self.weights.extend(&entries.weights[range.clone()]);
        for &row in &entries.columns[range] {
            let index = &mut self.seen[Key(row.into()).with(0).below(REMEMBERED as u64) as usize];
            if self.wanted.get(*index as usize) != Some(&row) {
                *index = self.wanted.len() as u32;
                self.wanted.push(row);
            }
            self.places.push(*index + 1);
        }
        self.offsets.push(self.places.len() as u32);
    }

    /// Sums the one row that was added, and starts the next with that sum.
    fn carry(&mut self) {
        let columns = self.source.matrix.columns;
        let mut sum = vec![0.0; columns];
        self.finish(&Sink::plain(ViewMut::over(&mut sum, 1, columns)), 0);
        self.values[..columns].copy_from_slice(&sum);
        self.places.push(0);
        self.weights.push(1.0);
    }

    /// Sums the rows that were added into `sink`, from `first_row` on, and forgets them.
    fn finish(&mut self, sink: &Sink, first_row: usize) {
        let (rows, columns) = (self.wanted.len(), self.source.matrix.columns);
        let staged = &mut self.values[columns..][..rows * columns];
        self.source.read(self.wanted.iter().map(|&row| row as usize), staged);
        if self.read_as == Element::Bf16 {
            staged.iter_mut().for_each(|value| *value = f32::from_bits(bf16::round(*value)));
        }
        let entries = Entries { offsets: &self.offsets, columns: &self.places, weights: &self.weights };
        spmm::multiply_rows(sink, entries, View::over(self.values, rows + 1, columns), Element::F32, first_row);
        self.wanted.clear();
        self.offsets.truncate(1);
        self.places.clear();
        self.weights.clear();
    }
}
