//! Writing a store.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use bytemuck::{NoUninit, cast_slice};
use half::bf16;
use lazygnn_graph::memory::{release, sweep};
use lazygnn_graph::{self as graph, Cells, Csr, Dataset, DenseFeatures, RawFeatures};
use rayon::prelude::*;

use super::*;
use crate::OnProgress;
use crate::atomic::write_folder;
use crate::error::Result;

const PIECE_BYTES: usize = 2 << 20;

/// The form of dense features, and of a table's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StoredAs {
    /// Nothing is lost: a matrix in f32, and columns in f64.
    F32,
    /// Two bytes a value, with eight bits of precision.
    Bf16,
}

/// Writes into `folder`, which must be new or empty. The store appears there only once it is complete and on the disk.
pub fn write_store(dataset: &Dataset, folder: &Path, stored_as: StoredAs, progress: OnProgress) -> Result<()> {
    let mut layout = Layout { stored_as, pieces: Vec::new(), end: 0 };
    let manifest = layout.manifest(dataset);
    write_folder(folder, |staging| {
        let arrays = File::create_new(staging.join(ARRAYS))?;
        arrays.set_len(layout.end)?;
        let written = AtomicU64::new(0);
        layout.pieces.par_iter().try_for_each(|(start, piece)| {
            let len = piece.write(&arrays, *start)? as u64;
            let done = written.fetch_add(len, Ordering::Relaxed) + len;
            progress("Writing the store", done as f64 / layout.end as f64);
            io::Result::Ok(())
        })?;
        arrays.sync_all()?;
        let mut file = File::create_new(staging.join(MANIFEST))?;
        file.write_all(&serde_json::to_vec(&manifest)?)?;
        file.sync_all()
    })
}

/// What a thread writes at a time.
enum Piece<'a> {
    Bytes(&'a [u8]),
    Rows(&'a DenseFeatures, Range<usize>, StoredAs),
    Rounded(&'a [f64]),
}

impl Piece<'_> {
    fn write(&self, file: &File, start: u64) -> io::Result<usize> {
        let write = |bytes: &[u8]| file.write_all_at(bytes, start).map(|()| bytes.len());
        match *self {
            Self::Bytes(bytes) => write(bytes).inspect(|_| release(bytes)),
            Self::Rows(features, ref rows, StoredAs::F32) => write(cast_slice(&features.read_range(rows.clone()))),
            Self::Rows(features, ref rows, StoredAs::Bf16) => {
                write(cast_slice(&rounded(features.read_range(rows.clone()).iter().copied())))
            }
            Self::Rounded(values) => write(cast_slice(&rounded(sweep(values).map(|value| value as f32)))),
        }
    }
}

/// The largest values would round to infinity. NaN, which marks a missing one, stays.
fn rounded(values: impl Iterator<Item = f32>) -> Vec<bf16> {
    values.map(|value| bf16::from_f32(value.clamp(bf16::MIN.to_f32(), bf16::MAX.to_f32()))).collect()
}

/// The arrays, each with its place in the file.
struct Layout<'a> {
    stored_as: StoredAs,
    pieces: Vec<(u64, Piece<'a>)>,
    end: u64,
}

impl<'a> Layout<'a> {
    /// An array of `pieces`, each with its length in bytes.
    fn add_pieces(&mut self, pieces: impl Iterator<Item = (Piece<'a>, usize)>) -> Span {
        let start = self.end.next_multiple_of(ALIGNMENT);
        self.end = start;
        for (piece, len) in pieces {
            self.pieces.push((self.end, piece));
            self.end += len as u64;
        }
        Span { start, len: self.end - start }
    }

    fn add<T: NoUninit>(&mut self, values: &'a [T]) -> Span {
        self.add_pieces(cast_slice(values).chunks(PIECE_BYTES).map(|bytes| (Piece::Bytes(bytes), bytes.len())))
    }

    fn manifest(&mut self, dataset: &'a Dataset) -> Manifest {
        let Dataset { graph, train_graph, directed, features, labels, ids, class_names, split, notes } = dataset;
        let (words, known) = labels.parts();
        let (classes, multi_label) = (labels.classes(), labels.is_multi_label());
        Manifest {
            lazygnn_store: if self.stored_as == StoredAs::Bf16 { VERSION } else { VERSION_WITHOUT_BF16 },
            directed: *directed,
            graph: self.graph(graph),
            train_graph: train_graph.as_ref().map(|graph| self.graph(graph)),
            features: self.features(features),
            labels: Labels { classes, multi_label, words: self.add(words), known: self.add(known) },
            ids: ids.as_ref().map(|ids| self.names(ids)),
            class_names: class_names.clone(),
            split: split.as_ref().map(|split| [&split.train, &split.val, &split.test].map(|nodes| self.add(nodes))),
            notes: notes.clone(),
            bytes: self.end,
        }
    }

    fn graph(&mut self, graph: &'a Csr) -> Graph {
        let (offsets, neighbours) = (self.add(graph.offsets()), self.add(graph.all_neighbours()));
        Graph { offsets, neighbours, weights: graph.weights().map(|weights| self.add(weights)) }
    }

    fn names(&mut self, names: &'a graph::Names) -> Names {
        let (offsets, text) = names.parts();
        Names { offsets: self.add(offsets), text: self.add(text) }
    }

    fn features(&mut self, features: &'a RawFeatures) -> Features {
        let stored_as = self.stored_as;
        match features {
            RawFeatures::Matrix(graph::Features::Dense(dense)) => {
                let row_bytes = dense.stride() * if stored_as == StoredAs::Bf16 { 2 } else { 4 };
                let piece = |rows: Range<usize>| (Piece::Rows(dense, rows.clone(), stored_as), rows.len() * row_bytes);
                let (width, values) = (dense.width(), self.add_pieces(dense.pieces().map(piece)));
                if stored_as == StoredAs::Bf16 {
                    Features::DenseBf16 { width, values }
                } else {
                    Features::Dense { width, values }
                }
            }
            RawFeatures::Matrix(graph::Features::Sparse(sparse)) => Features::Sparse {
                width: sparse.width,
                offsets: self.add(&sparse.offsets),
                columns: self.add(&sparse.columns),
                values: self.add(&sparse.values),
            },
            RawFeatures::Columns(columns) => {
                let columns = columns.iter().map(|column| self.column(column)).collect();
                if stored_as == StoredAs::Bf16 { Features::ColumnsBf16(columns) } else { Features::Columns(columns) }
            }
            RawFeatures::Absent => Features::Absent,
        }
    }

    fn column(&mut self, column: &'a graph::Column) -> Column {
        let (cells, categories) = match &column.cells {
            Cells::Numbers(values) if self.stored_as == StoredAs::Bf16 => {
                let pieces = values.chunks(PIECE_BYTES / size_of::<f64>());
                (self.add_pieces(pieces.map(|values| (Piece::Rounded(values), 2 * values.len()))), None)
            }
            Cells::Numbers(values) => (self.add(values), None),
            Cells::Categories { codes, names } => (self.add(codes), Some(self.names(names))),
        };
        Column { name: column.name.clone(), cells, categories }
    }
}
