//! The programs, batches and validation of one stretch of training.

use lazygnn_compute::model::Model;
use lazygnn_compute::{Footprint, MAX_FANOUT, Matrix, Place, Work};
use lazygnn_sampler::{Grouping, OuterHop, Sampler};

use super::{Plan, Share};
use crate::Result;
use crate::batches::{Contents, Recipe};
use crate::cost::{BatchCost, Machine};
use crate::needs::Needs;
use crate::options::{Config, Method, SamplerKind};
use crate::programs::{Capacity, Probe, Programs, Writer};
use crate::schedule::{Recycling, Schedule};
use crate::scorer::ScorerPlan;

/// The host's copies of the weights: those that are kept, and a checkpoint on its way to the disk.
const WEIGHT_COPIES: usize = 12;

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
    /// For each sample and for each step, over all the layers, whichever rank has them.
    pub work: [Work; 2],
    /// What a sampler thread takes apart from its words.
    maker_bytes: usize,
    features: Option<Matrix>,
}

impl<'a> Plan<'a> {
    pub fn phase(&self, number: usize) -> Result<Phase<'a>> {
        let Self { config, data, .. } = self;
        let model =
            if config.method == Method::Layerwise { self.model.truncated(number + 1) } else { self.model.clone() };
        let training = self.training(config, &self.share, &model, number, |writer, probe| writer.programs(probe))?;
        let reference = config.gradient_error_every.map(|_| {
            let batch_size = data.split.train.len();
            let full = Config {
                sampler: SamplerKind::Full,
                batch_size,
                accumulate: 1,
                recycling: Recycling::off(batch_size),
                ..config.clone()
            };
            self.training(&full, &Share::whole(&full), &model, number, |writer, probe| writer.gradient_only(probe, 0.0))
        });
        let mut phase = Phase { number, model, training, reference: reference.transpose()?, validation: None };
        if config.eval_every > 0 && !data.split.val.is_empty() {
            let fits = |scorer: &ScorerPlan<'_>| self.hardware.has_room(self.needs(&phase, Some(scorer)));
            phase.validation = Some(self.scoring.plan(&phase.model, &data.split.val, true, fits)?);
        }
        Ok(phase)
    }

    /// The most that the process holds: in `phase`, or while it scores the test nodes afterwards.
    pub fn peak_needs(&self, phase: &Phase<'_>) -> Needs {
        let training = self.needs(phase, phase.validation.as_ref());
        if self.config.eval_every == 0 || self.data.split.test.is_empty() {
            return training;
        }
        let scoring = self.scoring.least_needs(&phase.model);
        Needs { device: training.device.max(scoring.device), host: training.host.max(scoring.host) }
    }

    fn needs(&self, phase: &Phase<'_>, validation: Option<&ScorerPlan<'_>>) -> Needs {
        let (mut footprint, mut needs) =
            (Footprint::default(), Needs::on_host(4 * WEIGHT_COPIES * phase.model.parameter_count()));
        for training in phase.reference.iter().chain([&phase.training]) {
            training.programs.add_to(&mut footprint, &training.capacity);
            let makers =
                training.samplers(self.config.sampler_threads) * (training.maker_bytes + 4 * training.slot_words());
            needs = needs + self.hardware.slot_needs(training.slots, training.slot_words()) + Needs::on_host(makers);
        }
        validation.map_or(needs, |scorer| needs + scorer.add_to(&mut footprint)) + self.scoring.needs_with(footprint)
    }

    fn training(
        &self,
        config: &Config,
        share: &Share,
        model: &Model,
        phase: usize,
        write: impl Fn(&Writer<'_>, &mut Contents) -> Programs,
    ) -> Result<Training> {
        let (data, features, architecture) = (self.data, self.scoring.features, model.architecture());
        let sampler =
            Sampler::new(self.train_operator.clone(), self.sampler_settings(config, architecture.depth, phase));
        let drawable =
            |hop: &OuterHop| !matches!(*hop, OuterHop::Deferred { fanout: Some(fanout) } if fanout > MAX_FANOUT);
        let is_sparse = data.features.sparse().is_some();
        let is_fixed = config.sampler == SamplerKind::Full;
        // Whoever fetches a batch's features has to know its outermost sources.
        let hot = self.hot.clone();
        let fetches =
            hot.is_some() || (!is_fixed && data.features.to_be_read().is_some() && self.hardware.gpu.is_none());
        let recipe = Recipe {
            outer_hop: if is_sparse {
                OuterHop::Numbered
            } else {
                sampler.deferrable().filter(|hop| drawable(hop) && !fetches).unwrap_or(OuterHop::Listed)
            },
            sampler,
            operator: self.train_operator.clone(),
            model: model.clone(),
            schedule: Schedule { recycling: config.recycling, unit: config.lazy_update.unwrap_or(1), is_fixed },
            grouping: Grouping { sample_size: config.recycling.size, batch_size: config.batch_size },
            hot,
            accumulate: config.accumulate,
            own_batches: share.batches.clone(),
            keeps_history: config.sampler == SamplerKind::Vrgcn,
        };
        let (mut probe, maker_bytes) = {
            let mut maker = recipe.maker(data);
            let (contents, bytes) = (maker.make_largest()?, maker.bytes());
            (Probe { contents, words: maker.words }, bytes)
        };
        let (stores, part_bytes) = (self.stores, self.hardware.near_budget() / 16);
        let writer = Writer { model, config, data, recipe: &recipe, features, share, stores, part_bytes };
        let whole = share.has_layers().then(|| {
            let mut contents = probe.contents.clone();
            write(&Writer { share: &Share::whole(config), ..writer }, &mut contents).work(&contents, &probe.words)
        });
        let programs = write(&writer, &mut probe.contents);
        let work = whole.unwrap_or_else(|| programs.work(&probe.contents, &probe.words));
        let (capacity, slots) =
            (Capacity::of(&probe.contents, is_fixed, recipe.hot.is_some()), if is_fixed { 1 } else { self.slots });
        Ok(Training { recipe, programs, probe, capacity, slots, work, maker_bytes, features })
    }
}

impl Training {
    /// The words that each slot has room for.
    pub fn slot_words(&self) -> usize {
        let words = self.probe.words.len();
        self.recipe.own_batches.len() * (words + if self.recipe.schedule.is_fixed { 0 } else { words / 8 })
    }

    /// How many of `threads` draw samples. More than there are slots would only take memory.
    pub fn samplers(&self, threads: usize) -> usize {
        if self.recipe.schedule.is_fixed { 0 } else { threads.min(self.slots) }
    }

    /// What one batch costs each stage.
    pub fn cost(&self, machine: Machine) -> BatchCost {
        let [aggregating, step] = self.work.map(|work| machine.seconds(work));
        BatchCost::new(self.probe.contents.sampling_seconds, 4 * self.probe.words.len(), aggregating, step)
    }

    /// What the steps need of the back end's own memory, apart from the features and the graph.
    pub fn working_bytes(&self) -> usize {
        let mut footprint = Footprint::default();
        self.programs.add_to(&mut footprint, &self.capacity);
        footprint.buffers.retain(|&buffer, _| self.features.is_none_or(|features| features.buffer != buffer));
        let hot = self.recipe.hot.as_ref().map_or(0, |hot| hot.len() * hot.row_bytes());
        footprint.buffer_bytes(Place::Near) - hot + 4 * self.slots * self.slot_words()
    }
}
