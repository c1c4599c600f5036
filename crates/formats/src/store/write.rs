//! Writing a store.

use std::fs::{File, OpenOptions};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use bytemuck::NoUninit;
use lazygnn_graph::{self as graph, Cells, Csr, Dataset, RawFeatures};
use rayon::prelude::*;

use super::*;
use crate::OnProgress;
use crate::atomic::write_folder;
use crate::error::Result;

/// How much a thread writes at a time.
const PIECE_BYTES: usize = 8 << 20;

/// Writes into `folder`, which must be new or empty. The store appears there only once it is complete and on the disk.
pub fn write_store(dataset: &Dataset, folder: &Path, progress: OnProgress) -> Result<()> {
    let mut layout = Layout::default();
    let manifest = layout.manifest(dataset);
    write_folder(folder, |staging| {
        let path = staging.join(ARRAYS);
        let arrays = File::create_new(&path)?;
        arrays.set_len(layout.end)?;
        let written = AtomicU64::new(0);
        layout.pieces.par_iter().try_for_each(|&(start, bytes)| {
            let mut file = OpenOptions::new().write(true).open(&path)?;
            file.seek(SeekFrom::Start(start))?;
            file.write_all(bytes)?;
            let done = written.fetch_add(bytes.len() as u64, Ordering::Relaxed) + bytes.len() as u64;
            progress("Writing the store", done as f64 / layout.end as f64);
            io::Result::Ok(())
        })?;
        arrays.sync_all()?;
        let mut file = File::create_new(staging.join(MANIFEST))?;
        file.write_all(&serde_json::to_vec(&manifest)?)?;
        file.sync_all()
    })
}

/// The arrays, each with its place in the file.
#[derive(Default)]
struct Layout<'a> {
    pieces: Vec<(u64, &'a [u8])>,
    end: u64,
}

impl<'a> Layout<'a> {
    fn add<T: NoUninit>(&mut self, values: &'a [T]) -> Span {
        let bytes: &[u8] = bytemuck::cast_slice(values);
        let span = Span { start: self.end.next_multiple_of(ALIGNMENT), len: bytes.len() as u64 };
        self.pieces.extend((span.start..).step_by(PIECE_BYTES).zip(bytes.chunks(PIECE_BYTES)));
        self.end = span.start + span.len;
        span
    }

    fn manifest(&mut self, dataset: &'a Dataset) -> Manifest {
        let Dataset { graph, train_graph, directed, features, labels, ids, class_names, split, notes } = dataset;
        let (words, known) = labels.parts();
        let (classes, multi_label) = (labels.classes(), labels.is_multi_label());
        Manifest {
            lazygnn_store: VERSION,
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
        match features {
            RawFeatures::Matrix(graph::Features::Dense(dense)) => {
                Features::Dense { width: dense.width(), values: self.add(dense.values()) }
            }
            RawFeatures::Matrix(graph::Features::Sparse(sparse)) => Features::Sparse {
                width: sparse.width,
                offsets: self.add(&sparse.offsets),
                columns: self.add(&sparse.columns),
                values: self.add(&sparse.values),
            },
            RawFeatures::Columns(columns) => {
                Features::Columns(columns.iter().map(|column| self.column(column)).collect())
            }
            RawFeatures::Absent => Features::Absent,
        }
    }

    fn column(&mut self, column: &'a graph::Column) -> Column {
        let (cells, categories) = match &column.cells {
            Cells::Numbers(values) => (self.add(values), None),
            Cells::Categories { codes, names } => (self.add(codes), Some(self.names(names))),
        };
        Column { name: column.name.clone(), cells, categories }
    }
}
