//! The programs, batches and validation of one stretch of training.

use lazygnn_compute::model::Model;
use lazygnn_compute::{Footprint, MAX_FANOUT, Matrix};
use lazygnn_sampler::{Grouping, OuterHop, Sampler};

use super::Plan;
use crate::Result;
use crate::batches::Recipe;
use crate::options::{Config, Method, SamplerKind};
use crate::programs::{Capacity, Probe, Programs, Writer};
use crate::schedule::{Recycling, Schedule};
use crate::scorer::ScorerPlan;

/// Without a budget, validation keeps its first-layer input up to this size.
const USUAL_SPARE_BYTES: usize = 2 << 30;

pub struct Phase<'a> {
    pub number: usize,
    /// The layers that exist so far.
    pub model: Model,
    pub training: Training,
    /// The full batch's gradient, against which `--gradient-error-every` measures.
    pub reference: Option<Training>,
    pub validation: Option<ScorerPlan<'a>>,
}

pub struct Training {
    pub recipe: Recipe,
    pub programs: Programs,
    pub probe: Probe,
    pub capacity: Capacity,
    /// How many batches are on their way at once.
    pub slots: usize,
    features: Option<Matrix>,
}

impl<'a> Plan<'a> {
    pub fn phase(&self, number: usize) -> Result<Phase<'a>> {
        let Self { config, data, .. } = self;
        let model =
            if config.method == Method::Layerwise { self.model.truncated(number + 1) } else { self.model.clone() };
        let training = self.training(config, &model, number, |writer, probe| writer.programs(probe, self.in_turns))?;
        let reference = config.gradient_error_every.map(|_| {
            let batch_size = data.split.train.len();
            let full = Config {
                sampler: SamplerKind::Full,
                batch_size,
                recycling: Recycling::off(batch_size),
                ..config.clone()
            };
            self.training(&full, &model, number, |writer, probe| writer.gradient_only(probe, 0.0))
        });
        let mut phase = Phase { number, model, training, reference: reference.transpose()?, validation: None };
        if config.eval_every > 0 && !data.split.val.is_empty() {
            let spare =
                self.hardware.budget.map_or(USUAL_SPARE_BYTES, |budget| budget.saturating_sub(phase.bytes()) / 4);
            phase.validation = Some(self.scoring.plan(&phase.model, data, &data.split.val, spare)?);
        }
        Ok(phase)
    }

    /// The most that the back end holds: in `phase`, or while it scores the test nodes afterwards.
    pub(super) fn peak_bytes(&self, phase: &Phase<'_>) -> Result<usize> {
        if self.config.eval_every == 0 || self.data.split.test.is_empty() {
            return Ok(phase.bytes());
        }
        Ok(phase.bytes().max(self.scoring.plan(&phase.model, self.data, &self.data.split.test, 0)?.bytes()))
    }

    fn training(
        &self,
        config: &Config,
        model: &Model,
        phase: usize,
        write: impl FnOnce(&Writer<'_>, &mut Probe) -> Programs,
    ) -> Result<Training> {
        let (data, features, architecture) = (self.data, self.scoring.features, model.architecture());
        let sampler =
            Sampler::new(self.train_operator.clone(), self.sampler_settings(config, architecture.depth, phase));
        let drawable =
            |hop: &OuterHop| !matches!(*hop, OuterHop::Deferred { fanout: Some(fanout) } if fanout > MAX_FANOUT);
        let is_sparse = data.features.sparse().is_some();
        let is_fixed = config.sampler == SamplerKind::Full;
        let recipe = Recipe {
            outer_hop: if is_sparse {
                OuterHop::Numbered
            } else {
                sampler.deferrable().filter(drawable).unwrap_or(OuterHop::Listed)
            },
            sampler,
            operator: self.train_operator.clone(),
            model: model.clone(),
            schedule: Schedule { recycling: config.recycling, unit: config.lazy_update.unwrap_or(1), is_fixed },
            grouping: Grouping { sample_size: config.recycling.size, batch_size: config.batch_size },
            aggregates_on_host: !is_sparse && features.is_none(),
            keeps_history: config.sampler == SamplerKind::Vrgcn,
        };
        let mut probe = {
            let mut maker = recipe.maker(data);
            Probe { contents: maker.make_largest()?, words: maker.words }
        };
        let programs = write(&Writer { model, config, data, recipe: &recipe, features }, &mut probe);
        let (capacity, slots) =
            (Capacity::of(&probe.contents, is_fixed), if is_fixed { 1 } else { config.sampler_threads + 2 });
        Ok(Training { recipe, programs, probe, capacity, slots, features })
    }
}

impl Phase<'_> {
    /// All that the back end holds.
    pub fn bytes(&self) -> usize {
        let (mut footprint, mut lists) = (Footprint::default(), 0);
        for training in self.reference.iter().chain([&self.training]) {
            training.programs.add_to(&mut footprint, &training.capacity);
            lists += training.slot_bytes();
        }
        lists += self.validation.as_ref().map_or(0, |scorer| scorer.add_to(&mut footprint));
        footprint.buffer_bytes() + footprint.graph_bytes() + lists
    }
}

impl Training {
    /// The words that each slot has room for.
    pub fn slot_words(&self) -> usize {
        self.probe.words.len() + if self.recipe.schedule.is_fixed { 0 } else { self.probe.words.len() / 8 }
    }

    fn slot_bytes(&self) -> usize {
        4 * self.slots * self.slot_words()
    }

    /// What the steps need, apart from the features and the graph.
    pub fn working_bytes(&self) -> usize {
        let mut footprint = Footprint::default();
        self.programs.add_to(&mut footprint, &self.capacity);
        footprint.buffers.retain(|&buffer, _| self.features.is_none_or(|features| features.buffer != buffer));
        footprint.buffer_bytes() + self.slot_bytes()
    }
}
