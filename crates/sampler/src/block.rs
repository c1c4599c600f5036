//! What every sampler yields for a layer: weighted rows from source to target nodes.

use lazygnn_graph::{NodeId, Operator};
use rayon::prelude::*;

use crate::LocalId;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Block {
    /// Where each row ends.
    pub(crate) ends: Vec<usize>,
    pub(crate) sources: Vec<NodeId>,
    /// The sources' numbers in the sample. The outermost hop usually needs none.
    pub(crate) columns: Vec<LocalId>,
    pub(crate) weights: Vec<f32>,
}

impl Block {
    pub fn rows(&self) -> usize {
        self.ends.len()
    }

    /// How many entries the first `rows` rows have.
    pub fn entries(&self, rows: usize) -> usize {
        rows.checked_sub(1).map_or(0, |last| self.ends[last])
    }

    pub fn row(&self, row: usize) -> impl Iterator<Item = (NodeId, f32)> {
        self.row_range(row).map(|entry| (self.sources[entry], self.weights[entry]))
    }

    pub fn sources(&self) -> &[NodeId] {
        &self.sources
    }

    pub(crate) fn bytes(&self) -> usize {
        8 * self.ends.len() + 4 * (self.sources.len() + self.columns.len() + self.weights.len())
    }

    pub(crate) fn row_range(&self, row: usize) -> std::ops::Range<usize> {
        self.entries(row)..self.ends[row]
    }

    pub(crate) fn clear(&mut self) {
        self.ends.clear();
        self.sources.clear();
        self.columns.clear();
        self.weights.clear();
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, source: NodeId, weight: f32) {
        self.sources.push(source);
        self.weights.push(weight);
    }

    /// Adds a row for each target, which `fill` writes.
    #[inline(always)]
    pub(crate) fn add_rows(
        &mut self,
        operator: &Operator,
        targets: &[NodeId],
        mut fill: impl FnMut(&mut Self, NodeId),
    ) {
        for (index, &target) in targets.iter().enumerate() {
            operator.prefetch_rows(&targets[index..]);
            fill(self, target);
            self.ends.push(self.sources.len());
        }
    }
}

/// The places of the neighbours that pass `keeps`, listed without a branch: few do, where no predictor can guess.
#[inline(always)]
pub(crate) fn kept_places<'a>(
    neighbours: &[NodeId],
    places: &'a mut Vec<u32>,
    keeps: impl Fn(NodeId) -> bool,
) -> &'a [u32] {
    places.resize(places.len().max(neighbours.len()), 0);
    let (places, mut kept) = (places.as_mut_slice(), 0);
    for (place, &source) in neighbours.iter().enumerate() {
        places[kept] = place as u32;
        kept += usize::from(keeps(source));
    }
    &places[..kept]
}

/// How layer-wise and subgraph samplers weigh the entries that they keep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Weighting {
    /// Every entry, the self loop too, over its source's probability in the draw; then each row is scaled to its exact
    /// sum. Slightly biased, with far less variance.
    Rescaled,
    /// Every entry over the probability that it is kept.
    Unbiased,
}

/// One draw of source nodes.
pub(crate) trait Selection {
    fn keeps(&self, source: NodeId) -> bool;

    /// The probability that the draw picks `source`, even if it is kept regardless.
    fn node_probability(&self, source: NodeId) -> f32;

    /// The probability that the graph's entry number `entry`, from `source`, is kept when its row is.
    fn entry_probability(&self, source: NodeId, entry: usize) -> f32;
}

/// Writes the rows of a [`Selection`].
pub(crate) struct Weigher {
    weighting: Weighting,
    /// Kept only where they do not follow from the degree.
    row_sums: Option<Vec<f32>>,
}

impl Weigher {
    pub fn new(operator: &Operator, weighting: Weighting) -> Self {
        let row_sum = |target| {
            let mut sum = 0.0;
            operator.visit_row(target, |_, value| sum += f64::from(value));
            sum as f32
        };
        let needed =
            weighting == Weighting::Rescaled && (operator.column_scale.is_some() || operator.graph.weights().is_some());
        Self { weighting, row_sums: needed.then(|| operator.graph.par_node_ids().map(row_sum).collect()) }
    }

    #[inline(always)]
    pub fn add_rows(&self, operator: &Operator, targets: &[NodeId], selection: &impl Selection, block: &mut Block) {
        let rescaled = self.weighting == Weighting::Rescaled;
        let mut places = Vec::new();
        block.add_rows(operator, targets, |block, target| {
            let neighbours = &*operator.graph.neighbours(target);
            let (first, scale) = (block.weights.len(), operator.row_scale[target.index()]);
            if operator.self_loops {
                let probability = if rescaled { selection.node_probability(target) } else { 1.0 };
                block.push(target, scale * operator.column_factor(target) / probability);
            }
            let first_entry = operator.graph.offsets()[target.index()] as usize;
            for &place in kept_places(neighbours, &mut places, |source| selection.keeps(source)) {
                let (source, entry) = (neighbours[place as usize], first_entry + place as usize);
                let probability = match self.weighting {
                    Weighting::Rescaled => selection.node_probability(source),
                    Weighting::Unbiased => selection.entry_probability(source, entry),
                };
                block.push(source, operator.value(scale, source, entry) / probability);
            }
            if rescaled {
                let from_degree = || scale * (neighbours.len() + usize::from(operator.self_loops)) as f32;
                let exact = self.row_sums.as_ref().map_or_else(from_degree, |sums| sums[target.index()]);
                let factor = exact / block.weights[first..].iter().sum::<f32>();
                block.weights[first..].iter_mut().for_each(|weight| *weight *= factor);
            }
        });
    }
}
