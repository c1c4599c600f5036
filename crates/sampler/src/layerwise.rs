//! Samplers that draw one set of sources for a whole layer, each node independently.

use lazygnn_graph::{Key, NodeId, Operator};

use crate::block::{Selection, Weigher};
use crate::numbering::NodeSet;
use crate::sampler::{Context, Scratch, Strategy};
use crate::{Block, Weighting};

/// LADIES: among the layer's neighbours, by their squared entries in its rows.
pub struct Ladies {
    layer_size: usize,
    weigher: Weigher,
}

impl Ladies {
    pub fn new(operator: &Operator, layer_size: usize, weighting: Weighting) -> Self {
        Self { layer_size, weigher: Weigher::new(operator, weighting) }
    }
}

struct LadiesDraw<'a> {
    kept: &'a NodeSet,
    /// Negative for the layer's own nodes, which are kept whatever the draw.
    scores: &'a [f32],
    factor: f32,
}

impl Selection for LadiesDraw<'_> {
    #[inline(always)]
    fn keeps(&self, source: NodeId) -> bool {
        self.kept.contains(source)
    }

    fn node_probability(&self, source: NodeId) -> f32 {
        (self.scores[source.index()].abs() * self.factor).min(1.0)
    }

    fn entry_probability(&self, source: NodeId, _: usize) -> f32 {
        if self.scores[source.index()] < 0.0 { 1.0 } else { self.node_probability(source) }
    }
}

impl Strategy for Ladies {
    fn seconds_a_neighbour(&self) -> f64 {
        6e-9
    }

    fn rows(
        &self,
        operator: &Operator,
        _: usize,
        key: Key,
        targets: &[NodeId],
        scratch: &mut Scratch,
        block: &mut Block,
    ) {
        let Scratch { kept, scores, candidates, .. } = scratch;
        let scores = &mut **scores;
        let candidates = add_squares(operator, targets, scores, candidates);
        let listed: Vec<f32> = candidates.iter().map(|node| scores[node.index()]).collect();
        let factor = factor_for_total(&listed, self.layer_size);
        kept.clear();
        for (&node, score) in candidates.iter().zip(listed) {
            if key.with(node.0.into()).unit() < score * factor {
                kept.insert(node);
            }
        }
        for &target in targets {
            kept.insert(target);
            scores[target.index()] = -scores[target.index()];
        }
        self.weigher.add_rows(operator, targets, &LadiesDraw { kept, scores, factor }, block);
        candidates.iter().chain(targets).for_each(|node| scores[node.index()] = 0.0);
    }
}

/// FastGCN: among all nodes, by their squared entries in the whole graph.
pub struct FastGcn {
    probabilities: Vec<f32>,
    weigher: Weigher,
}

impl FastGcn {
    pub fn new(context: &Context, layer_size: usize) -> Self {
        let Context { operator, settings } = context;
        let mut probabilities = vec![0.0; operator.graph.nodes()];
        add_squares(operator, &context.population(), &mut probabilities, &mut Vec::new());
        let factor = factor_for_total(&probabilities, layer_size);
        probabilities.iter_mut().for_each(|score| *score = (*score * factor).min(1.0));
        Self { probabilities, weigher: Weigher::new(operator, settings.weighting) }
    }
}

struct FastGcnDraw<'a> {
    own: &'a NodeSet,
    probabilities: &'a [f32],
    key: Key,
}

impl Selection for FastGcnDraw<'_> {
    #[inline(always)]
    fn keeps(&self, source: NodeId) -> bool {
        self.own.contains(source) | (self.key.with(source.0.into()).unit() < self.node_probability(source))
    }

    #[inline(always)]
    fn node_probability(&self, source: NodeId) -> f32 {
        self.probabilities[source.index()]
    }

    fn entry_probability(&self, source: NodeId, _: usize) -> f32 {
        if self.own.contains(source) { 1.0 } else { self.node_probability(source) }
    }
}

impl Strategy for FastGcn {
    fn rows(
        &self,
        operator: &Operator,
        _: usize,
        key: Key,
        targets: &[NodeId],
        scratch: &mut Scratch,
        block: &mut Block,
    ) {
        scratch.kept.clear();
        targets.iter().for_each(|&target| scratch.kept.insert(target));
        let draw = FastGcnDraw { own: &scratch.kept, probabilities: &self.probabilities, key };
        self.weigher.add_rows(operator, targets, &draw, block);
    }
}

/// Adds the square of each entry in the rows `targets` to its source's score, and returns the sources, each once.
fn add_squares<'a>(
    operator: &Operator,
    targets: &[NodeId],
    scores: &mut [f32],
    list: &'a mut Vec<NodeId>,
) -> &'a [NodeId] {
    let mut found = 0;
    for (index, &target) in targets.iter().enumerate() {
        operator.prefetch_rows(&targets[index..]);
        list.resize(list.len().max(found + operator.graph.degree(target) + 1), NodeId(0));
        let list = list.as_mut_slice();
        operator.visit_row(target, |source, value| {
            // Written whether new or not, since which it is cannot be predicted.
            let score = &mut scores[source.index()];
            list[found] = source;
            found += usize::from(*score == 0.0);
            *score += value * value;
        });
    }
    &list[..found]
}

/// The `c` for which the `min(1, c * score)` sum to `total`; the largest `f32` if they cannot.
fn factor_for_total(scores: &[f32], total: usize) -> f32 {
    let (mut factor, mut certain) = (0.0, usize::MAX);
    // Each round shares what the capped scores leave among the others, which can only cap more of them.
    loop {
        let (mut capped, mut rest) = (0, 0.0);
        for chunk in scores.chunks(256) {
            let mut lanes = [0.0f32; 8];
            for values in chunk.chunks(8) {
                for (lane, &score) in lanes.iter_mut().zip(values) {
                    capped += usize::from(score * factor >= 1.0);
                    *lane += if score * factor >= 1.0 { 0.0 } else { score };
                }
            }
            rest += f64::from(lanes.iter().sum::<f32>());
        }
        if rest == 0.0 {
            return f32::MAX;
        }
        if capped == certain || capped >= total {
            return factor;
        }
        (factor, certain) = (factor.max(((total - capped) as f64 / rest) as f32), capped);
    }
}

#[cfg(test)]
mod tests {
    use super::factor_for_total;

    #[test]
    fn capped_probabilities_sum_to_the_layer_size() {
        let scores: Vec<f32> = (1..=1000).map(|rank| 1.0 / (rank * rank) as f32).collect();
        for total in [1, 10, 400, 999, 1000, 5000] {
            let factor = factor_for_total(&scores, total);
            let sum: f32 = scores.iter().map(|score| (score * factor).min(1.0)).sum();
            assert!((sum - total.min(1000) as f32).abs() < 0.01, "{sum} for {total}");
        }
    }
}
