//! Sets of nodes that are filled and emptied for every sample, at a cost that follows the sample and not the graph.

use bytemuck::{Pod, Zeroable};
use lazygnn_graph::{NodeId, Pages, prefetch};

/// A node's number within one sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct LocalId(pub u32);

fn index<Id: Pod>(id: Id) -> usize {
    bytemuck::cast::<Id, u32>(id) as usize
}

/// Numbers ids in the order in which they are first met.
pub struct Numbering<Id> {
    ids: Vec<Id>,
    /// One more than each id's number, and zero for the others.
    numbers: Pages<u32>,
}

impl<Id: Pod> Numbering<Id> {
    pub fn new(universe: usize) -> Self {
        Self { ids: Vec::new(), numbers: Pages::zeroed(universe) }
    }

    /// Empties it, and makes room for ids below `universe`.
    pub fn reset(&mut self, universe: usize) {
        if self.numbers.len() < universe {
            *self = Self::new(2 * universe);
        }
        self.truncate(0);
    }

    /// Forgets all but the first `len` ids.
    pub fn truncate(&mut self, len: usize) {
        let numbers = &mut *self.numbers;
        self.ids.drain(len..).for_each(|id| numbers[index(id)] = 0);
    }

    pub fn number(&self, id: Id) -> Option<u32> {
        self.numbers[index(id)].checked_sub(1)
    }

    pub fn ids(&self) -> &[Id] {
        &self.ids
    }

    /// Gives each of `ids` a number if it has none, and passes the numbers to `take`.
    #[inline(always)]
    pub fn insert_all(&mut self, ids: &[Id], mut take: impl FnMut(u32)) {
        let numbers = &mut *self.numbers;
        for (at, &id) in ids.iter().enumerate() {
            if let Some(&later) = ids.get(at + 16) {
                prefetch(numbers.as_ptr().wrapping_add(index(later)));
            }
            let number = &mut numbers[index(id)];
            if *number == 0 {
                self.ids.push(id);
                *number = self.ids.len() as u32;
            }
            take(*number - 1);
        }
    }
}

/// A bit for each node, small enough to stay in the cache while a million edges are checked against it.
pub struct NodeSet {
    bits: Vec<u64>,
    members: Vec<NodeId>,
}

impl NodeSet {
    pub fn new(nodes: usize) -> Self {
        Self { bits: vec![0; nodes.div_ceil(64)], members: Vec::new() }
    }

    pub fn clear(&mut self) {
        self.members.drain(..).for_each(|node| self.bits[node.index() / 64] = 0);
    }

    #[inline(always)]
    pub fn insert(&mut self, node: NodeId) {
        if !self.contains(node) {
            self.bits[node.index() / 64] |= 1 << (node.0 % 64);
            self.members.push(node);
        }
    }

    #[inline(always)]
    pub fn contains(&self, node: NodeId) -> bool {
        self.bits[node.index() / 64] >> (node.0 % 64) & 1 == 1
    }

    pub fn members(&self) -> &[NodeId] {
        &self.members
    }
}
