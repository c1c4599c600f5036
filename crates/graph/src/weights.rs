//! Giving a graph's entries their weights.

use std::ops::Range;

use rayon::prelude::*;

use crate::csr::{each_row, split_rows};
use crate::memory::{NoRoom, release};
use crate::{AssemblyError, Csr, Direction, NodeId, Pages, Repairs};

const SEARCHED_AT_ONCE: usize = 512;

impl Csr {
    /// As [`Self::from_edges`], with a positive, finite weight for each edge. The weights of repeats add up. An
    /// undirected edge that is given both ways takes the larger of its two sums, so listing the mirrors changes nothing.
    pub fn from_weighted_edges(
        nodes: usize,
        edges: impl Iterator<Item = (NodeId, NodeId, f32)> + Clone + Send + Sync,
        direction: Direction,
    ) -> Result<(Self, Repairs), AssemblyError> {
        check_weights(edges.clone().map(|edge| edge.2))?;
        let ends = edges.clone().map(|(source, target, _)| (source, target));
        let (mut graph, mut repairs) = Self::from_edges(nodes, ends, Direction::Directed)?;
        let mut sums = Pages::<f32>::bulk(graph.entries())?;
        split_rows(&graph.offsets, &mut sums, rayon::current_num_threads()).into_par_iter().for_each(|(rows, sums)| {
            let first = graph.offsets[rows.start] as usize;
            let sources = graph.neighbours.read(first..first + sums.len());
            for (source, target, weight) in edges.clone().filter(|edge| rows.contains(&edge.1.index())) {
                let Range { start, end } = graph.entries_of(target);
                if let Ok(place) = sources[start - first..end - first].binary_search(&source) {
                    let sum = &mut sums[start - first + place];
                    *sum = (*sum + weight).min(f32::MAX);
                }
            }
            release(sums);
        });
        graph.weights = Some(sums);
        if direction == Direction::Undirected {
            repairs.mirrored = graph.symmetrise()?;
        }
        Ok((graph, repairs))
    }

    /// The weight with which `source` sends to `target`: 0 without an edge, and 1 in an unweighted graph.
    pub fn weight(&self, target: NodeId, source: NodeId) -> f32 {
        self.entry(target, source)
            .map_or(0.0, |entry| self.weights.as_ref().map_or(1.0, |weights| weights.read_one(entry)))
    }

    fn entry(&self, target: NodeId, source: NodeId) -> Option<usize> {
        // A hub's row may be far too long to read from disk for each of its entries.
        let mut within = self.entries_of(target);
        while within.len() > SEARCHED_AT_ONCE {
            let middle = within.start.midpoint(within.end);
            within = if self.source(middle) <= source { middle..within.end } else { within.start..middle };
        }
        Some(within.start + self.neighbours.read(within).binary_search(&source).ok()?)
    }

    /// `value(row, column)` for each entry.
    pub(crate) fn map_entries(&self, value: impl Fn(NodeId, NodeId) -> f32 + Sync) -> Result<Pages<f32>, NoRoom> {
        let mut values = Pages::bulk(self.entries())?;
        each_row(&self.offsets, &mut values, |row, values| {
            values.iter_mut().zip(&*self.neighbours(row)).for_each(|(slot, &column)| *slot = value(row, column));
        });
        Ok(values)
    }
}

pub(crate) fn check_weights(mut weights: impl Iterator<Item = f32>) -> Result<(), AssemblyError> {
    if weights.all(|weight| weight > 0.0 && weight.is_finite()) { Ok(()) } else { Err(AssemblyError::BadWeights) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn weighted(edges: &[(u32, u32, f32)], direction: Direction) -> Result<Csr, AssemblyError> {
        let edges = edges.iter().map(|&(source, target, weight)| (NodeId(source), NodeId(target), weight));
        Csr::from_weighted_edges(3, edges, direction).map(|built| built.0)
    }

    const EDGES: [(u32, u32, f32); 5] = [(0, 1, 1.0), (0, 1, 2.0), (1, 0, 2.5), (1, 1, 9.0), (1, 2, 0.5)];

    #[test]
    fn repeats_add_up_and_mirrors_take_the_larger_sum() {
        assert_eq!(weighted(&EDGES, Direction::Undirected).unwrap().weights().unwrap(), [3.0, 3.0, 0.5, 0.5]);
        assert_eq!(weighted(&EDGES, Direction::Directed).unwrap().weights().unwrap(), [2.5, 3.0, 0.5]);
    }

    #[test]
    fn weights_follow_their_edges() {
        let graph = weighted(&EDGES, Direction::Directed).unwrap();
        assert_eq!(graph.reversed().unwrap().weights().unwrap(), [3.0, 2.5, 0.5]);
        assert_eq!(graph.induced(&[NodeId(1), NodeId(2)]).unwrap().weights().unwrap(), [0.5]);
    }

    #[test]
    fn a_weight_must_be_positive_and_finite() {
        for weight in [0.0, -1.0, f32::NAN, f32::INFINITY] {
            assert_eq!(weighted(&[(0, 1, weight)], Direction::Directed).unwrap_err(), AssemblyError::BadWeights);
        }
    }
}
