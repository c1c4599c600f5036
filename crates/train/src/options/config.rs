//! Options with nothing left open.

use std::path::PathBuf;

use lazygnn_compute::Precision;
use serde::Serialize;

use super::values::*;

/// A run's `config.toml`. Its keys are those of [`super::Options`], so it reads back as options that repeat the run.
/// No value is `auto`, and the options of other samplers are left out.
#[derive(Clone, Debug, Serialize)]
pub struct Config {
    pub data: Option<PathBuf>,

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
    pub unbiased: bool,

    #[serde(flatten)]
    pub recycling: crate::schedule::Recycling,

    pub steps: u64,
    pub patience: u64,
    pub target_f1: Option<f64>,
    pub eval_every: u64,

    pub optimizer: OptimizerKind,
    pub lr: f64,
    pub weight_decay: f64,

    pub split: SplitChoice,
    pub inductive: bool,
    pub directed: bool,
    pub scale_features: ScaleFeatures,
    pub feature_layout: FeatureLayout,

    pub device: Device,
    pub precision: PrecisionChoice,
    pub threads: usize,
    pub sampler_threads: usize,
    pub features_on: FeaturesOn,
    pub device_memory: Option<Bytes>,

    pub seed: u32,
}

impl Config {
    pub fn arithmetic(&self) -> Precision {
        match self.precision {
            PrecisionChoice::Bf16 => Precision::Bf16,
            PrecisionChoice::Tf32 => Precision::Tf32,
            PrecisionChoice::F32 | PrecisionChoice::Auto => Precision::F32,
        }
    }
}
