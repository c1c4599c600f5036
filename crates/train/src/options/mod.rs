//! Training options. Each is declared once, here, and is both a flag and a key of a `--config` file.

mod check;
mod config;
pub(crate) mod defaults;
mod network;
mod resume;
mod source;
mod values;

use std::path::{Path, PathBuf};

use lazygnn_graph::memory::Limit;
use serde::{Deserialize, Serialize};

pub(crate) use self::config::Config;
pub(crate) use self::network::Network;
pub use self::source::Source;
pub use self::values::*;
use crate::{Error, Result};

/// What the user asked for. Whatever is left out follows from the data and the hardware.
#[derive(Clone, Debug, Default, PartialEq, clap::Args, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[command(allow_negative_numbers = true)]
pub struct Options {
    #[command(flatten)]
    #[serde(flatten)]
    pub source: Source,

    /// The kind of layer
    #[arg(long, help_heading = "Model", ignore_case = true)]
    pub model: Option<ModelKind>,
    /// Graph layers
    #[arg(long, help_heading = "Model", value_name = "N")]
    pub layers: Option<usize>,
    /// Width of the hidden layers
    #[arg(long, help_heading = "Model", value_name = "N")]
    pub hidden: Option<usize>,
    /// Share of each layer's input that is zeroed in training
    #[arg(long, help_heading = "Model", value_name = "RATE")]
    pub dropout: Option<f64>,
    /// Normalisation before each ReLU
    #[arg(long, help_heading = "Model", ignore_case = true)]
    pub norm: Option<Norm>,
    /// Add each hidden layer's input to its output
    #[arg(long, help_heading = "Model", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub residual: Option<bool>,
    /// How a GCN normalises the adjacency matrix
    #[arg(long, help_heading = "Model", ignore_case = true)]
    pub adjacency: Option<Adjacency>,

    /// How each batch's nodes are drawn
    #[arg(long, help_heading = "Sampling", ignore_case = true)]
    pub sampler: Option<SamplerKind>,
    /// Seeds in each step (B); for subgraph samplers, nodes
    #[arg(long, help_heading = "Sampling", value_name = "B")]
    pub batch_size: Option<usize>,
    /// Neighbours of each node at each hop, from the seeds outward, such as 15,10,5
    #[arg(long, help_heading = "Sampling", value_name = "LIST")]
    pub fanout: Option<Fanout>,
    /// Nodes that a layer-wise sampler draws at each hop, for every B seeds
    #[arg(long, help_heading = "Sampling", value_name = "N")]
    pub layer_size: Option<usize>,
    /// Steps in each walk of `saint-walk`
    #[arg(long, help_heading = "Sampling", value_name = "N")]
    pub walk_length: Option<usize>,
    /// Parts that `cluster` cuts the graph into [default: 32 for each batch]
    #[arg(long, help_heading = "Sampling", value_name = "N")]
    pub parts: Option<usize>,
    /// Give layer-wise and subgraph samplers unbiased weights, which have far more variance
    #[arg(long, help_heading = "Sampling", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub unbiased: Option<bool>,

    /// Steps on the first sample (R), or `auto`, `off`, or `adaptive` to recycle while the next sample is not ready
    #[arg(long, help_heading = "Recycling", value_name = "R")]
    pub recycle: Option<Recycle>,
    /// Each sample is kept this many times as long as the one before (ρ)
    #[arg(long, help_heading = "Recycling", value_name = "RHO")]
    pub recycle_growth: Option<f64>,
    /// The most steps on one sample
    #[arg(long, help_heading = "Recycling", value_name = "STEPS")]
    pub recycle_max: Option<u64>,
    /// Seeds in each sample (S)
    #[arg(long, help_heading = "Recycling", value_name = "S")]
    pub recycle_size: Option<usize>,

    /// Keep only the seeds, and draw their inner layers afresh for every step
    #[arg(long, help_heading = "Recycling", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub resample_inner: Option<bool>,

    /// `joint` is back-propagation; `layerwise` trains one layer after another, and `decoupled` all at once
    #[arg(long, help_heading = "Method", ignore_case = true)]
    pub method: Option<Method>,
    /// Steps between refreshes of the layers' inputs, for `decoupled`
    #[arg(long, help_heading = "Method", value_name = "T")]
    pub lazy_update: Option<u64>,

    /// Optimiser steps; with `layerwise`, for each layer
    #[arg(long, help_heading = "Length", value_name = "N", conflicts_with = "epochs")]
    pub steps: Option<u64>,
    /// Passes over the training nodes
    #[arg(long, help_heading = "Length", value_name = "N")]
    pub epochs: Option<f64>,
    /// Stop after this many validations without a better score; 0 never does
    #[arg(long, help_heading = "Length", value_name = "N")]
    pub patience: Option<u64>,
    /// Stop when validation reaches this F1, from 0 to 1
    #[arg(long, help_heading = "Length", value_name = "F1")]
    pub target_f1: Option<f64>,
    /// Steps between validations; 0 turns off all scoring
    #[arg(long, help_heading = "Length", value_name = "STEPS")]
    pub eval_every: Option<u64>,
    /// Steps between checkpoints [default: one a minute]
    #[arg(long, help_heading = "Length", value_name = "STEPS")]
    pub checkpoint_every: Option<u64>,
    /// Carry on from this run's last checkpoint
    #[arg(long, help_heading = "Length", value_name = "RUN")]
    pub resume: Option<PathBuf>,

    /// How gradients change the weights
    #[arg(long, help_heading = "Optimiser", ignore_case = true)]
    pub optimizer: Option<OptimizerKind>,
    /// Learning rate
    #[arg(long, help_heading = "Optimiser", value_name = "RATE")]
    pub lr: Option<f64>,
    /// L2 penalty on every parameter
    #[arg(long, help_heading = "Optimiser", value_name = "RATE")]
    pub weight_decay: Option<f64>,
    /// Batches whose mean gradient makes one step [default: one for each rank]
    #[arg(long, help_heading = "Optimiser", value_name = "N")]
    pub accumulate: Option<usize>,

    /// `given`, `full` (train on all but the validation and test nodes), or shares such as 0.6,0.2,0.2
    #[arg(long, help_heading = "Data")]
    pub split: Option<SplitChoice>,
    /// Train on only the edges between training nodes; on when the data has a training graph
    #[arg(long, help_heading = "Data", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub inductive: Option<bool>,
    /// `standard` gives each column mean 0 and deviation 1; `row` scales each row to sum 1
    #[arg(long, help_heading = "Data", ignore_case = true)]
    pub scale_features: Option<ScaleFeatures>,
    /// Whether the first layer multiplies features as a dense or a sparse matrix
    #[arg(long, help_heading = "Data", ignore_case = true)]
    pub feature_layout: Option<FeatureLayout>,

    #[command(flatten)]
    #[serde(flatten)]
    pub hardware: HardwareOptions,

    /// Seeds the weights, the samples, dropout and a random split
    #[arg(long, help_heading = "Output", value_name = "N")]
    pub seed: Option<u32>,
    /// The run folder, which must be new or empty [default: a new one under ./runs]
    #[arg(long, help_heading = "Output", value_name = "RUN")]
    pub out: Option<PathBuf>,
    /// Write the stages' timeline as Chrome trace JSON, for Perfetto
    #[arg(long, help_heading = "Output", value_name = "FILE")]
    pub trace: Option<PathBuf>,
    /// Log the gradient's mean squared error against the full batch's, every so many steps
    #[arg(long, help_heading = "Output", value_name = "STEPS")]
    pub gradient_error_every: Option<u64>,
}

/// What to run on. Training, prediction and evaluation share these.
#[derive(Clone, Debug, Default, PartialEq, clap::Args, Serialize, Deserialize)]
pub struct HardwareOptions {
    /// `auto`, `cpu`, `cuda` or `cuda:N`
    #[arg(long, help_heading = "Hardware")]
    pub device: Option<Device>,
    /// `auto` is bf16 on a GPU and f32 on the CPU
    #[arg(long, help_heading = "Hardware", ignore_case = true)]
    pub precision: Option<PrecisionChoice>,
    /// Threads for loading, and for computing on the CPU
    #[arg(long, help_heading = "Hardware", value_name = "N")]
    pub threads: Option<usize>,
    /// Threads that draw samples
    #[arg(long, help_heading = "Hardware", value_name = "N")]
    pub sampler_threads: Option<usize>,
    /// Where a GPU run keeps dense features; `auto` is the device when they fit
    #[arg(long, help_heading = "Hardware", ignore_case = true)]
    pub features_on: Option<FeaturesOn>,
    /// The most GPU memory to plan for, such as 8GiB
    #[arg(long, help_heading = "Hardware", value_name = "SIZE")]
    pub device_memory: Option<Bytes>,
    /// The most memory for the process, such as 8GiB; what does not fit stays on disk
    #[arg(long, help_heading = "Hardware", value_name = "SIZE")]
    pub host_memory: Option<Bytes>,
}

impl HardwareOptions {
    /// Puts `host_memory` in force until the result is dropped. It has to be before the data is opened.
    pub fn limit_memory(&self) -> Option<Limit> {
        self.host_memory.map(|bytes| Limit::new(bytes.0))
    }
}

impl Options {
    pub fn from_file(path: &Path) -> Result<Self> {
        toml::from_str(&std::fs::read_to_string(path).map_err(Error::reading(path))?).map_err(Error::reading(path))
    }

    /// These options, with `fallback`'s wherever they are silent.
    pub fn or(self, mut fallback: Self) -> Result<Self> {
        // Both say how long to train, so either one overrides the other.
        if self.steps.is_some() || self.epochs.is_some() {
            (fallback.steps, fallback.epochs) = (None, None);
        }
        // The fallback's table files would stand in for those of the folder that is named here.
        if self.source.data.is_some() {
            fallback.source = fallback.source.without_paths();
        }
        let merge = || -> std::result::Result<Self, Box<dyn std::error::Error>> {
            let mut table = toml::Table::try_from(fallback)?;
            table.extend(toml::Table::try_from(self)?);
            Ok(table.try_into()?)
        };
        merge().map_err(|cause| Error::Invalid(format!("cannot combine the options: {cause}")))
    }
}
