//! Data that lies in a caller's memory: tables, or arrays whose rows are nodes 0, 1, …

use lazygnn_graph::memory::sweep;
use lazygnn_graph::{Csr, Dataset, Direction, Features, Labels, NodeId, RawFeatures, Repairs};

use crate::error::{Origin, Result};
use crate::numpy::{ArrayView, SparseView, sparse_features};
use crate::parts::{Parts, SplitLists, check_rows, flagged};
use crate::tables::{MemoryTable, MemoryTables, TableOptions};
use crate::{ReadOptions, labels};

const MASKS: [&str; 3] = ["train_mask", "val_mask", "test_mask"];

pub enum InMemory {
    Tables(Box<MemoryTables>),
    Arrays(Box<MemoryArrays>),
}

pub struct MemoryArrays {
    pub edges: EdgeArrays,
    pub features: Option<FeatureArrays>,
    pub labels: Option<MemoryTable>,
    /// The training, validation and test nodes.
    pub masks: [Option<ArrayView>; 3],
}

pub enum EdgeArrays {
    Ends { sources: ArrayView, targets: ArrayView, weights: Option<ArrayView> },
    Adjacency(SparseView),
}

pub enum FeatureArrays {
    Dense(ArrayView),
    Sparse(SparseView),
}

impl InMemory {
    /// Tables that are not in memory are read from `options.files`.
    pub fn read(&self, options: &ReadOptions) -> Result<Dataset> {
        let direction = options.direction();
        match self {
            Self::Tables(tables) => tables.read(options, direction),
            Self::Arrays(arrays) => arrays.read(&options.tables, direction),
        }
    }
}

impl MemoryArrays {
    fn read(&self, options: &TableOptions, direction: Direction) -> Result<Dataset> {
        let has_table = matches!(self.labels, Some(MemoryTable::Frame(_)));
        if !(has_table || options.inherited || *options == TableOptions::default()) {
            return Err(Origin::from("the data").invalid("is arrays, so the options for tables do not apply to it"));
        }
        let features = self.features.as_ref().map(FeatureArrays::read).transpose()?;
        let rows = self.features.as_ref().map(FeatureArrays::rows).or(self.labels.as_ref().map(MemoryTable::rows));
        let graph = self.edges.read(rows, direction)?;
        let nodes = graph.0.nodes();
        let (labels, class_names, split, notes) = match &self.labels {
            None => (Labels::single(nodes, 0), None, None, Vec::new()),
            Some(MemoryTable::Array(array)) => (read_labels(array, nodes)?, None, None, Vec::new()),
            Some(table) => {
                let table = table.read_labels(nodes, options)?;
                (table.labels, Some(table.class_names), table.split, table.notes)
            }
        };
        let (features, split) = (features.unwrap_or(RawFeatures::Absent), self.split(nodes)?.or(split));
        let parts = Parts { format: "arrays", graph, train_graph: None, features, labels, split, notes };
        Ok(Dataset { class_names, ..parts.into_dataset(direction)? })
    }

    fn split(&self, nodes: usize) -> Result<Option<SplitLists>> {
        if self.masks.iter().all(Option::is_none) {
            return Ok(None);
        }
        let [train, val, test] = [0, 1, 2].map(|part| -> Result<_> {
            let origin = Origin::from(MASKS[part]);
            let Some(mask) = &self.masks[part] else { return Ok((origin, Vec::new())) };
            let flags = mask.open(origin.clone())?.to_vec()?;
            check_rows(&origin, flags.len(), nodes).map(|()| (origin, flagged(flags)))
        });
        Ok(Some([train?, val?, test?]))
    }
}

/// Data to predict on may label no node.
fn read_labels(view: &ArrayView, nodes: usize) -> Result<Labels> {
    let array = view.open("labels".into())?;
    check_rows(array.origin(), array.rows, nodes)?;
    let values = array.to_vec::<f64>()?;
    if values.iter().any(|&value| value >= 0.0) {
        labels::from_table(array.origin(), &values, array.columns)
    } else {
        Ok(Labels::single(nodes, 0))
    }
}

impl FeatureArrays {
    fn rows(&self) -> usize {
        match self {
            Self::Dense(array) => array.rows(),
            Self::Sparse(matrix) => matrix.indptr.rows().saturating_sub(1),
        }
    }

    fn read(&self) -> Result<RawFeatures> {
        match self {
            Self::Dense(array) => array.open("features".into())?.to_raw_features(),
            Self::Sparse(matrix) => {
                let matrix = matrix.open("features".into())?;
                let sparse = sparse_features(&matrix.origin, matrix.rows, matrix.columns, matrix.feature_entries()?)?;
                Ok(RawFeatures::Matrix(Features::Sparse(sparse)))
            }
        }
    }
}

impl EdgeArrays {
    /// Without `nodes`, the edges say how many there are.
    fn read(&self, nodes: Option<usize>, direction: Direction) -> Result<(Csr, Repairs)> {
        let origin = Origin::from("edges");
        let (sources, targets, weights) = match self {
            Self::Ends { sources, targets, weights } => (sources, targets, weights),
            Self::Adjacency(matrix) => {
                let matrix = matrix.open(origin)?;
                return matrix.to_graph(nodes.unwrap_or(matrix.rows), direction);
            }
        };
        let sources = sources.open(origin.part("source"))?.to_pages::<NodeId>()?;
        let targets = targets.open(origin.part("target"))?.to_pages::<NodeId>()?;
        let highest = || sweep(&sources).chain(sweep(&targets)).max();
        let nodes = nodes.unwrap_or_else(|| highest().map_or(0, |node| node.index() + 1));
        let ends = sweep(&sources).zip(sweep(&targets));
        let Some(weights) = weights else {
            return Csr::from_edges(nodes, ends, direction).map_err(|cause| origin.unassembled(cause));
        };
        let weights = weights.open("edge_weight".into())?.to_pages::<f32>()?;
        if weights.len() != sources.len() {
            return Err(origin.invalid(format!("there are {} edges, but {} weights", sources.len(), weights.len())));
        }
        let weighted = ends.zip(sweep(&weights)).map(|((source, target), weight)| (source, target, weight));
        Csr::from_weighted_edges(nodes, weighted.filter(|edge| edge.2 != 0.0), direction)
            .map_err(|cause| origin.unassembled(cause))
    }
}
