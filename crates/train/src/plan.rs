//! Everything that is decided before the first step: recycling, where the features live, memory, and how often to
//! validate. Nothing here touches a back end, so a plan that cannot fit is refused before it takes any memory.

use std::sync::Arc;

use lazygnn_compute::model::{Architecture, LayerKind, Model};
use lazygnn_compute::{Footprint, MAX_FANOUT, Matrix};
use lazygnn_graph::{Csr, DenseFeatures, Normalisation, Operator};
use lazygnn_sampler::{Grouping, Kind, OuterHop, Sampler, Settings, Weighting};

use crate::batches::Recipe;
use crate::cost::{self, Machine};
use crate::data::{Data, FeatureRows};
use crate::error::require;
use crate::hardware::Hardware;
use crate::host_features::feature_matrix;
use crate::options::{Adjacency, Bytes, Config, FeaturesOn, ModelKind, Norm, Recycle, SamplerKind, defaults};
use crate::programs::{Probe, Programs};
use crate::random::Stream;
use crate::schedule::Recycling;
use crate::scorer::{CPU_CHUNK_BYTES, GPU_CHUNK_BYTES, ScorerPlan, Scoring};
use crate::{Options, Result};

/// On the CPU, validation keeps its first-layer input up to this size.
const HOST_SPARE_BYTES: usize = 2 << 30;

pub struct Plan<'a> {
    pub config: Config,
    pub model: Model,
    /// That of the whole graph, for scoring.
    pub operator: Arc<Operator>,
    pub chunk_bytes: usize,
    pub training: TrainingPlan,
    pub validation: Option<ScorerPlan<'a>>,
}

pub struct TrainingPlan {
    pub recipe: Recipe,
    /// Dense features, if the back end holds them.
    pub features: Option<(Matrix, Arc<DenseFeatures>)>,
    pub programs: Programs,
    pub probe: Probe,
    /// How many batches are on their way at once.
    pub slots: usize,
}

struct Planner<'a> {
    data: &'a Data,
    model: &'a Model,
    train_operator: Arc<Operator>,
}

impl<'a> Plan<'a> {
    pub fn new(options: &Options, data: &'a Data, hardware: &Hardware) -> Result<Self> {
        let mut config = defaults::resolve(options, data, hardware);
        let model = Model::new(architecture(&config, data), config.arithmetic().element());
        let operator = normalised(&data.graph, &config);
        let train_operator = if data.inductive { normalised(&data.train_graph, &config) } else { operator.clone() };
        let planner = Planner { data, model: &model, train_operator };
        let machine = Machine::of(hardware, config.arithmetic());
        let budget = hardware.gpu.as_ref().map(|gpu| gpu.budget);
        let chunk_bytes = budget.map_or(CPU_CHUNK_BYTES, |budget| GPU_CHUNK_BYTES.min(budget / 8));

        let recycle =
            if config.sampler == SamplerKind::Full { Recycle::Off } else { options.recycle.unwrap_or(Recycle::Auto) };
        let population = defaults::population(config.sampler, data);
        if !matches!(recycle, Recycle::Off | Recycle::Auto) {
            config.recycling = Recycling::asked(recycle, options, config.batch_size, population);
        }
        let scores = options.eval_every != Some(0);
        let validates = scores && !data.split.val.is_empty();
        require!(
            validates || options.target_f1.is_none(),
            "--target-f1 needs validation nodes, and --split {} has none",
            config.split
        );

        let places = match options.features_on.unwrap_or(FeaturesOn::Auto) {
            _ if budget.is_none() || data.features.sparse().is_some() => &[FeaturesOn::Host][..],
            FeaturesOn::Auto => &[FeaturesOn::Device, FeaturesOn::Host],
            FeaturesOn::Device => &[FeaturesOn::Device],
            FeaturesOn::Host => &[FeaturesOn::Host],
        };
        let mut needed = 0;
        for &place in places {
            let mut config = Config { features_on: place, ..config.clone() };
            let on_host = budget.is_some() && place == FeaturesOn::Host;
            let mut training = planner.training(&config, on_host)?;
            if recycle == Recycle::Auto {
                let cost = training.programs.cost(machine, &training.probe);
                config.recycling = cost::choose_recycling(cost, options, &config, population, hardware);
                if config.recycling.mode != Recycle::Off {
                    training = planner.training(&config, on_host)?;
                }
            }
            let scoring =
                Scoring { model: &model, operator: &operator, features: training.feature_matrix(), chunk_bytes };
            let trained = training.bytes(None);
            let spare = budget.map_or(HOST_SPARE_BYTES, |budget| budget.saturating_sub(trained) / 4);
            let validation = validates.then(|| ScorerPlan::new(scoring, data, &data.split.val, spare)).transpose()?;
            needed = training.bytes(validation.as_ref());
            if budget.is_some() && scores && !data.split.test.is_empty() {
                needed = needed.max(training.bytes(Some(&ScorerPlan::new(scoring, data, &data.split.test, 0)?)));
            }
            if budget.is_some_and(|budget| needed > budget) {
                continue;
            }
            let interval = |validation: &ScorerPlan<'_>| {
                let cost = training.programs.cost(machine, &training.probe);
                cost::validation_interval(machine.seconds(validation.work()), cost, &config, training.recipe.is_fixed)
            };
            config.eval_every =
                options.eval_every.unwrap_or_else(|| validation.as_ref().map_or(config.steps, interval));
            config.patience = defaults::patience(options, config.eval_every);
            describe(&config, &model, needed);
            return Ok(Self { config, model, operator, chunk_bytes, training, validation });
        }
        let advice = if places == [FeaturesOn::Device] { "--features-on host, " } else { "" };
        Err(crate::Error::Invalid(format!(
            "this run needs {} of GPU memory, and may use {}; try {advice}a smaller --batch-size, --recycle-size or \
             --hidden, or --device cpu",
            Bytes(needed).readable(),
            Bytes(budget.unwrap_or(0)).readable(),
        )))
    }
}

impl Planner<'_> {
    fn training(&self, config: &Config, aggregates_on_host: bool) -> Result<TrainingPlan> {
        let data = self.data;
        let sampler = Sampler::new(self.train_operator.clone(), sampler_settings(config, data));
        let (features, outer_hop) = match &data.features {
            FeatureRows::Sparse(_) => (None, OuterHop::Numbered),
            FeatureRows::Dense(dense) => {
                let drawable = |hop: &OuterHop| !matches!(*hop, OuterHop::Deferred { fanout: Some(fanout) } if fanout > MAX_FANOUT);
                let resident = (feature_matrix(dense, config.arithmetic().element()), dense.clone());
                (
                    (!aggregates_on_host).then_some(resident),
                    sampler.deferrable().filter(drawable).unwrap_or(OuterHop::Listed),
                )
            }
        };
        let recipe = Recipe {
            sampler,
            operator: self.train_operator.clone(),
            architecture: self.model.architecture(),
            grouping: Grouping { sample_size: config.recycling.size, batch_size: config.batch_size },
            outer_hop,
            aggregates_on_host,
            is_fixed: config.sampler == SamplerKind::Full,
        };
        let mut maker = recipe.maker(data);
        let probe = Probe { contents: maker.make(0, config.recycling.cap)?, words: std::mem::take(&mut maker.words) };
        drop(maker);
        let programs = Programs::new(self.model, config, data, &recipe, features.as_ref().map(|pair| pair.0), &probe);
        let slots = if recipe.is_fixed { 1 } else { config.sampler_threads + 2 };
        Ok(TrainingPlan { recipe, features, programs, probe, slots })
    }
}

impl TrainingPlan {
    pub fn feature_matrix(&self) -> Option<Matrix> {
        self.features.as_ref().map(|pair| pair.0)
    }

    /// The words that each slot has room for.
    pub fn slot_words(&self) -> usize {
        self.probe.words.len() + if self.recipe.is_fixed { 0 } else { self.probe.words.len() / 8 }
    }

    /// All that the back end holds while it trains and scores.
    fn bytes(&self, scorer: Option<&ScorerPlan<'_>>) -> usize {
        let mut footprint = Footprint::of(&self.programs.aggregate, &self.programs.capacity);
        footprint.add(&self.programs.step, &self.programs.capacity);
        let lists = scorer.map_or(0, |scorer| scorer.add_to(&mut footprint));
        footprint.buffer_bytes() + footprint.graph_bytes() + lists + 4 * self.slots * self.slot_words()
    }
}

fn architecture(config: &Config, data: &Data) -> Architecture {
    Architecture {
        kind: match config.model {
            ModelKind::Gcn => LayerKind::Gcn,
            ModelKind::Sage => LayerKind::Sage,
        },
        features: data.features.width(),
        hidden: config.hidden,
        classes: data.labels.classes(),
        depth: config.layers,
        layer_norm: config.norm == Norm::Layer,
        residual: config.residual,
        classifiers: false,
    }
}

fn normalised(graph: &Arc<Csr>, config: &Config) -> Arc<Operator> {
    let normalisation = match (config.model, config.adjacency) {
        (ModelKind::Gcn, Adjacency::Symmetric) => Normalisation::Symmetric,
        (ModelKind::Gcn, Adjacency::Row) => Normalisation::Row,
        (ModelKind::Sage, _) => Normalisation::NeighbourMean,
    };
    Arc::new(Operator::new(graph.clone(), normalisation))
}

fn sampler_settings(config: &Config, data: &Data) -> Settings {
    let size = config.recycling.size;
    let fanout = config.fanout.clone().map_or_else(Vec::new, |fanout| fanout.0);
    let layer_size = (config.layer_size.unwrap_or(0) * size).div_ceil(config.batch_size);
    Settings {
        kind: match config.sampler {
            SamplerKind::Full => Kind::Full,
            SamplerKind::Neighbor => Kind::Neighbor { fanout },
            SamplerKind::Labor => Kind::Labor { fanout },
            SamplerKind::Ladies => Kind::Ladies { layer_size },
            SamplerKind::Fastgcn => Kind::FastGcn { layer_size },
            SamplerKind::Induced => Kind::Induced,
            SamplerKind::SaintNode => Kind::SaintNode,
            SamplerKind::SaintEdge => Kind::SaintEdge,
            SamplerKind::SaintWalk => Kind::SaintWalk { length: config.walk_length.unwrap_or(1) },
        },
        weighting: if config.unbiased { Weighting::Unbiased } else { Weighting::Rescaled },
        depth: config.layers,
        size,
        key: Stream::Samples.key(config.seed),
        train: data.split.train.clone(),
        inductive: data.inductive,
    }
}

fn describe(config: &Config, model: &Model, bytes: usize) {
    let Config { model: kind, layers, hidden, sampler, batch_size, precision, features_on, feature_layout, .. } =
        config;
    let Recycling { mode, growth, cap, size } = config.recycling;
    let recycling = match mode {
        Recycle::Off => "no recycling".to_owned(),
        Recycle::Period(first) => {
            format!("samples of {size} recycled for {first} steps, growing by {growth} up to {cap}")
        }
        _ => format!("samples of {size} recycled for up to {cap} steps"),
    };
    tracing::info!(
        "Model: {kind}, {layers} layers, {hidden} wide, {} parameters, {precision}",
        model.parameter_count()
    );
    tracing::info!("Batches: {sampler}, {batch_size} a step, {recycling}");
    tracing::info!("Memory plan: {}, with {feature_layout} features on the {features_on}", Bytes(bytes).readable());
}
