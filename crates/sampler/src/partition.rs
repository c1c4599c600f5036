//! Cutting a graph into parts with few edges between them, for the `cluster` sampler.

use std::sync::Mutex;

use lazygnn_graph::{Csr, NodeId};

use crate::Error;

/// The part of each of `nodes`, which ascend, by METIS's k-way partitioning of the undirected subgraph on them.
pub fn partition(graph: &Csr, nodes: &[NodeId], parts: usize) -> Result<Vec<u32>, Error> {
    let failed = |cause: &dyn std::fmt::Display| Error::Partition(cause.to_string());
    let mut places = vec![u32::MAX; graph.nodes()];
    nodes.iter().zip(0..).for_each(|(node, place)| places[node.index()] = place);
    let row = |(&node, place)| {
        graph.entries_of(node).map(|entry| places[graph.source(entry).index()]).zip(std::iter::repeat(place))
    };
    let subgraph = Csr::undirected(nodes.len(), nodes.iter().zip(0..).flat_map(row).filter(|edge| edge.0 != u32::MAX));
    if metis::Idx::try_from(subgraph.entries().max(nodes.len())).is_err() {
        return Err(failed(&"METIS takes at most 2^31 nodes and 2^30 edges"));
    }
    let offsets: Vec<_> = subgraph.offsets().iter().map(|&offset| offset as metis::Idx).collect();
    let problem = metis::Graph::new(1, parts as metis::Idx, &offsets, bytemuck::cast_slice(subgraph.all_neighbours()));

    // METIS has one random generator for the whole process.
    static GENERATOR: Mutex<()> = Mutex::new(());
    let _turn = GENERATOR.lock();
    let mut assigned = vec![0; nodes.len()];
    let problem = problem.map_err(|cause| failed(&cause))?.set_option(metis::option::Seed(0));
    problem.part_kway(&mut assigned).map_err(|cause| failed(&cause))?;
    Ok(bytemuck::cast_vec(assigned))
}
