//! A method's programs for batches of one recipe, sized from a sample of it.

mod greedy;
mod joint;
mod pooling;

use lazygnn_compute::model::{BlockPair, Hop, Input, Model, Objective, Order, StoreLayout, Training};
use lazygnn_compute::{Element, Footprint, LossKind, Matrix, Op, Optimiser, Rows, Work};
use lazygnn_graph::packed::Span;
use lazygnn_sampler::{BlockLayout, Layout, Table};

pub use self::pooling::Pooling;
use crate::batches::{Contents, Recipe};
use crate::data::Data;
use crate::options::{Config, Method, OptimizerKind};
use crate::plan::Share;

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
    /// If a step has several batches, its turn leaves only their gradients.
    pub pooling: Option<Pooling<P>>,
    /// A batch's loss is the sum of its column.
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
    pub share: &'a Share,
    pub stores: StoreLayout,
    /// What a part of a full batch may take, if its stores are far.
    pub part_bytes: usize,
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
    /// It may add fields to the probe.
    pub fn programs(&self, probe: &mut Contents) -> Programs {
        let optimiser = if self.config.optimizer == OptimizerKind::Adam { self.model.adam() } else { Optimiser::Sgd };
        let training = Training {
            dropout: self.config.dropout as f32,
            optimiser,
            learning_rate: self.config.lr as f32,
            weight_decay: self.config.weight_decay as f32,
        };
        let mut programs = match self.config.method {
            Method::Joint => self.joint(probe, training),
            Method::Layerwise | Method::Decoupled => self.greedy(probe, training),
        };
        if let Optimiser::Adam { mean, variance } = optimiser {
            programs.carried.extend([mean, variance]);
        }
        if self.config.accumulate > 1 {
            programs.pooling = Some(Pooling::split_from(&mut programs.turns[0].step, self.share.batches.len()));
        }
        programs
    }

    /// Fills `store` with the first layer's aggregated input. Sparse features have none.
    fn aggregate(&self, store: Matrix) -> Vec<Op> {
        match (self.features, &self.recipe.hot) {
            (Some(features), _) => {
                self.model.aggregate_features(store, features, Layout::OUTER_TARGETS, self.recipe.outer_rows())
            }
            (None, Some(hot)) => hot.aggregate(self.model, store),
            (None, None) => Vec::new(),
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
    pub fn of(probe: &Contents, is_fixed: bool, has_hot_rows: bool) -> Self {
        let covering = |tables: &[Table]| {
            let largest = |field: usize| tables.iter().map(|table| table.0[field].len).max().unwrap_or(0);
            let with_room =
                |len: usize| Span { start: 0, len: if is_fixed { len } else { len + len / 16 + 4 * len.isqrt() } };
            (0..tables[0].0.len()).map(largest).map(with_room).collect()
        };
        let mut whole: Vec<Span> = covering(std::slice::from_ref(&probe.whole));
        if has_hot_rows {
            // The hot rows never vary, and need no room to.
            let hot = probe.whole.len_of(Layout::FEATURE_ROWS) - probe.whole.len_of(Layout::SENT_ROWS);
            whole[Layout::FEATURE_ROWS.0].len = hot + whole[Layout::SENT_ROWS.0].len;
        }
        Self { whole, step: covering(&probe.groups) }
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
        let mut pool = |Pooling { start, add, sum, update }: &Pooling<Vec<Op>>| {
            let [start, add, update] = [start, add, update].map(|ops| make(ops, &capacity.step));
            Ok(Pooling { start: start?, add: add?, sum: *sum, update: update? })
        };
        Ok(Programs {
            pooling: self.pooling.as_ref().map(&mut pool).transpose()?,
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
    pub fn work(&self, contents: &Contents, words: &[u32]) -> [Work; 2] {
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
}

impl<P> Programs<P> {
    pub fn into_all(self) -> impl Iterator<Item = P> {
        let pooling = self.pooling.into_iter().flat_map(|pooling| [pooling.start, pooling.add, pooling.update]);
        [self.aggregate, self.freeze]
            .into_iter()
            .chain(pooling)
            .chain(self.turns.into_iter().flat_map(|turn| [turn.setup, turn.step]))
    }
}
