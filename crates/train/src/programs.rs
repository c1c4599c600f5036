//! The model's programs for batches of one recipe, sized from a sample of it.

use lazygnn_compute::model::{BlockPair, Hop, HopSize, Input, Model, Objective, Training};
use lazygnn_compute::{Element, LossKind, Matrix, Op, Optimiser, Rows, Work};
use lazygnn_graph::packed::Span;
use lazygnn_sampler::{BlockLayout, Layout, Table};

use crate::batches::{Contents, Recipe};
use crate::cost::{BatchCost, Machine};
use crate::data::Data;
use crate::options::{Config, OptimizerKind};

/// The most steps whose losses wait on the device to be read.
pub const LOSS_HISTORY: usize = 4096;

pub struct Programs {
    /// Run once for each sample. It is empty with sparse features.
    pub aggregate: Vec<Op>,
    pub step: Vec<Op>,
    pub losses: Matrix,
    /// The sizes that memory is planned for.
    pub capacity: Vec<Span>,
}

/// A batch drawn before training, to plan with.
pub struct Probe {
    pub contents: Contents,
    pub words: Vec<u32>,
}

fn pair(layout: BlockLayout) -> BlockPair {
    BlockPair { forward: layout.forward, transposed: layout.transposed }
}

impl Programs {
    /// `features` are the dense features, if the back end holds them.
    pub fn new(
        model: &Model,
        config: &Config,
        data: &Data,
        recipe: &Recipe,
        features: Option<Matrix>,
        probe: &Probe,
    ) -> Self {
        let table = &probe.contents.groups[0];
        let store = model.input_store(Rows::Of(Layout::OUTER_TARGETS));
        let in_groups = recipe.grouping.groups() > 1;
        let aggregated = Input::Aggregated { store, rows: in_groups.then_some(Layout::level(recipe.step_hops())) };
        let (aggregate, input) = match features {
            _ if data.features.sparse().is_some() => (
                Vec::new(),
                Input::Sparse { sources: pair(Layout::SOURCE_FEATURES), targets: pair(Layout::TARGET_FEATURES) },
            ),
            Some(features) => {
                (model.aggregate_features(store, features, Layout::OUTER_TARGETS, recipe.outer_rows()), aggregated)
            }
            None => (vec![Op::Load { out: store, values: Layout::AGGREGATED }], aggregated),
        };

        let hop = |hop: usize| {
            let (sources, targets, block) = (Layout::level(hop + 1), Layout::level(hop), Layout::block(hop));
            let size = HopSize {
                sources: table.len_of(sources),
                targets: table.len_of(targets),
                entries: table.len_of(block.transposed.columns),
            };
            Hop {
                sources: Rows::Of(sources),
                targets: Rows::Of(targets),
                block: pair(block),
                order: model.cheaper_order(hop, size), history: None,
            }
        };
        let hops: Vec<_> = (0..recipe.step_hops()).rev().map(hop).collect();
        let losses = Matrix::new(Element::F32, Rows::Fixed(1), LOSS_HISTORY);
        let objective = Objective {
            kind: if data.labels.is_multi_label() { LossKind::Sigmoid } else { LossKind::Softmax },
            labels: Layout::LABELS,
            weights: Layout::LOSS_WEIGHTS,
            history: losses,
        };
        let training = Training {
            dropout: config.dropout as f32,
            optimiser: if config.optimizer == OptimizerKind::Adam { model.adam() } else { Optimiser::Sgd },
            learning_rate: config.lr as f32,
            weight_decay: config.weight_decay as f32,
        };
        let capacity = capacity(&probe.contents.groups, recipe.is_fixed);
        Self { aggregate, step: [model.gradient(input, &hops, objective, training.dropout), vec![model.update(training)]].concat(), losses, capacity }
    }

    pub fn cost(&self, machine: Machine, probe: &Probe) -> BatchCost {
        let work = |ops: &[Op]| Work::of(ops, &probe.contents.groups[0].0, &probe.words);
        let [aggregating, step] = [&self.aggregate, &self.step].map(|ops| machine.seconds(work(ops)));
        BatchCost::new(probe.contents.sampling_seconds, 4 * probe.words.len(), aggregating, step)
    }
}

/// The largest of each field, with room for samples that come out larger.
fn capacity(groups: &[Table], fixed: bool) -> Vec<Span> {
    let largest = |field: usize| groups.iter().map(|table| table.0[field].len).max().unwrap_or(0);
    let with_room = |len: usize| Span { start: 0, len: if fixed { len } else { len + len / 16 + 4 * len.isqrt() } };
    (0..groups[0].0.len()).map(largest).map(with_room).collect()
}
