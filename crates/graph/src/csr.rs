//! The adjacency structure.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::OnceLock;

use bytemuck::{Pod, Zeroable};
use rayon::prelude::*;

use crate::memory::{self, NoRoom};
use crate::{Locality, Pages};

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
    pub(crate) locality: OnceLock<Locality>,
}

impl Csr {
    pub(crate) fn new(offsets: Pages<u64>, neighbours: Pages<NodeId>, weights: Option<Pages<f32>>) -> Self {
        Self { offsets, neighbours, weights, locality: OnceLock::new() }
    }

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

    /// Every row, end to end. They may be on disk, so whoever reads many should [`memory::release`] them.
    pub fn all_neighbours(&self) -> &[NodeId] {
        &self.neighbours[..self.entries()]
    }

    /// A positive, finite weight for each of [`Self::all_neighbours`]. `None` stands for all ones.
    #[inline(always)]
    pub fn weights(&self) -> Option<&[f32]> {
        self.weights.as_deref()
    }

    #[inline(always)]
    pub fn neighbours(&self, node: NodeId) -> Cow<'_, [NodeId]> {
        self.neighbours.read(self.entries_of(node))
    }

    /// The places of a row among all entries.
    #[inline(always)]
    pub fn entries_of(&self, node: NodeId) -> Range<usize> {
        self.offsets[node.index()] as usize..self.offsets[node.index() + 1] as usize
    }

    /// The source of entry number `entry`.
    #[inline(always)]
    pub fn source(&self, entry: usize) -> NodeId {
        self.neighbours.read_one(entry)
    }

    #[inline(always)]
    pub fn row_weights(&self, node: NodeId) -> Option<Cow<'_, [f32]>> {
        Some(self.weights.as_ref()?.read(self.entries_of(node)))
    }

    pub fn resident_bytes(&self) -> usize {
        let weights = self.weights.as_ref().map_or(0, Pages::resident_bytes);
        self.offsets.resident_bytes() + self.neighbours.resident_bytes() + weights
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
    pub fn induced(&self, nodes: &[NodeId]) -> Result<Self, NoRoom> {
        let mut inside = vec![false; self.nodes()];
        nodes.iter().for_each(|node| inside[node.index()] = true);
        let row = |node: NodeId| if inside[node.index()] { self.neighbours(node) } else { Cow::default() };
        let mut offsets = Pages::<u64>::zeroed(self.nodes() + 1);
        offsets[1..].par_iter_mut().zip(self.par_node_ids()).for_each(|(count, node)| {
            *count = row(node).iter().filter(|source| inside[source.index()]).count() as u64;
        });
        (0..self.nodes()).for_each(|node| offsets[node + 1] += offsets[node]);
        let mut neighbours = Pages::bulk(offsets[self.nodes()] as usize)?;
        each_row(&offsets, &mut neighbours, |node, slots| {
            let row = row(node);
            slots
                .iter_mut()
                .zip(row.iter().filter(|source| inside[source.index()]))
                .for_each(|(slot, kept)| *slot = *kept);
        });
        let mut graph = Self::new(offsets, neighbours, None);
        graph.weights =
            self.weights().map(|_| graph.map_entries(|row, column| self.weight(row, column))).transpose()?;
        Ok(graph)
    }
}

/// Has `change` work on the entries of each row, in parallel.
pub(crate) fn each_row<T: Send>(offsets: &[u64], entries: &mut [T], change: impl Fn(NodeId, &mut [T]) + Sync) {
    split_rows(offsets, entries, 8 * rayon::current_num_threads()).into_par_iter().for_each(|(rows, part)| {
        let mut rest = &mut *part;
        for node in rows {
            let row = rest.split_off_mut(..(offsets[node + 1] - offsets[node]) as usize);
            change(NodeId(node as u32), row.expect("a part holds its rows"));
        }
        memory::release(part);
    });
}

/// Cuts the rows into runs of about equally many entries: at least `parts`, and as many as the memory limit asks for.
pub(crate) fn split_rows<'a, T>(
    offsets: &[u64],
    mut entries: &'a mut [T],
    parts: usize,
) -> Vec<(Range<usize>, &'a mut [T])> {
    let most_bytes = (memory::limit() / 32 / rayon::current_num_threads()).max(1 << 16);
    let (nodes, parts) = (offsets.len() - 1, parts.max(size_of_val(entries) / most_bytes));
    let share = offsets[nodes] / parts as u64 + 1;
    let boundary = |part: usize| offsets[..nodes].partition_point(|&start| start < part as u64 * share);
    let cut = |part| {
        let rows = boundary(part)..boundary(part + 1);
        let len = (offsets[rows.end] - offsets[rows.start]) as usize;
        (rows, entries.split_off_mut(..len).expect("the offsets lie within the entries"))
    };
    (0..parts).map(cut).collect()
}
