//! The checks and the notes that every format shares.

use lazygnn_graph::{Csr, Dataset, DenseFeatures, Direction, Labels, NodeId, RawFeatures, Repairs, Split};

use crate::error::{Origin, Result};
use crate::limits;

const ROLES: [&str; 3] = ["training", "validation", "test"];

/// The training, validation and test nodes as files list them.
pub type SplitLists = [(Origin, Vec<NodeId>); 3];

/// What a reader found. The graphs, features and labels cover the same nodes.
pub struct Parts {
    pub format: &'static str,
    pub graph: (Csr, Repairs),
    pub train_graph: Option<Csr>,
    pub features: RawFeatures,
    pub labels: Labels,
    pub split: Option<SplitLists>,
    /// Remarks that are particular to the format.
    pub notes: Vec<String>,
}

impl Parts {
    pub fn into_dataset(self, direction: Direction) -> Result<Dataset> {
        let Self { format, graph: (graph, repairs), train_graph, features, labels, split, notes: remarks } = self;
        let unlabelled = graph.node_ids().filter(|&node| !labels.is_known(node)).count();
        let split = split.map(|lists| make_split(&lists, &labels)).transpose()?;
        let counts = [
            ("Repeated edges merged", repairs.repeats),
            ("Self loops dropped", repairs.self_loops),
            ("One-way edges made two-way", repairs.mirrored),
            ("Nodes without a label", unlabelled),
            ("Nodes left out of the split for want of a label", split.as_ref().map_or(0, |split| split.1)),
        ];
        let mut notes = vec![format!("Read as {format}.")];
        notes.extend(counts.iter().filter(|(_, count)| *count > 0).map(|(what, count)| format!("{what}: {count}.")));
        notes.extend(remarks);
        if let Some((Split { train, val, test }, _)) = &split {
            let empty = [train, val, test].into_iter().zip(ROLES).filter(|(nodes, _)| nodes.is_empty());
            notes.extend(empty.map(|(_, role)| format!("The split has no {role} nodes.")));
        }
        let split = split.map(|split| split.0);
        Ok(Dataset { train_graph, split, notes, ..Dataset::new(graph, direction, features, labels) })
    }
}

/// The split, and how many of its nodes were left out as unlabelled.
fn make_split(lists: &SplitLists, labels: &Labels) -> Result<(Split, usize)> {
    let nodes = labels.nodes();
    let mut roles = vec![None::<u8>; nodes];
    for ((origin, ids), role) in lists.iter().zip(0..) {
        let name = ROLES[usize::from(role)];
        for &NodeId(id) in ids {
            let slot = roles.get_mut(id as usize).ok_or_else(|| {
                origin.invalid(format!("names {name} node {id}, but there are only {nodes} nodes, numbered from 0"))
            })?;
            if let Some(earlier) = slot.replace(role).filter(|&earlier| earlier != role) {
                let earlier = ROLES[usize::from(earlier)];
                return Err(origin.invalid(format!("node {id} is both a {earlier} node and a {name} node")));
            }
        }
    }
    let (mut members, mut unlabelled) = (<[Vec<NodeId>; 3]>::default(), 0);
    for (role, node) in roles.into_iter().zip((0..).map(NodeId)) {
        match role {
            Some(role) if labels.is_known(node) => members[usize::from(role)].push(node),
            Some(_) => unlabelled += 1,
            None => {}
        }
    }
    let [train, val, test] = members;
    Ok((Split { train, val, test }, unlabelled))
}

/// The ids of the nodes for which `flags` is true.
pub fn flagged(flags: impl IntoIterator<Item = bool>) -> Vec<NodeId> {
    flags.into_iter().zip(0..).filter_map(|(flag, node)| flag.then_some(NodeId(node))).collect()
}

pub fn check_rows(origin: &Origin, rows: usize, nodes: usize) -> Result<()> {
    if rows != nodes {
        return Err(origin.invalid(format!("has {rows} rows, but the data has {nodes} nodes")));
    }
    Ok(())
}

pub fn check_feature_shape(origin: &Origin, rows: usize, width: usize) -> Result<()> {
    if rows == 0 || width == 0 {
        return Err(origin.invalid("holds no features"));
    }
    if rows > limits::NODES || width > limits::FEATURES {
        let (nodes, features) = (limits::NODES, limits::FEATURES);
        return Err(
            origin.invalid(format!("is {rows} x {width}; the limits are {nodes} nodes and {features} features"))
        );
    }
    Ok(())
}

pub fn zeroed_features(origin: &Origin, rows: usize, width: usize) -> Result<DenseFeatures> {
    check_feature_shape(origin, rows, width)?;
    Ok(DenseFeatures::zeroed(rows, width)?)
}

/// Runs three independent jobs at once.
pub fn join3<A: Send, B: Send, C: Send>(
    a: impl FnOnce() -> Result<A> + Send,
    b: impl FnOnce() -> Result<B> + Send,
    c: impl FnOnce() -> Result<C> + Send,
) -> Result<(A, B, C)> {
    let (a, (b, c)) = rayon::join(a, || rayon::join(b, c));
    Ok((a?, b?, c?))
}
