//! Everything that is decided before the first step: recycling, where the features live, memory, and how often to
//! validate. Nothing here touches a back end, so a plan that cannot fit is refused before it takes any memory.

mod fit;
mod parts;
mod phase;
mod recycling;
mod sampling;
mod share;

use std::sync::Arc;

use lazygnn_compute::Place;
use lazygnn_compute::model::{Model, StoreLayout};
use lazygnn_graph::{NodeId, Operator};

pub use self::phase::{Phase, Training};
pub use self::share::Share;
use crate::cost::{self, Machine};
use crate::data::Data;
use crate::error::require;
use crate::hardware::Hardware;
use crate::host_features::HotRows;
use crate::options::{Bytes, Config, FeaturesOn, Method, Recycle, SamplerKind, defaults};
use crate::schedule::Recycling;
use crate::scorer::Scoring;
use crate::{Options, Result};

const LEAST_DEFAULT_BATCH: usize = 64;

pub struct Plan<'a> {
    pub config: Config,
    pub data: &'a Data,
    pub model: Model,
    pub scoring: Scoring<'a>,
    pub share: Share,
    pub hardware: &'a Hardware,
    train_operator: Arc<Operator>,
    /// Those of the `cluster` sampler.
    parts: Arc<Vec<Vec<NodeId>>>,
    /// The rows that a GPU holds, if the features are on the host.
    hot: Option<Arc<HotRows>>,
    stores: StoreLayout,
    /// How many batches are on their way at once.
    slots: usize,
}

impl<'a> Plan<'a> {
    /// The plan, and its last phase: the largest, from which the rest is settled.
    pub fn new(options: &Options, data: &'a Data, hardware: &'a Hardware) -> Result<(Self, Phase<'a>)> {
        Self::with(options, options.batch_size.is_none(), data, hardware)
    }

    /// `is_batch_open` says that the user has not chosen the batch size.
    fn with(
        options: &Options,
        is_batch_open: bool,
        data: &'a Data,
        hardware: &'a Hardware,
    ) -> Result<(Self, Phase<'a>)> {
        let mut config = defaults::resolve(options, data, hardware);
        let share = Share::new(&config, hardware.ranks)?;
        let recycle = options.recycle.filter(|_| config.sampler != SamplerKind::Full).unwrap_or(Recycle::Auto);
        let population = defaults::population(config.sampler, data);
        if !matches!(recycle, Recycle::Off | Recycle::Auto) {
            config.recycling = Recycling::asked(recycle, options, &config, population);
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
        let (hot, stores, slots) = (None, StoreLayout::SideBySide, 0);
        let mut plan =
            Self { config, data, model, scoring, share, hardware, train_operator, parts, hot, stores, slots };
        // A lazy update already keeps each sample for many steps.
        let may_recycle = plan.config.sampler != SamplerKind::Full && plan.config.lazy_update.unwrap_or(1) == 1;
        let last = match plan.fit(options, recycle == Recycle::Auto && may_recycle)? {
            Ok(last) => last,
            Err(_) if is_batch_open && plan.may_halve_batch() => {
                let (sampler, batch_size) = (Some(plan.config.sampler), Some(plan.config.batch_size / 2));
                drop(plan);
                return Self::with(&Options { sampler, batch_size, ..options.clone() }, true, data, hardware);
            }
            Err(needs) => return Err(plan.refusal(options, needs)),
        };

        let machine = Machine::of(hardware);
        let interval = last.validation.as_ref().map(|validation| {
            let (cost, steps_a_sample) =
                (last.training.cost(machine), last.training.recipe.schedule.steps_on(u32::MAX.into())[1]);
            cost::validation_interval(machine.seconds(validation.work), cost, steps_a_sample, plan.config.accumulate)
        });
        plan.config.eval_every = options.eval_every.or(interval).unwrap_or(plan.config.steps);
        plan.config.patience = defaults::patience(options, &plan.config);
        plan.describe(&last);
        Ok((plan, last))
    }

    /// On the CPU the default batch gives way to the memory limit.
    fn may_halve_batch(&self) -> bool {
        let Config { sampler, batch_size, .. } = self.config;
        self.hardware.gpu.is_none() && sampler != SamplerKind::Full && batch_size >= 2 * LEAST_DEFAULT_BATCH
    }

    fn describe(&self, last: &Phase<'_>) {
        let Config { model, layers, hidden, sampler, batch_size, precision, features_on, feature_layout, .. } =
            &self.config;
        let method = match (self.config.method, self.config.lazy_update) {
            (method, None) => method.to_string(),
            (method, Some(steps)) if self.stores != StoreLayout::SideBySide => {
                format!("{method} with lazy update {steps}, in turns")
            }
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
        match (self.hardware.ranks.count, self.config.accumulate) {
            (1, 1) => {}
            (1, batches) => tracing::info!("Each step takes the mean gradient of {batches} batches"),
            (ranks, _) if self.config.method == Method::Decoupled => {
                tracing::info!("Ranks: {ranks}, which share the layers")
            }
            (ranks, batches) => tracing::info!("Ranks: {ranks}, which share the {batches} batches of each step"),
        }

        let needs = self.peak_needs(last);
        let [device, host, working] =
            [needs.device, needs.host, last.training.working_bytes()].map(|bytes| Bytes(bytes).readable());
        let all = if self.hardware.gpu.is_some() {
            format!("{host} on the host and {device} on the GPU")
        } else {
            host.to_string()
        };
        let is_on_disk = self.data.features.to_be_read().is_some_and(|features| features.disk_row_bytes().is_some());
        let place = if is_on_disk && *features_on == FeaturesOn::Host {
            "disk".to_owned()
        } else {
            format!("the {features_on}")
        };
        let hot = self
            .hot
            .as_ref()
            .map(|hot| format!(", and the {} hottest of {} rows on the GPU", hot.len(), self.data.graph.nodes()));
        let stores =
            if self.stores == StoreLayout::OneAtATime(Place::Far) { "; the layers' stores go in chunks" } else { "" };
        tracing::info!(
            "Memory plan: {all}, of which {working} for the steps; {feature_layout} features on {place}{}{stores}",
            hot.unwrap_or_default()
        );
    }
}
