//! Reddit as DGL distributes it.

use std::path::Path;

use lazygnn_graph::Direction;

use crate::error::Result;
use crate::labels;
use crate::numpy::{Archive, Array, SparseMatrix};
use crate::parts::{Parts, SplitLists, check_rows, flagged, join3};

pub const NODES: &str = "reddit_data.npz";
const GRAPH: &str = "reddit_graph.npz";
const LOOPED_GRAPH: &str = "reddit_self_loop_graph.npz";

pub fn read(folder: &Path, direction: Direction) -> Result<Parts> {
    let mut archive = Archive::open(&folder.join(NODES))?;
    let (features, labels, types) = (archive.array("feature")?, archive.array("label")?, archive.array("node_types")?);
    let nodes = features.feature_rows()?;
    let only_looped = !folder.join(GRAPH).exists() && folder.join(LOOPED_GRAPH).exists();
    let adjacency = SparseMatrix::open(&folder.join(if only_looped { LOOPED_GRAPH } else { GRAPH }))?;
    let (features, graph, (labels, split)) = join3(
        || features.to_raw_features(),
        || adjacency.to_graph(nodes, direction),
        || Ok((labels::from_array(&labels, nodes)?, Some(read_split(&types, nodes)?))),
    )?;
    Ok(Parts { format: "DGL's Reddit", graph, train_graph: None, features, labels, split, notes: Vec::new() })
}

/// Types 1, 2 and 3 are training, validation and test.
fn read_split(types: &Array, nodes: usize) -> Result<SplitLists> {
    check_rows(types.origin(), types.len(), nodes)?;
    let values = types.to_vec::<u64>()?;
    Ok([1, 2, 3].map(|role| (types.origin().clone(), flagged(values.iter().map(|&value| value == role)))))
}
