//! A method's programs for batches of one recipe, sized from a sample of it.

mod greedy;
mod joint;

use lazygnn_compute::model::{BlockPair, Hop, Input, Model, Objective, Order, Training};
use lazygnn_compute::{Element, Footprint, LossKind, Matrix, Op, Optimiser, Rows, Work};
use lazygnn_graph::packed::Span;
use lazygnn_sampler::{BlockLayout, Layout, Table};

use crate::batches::{Contents, Recipe};
use crate::cost::{BatchCost, Machine};
use crate::data::Data;
use crate::options::{Config, Method, OptimizerKind};

/// The most steps whose losses wait on the device to be read.
pub const LOSS_HISTORY: usize = 1024;

/// `P` is a list of operations, until a back end has loaded it.
pub struct Programs<P = Vec<Op>> {
    /// Run once for each sample.
    pub aggregate: P,
    /// Run at each refresh: it sets aside the weights from which the stores are made.
    pub freeze: P,
    pub refresh_every: u64,
    /// With more than one, each takes all the steps up to the next refresh before the next has its turn.
    pub turns: Vec<Turn<P>>,
    /// A step's loss is the sum of its column.
    pub losses: Matrix,
    /// What a checkpoint must hold beside the weights.
    pub carried: Vec<Matrix>,
}

pub struct Turn<P> {
    /// Makes the stores that the step reads.
    pub setup: P,
    pub step: P,
}

/// A batch drawn before training, to plan with.
pub struct Probe {
    pub contents: Contents,
    pub words: Vec<u32>,
}

/// What the programs of every method are written from.
pub struct Writer<'a> {
    pub model: &'a Model,
    pub config: &'a Config,
    pub data: &'a Data,
    pub recipe: &'a Recipe,
    /// Dense features, if the back end holds them.
    pub features: Option<Matrix>,
}

const SPARSE_INPUT: Input =
    Input::Sparse { sources: pair(Layout::SOURCE_FEATURES), targets: pair(Layout::TARGET_FEATURES) };

const fn pair(layout: BlockLayout) -> BlockPair {
    BlockPair { forward: layout.forward, transposed: layout.transposed }
}

/// Hop number `hop` of a table.
fn hop(hop: usize, order: Order) -> Hop {
    let [sources, targets] = [hop + 1, hop].map(|level| Rows::Of(Layout::level(level)));
    Hop { sources, targets, block: pair(Layout::block(hop)), order, history: None }
}

impl Writer<'_> {
    /// With `in_turns`, the layers of `decoupled` take turns in one layer's memory. It may add fields to the probe.
    pub fn programs(&self, probe: &mut Probe, in_turns: bool) -> Programs {
        let optimiser = if self.config.optimizer == OptimizerKind::Adam { self.model.adam() } else { Optimiser::Sgd };
        let training = Training {
            dropout: self.config.dropout as f32,
            optimiser,
            learning_rate: self.config.lr as f32,
            weight_decay: self.config.weight_decay as f32,
        };
        let mut programs = match self.config.method {
            Method::Joint => self.joint(probe, training),
            Method::Layerwise | Method::Decoupled => self.greedy(probe, training, in_turns),
        };
        if let Optimiser::Adam { mean, variance } = optimiser {
            programs.carried.extend([mean, variance]);
        }
        programs
    }

    /// Fills `store` with the first layer's aggregated input. Sparse features have none.
    fn aggregate(&self, store: Matrix) -> Vec<Op> {
        match self.features {
            _ if self.data.features.sparse().is_some() => Vec::new(),
            Some(features) => {
                self.model.aggregate_features(store, features, Layout::OUTER_TARGETS, self.recipe.outer_rows())
            }
            None => vec![Op::Load { out: store, values: Layout::AGGREGATED }],
        }
    }

    /// With a history of `parts` rows, of which this is the first.
    fn objective(&self, parts: usize) -> Objective {
        Objective {
            kind: if self.data.labels.is_multi_label() { LossKind::Sigmoid } else { LossKind::Softmax },
            labels: Layout::LABELS,
            weights: Layout::LOSS_WEIGHTS,
            history: Matrix::new(Element::F32, Rows::Fixed(parts), LOSS_HISTORY),
        }
    }
}

/// The sizes that memory is planned for: of the sample as a whole, and of a step.
pub struct Capacity {
    pub whole: Vec<Span>,
    pub step: Vec<Span>,
}

impl Capacity {
    /// The probe's, with room for samples that come out larger unless it is the only one.
    pub fn of(probe: &Contents, is_fixed: bool) -> Self {
        let covering = |tables: &[Table]| {
            let largest = |field: usize| tables.iter().map(|table| table.0[field].len).max().unwrap_or(0);
            let with_room =
                |len: usize| Span { start: 0, len: if is_fixed { len } else { len + len / 16 + 4 * len.isqrt() } };
            (0..tables[0].0.len()).map(largest).map(with_room).collect()
        };
        Self { whole: covering(std::slice::from_ref(&probe.whole)), step: covering(&probe.groups) }
    }
}

impl Programs {
    /// Makes each program into something else, given its operations and the capacity that it needs.
    pub fn map<P, E>(
        &self,
        capacity: &Capacity,
        mut make: impl FnMut(&[Op], &[Span]) -> Result<P, E>,
    ) -> Result<Programs<P>, E> {
        let (aggregate, freeze) = (make(&self.aggregate, &capacity.whole)?, make(&self.freeze, &capacity.whole)?);
        let turn = |turn: &Turn<Vec<Op>>| {
            Ok(Turn { setup: make(&turn.setup, &capacity.whole)?, step: make(&turn.step, &capacity.step)? })
        };
        let turns = self.turns.iter().map(turn).collect::<Result<_, E>>()?;
        Ok(Programs {
            aggregate,
            freeze,
            turns,
            refresh_every: self.refresh_every,
            losses: self.losses,
            carried: self.carried.clone(),
        })
    }

    pub fn add_to(&self, footprint: &mut Footprint, capacity: &Capacity) {
        let Ok(_) = self.map(capacity, |ops, spans| {
            footprint.add(ops, spans);
            Ok::<_, std::convert::Infallible>(())
        });
    }

    /// The work for each sample, and that for each step.
    pub fn work(&self, Probe { contents, words }: &Probe) -> [Work; 2] {
        let of = |ops: &[Op], table: &Table| Work::of(ops, &table.0, words);
        let (mut each_sample, mut each_step) = (of(&self.aggregate, &contents.whole), Work::default());
        for Turn { setup, step } in &self.turns {
            each_step = each_step + of(step, &contents.groups[0]);
            // Stores are made at each refresh or, if there are none, once for each sample.
            match self.refresh_every {
                u64::MAX => each_sample = each_sample + of(setup, &contents.whole),
                steps => each_step = each_step + of(setup, &contents.whole).times(1.0 / steps as f64),
            }
        }
        [each_sample, each_step]
    }

    pub fn cost(&self, machine: Machine, probe: &Probe) -> BatchCost {
        let [aggregating, step] = self.work(probe).map(|work| machine.seconds(work));
        BatchCost::new(probe.contents.sampling_seconds, 4 * probe.words.len(), aggregating, step)
    }
}

impl<P> Programs<P> {
    pub fn into_all(self) -> impl Iterator<Item = P> {
        [self.aggregate, self.freeze].into_iter().chain(self.turns.into_iter().flat_map(|turn| [turn.setup, turn.step]))
    }
}
