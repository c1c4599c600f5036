//! Samplers in which each node chooses among its own neighbours.

use lazygnn_graph::{Draw, Key, NodeId, Operator};

use crate::block::kept_places;
use crate::sampler::{Context, Scratch, Strategy};
use crate::{Block, OuterHop};

/// Every training node, with every neighbour.
pub struct Full;

impl Strategy for Full {
    fn seeds(&self, context: &Context, _: u64, _: &mut Scratch, seeds: &mut Vec<(NodeId, f32)>) {
        seeds.extend(context.settings.train.iter().map(|&seed| (seed, 1.0)));
    }

    fn rows(&self, operator: &Operator, _: usize, _: Key, targets: &[NodeId], _: &mut Scratch, block: &mut Block) {
        block.add_rows(operator, targets, |block, target| {
            operator.visit_row(target, |source, value| block.push(source, value))
        });
    }

    fn repeats_rows(&self) -> bool {
        true
    }

    fn deferred(&self, _: usize) -> Option<OuterHop> {
        Some(OuterHop::Deferred { fanout: None })
    }
}

/// GraphSAGE's: a fixed number of neighbours, without replacement.
pub struct Neighbor {
    pub fanout: Vec<usize>,
}

impl Strategy for Neighbor {
    fn rows(
        &self,
        operator: &Operator,
        hop: usize,
        key: Key,
        targets: &[NodeId],
        scratch: &mut Scratch,
        block: &mut Block,
    ) {
        let draw = Draw { fanout: self.fanout[hop], key };
        block.add_rows(operator, targets, |block, target| {
            operator.visit_drawn(target, draw, &mut scratch.chosen, |source, value| block.push(source, value));
        });
    }

    fn rows_are_independent(&self) -> bool {
        true
    }

    fn seconds_a_neighbour(&self) -> f64 {
        0.0
    }

    fn deferred(&self, hop: usize) -> Option<OuterHop> {
        Some(OuterHop::Deferred { fanout: Some(self.fanout[hop]).filter(|&fanout| fanout < usize::MAX) })
    }
}

/// LABOR: each source has one random number for all targets, so that they tend to keep the same sources.
pub struct Labor {
    pub fanout: Vec<usize>,
}

impl Strategy for Labor {
    fn rows(
        &self,
        operator: &Operator,
        hop: usize,
        key: Key,
        targets: &[NodeId],
        scratch: &mut Scratch,
        block: &mut Block,
    ) {
        block.add_rows(operator, targets, |block, target| {
            let (neighbours, scale) = (&*operator.graph.neighbours(target), operator.row_scale[target.index()]);
            let probability = (self.fanout[hop] as f64 / neighbours.len() as f64).min(1.0);
            let threshold = (probability * u64::MAX as f64) as u64;
            if operator.self_loops {
                block.push(target, scale * operator.column_factor(target));
            }
            let first_entry = operator.graph.offsets()[target.index()] as usize;
            for &place in
                kept_places(neighbours, &mut scratch.chosen, |source| key.with(source.0.into()).0 <= threshold)
            {
                let source = neighbours[place as usize];
                block.push(source, operator.value(scale, source, first_entry + place as usize) / probability as f32);
            }
        });
    }

    fn rows_are_independent(&self) -> bool {
        true
    }
}
