//! An order of the nodes in which neighbours tend to be close.
//!
//! A sparse product over a whole graph reads a row for every edge, and waits on memory for nearly all of them. With
//! the targets taken community by community, most of those rows are still in the cache.

use std::hint::select_unpredictable;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use rayon::prelude::*;

use crate::{Csr, NodeId};

/// A node votes with at most this many of its neighbours.
const VOTERS: usize = 64;
/// The nodes are updated in this many groups, each seeing what the ones before it chose.
const GROUPS: usize = 16;
const ROUNDS: usize = 2;
const CACHED_VALUES: usize = 8 << 20;

/// A community for each node, by label propagation. It does not depend on the threads.
#[derive(Clone, Debug)]
pub struct Locality {
    communities: Vec<u32>,
}

impl Locality {
    pub fn sort(&self, nodes: &mut [NodeId]) {
        nodes.par_sort_unstable_by_key(|node| (self.communities[node.index()], *node));
    }
}

impl Csr {
    /// Whether reading `entries` rows of `width` values, for this graph's nodes, would gain more from the order than it
    /// takes to find it. It cannot if all the rows fit the cache, or if each is read only a few times.
    pub fn gains_from_locality(&self, entries: usize, width: usize) -> bool {
        self.nodes() * width > CACHED_VALUES
            && self.entries() > 8 * self.nodes()
            && entries * width > 128 * self.entries()
    }

    /// It is found once.
    pub fn locality(&self) -> &Locality {
        self.locality.get_or_init(|| self.propagate_labels())
    }

    fn propagate_labels(&self) -> Locality {
        let communities: Vec<_> = self.node_ids().map(|node| AtomicU32::new(node.0)).collect();
        let mut chosen = Vec::new();
        for round in 0..ROUNDS * GROUPS {
            let group = round % GROUPS;
            let nodes = self.nodes() * group / GROUPS..self.nodes() * (group + 1) / GROUPS;
            let vote = |node: usize| self.most_common(NodeId(node as u32), &communities);
            nodes.clone().into_par_iter().with_min_len(256).map(vote).collect_into_vec(&mut chosen);
            nodes.zip(&chosen).for_each(|(node, &community)| communities[node].store(community, Relaxed));
        }
        Locality { communities: communities.into_iter().map(AtomicU32::into_inner).collect() }
    }

    /// The community of most of `node`'s neighbours.
    fn most_common(&self, node: NodeId, communities: &[AtomicU32]) -> u32 {
        // A community and its votes, by hash. One with a single vote gives way to a newcomer, and the others stay.
        let mut tallies = [(0u32, 0u32); 128];
        let (neighbours, mut best) = (&*self.neighbours(node), u64::from(communities[node.index()].load(Relaxed)));
        for neighbour in neighbours.iter().step_by(neighbours.len().div_ceil(VOTERS).max(1)) {
            let community = communities[neighbour.index()].load(Relaxed);
            let hash = community.wrapping_mul(0x9e37_79b9) >> 8;
            let (held, votes) = &mut tallies[(hash >> 17) as usize];
            let own_votes = select_unpredictable(*held == community, *votes + 1, u32::from(*votes <= 1));
            (*held, *votes) = select_unpredictable(own_votes > 0, (community, own_votes), (*held, *votes));
            // Ties go the same way at every node, so that neighbours come to agree.
            best = best.max(u64::from(own_votes) << 56 | u64::from(hash) << 32 | u64::from(community));
        }
        best as u32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn interleaved_cliques_are_sorted_apart() {
        let pairs = (0..200).flat_map(|a| (0..a).map(move |b| (a, b)));
        let graph = Csr::undirected(200, pairs.filter(|(a, b)| a % 10 == b % 10 || a - b == 101));
        let mut nodes: Vec<_> = graph.node_ids().collect();
        graph.locality().sort(&mut nodes);
        assert!(nodes.chunks(20).all(|clique| clique.iter().all(|node| node.0 % 10 == clique[0].0 % 10)), "{nodes:?}");
    }
}
