//! Everything that is decided before the first step: recycling, where the features live, memory, and how often to
//! validate. Nothing here touches a back end, so a plan that cannot fit is refused before it takes any memory.

mod parts;
mod phase;
mod recycling;
mod sampling;

use std::sync::Arc;

use lazygnn_compute::model::Model;
use lazygnn_graph::{NodeId, Operator};

pub use self::phase::{Phase, Training};
use crate::cost::{self, Machine};
use crate::data::Data;
use crate::error::require;
use crate::hardware::Hardware;
use crate::options::{Bytes, Config, FeaturesOn, Method, Recycle, SamplerKind, defaults};
use crate::schedule::Recycling;
use crate::scorer::Scoring;
use crate::{Error, Options, Result};

pub struct Plan<'a> {
    pub config: Config,
    pub data: &'a Data,
    pub model: Model,
    pub scoring: Scoring,
    hardware: &'a Hardware,
    train_operator: Arc<Operator>,
    /// Those of the `cluster` sampler.
    parts: Arc<Vec<Vec<NodeId>>>,
    /// Whether the layers of `decoupled` take turns, to save memory.
    in_turns: bool,
}

impl<'a> Plan<'a> {
    /// The plan, and its last phase: the largest, from which the rest is settled.
    pub fn new(options: &Options, data: &'a Data, hardware: &'a Hardware) -> Result<(Self, Phase<'a>)> {
        let mut config = defaults::resolve(options, data, hardware);
        let recycle = options.recycle.filter(|_| config.sampler != SamplerKind::Full).unwrap_or(Recycle::Auto);
        let population = defaults::population(config.sampler, data);
        if !matches!(recycle, Recycle::Off | Recycle::Auto) {
            config.recycling = Recycling::asked(recycle, options, config.batch_size, population);
        }
        require!(
            !data.split.val.is_empty() || options.target_f1.is_none(),
            "--target-f1 needs validation nodes, and --split {} has none",
            config.split
        );
        // Until it is settled, this says only whether there is any scoring.
        config.eval_every = options.eval_every.unwrap_or(1);
        let model =
            Model::new(config.network().architecture(data.features.width(), data.labels.classes()), hardware.element());
        let scoring = Scoring::new(data, config.network().normalisation(), hardware);
        let train_operator = if data.inductive {
            Arc::new(Operator::new(data.train_graph.clone(), config.network().normalisation()))
        } else {
            scoring.operator.clone()
        };
        let parts = Arc::new(config.parts.map(|count| parts::cut(data, count)).transpose()?.unwrap_or_default());
        let mut plan = Self { config, data, model, scoring, hardware, train_operator, parts, in_turns: false };
        // A lazy update already keeps each sample for many steps.
        let may_recycle = plan.config.sampler != SamplerKind::Full && plan.config.lazy_update.unwrap_or(1) == 1;
        let last = plan.fit(options, recycle == Recycle::Auto && may_recycle)?;

        let machine = Machine::of(hardware);
        let interval = last.validation.as_ref().map(|validation| {
            let Training { programs, probe, recipe, .. } = &last.training;
            let steps_a_sample = recipe.schedule.steps_on(u32::MAX.into())[1];
            cost::validation_interval(machine.seconds(validation.work()), programs.cost(machine, probe), steps_a_sample)
        });
        plan.config.eval_every = options.eval_every.or(interval).unwrap_or(plan.config.steps);
        plan.config.patience = defaults::patience(options, &plan.config);
        plan.describe(&last);
        Ok((plan, last))
    }

    /// Takes the fastest arrangement that fits the memory. `chooses_recycling` stands for `--recycle auto`.
    fn fit(&mut self, options: &Options, chooses_recycling: bool) -> Result<Phase<'a>> {
        let (hardware, last) = (self.hardware, self.config.phases() - 1);
        let places = hardware.places_for(self.data, options.hardware.features_on);
        let turns = if self.config.method == Method::Decoupled { &[false, true][..] } else { &[false] };
        let (asked, mut needed) = (self.config.recycling, 0);
        for (place, in_turns) in places.iter().flat_map(|&place| turns.iter().map(move |&in_turns| (place, in_turns))) {
            (self.config.features_on, self.config.recycling, self.in_turns) = (place, asked, in_turns);
            self.scoring.place_features(self.data, hardware, place);
            let mut candidates = vec![(asked, self.phase(last)?)];
            if chooses_recycling {
                self.config.recycling = self.choose_recycling(options, &candidates[0].1)?;
                if self.config.recycling != asked {
                    candidates.insert(0, (self.config.recycling, self.phase(last)?));
                }
            }
            for (recycling, phase) in candidates {
                self.config.recycling = recycling;
                let Some(budget) = hardware.budget else { return Ok(phase) };
                needed = self.peak_bytes(&phase)?;
                if needed <= budget {
                    return Ok(phase);
                }
            }
        }
        let (memory, elsewhere) = match (&hardware.gpu, places) {
            (None, _) => ("memory", "a larger --host-memory"),
            (Some(_), [FeaturesOn::Device]) => ("GPU memory", "--features-on host"),
            (Some(_), _) => ("GPU memory", "--device cpu"),
        };
        Err(Error::Invalid(format!(
            "this run needs {} of {memory}, and may use {}; try a smaller --batch-size, --recycle-size or --hidden, \
             or {elsewhere}",
            Bytes(needed).readable(),
            Bytes(hardware.budget.unwrap_or(0)).readable(),
        )))
    }

    fn describe(&self, last: &Phase<'_>) {
        let Config { model, layers, hidden, sampler, batch_size, precision, features_on, feature_layout, .. } =
            &self.config;
        let method = match (self.config.method, self.config.lazy_update) {
            (method, None) => method.to_string(),
            (method, Some(steps)) if self.in_turns => format!("{method} with lazy update {steps}, in turns"),
            (method, Some(steps)) => format!("{method} with lazy update {steps}"),
        };
        let Recycling { mode, growth, cap, size, .. } = self.config.recycling;
        let recycling = match mode {
            Recycle::Off => "no recycling".to_owned(),
            Recycle::Period(first) => {
                format!("samples of {size} recycled for {first} steps, growing by {growth} up to {cap}")
            }
            _ => format!("samples of {size} recycled for up to {cap} steps"),
        };
        let parameters = self.model.parameter_count();
        tracing::info!(
            "Model: {model}, {layers} layers, {hidden} wide, {parameters} parameters, {precision}, {method}"
        );
        tracing::info!("Batches: {sampler}, {batch_size} a step, {recycling}");
        let [all, working] = [last.bytes(), last.training.working_bytes()].map(|bytes| Bytes(bytes).readable());
        tracing::info!(
            "Memory plan: {all}, of which {working} for the steps; {feature_layout} features on the {features_on}"
        );
    }
}
