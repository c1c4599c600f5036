//! The nodes that exact inference has to compute for some wanted ones.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use lazygnn_graph::{Csr, Locality, NodeId};
use rayon::prelude::*;

/// Level 0 is the wanted nodes. Each further level adds the neighbours of the one before.
pub struct Neighbourhood {
    pub nodes: Vec<NodeId>,
    /// The size of each level.
    pub levels: Vec<usize>,
    /// How many neighbours the nodes of each level have in all.
    pub entries: Vec<usize>,
}

impl Neighbourhood {
    /// `wanted` are distinct.
    pub fn new(graph: &Csr, wanted: &[NodeId], hops: usize) -> Self {
        let reached: Vec<_> = graph.node_ids().map(|_| AtomicBool::new(false)).collect();
        let mut listed = vec![false; graph.nodes()];
        let mut this = Self { nodes: wanted.to_vec(), levels: Vec::new(), entries: Vec::new() };
        for hop in 0..=hops {
            let ring = &this.nodes[this.levels.last().copied().unwrap_or(0)..];
            this.levels.push(this.nodes.len());
            this.entries
                .push(this.entries.last().unwrap_or(&0) + ring.iter().map(|&node| graph.degree(node)).sum::<usize>());
            if hop == hops || this.nodes.len() == graph.nodes() {
                continue;
            }
            ring.iter().for_each(|node| listed[node.index()] = true);
            ring.par_iter().for_each(|&node| {
                for source in &*graph.neighbours(node) {
                    // Reading first keeps the threads from fighting over the hubs' cache lines.
                    if !reached[source.index()].load(Relaxed) {
                        reached[source.index()].store(true, Relaxed);
                    }
                }
            });
            this.nodes
                .extend(graph.node_ids().filter(|node| reached[node.index()].load(Relaxed) && !listed[node.index()]));
        }
        this
    }

    /// Puts the nodes that each level adds in the order of `locality`.
    pub fn sort(&mut self, locality: &Locality) {
        let starts = [0].into_iter().chain(self.levels.iter().copied());
        starts.zip(&self.levels).for_each(|(start, &end)| locality.sort(&mut self.nodes[start..end]));
    }
}

/// The place in `nodes` of each of a graph's nodes, or zero if it has none.
pub fn positions(nodes: &[NodeId], graph_nodes: usize) -> Vec<u32> {
    let mut positions = vec![0; graph_nodes];
    nodes.iter().zip(0..).for_each(|(node, place)| positions[node.index()] = place);
    positions
}
