//! Options with nothing left open.

use serde::Serialize;

use super::values::*;

/// A run's `config.toml`. Its keys are those of [`super::Options`], so it reads back as options that repeat the run.
/// No value is `auto`, and the options of other samplers are left out.
#[derive(Clone, Debug, Serialize)]
pub struct Config {
    #[serde(flatten)]
    pub source: super::Source,

    pub model: ModelKind,
    pub layers: usize,
    pub hidden: usize,
    pub dropout: f64,
    pub norm: Norm,
    pub residual: bool,
    pub adjacency: Adjacency,

    pub sampler: SamplerKind,
    pub batch_size: usize,
    pub fanout: Option<Fanout>,
    pub layer_size: Option<usize>,
    pub walk_length: Option<usize>,
    pub parts: Option<usize>,
    pub unbiased: bool,

    #[serde(flatten)]
    pub recycling: crate::schedule::Recycling,

    pub method: Method,
    pub lazy_update: Option<u64>,

    pub steps: u64,
    pub patience: u64,
    pub target_f1: Option<f64>,
    pub eval_every: u64,
    pub checkpoint_every: Option<u64>,

    pub optimizer: OptimizerKind,
    pub lr: f64,
    pub weight_decay: f64,
    pub accumulate: usize,

    pub split: SplitChoice,
    pub inductive: bool,
    pub scale_features: ScaleFeatures,
    pub feature_layout: FeatureLayout,

    pub device: Device,
    pub precision: PrecisionChoice,
    pub threads: usize,
    pub sampler_threads: usize,
    pub features_on: FeaturesOn,
    pub device_memory: Option<Bytes>,
    pub host_memory: Option<Bytes>,

    pub seed: u32,
    pub gradient_error_every: Option<u64>,
}

impl Config {
    /// How many times training starts afresh.
    pub fn phases(&self) -> usize {
        if self.method == Method::Layerwise { self.layers } else { 1 }
    }

    pub fn network(&self) -> super::Network {
        let Self { model, layers, hidden, norm, residual, adjacency, method, .. } = *self;
        super::Network { model, layers, hidden, norm, residual, adjacency, method }
    }
}
