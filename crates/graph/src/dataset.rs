//! Everything that a training run reads.

use crate::{Csr, Features, Labels, NodeId};

/// Three disjoint lists of labelled nodes, each ascending.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Split {
    pub train: Vec<NodeId>,
    pub val: Vec<NodeId>,
    pub test: Vec<NodeId>,
}

/// The graph, features and labels cover the same nodes.
#[derive(Clone, Debug)]
pub struct Dataset {
    pub graph: Csr,
    /// The edges that the data offers for inductive training on its own split.
    pub train_graph: Option<Csr>,
    /// Whether edges kept their direction. If not, every entry has its mirror.
    pub directed: bool,
    pub features: Features,
    pub labels: Labels,
    pub split: Option<Split>,
    /// How the files were read, as sentences for the user.
    pub notes: Vec<String>,
}
