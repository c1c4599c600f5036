//! A data set made ready for one run: split, cut down to its training graph, and scaled.

mod layout;
mod scaling;
mod split;

use std::sync::Arc;

use lazygnn_graph::{Csr, Dataset, DenseFeatures, Labels, SparseFeatures, Split};

pub use self::scaling::Scaling;
use crate::error::require;
use crate::options::{FeatureLayout, SplitChoice};
use crate::random::Stream;
use crate::{Options, Result};

pub struct Data {
    /// What inference sees.
    pub graph: Arc<Csr>,
    /// What training sees.
    pub train_graph: Arc<Csr>,
    pub features: FeatureRows,
    pub labels: Labels,
    pub split: Split,
    pub split_choice: SplitChoice,
    pub inductive: bool,
    pub directed: bool,
    pub scaling: Scaling,
}

pub enum FeatureRows {
    Dense(Arc<DenseFeatures>),
    Sparse(SparseFeatures),
}

impl FeatureRows {
    pub fn width(&self) -> usize {
        match self {
            Self::Dense(dense) => dense.width(),
            Self::Sparse(sparse) => sparse.width,
        }
    }

    pub fn layout(&self) -> FeatureLayout {
        if self.sparse().is_some() { FeatureLayout::Sparse } else { FeatureLayout::Dense }
    }

    pub fn sparse(&self) -> Option<&SparseFeatures> {
        match self {
            Self::Dense(_) => None,
            Self::Sparse(sparse) => Some(sparse),
        }
    }

    /// How many values the first layer multiplies for an average node.
    pub fn values_a_row(&self) -> f64 {
        self.sparse().map_or(self.width() as f64, |sparse| sparse.values.len() as f64 / sparse.rows() as f64)
    }
}

impl Data {
    pub fn new(dataset: Dataset, options: &Options) -> Result<Self> {
        let Dataset { graph, train_graph, directed, features, labels, split, .. } = dataset;
        let nodes = graph.nodes();
        require!(
            features.rows() == nodes && labels.nodes() == nodes,
            "the graph has {nodes} nodes, but there are {} rows of features and {} of labels",
            features.rows(),
            labels.nodes()
        );
        require!(features.width() > 0, "the nodes have no features");
        let split_choice = options.split.unwrap_or(if split.is_some() { SplitChoice::Given } else { split::USUAL });
        let split = split::choose(split, split_choice, &labels, Stream::Split.key(options.seed.unwrap_or(0)))?;

        let inductive = options.inductive.unwrap_or(train_graph.is_some());
        let graph = Arc::new(graph);
        let train_graph = match train_graph.filter(|_| split_choice == SplitChoice::Given) {
            _ if !inductive => graph.clone(),
            Some(given) => Arc::new(given),
            None => Arc::new(graph.induced(&split.train)),
        };

        let (mut features, scale) = layout::choose(features, &split.train, options)?;
        let scaling = Scaling::fit(scale, &features, &split.train);
        scaling.apply(&mut features);
        let features = match features {
            lazygnn_graph::Features::Dense(dense) => FeatureRows::Dense(Arc::new(dense)),
            lazygnn_graph::Features::Sparse(sparse) => FeatureRows::Sparse(sparse),
        };
        Ok(Self { graph, train_graph, features, labels, split, split_choice, inductive, directed, scaling })
    }
}
