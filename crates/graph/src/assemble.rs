//! Builds a valid [`Csr`] from edges as files give them: unordered, repeated, one-way or looped.

use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};

use rayon::prelude::*;

use crate::csr::{each_row, split_rows};
use crate::memory::{NoRoom, release, sweep};
use crate::weights::check_weights;
use crate::{Csr, EdgeSorter, Key, NodeId, Pages};

const BATCH_EDGES: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// An edge carries from its source to its target only.
    Directed,
    /// Every edge carries both ways.
    Undirected,
}

/// What it took to make the given edges a valid graph.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Repairs {
    /// Edges dropped because an earlier one has the same source and target.
    pub repeats: usize,
    /// Nodes whose edge to themselves was dropped.
    pub self_loops: usize,
    /// Edges that were given one way only, and gained their reverse.
    pub mirrored: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AssemblyError {
    #[error("an edge names node {id}, but there are only {nodes} nodes, numbered from 0")]
    NoSuchNode { id: u32, nodes: usize },
    #[error("the row offsets do not rise from 0 to the number of entries, {entries}")]
    BadOffsets { entries: usize },
    #[error("a row does not list other nodes of the graph in ascending order")]
    BadRow,
    #[error("the graph is said to be undirected, but an edge lacks its mirror")]
    NotSymmetric,
    #[error("each edge must have a positive, finite weight")]
    BadWeights,
    #[error(transparent)]
    NoRoom(#[from] NoRoom),
}

/// Checks that `offsets` cut `entries` values into rows.
pub fn check_offsets(offsets: &[u64], entries: usize) -> Result<(), AssemblyError> {
    let valid = offsets.first() == Some(&0) && offsets.last() == Some(&(entries as u64)) && offsets.is_sorted();
    if valid { Ok(()) } else { Err(AssemblyError::BadOffsets { entries }) }
}

impl Csr {
    /// The graph of `(source, target)` pairs.
    pub fn from_edges(
        nodes: usize,
        mut edges: impl Iterator<Item = (NodeId, NodeId)> + Send,
        direction: Direction,
    ) -> Result<(Self, Repairs), AssemblyError> {
        let sorter = EdgeSorter::new(nodes, direction);
        let next_batch = || Some(edges.by_ref().take(BATCH_EDGES).map(<[NodeId; 2]>::from).collect::<Vec<_>>());
        let batches = std::iter::from_fn(next_batch).take_while(|batch| !batch.is_empty());
        let unknown = batches.par_bridge().map(|batch| {
            let highest = batch.as_flattened().iter().copied().max();
            check_highest(highest, nodes).map_or(Ok(highest), |()| sorter.add(&batch).map(|()| None))
        });
        check_highest(unknown.try_reduce(|| None, |a, b| Ok(a.max(b)))?, nodes)?;
        Ok(sorter.finish()?)
    }

    /// The graph in which row `u` lists the nodes that `u` sends to. Symmetric rows are kept in place.
    pub fn from_rows(
        offsets: Pages<u64>,
        targets: Pages<NodeId>,
        direction: Direction,
    ) -> Result<(Self, Repairs), AssemblyError> {
        check_offsets(&offsets, targets.len())?;
        let mut graph = Self::new(offsets, targets, None);
        let mut repairs = Repairs::default();
        if !graph.par_node_ids().all(|node| graph.row_is_valid(node)) {
            check_highest(sweep(&graph.neighbours).max(), graph.nodes())?;
            repairs = graph.tidy();
        }
        match direction {
            Direction::Undirected => repairs.mirrored = graph.symmetrise()?,
            Direction::Directed if graph.is_symmetric() => {}
            Direction::Directed => graph = graph.reversed()?,
        }
        Ok((graph, repairs))
    }

    /// A graph from the arrays of another, which are checked and neither changed nor copied.
    pub fn from_parts(
        offsets: Pages<u64>,
        neighbours: Pages<NodeId>,
        weights: Option<Pages<f32>>,
        direction: Direction,
    ) -> Result<Self, AssemblyError> {
        check_offsets(&offsets, neighbours.len())?;
        let graph = Self::new(offsets, neighbours, weights);
        match graph.weights() {
            Some(weights) if weights.len() != graph.entries() => return Err(AssemblyError::BadWeights),
            weights => check_weights(sweep(weights.unwrap_or_default()))?,
        }
        if !graph.par_node_ids().all(|node| graph.row_is_valid(node)) {
            return Err(AssemblyError::BadRow);
        }
        if direction == Direction::Undirected && !graph.is_symmetric() {
            return Err(AssemblyError::NotSymmetric);
        }
        Ok(graph)
    }

    /// A small undirected graph from its edges, each given once or more. Panics if an end is not below `nodes`.
    pub fn undirected(nodes: usize, edges: impl IntoIterator<Item = (u32, u32)>) -> Self {
        let edges: Vec<_> = edges.into_iter().map(|(a, b)| (NodeId(a), NodeId(b))).collect();
        Self::from_edges(nodes, edges.iter().copied(), Direction::Undirected).expect("every end is a node").0
    }

    /// The graph with every edge turned round.
    pub fn reversed(&self) -> Result<Self, NoRoom> {
        let mut graph = self.sent_by_rows(Direction::Directed)?;
        graph.weights =
            self.weights().map(|_| graph.map_entries(|row, column| self.weight(column, row))).transpose()?;
        Ok(graph)
    }

    fn row_is_valid(&self, node: NodeId) -> bool {
        let row = &*self.neighbours(node);
        // Without an early exit, the comparisons vectorise.
        let ascends = row.iter().zip(row.iter().skip(1)).fold(true, |ascends, (a, b)| ascends & (a < b));
        ascends && row.last().is_none_or(|last| last.index() < self.nodes()) && row.binary_search(&node).is_err()
    }

    /// Compares 64-bit sums of hashes over the two triangles, which needs no random access.
    fn is_symmetric(&self) -> bool {
        let hash = |low: NodeId, high: NodeId| Key(u64::from(low.0) << 32 | u64::from(high.0)).with(0).0;
        let imbalance = |node: NodeId| {
            let row = &*self.neighbours(node);
            let (below, above) = row.split_at(row.partition_point(|&other| other < node));
            let sum = below.iter().fold(0u64, |sum, &low| sum.wrapping_add(hash(low, node)));
            above.iter().fold(sum, |sum, &high| sum.wrapping_sub(hash(node, high)))
        };
        self.par_node_ids().map(imbalance).reduce(|| 0, u64::wrapping_add) == 0
    }

    /// Adds the missing mirror entries, and counts them. An entry and its mirror both take the larger weight.
    pub(crate) fn symmetrise(&mut self) -> Result<usize, NoRoom> {
        if self.weights.is_none() && self.is_symmetric() {
            return Ok(0);
        }
        let mut both = self.sent_by_rows(Direction::Undirected)?;
        both.weights =
            self.weights().map(|_| both.map_entries(|a, b| self.weight(a, b).max(self.weight(b, a)))).transpose()?;
        let added = both.entries() - self.entries();
        *self = both;
        Ok(added)
    }

    /// The graph in which each row sends to its columns.
    fn sent_by_rows(&self, direction: Direction) -> Result<Self, NoRoom> {
        let sorter = EdgeSorter::new(self.nodes(), direction);
        let entries = self.all_neighbours().par_chunks(BATCH_EDGES).enumerate();
        entries.try_for_each(|(batch, columns)| {
            let first = (batch * BATCH_EDGES) as u64;
            let mut row = self.offsets.partition_point(|&start| start <= first) - 1;
            let edge = |(&column, entry)| {
                row += self.offsets[row + 1..].iter().take_while(|&&start| start <= entry).count();
                [NodeId(row as u32), column]
            };
            let edges: Vec<_> = columns.iter().zip(first..).map(edge).collect();
            release(columns);
            sorter.add(&edges)
        })?;
        Ok(sorter.finish()?.0)
    }

    /// Sorts the rows, and drops repeats and self loops in place.
    fn tidy(&mut self) -> Repairs {
        let (before, self_loops) = (self.entries(), AtomicUsize::new(0));
        let lengths: Vec<_> = self.node_ids().map(|_| AtomicU32::new(0)).collect();
        each_row(&self.offsets, &mut self.neighbours, |node, row| {
            let (len, had_loop) = tidy_row(node, row);
            lengths[node.index()].store(len as u32, Relaxed);
            if had_loop {
                self_loops.fetch_add(1, Relaxed);
            }
        });

        let parts =
            split_rows(&self.offsets, &mut self.neighbours, 1).into_iter().map(|(rows, part)| (rows, part.len()));
        let (mut read, mut end) = (0, 0);
        for (rows, entries) in parts.collect::<Vec<_>>() {
            let written = end;
            for node in rows {
                let (start, len) = (self.offsets[node] as usize, lengths[node].load(Relaxed) as usize);
                self.neighbours.copy_within(start..start + len, end);
                (self.offsets[node], end) = (end as u64, end + len);
            }
            read += entries;
            release(&self.neighbours[written..read]);
        }
        self.offsets[lengths.len()] = end as u64;
        let self_loops = self_loops.into_inner();
        Repairs { repeats: before - end - self_loops, self_loops, mirrored: 0 }
    }
}

/// How much is left of the row, at its front, and whether it had a self loop.
fn tidy_row(node: NodeId, row: &mut [NodeId]) -> (usize, bool) {
    row.sort_unstable();
    let (mut len, mut had_loop) = (0, false);
    for place in 0..row.len() {
        if row[place] == node {
            had_loop = true;
        } else if len == 0 || row[len - 1] != row[place] {
            row[len] = row[place];
            len += 1;
        }
    }
    (len, had_loop)
}

fn check_highest(highest: Option<NodeId>, nodes: usize) -> Result<(), AssemblyError> {
    match highest {
        Some(id) if id.index() >= nodes => Err(AssemblyError::NoSuchNode { id: id.0, nodes }),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    type Edges = Vec<(NodeId, NodeId)>;

    fn ids(edges: &[(u32, u32)]) -> Edges {
        edges.iter().map(|&(a, b)| (NodeId(a), NodeId(b))).collect()
    }

    fn pairs(graph: &Csr) -> Edges {
        let row = |row| graph.neighbours(row).into_owned().into_iter().map(move |column| (row, column));
        graph.node_ids().flat_map(row).collect()
    }

    fn rows_of(nodes: usize, edges: &Edges) -> (Pages<u64>, Pages<NodeId>) {
        let mut edges = edges.clone();
        edges.sort_by_key(|edge| edge.0);
        let offsets: Vec<_> = (0..=nodes).map(|node| edges.partition_point(|e| e.0.index() < node) as u64).collect();
        let targets: Vec<_> = edges.iter().map(|edge| edge.1).collect();
        (offsets[..].into(), targets[..].into())
    }

    #[test]
    fn repairs_are_counted() {
        let edges = ids(&[(0, 1), (0, 1), (1, 0), (1, 1), (1, 2)]);
        let (graph, repairs) = Csr::from_edges(4, edges.into_iter(), Direction::Undirected).unwrap();
        assert_eq!(pairs(&graph), ids(&[(0, 1), (1, 0), (1, 2), (2, 1)]));
        assert_eq!(repairs, Repairs { repeats: 1, self_loops: 1, mirrored: 1 });
    }

    #[test]
    fn both_builders_agree_with_a_set_of_pairs_on_any_thread_count() {
        for threads in [1, 3, 8] {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            for (seed, direction) in (0..100).zip([Direction::Directed, Direction::Undirected].into_iter().cycle()) {
                let key = Key::new(seed);
                // The last two fill several batches, shelves and slabs.
                let (nodes, count) =
                    if seed < 98 { (1 + key.with(0).below(30) as usize, seed * seed / 40) } else { (5000, 140_000) };
                let end = |edge, side| NodeId(key.with(side).with(edge).below(nodes as u64) as u32);
                let edges: Edges = (0..count).map(|edge| (end(edge, 1), end(edge, 2))).collect();
                let mut expected: BTreeSet<_> = edges.iter().filter(|(a, b)| a != b).map(|&(a, b)| (b, a)).collect();
                if direction == Direction::Undirected {
                    expected.extend(edges.iter().filter(|(a, b)| a != b));
                }
                let (offsets, targets) = rows_of(nodes, &edges);
                let listed = pool.install(|| Csr::from_edges(nodes, edges.iter().copied(), direction)).unwrap();
                let compressed = pool.install(|| Csr::from_rows(offsets, targets, direction)).unwrap();
                assert!(pairs(&listed.0).into_iter().eq(expected.iter().copied()), "seed {seed}");
                assert!(pairs(&compressed.0).into_iter().eq(expected), "seed {seed}");
                assert_eq!(listed.1, compressed.1);
            }
        }
    }

    #[test]
    fn clean_symmetric_rows_stay_in_place() {
        let (offsets, targets) = rows_of(3, &ids(&[(0, 1), (1, 0), (1, 2), (2, 1)]));
        let address = targets.as_ptr();
        let (graph, repairs) = Csr::from_rows(offsets, targets, Direction::Undirected).unwrap();
        assert_eq!((graph.all_neighbours().as_ptr(), repairs), (address, Repairs::default()));
    }

    #[test]
    fn unknown_nodes_and_bad_offsets_are_refused() {
        let edges = ids(&[(0, 2)]);
        let unknown = AssemblyError::NoSuchNode { id: 2, nodes: 2 };
        let (offsets, targets) = rows_of(2, &edges);
        assert_eq!(Csr::from_edges(2, edges.into_iter(), Direction::Directed).unwrap_err(), unknown);
        assert_eq!(Csr::from_rows(offsets, targets, Direction::Directed).unwrap_err(), unknown);
        for offsets in [&[][..], &[1, 2], &[0, 3, 2], &[0, 1]] {
            assert_eq!(check_offsets(offsets, 2), Err(AssemblyError::BadOffsets { entries: 2 }));
        }
    }
}
