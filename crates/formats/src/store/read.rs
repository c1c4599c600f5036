//! Opening a store. Every length and index is checked; the features' values are not read until they are used.

use std::fmt::Display;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use bytemuck::Pod;
use half::bf16;
use lazygnn_graph::memory::{self, Limit, release, sweep};
use lazygnn_graph::{
    self as graph, Cells, Csr, Dataset, DenseFeatures, Direction, NodeId, Pages, RawFeatures, SparseFeatures, Split,
    check_offsets,
};

use super::*;
use crate::error::{Error, Origin, Result};
use crate::limits;

pub fn read(folder: &Path) -> Result<Dataset> {
    let manifest = read_manifest(&folder.join(MANIFEST))?;
    let origin = Origin::of(&folder.join(ARRAYS));
    let opened = File::open(folder.join(ARRAYS)).and_then(|file| Ok((file.metadata()?.len(), file)));
    let (len, file) = opened.map_err(|cause| origin.io(cause))?;
    if len != manifest.bytes {
        return Err(origin.invalid(format!("is cut short or damaged: it has {len} bytes, not {}", manifest.bytes)));
    }
    // If some of it has to stay on disk, memory does more for large samples than for a graph of any size.
    let _frugal = (!memory::has_room(len as usize)).then(|| Limit::new(memory::limit() / 2));
    Arrays { origin: Origin::of(folder), file: file.into(), len }.dataset(manifest)
}

fn read_manifest(path: &Path) -> Result<Manifest> {
    #[derive(Deserialize)]
    struct Version {
        lazygnn_store: u32,
    }
    let origin = Origin::of(path);
    let text = std::fs::read(path).map_err(|cause| origin.io(cause))?;
    let damaged = |cause| origin.invalid(format!("is cut short or damaged: {cause}"));
    match serde_json::from_slice::<Version>(&text).map_err(damaged)?.lazygnn_store {
        VERSION_WITHOUT_BF16..=VERSION => serde_json::from_slice(&text).map_err(damaged),
        other => {
            Err(origin
                .invalid(format!("has version {other}, but this lazygnn reads up to {VERSION}; prepare it again")))
        }
    }
}

struct Arrays {
    origin: Origin,
    file: Arc<File>,
    len: u64,
}

impl Arrays {
    fn damaged(&self, cause: impl Display) -> Error {
        self.origin.invalid(format!("is a damaged store: {cause}"))
    }

    fn checked<T>(&self, value: Option<T>, what: &str) -> Result<T> {
        value.ok_or_else(|| self.damaged(format!("its {what} are inconsistent")))
    }

    /// How many values lie in `span`.
    fn count<T>(&self, Span { start, len }: Span) -> Result<usize> {
        let is_whole = start.is_multiple_of(ALIGNMENT) && len.is_multiple_of(size_of::<T>() as u64);
        self.checked(
            (is_whole && start.saturating_add(len) <= self.len).then_some(len as usize / size_of::<T>()),
            "arrays' places",
        )
    }

    fn map<T: Pod>(&self, span: Span) -> Result<Pages<T>> {
        // SAFETY: a store is never written again, and its users are told not to change it while it is open.
        unsafe { Pages::mapped(&self.file, span.start, self.count::<T>(span)?) }.map_err(|cause| self.origin.io(cause))
    }

    /// For what grows with the edges or the features, and so may have to stay on disk.
    fn map_bulk<T: Pod>(&self, span: Span) -> Result<Pages<T>> {
        // SAFETY: as in `map`.
        unsafe { Pages::mapped_bulk(&self.file, span.start, self.count::<T>(span)?) }
            .map_err(|cause| self.origin.io(cause))
    }

    fn dataset(&self, manifest: Manifest) -> Result<Dataset> {
        let Manifest { directed, graph, train_graph, features, labels, ids, class_names, split, mut notes, .. } =
            manifest;
        let direction = if directed { Direction::Directed } else { Direction::Undirected };
        let graph = self.graph(&graph, direction)?;
        let train_graph = train_graph.map(|graph| self.graph(&graph, direction)).transpose()?;
        let (nodes, labels) = (graph.nodes(), self.labels(&labels)?);
        let (features, ids) = (self.features(features, nodes)?, ids.map(|ids| self.names(&ids)).transpose()?);
        let agree = (1..=limits::NODES).contains(&nodes)
            && train_graph.iter().all(|graph| graph.nodes() == nodes)
            && features.cover(nodes)
            && labels.nodes() == nodes
            && ids.iter().all(|ids| ids.len() == nodes)
            && class_names.iter().all(|names| names.len() == labels.classes());
        self.checked(agree.then_some(()), "counts")?;
        let split = split.map(|spans| self.split(spans, &labels)).transpose()?;
        notes.insert(0, "Opened as a store.".to_owned());
        Ok(Dataset { graph, train_graph, directed, features, labels, ids, class_names, split, notes })
    }

    fn graph(&self, graph: &Graph, direction: Direction) -> Result<Csr> {
        let weights = graph.weights.map(|span| self.map_bulk(span)).transpose()?;
        Csr::from_parts(self.map(graph.offsets)?, self.map_bulk(graph.neighbours)?, weights, direction)
            .map_err(|cause| self.damaged(cause))
    }

    fn names(&self, names: &Names) -> Result<graph::Names> {
        self.checked(graph::Names::from_parts(self.map(names.offsets)?, self.map(names.text)?), "names")
    }

    fn labels(&self, &Labels { classes, multi_label, words, known }: &Labels) -> Result<graph::Labels> {
        let known = self.map::<u8>(known)?.iter().map(|&known| known != 0).collect();
        self.checked((classes <= limits::CLASSES).then_some(()), "classes")?;
        self.checked(graph::Labels::from_parts(classes, multi_label, self.map(words)?.to_vec(), known), "labels")
    }

    fn split(&self, [train, val, test]: [Span; 3], labels: &graph::Labels) -> Result<Split> {
        let mut unused = labels.parts().1.to_vec();
        let mut part = |span| {
            let nodes = self.map::<NodeId>(span)?.to_vec();
            let valid =
                nodes.is_sorted() && nodes.iter().all(|node| unused.get_mut(node.index()).is_some_and(std::mem::take));
            self.checked(valid.then_some(nodes), "split's nodes")
        };
        Ok(Split { train: part(train)?, val: part(val)?, test: part(test)? })
    }

    fn features(&self, features: Features, nodes: usize) -> Result<RawFeatures> {
        let dense = |features| RawFeatures::Matrix(graph::Features::Dense(features));
        let stored_as = if let Features::ColumnsBf16(_) = features { StoredAs::Bf16 } else { StoredAs::F32 };
        let features = match features {
            Features::Dense { width, .. } | Features::DenseBf16 { width, .. } | Features::Sparse { width, .. }
                if !(1..=limits::FEATURES).contains(&width) =>
            {
                None
            }
            Features::Dense { width, values } => {
                DenseFeatures::from_padded(nodes, width, self.map_bulk(values)?).map(dense)
            }
            Features::DenseBf16 { width, values } => {
                DenseFeatures::from_padded_bf16(nodes, width, self.map_bulk(values)?).map(dense)
            }
            Features::Sparse { width, offsets, columns, values } => {
                let (offsets, columns) = (self.map(offsets)?.to_vec(), self.map(columns)?.to_vec());
                let sparse = SparseFeatures { width, offsets, columns, values: self.map(values)?.to_vec() };
                is_valid(&sparse).then_some(RawFeatures::Matrix(graph::Features::Sparse(sparse)))
            }
            Features::Columns(columns) | Features::ColumnsBf16(columns)
                if !(1..=limits::COLUMNS).contains(&columns.len()) =>
            {
                None
            }
            Features::Columns(columns) | Features::ColumnsBf16(columns) => Some(RawFeatures::Columns(
                columns.into_iter().map(|column| self.column(column, stored_as)).collect::<Result<_>>()?,
            )),
            Features::Absent => Some(RawFeatures::Absent),
        };
        self.checked(features, "features")
    }

    fn column(&self, Column { name, cells, categories }: Column, stored_as: StoredAs) -> Result<graph::Column> {
        let Some(names) = categories else {
            let numbers = if stored_as == StoredAs::Bf16 { widened(&self.map(cells)?)? } else { self.map_bulk(cells)? };
            return Ok(graph::Column { name, cells: Cells::Numbers(numbers) });
        };
        let (codes, names) = (self.map_bulk::<u32>(cells)?, self.names(&names)?);
        let valid = sweep(&codes).all(|code| code == Cells::MISSING || (code as usize) < names.len());
        self.checked(valid.then_some(graph::Column { name, cells: Cells::Categories { codes, names } }), "categories")
    }
}

fn widened(narrow: &[bf16]) -> Result<Pages<f64>> {
    let mut wide = Pages::bulk(narrow.len())?;
    wide.iter_mut().zip(narrow).for_each(|(wide, narrow)| *wide = narrow.to_f64());
    release(&wide);
    Ok(wide)
}

fn is_valid(sparse: &SparseFeatures) -> bool {
    let row_is_valid = |node| {
        let columns = sparse.row(NodeId(node as u32)).0;
        columns.is_sorted_by(|a, b| a < b) && columns.last().is_none_or(|&last| (last as usize) < sparse.width)
    };
    check_offsets(&sparse.offsets, sparse.columns.len()).is_ok()
        && sparse.values.len() == sparse.columns.len()
        && (0..sparse.rows()).all(row_is_valid)
}
