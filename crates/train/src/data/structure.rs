//! Features for nodes that have none, from the edges alone.

use lazygnn_graph::{Csr, DenseFeatures, Key, Names, NodeId};
use rayon::prelude::*;

use crate::Result;

/// A node's degree, and the mean, least and greatest of its neighbours' degrees, as logarithms.
const DEGREE_WIDTH: usize = 4;
pub const WIDTH: usize = 128;
/// Each round averages over one more hop.
const ROUNDS: usize = 4;

/// Degrees say what role a node has. The rest say where it is: random signs that follow from each node's id are
/// averaged over its surroundings, so nodes of one community come out alike, in a graph that has grown since, too.
pub fn derive(graph: &Csr, ids: Option<&Names>) -> Result<DenseFeatures> {
    let mut features = each_row(graph, |node, row| {
        let key = ids.map_or_else(|| key_of(&node.0.to_string()), |ids| key_of(ids.get(node.index())));
        row.iter_mut()
            .zip(0..)
            .for_each(|(value, column)| *value = if key.with(column).0 & 1 == 0 { 1.0 } else { -1.0 });
    })?;
    for _ in 0..ROUNDS {
        features = each_row(graph, |node, row| {
            for &source in graph.neighbours(node).iter().chain([&node]) {
                row.iter_mut().zip(&*features.row(source)).for_each(|(sum, value)| *sum += value);
            }
            let length = row.iter().map(|value| value * value).sum::<f32>().sqrt().max(f32::MIN_POSITIVE);
            row.iter_mut().for_each(|value| *value /= length);
        })?;
    }
    let log_degrees: Vec<f32> = graph.par_node_ids().map(|node| (graph.degree(node) as f32).ln_1p()).collect();
    features.each_row(|node, row| {
        let neighbours = graph.neighbours(node);
        let around = || neighbours.iter().map(|source| log_degrees[source.index()]);
        let mean = around().sum::<f32>() / graph.degree(node).max(1) as f32;
        let profile = [log_degrees[node.index()], mean, around().fold(mean, f32::min), around().fold(mean, f32::max)];
        row[..DEGREE_WIDTH].copy_from_slice(&profile);
    });
    Ok(features)
}

fn each_row(graph: &Csr, fill: impl Fn(NodeId, &mut [f32]) + Sync) -> Result<DenseFeatures> {
    let mut features = DenseFeatures::zeroed(graph.nodes(), WIDTH)?;
    features.each_row(fill);
    Ok(features)
}

fn key_of(id: &str) -> Key {
    lazygnn_graph::plain_id(id).bytes().fold(Key::new(0), |key, byte| key.with(byte.into()))
}
