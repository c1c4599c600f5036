//! Back-propagation through all layers at once.

use lazygnn_compute::Rows;
use lazygnn_compute::model::{History, Hop, HopSize, Input, Training};
use lazygnn_sampler::Layout;

use super::{Programs, SPARSE_INPUT, Turn, Writer, hop};
use crate::batches::Contents;

impl Writer<'_> {
    pub(super) fn joint(&self, probe: &Contents, training: Training) -> Programs {
        let mut programs = self.gradient_only(probe, training.dropout);
        programs.turns[0].step.push(self.model.update(training));
        programs
    }

    /// A step that stops before the update.
    pub fn gradient_only(&self, probe: &Contents, dropout: f32) -> Programs {
        let Self { model, recipe, .. } = self;
        let (table, store) = (&probe.groups[0], model.input_store(Rows::Of(Layout::OUTER_TARGETS)));
        let rows = (recipe.grouping.groups() > 1).then_some(Layout::level(recipe.numbered_hops()));
        let input =
            if self.data.features.sparse().is_some() { SPARSE_INPUT } else { Input::Aggregated { store, rows } };
        let hop = |number: usize| {
            let [sources, targets] = [number + 1, number].map(|level| table.len_of(Layout::level(level)));
            let size = HopSize { sources, targets, entries: table.len_of(Layout::block(number).transposed.columns) };
            let history = (recipe.keeps_history && number + 1 < model.architecture().depth).then(|| History {
                store: model.hidden_store(recipe.operator.graph.nodes()),
                nodes: Layout::NODES,
                exact: recipe.exact_rows(Layout::NODES, None),
                negated: Layout::negated(number),
            });
            Hop { history, ..hop(number, model.cheaper_order(number, size)) }
        };
        let hops: Vec<_> = recipe.step_hops().rev().map(hop).collect();
        let objective = self.objective(1);
        Programs {
            aggregate: self.aggregate(store),
            freeze: Vec::new(),
            refresh_every: u64::MAX,
            turns: vec![Turn { setup: Vec::new(), step: model.gradient(input, &hops, objective, dropout) }],
            pooling: None,
            losses: objective.history,
            carried: hops.iter().filter_map(|hop| Some(hop.history.as_ref()?.store)).collect(),
        }
    }
}
