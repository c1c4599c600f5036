//! A data set made ready for one run: split, cut down to its training graph, and scaled.

mod columns;
mod layout;
mod preprocessing;
mod scaling;
mod split;
mod structure;

use std::borrow::Cow;
use std::sync::Arc;

use lazygnn_graph::{Csr, Dataset, DenseFeatures, Features, Labels, Names, RawFeatures, SparseFeatures, Split};

pub use self::preprocessing::Preprocessing;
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
    /// The user's id for each node. Without them, the ids are the nodes' numbers.
    pub ids: Option<Names>,
    pub split: Split,
    pub split_choice: SplitChoice,
    pub inductive: bool,
    pub directed: bool,
    pub preprocessing: Preprocessing,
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

    /// A node's values: all of them, or those that are not zero.
    pub fn values_of(&self, node: lazygnn_graph::NodeId) -> Cow<'_, [f32]> {
        match self {
            Self::Dense(dense) => dense.row(node),
            Self::Sparse(sparse) => sparse.row(node).1.into(),
        }
    }

    /// The dense features, if their rows are not in memory as steps take them.
    pub fn to_be_read(&self) -> Option<&DenseFeatures> {
        match self {
            Self::Dense(dense) if dense.in_memory().is_none() => Some(dense),
            _ => None,
        }
    }

    /// How many values the first layer multiplies for an average node.
    pub fn values_a_row(&self) -> f64 {
        self.sparse().map_or(self.width() as f64, |sparse| sparse.values.len() as f64 / sparse.rows() as f64)
    }
}

impl From<Features> for FeatureRows {
    fn from(features: Features) -> Self {
        match features {
            Features::Dense(dense) => Self::Dense(Arc::new(dense)),
            Features::Sparse(sparse) => Self::Sparse(sparse),
        }
    }
}

impl Data {
    pub fn new(dataset: Dataset, options: &Options) -> Result<Self> {
        admit(&dataset)?;
        let classes = (dataset.named_classes(), dataset.labels.is_multi_label());
        let Dataset { graph, train_graph, directed, features, labels, ids, split, .. } = dataset;
        require!(
            labels.known_nodes().next().is_some(),
            "no node has a label; name the column that holds them with --label-column, or their file with --labels"
        );
        let split_choice = options.split.unwrap_or(if split.is_some() { SplitChoice::Given } else { split::USUAL });
        let split = split::choose(split, split_choice, &labels, Stream::Split.key(options.seed.unwrap_or(0)))?;
        require!(!split.train.is_empty(), "--split {split_choice} leaves no labelled node to train on");

        let inductive = options.inductive.unwrap_or(train_graph.is_some());
        let graph = Arc::new(graph);
        let train_graph = match train_graph.filter(|_| split_choice == SplitChoice::Given) {
            _ if !inductive => graph.clone(),
            Some(given) => Arc::new(given),
            None => Arc::new(graph.induced(&split.train)?),
        };

        let (preprocessing, features) =
            Preprocessing::fit(features, (&graph, ids.as_ref()), &split.train, classes, options)?;
        let features = features.into();
        Ok(Self { graph, train_graph, features, labels, ids, split, split_choice, inductive, directed, preprocessing })
    }

    /// `dataset` as a saved model must see it. Its labels are optional, and take the model's class numbers.
    ///
    /// With the run's split choice and seed, the run's data gets the run's split. With `None`, data keeps its own
    /// split, and without one all of its labelled nodes are test nodes.
    pub fn for_prediction(
        dataset: Dataset,
        preprocessing: &Preprocessing,
        split: Option<(SplitChoice, u32)>,
    ) -> Result<Self> {
        admit(&dataset)?;
        let labels = preprocessing.labels(&dataset.labels, &dataset.named_classes())?;
        let Dataset { graph, directed, features, ids, split: given, .. } = dataset;
        let split_choice = split.map_or(SplitChoice::Given, |split| split.0);
        let mut split = match split {
            Some((choice, seed)) => split::choose(given, choice, &labels, Stream::Split.key(seed))?,
            None => given.unwrap_or_else(|| Split { test: labels.known_nodes().collect(), ..Split::default() }),
        };
        for part in [&mut split.train, &mut split.val, &mut split.test] {
            part.retain(|&node| labels.is_known(node));
        }
        let features = preprocessing.features(features, (&graph, ids.as_ref()))?.into();
        let (graph, preprocessing, inductive) = (Arc::new(graph), preprocessing.clone(), false);
        let train_graph = graph.clone();
        Ok(Self { graph, train_graph, features, labels, ids, split, split_choice, inductive, directed, preprocessing })
    }

    /// One for each class of [`Self::labels`].
    pub fn class_names(&self) -> &[String] {
        &self.preprocessing.class_names
    }
}

/// Tells the user how the data was read, and checks that its parts agree, which a caller's own arrays may not.
fn admit(Dataset { graph, features, labels, ids, class_names, notes, .. }: &Dataset) -> Result<()> {
    notes.iter().for_each(|note| tracing::info!("{note}"));
    let nodes = graph.nodes();
    require!(nodes > 0, "the graph has no nodes");
    require!(features.cover(nodes), "the graph has {nodes} nodes, but the features have another number of rows");
    require!(labels.nodes() == nodes, "the graph has {nodes} nodes, but there are {} labels", labels.nodes());
    require!(ids.iter().all(|ids| ids.len() == nodes), "the graph has {nodes} nodes, but another number of ids");
    require!(class_names.iter().all(|names| names.len() == labels.classes()), "each class must have one name");
    require!(!matches!(features, RawFeatures::Matrix(matrix) if matrix.width() == 0), "the feature matrix is empty");
    Ok(())
}
