//! The normalised adjacency matrix `P`, and the neighbour draw that samplers and back ends share.

use std::sync::Arc;

use rayon::prelude::*;

use crate::{Csr, Key, NodeId, prefetch};

/// On disk, one read of a row with up to this many entries for each pick beats a read for each pick.
const READ_WHOLE: usize = 1024;
/// Enough reads under way to keep a solid-state disk busy.
const DISK_ROWS_AHEAD: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Normalisation {
    /// `D^-1/2 (A + I) D^-1/2`
    Symmetric,
    /// `D^-1 (A + I)`
    Row,
    /// The mean over a node's neighbours, without the node.
    NeighbourMean,
    /// `A + I`
    Sum,
}

/// `P[v, u] = row_scale[v] * column_scale[u] * weight` for each neighbour `u` of `v`, and for `u = v` with self loops.
/// Self loops and the edges of an unweighted graph weigh 1. A degree is the sum of a row's weights.
#[derive(Debug)]
pub struct Operator {
    pub graph: Arc<Csr>,
    pub row_scale: Vec<f32>,
    /// `None` stands for all ones, and spares a random read for each entry.
    pub column_scale: Option<Vec<f32>>,
    pub self_loops: bool,
}

/// At most `fanout` neighbours of each node, uniformly and without replacement.
#[derive(Clone, Copy, Debug)]
pub struct Draw {
    pub fanout: usize,
    pub key: Key,
}

impl Operator {
    pub fn new(graph: Arc<Csr>, normalisation: Normalisation) -> Self {
        let degree = |node: NodeId| match graph.row_weights(node) {
            Some(weights) => weights.iter().map(|&weight| f64::from(weight)).sum(),
            None => graph.degree(node) as f64,
        };
        let scale = |node| match (normalisation, degree(node)) {
            (Normalisation::Symmetric, degree) => (degree + 1.0).sqrt().recip(),
            (Normalisation::Row, degree) => (degree + 1.0).recip(),
            (Normalisation::NeighbourMean, degree) => {
                if degree > 0.0 {
                    degree.recip()
                } else {
                    1.0
                }
            }
            (Normalisation::Sum, _) => 1.0,
        };
        let row_scale: Vec<f32> = graph.par_node_ids().map(|node| scale(node) as f32).collect();
        let column_scale = (normalisation == Normalisation::Symmetric).then(|| row_scale.clone());
        Self { graph, row_scale, column_scale, self_loops: normalisation != Normalisation::NeighbourMean }
    }

    #[inline(always)]
    pub fn column_factor(&self, source: NodeId) -> f32 {
        self.column_scale.as_ref().map_or(1.0, |scale| scale[source.index()])
    }

    /// The value of the graph's entry number `entry`, which comes from `source`, in a row whose scale is `scale`.
    #[inline(always)]
    pub fn value(&self, scale: f32, source: NodeId, entry: usize) -> f32 {
        let unweighted = scale * self.column_factor(source);
        self.graph.weights.as_ref().map_or(unweighted, |weights| unweighted * weights.read_one(entry))
    }

    /// Visits the source and value of each entry in row `target`, the self loop first.
    #[inline(always)]
    pub fn visit_row(&self, target: NodeId, mut visit: impl FnMut(NodeId, f32)) {
        let scale = self.row_scale[target.index()];
        if self.self_loops {
            visit(target, scale * self.column_factor(target));
        }
        let neighbours = &*self.graph.neighbours(target);
        match self.graph.row_weights(target) {
            None if self.column_scale.is_none() => neighbours.iter().for_each(|&source| visit(source, scale)),
            None => neighbours.iter().for_each(|&source| visit(source, scale * self.column_factor(source))),
            Some(weights) => {
                for (&source, weight) in neighbours.iter().zip(&*weights) {
                    visit(source, scale * self.column_factor(source) * weight);
                }
            }
        }
    }

    /// As [`Self::visit_row`], over the neighbours that `draw` keeps, each value divided by the chance of that.
    /// `chosen` is scratch space.
    #[inline(always)]
    pub fn visit_drawn(&self, target: NodeId, draw: Draw, chosen: &mut Vec<u32>, mut visit: impl FnMut(NodeId, f32)) {
        let entries = self.graph.entries_of(target);
        if entries.len() <= draw.fanout {
            return self.visit_row(target, visit);
        }
        let scale = self.row_scale[target.index()];
        if self.self_loops {
            visit(target, scale * self.column_factor(target));
        }
        // Floyd's algorithm: one random number for each pick, whatever the degree.
        let key = draw.key.with(target.0.into());
        chosen.clear();
        for pick in 0..draw.fanout {
            let last = (entries.len() - draw.fanout + pick) as u32;
            let place = key.with(pick as u64).below(u64::from(last) + 1) as u32;
            chosen.push(if chosen.contains(&place) { last } else { place });
        }
        let scale = scale * (entries.len() as f32 / draw.fanout as f32);
        let row = (entries.len() <= READ_WHOLE * draw.fanout).then(|| self.graph.neighbours(target));
        for &place in chosen.iter() {
            let entry = entries.start + place as usize;
            let source = row.as_ref().map_or_else(|| self.graph.source(entry), |row| row[place as usize]);
            visit(source, self.value(scale, source, entry));
        }
    }

    /// Call before visiting `upcoming[0]`: it asks for the rows after that, whose offsets and neighbours lie anywhere.
    #[inline(always)]
    pub fn prefetch_rows(&self, upcoming: &[NodeId]) {
        if let Some(far) = upcoming.get(12) {
            prefetch(&self.graph.offsets()[far.index()]);
            prefetch(&self.row_scale[far.index()]);
        }
        let all = &self.graph.neighbours;
        if !all.is_on_disk() {
            let row = upcoming.get(6).map_or(&[][..], |&near| &all[self.graph.entries_of(near)]);
            row.iter().step_by(16).take(8).for_each(|line| prefetch(line));
        } else if let Some(row) = upcoming.get(DISK_ROWS_AHEAD).map(|&far| self.graph.entries_of(far)) {
            all.read_ahead([row.start].into_iter(), row.len());
        }
    }

    /// The size of the graph and the scales.
    pub fn bytes(&self) -> usize {
        let scales = 1 + usize::from(self.column_scale.is_some());
        self.graph.entries() * if self.graph.weights().is_some() { 8 } else { 4 }
            + self.graph.nodes() * (8 + 4 * scales)
    }
}
