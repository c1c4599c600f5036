//! The adjacency structure.

use bytemuck::{Pod, Zeroable};
use rayon::prelude::*;

use crate::Pages;

/// A node's number in the whole graph.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct NodeId(pub u32);

impl NodeId {
    #[inline(always)]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Row `v` lists the nodes that send to `v`: in ascending order, each once, and never `v` itself.
#[derive(Clone, Debug)]
pub struct Csr {
    pub(crate) offsets: Pages<u64>,
    pub(crate) neighbours: Pages<NodeId>,
    pub(crate) weights: Option<Pages<f32>>,
}

impl Csr {
    pub fn nodes(&self) -> usize {
        self.offsets.len() - 1
    }

    /// An undirected edge is two entries.
    pub fn entries(&self) -> usize {
        self.offsets[self.nodes()] as usize
    }

    pub fn offsets(&self) -> &[u64] {
        &self.offsets
    }

    /// Every row, end to end.
    pub fn all_neighbours(&self) -> &[NodeId] {
        &self.neighbours[..self.entries()]
    }

    /// A positive, finite weight for each of [`Self::all_neighbours`]. `None` stands for all ones.
    #[inline(always)]
    pub fn weights(&self) -> Option<&[f32]> {
        self.weights.as_deref()
    }

    #[inline(always)]
    pub fn neighbours(&self, node: NodeId) -> &[NodeId] {
        &self.neighbours[self.offsets[node.index()] as usize..self.offsets[node.index() + 1] as usize]
    }

    #[inline(always)]
    pub fn degree(&self, node: NodeId) -> usize {
        (self.offsets[node.index() + 1] - self.offsets[node.index()]) as usize
    }

    pub fn node_ids(&self) -> impl ExactSizeIterator<Item = NodeId> + use<> {
        (0..self.nodes() as u32).map(NodeId)
    }

    pub fn par_node_ids(&self) -> impl IndexedParallelIterator<Item = NodeId> + use<> {
        (0..self.nodes() as u32).into_par_iter().map(NodeId)
    }

    /// The edges with both ends among `nodes`, under the same ids.
    pub fn induced(&self, nodes: &[NodeId]) -> Self {
        let mut inside = vec![false; self.nodes()];
        nodes.iter().for_each(|node| inside[node.index()] = true);
        let inside = &inside;
        let kept = |node: NodeId| {
            let row = if inside[node.index()] { self.neighbours(node) } else { &[] };
            row.iter().filter(|source| inside[source.index()])
        };
        let mut offsets = Pages::<u64>::zeroed(self.nodes() + 1);
        offsets[1..]
            .par_iter_mut()
            .zip(self.par_node_ids())
            .for_each(|(count, node)| *count = kept(node).count() as u64);
        (0..self.nodes()).for_each(|node| offsets[node + 1] += offsets[node]);
        let mut neighbours = Pages::zeroed(offsets[self.nodes()] as usize);
        neighbours.iter_mut().zip(self.node_ids().flat_map(kept)).for_each(|(slot, source)| *slot = *source);
        let mut graph = Self { offsets, neighbours, weights: None };
        graph.weights = self.weights().map(|_| graph.map_entries(|row, column| self.weight(row, column)));
        graph
    }
}
