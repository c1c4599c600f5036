//! GraphSAINT's folder of adjacency matrices, features, classes and roles.

use std::marker::PhantomData;
use std::path::Path;

use lazygnn_graph::{Direction, NodeId};
use serde::{Deserialize, Serialize};

use super::class_map;
use crate::error::{Origin, Result};
use crate::numpy::{Array, SparseMatrix};
use crate::parts::{Parts, SplitLists, join3};
use crate::text;

pub const GRAPH: &str = "adj_full.npz";
pub const TRAIN_GRAPH: &str = "adj_train.npz";
pub const FEATURES: &str = "feats.npy";
pub const CLASSES: &str = "class_map.json";
pub const ROLES: &str = "role.json";

#[derive(Deserialize, Serialize)]
#[serde(expecting = "an object with lists of node ids under `tr`, `va` and `te`")]
pub struct Roles {
    pub tr: Vec<u32>,
    pub va: Vec<u32>,
    pub te: Vec<u32>,
}

pub fn read(folder: &Path, direction: Direction) -> Result<Parts> {
    let optional = |name| Some(folder.join(name)).filter(|path| path.exists());
    let features = Array::open(&folder.join(FEATURES))?;
    let nodes = features.feature_rows()?;
    let read_graph = |path: &Path| SparseMatrix::open(path)?.to_graph(nodes, direction);
    // JSON is parsed on one thread, so it starts first and the arrays fill the other threads.
    let ((labels, notes), split, (graph, train_graph, features)) = join3(
        || class_map::read(&folder.join(CLASSES), nodes),
        || optional(ROLES).map(|path| read_roles(&path)).transpose(),
        || {
            join3(
                || read_graph(&folder.join(GRAPH)),
                || optional(TRAIN_GRAPH).map(|path| Ok(read_graph(&path)?.0)).transpose(),
                || features.to_raw_features(),
            )
        },
    )?;
    Ok(Parts { format: "GraphSAINT", graph, train_graph, features, labels, split, notes })
}

fn read_roles(path: &Path) -> Result<SplitLists> {
    let Roles { tr, va, te } = text::read_json(path, PhantomData)?;
    Ok([tr, va, te].map(|ids| (Origin::of(path), ids.into_iter().map(NodeId).collect())))
}
