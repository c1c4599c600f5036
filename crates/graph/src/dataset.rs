//! Everything that a training run reads.

use crate::{Column, Csr, Direction, Features, Labels, Names, NodeId};

/// Three disjoint lists of labelled nodes, each ascending.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Split {
    pub train: Vec<NodeId>,
    pub val: Vec<NodeId>,
    pub test: Vec<NodeId>,
}

/// What the data says of its nodes, before anything is learnt from it.
#[derive(Clone, Debug)]
pub enum RawFeatures {
    Matrix(Features),
    /// At least one, each under another name.
    Columns(Vec<Column>),
    Absent,
}

impl RawFeatures {
    /// Whether there is a row for each of exactly `nodes` nodes.
    pub fn cover(&self, nodes: usize) -> bool {
        match self {
            Self::Matrix(matrix) => matrix.rows() == nodes,
            Self::Columns(columns) => columns.iter().all(|column| column.cells.rows() == nodes),
            Self::Absent => true,
        }
    }

    /// A column of categories counts once.
    pub fn width(&self) -> usize {
        match self {
            Self::Matrix(matrix) => matrix.width(),
            Self::Columns(columns) => columns.len(),
            Self::Absent => 0,
        }
    }
}

/// The graph, features, labels and ids cover the same nodes.
#[derive(Clone, Debug)]
pub struct Dataset {
    pub graph: Csr,
    /// The edges that the data offers for inductive training on its own split.
    pub train_graph: Option<Csr>,
    /// Whether edges kept their direction. If not, every entry has its mirror.
    pub directed: bool,
    pub features: RawFeatures,
    /// Data without labels has no classes.
    pub labels: Labels,
    /// The user's id for each node. Without them, the ids are the nodes' numbers.
    pub ids: Option<Names>,
    /// The user's name for each class. Without them, the names are the classes' numbers.
    pub class_names: Option<Vec<String>>,
    pub split: Option<Split>,
    /// How the files were read, as sentences for the user.
    pub notes: Vec<String>,
}

impl Dataset {
    /// Numbered nodes and classes, with no split.
    pub fn new(graph: Csr, direction: Direction, features: RawFeatures, labels: Labels) -> Self {
        let directed = direction == Direction::Directed;
        let (train_graph, ids, class_names, split) = (None, None, None, None);
        Self { graph, train_graph, directed, features, labels, ids, class_names, split, notes: Vec::new() }
    }

    /// A name for each class, even if that is its number.
    pub fn named_classes(&self) -> Vec<String> {
        self.class_names.clone().unwrap_or_else(|| (0..self.labels.classes()).map(|class| class.to_string()).collect())
    }
}
