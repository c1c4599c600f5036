//! All that a run needs to carry on exactly. Randomness follows from the counters, so no generator is saved.

use std::path::Path;

use bytemuck::cast_slice;
use lazygnn_compute::model::Tensor;
use lazygnn_graph::Key;
use serde::{Deserialize, Serialize};

use crate::data::Data;
use crate::{Error, Result, StageSeconds, tensor_file};

/// How far a run has come. `layerwise` has a phase for each layer, and the other methods only one.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct State {
    pub phase: usize,
    pub earlier_steps: u64,
    pub earlier_samples: u64,

    /// These count from the start of the phase.
    pub step: u64,
    /// Steps that had training nodes. The others leave the optimiser alone.
    pub updates: u64,
    /// The batch at hand, and the steps taken on it.
    pub batch: u64,
    pub taken: u64,
    /// The step of [`Checkpoint::kept`].
    pub kept_step: u64,
    pub best_f1: Option<f64>,
    pub validations_since_best: u64,

    pub loss: Option<f32>,
    pub train_seconds: f64,
    pub eval_seconds: f64,
    pub seconds_to_target: Option<f64>,
    pub stage_seconds: StageSeconds,
    /// How much of `metrics.jsonl` tells of the steps up to here.
    pub metrics_bytes: u64,
    pub data_fingerprint: u64,
}

#[derive(Clone)]
pub struct Checkpoint {
    pub state: State,
    pub weights: Vec<f32>,
    /// The weights with the best validation score or, before there is one, the latest known to give a finite loss.
    pub kept: Vec<f32>,
    /// The optimiser's moments and whatever else the method carries from step to step. Empty as a phase starts.
    pub carried: Vec<Vec<f32>>,
}

impl Checkpoint {
    pub fn start(weights: Vec<f32>, data: &Data) -> Self {
        let state = State { data_fingerprint: fingerprint(data), ..State::default() };
        Self { state, kept: weights.clone(), weights, carried: Vec::new() }
    }

    /// The start of the next phase, from the weights that this one kept.
    pub fn next_phase(self) -> Self {
        let Self { state, kept, .. } = self;
        let state = State {
            phase: state.phase + 1,
            earlier_steps: state.earlier_steps + state.step,
            earlier_samples: state.earlier_samples + state.batch + 1,
            train_seconds: state.train_seconds,
            eval_seconds: state.eval_seconds,
            data_fingerprint: state.data_fingerprint,
            ..State::default()
        };
        Self { state, weights: kept.clone(), kept, carried: Vec::new() }
    }

    pub fn write(self, path: &Path) -> Result<()> {
        let arrays = [self.weights, self.kept].into_iter().chain(self.carried).enumerate();
        let tensors: Vec<_> = arrays
            .map(|(index, values)| Tensor { name: format!("{index:03}"), shape: vec![values.len()], values })
            .collect();
        tensor_file::write(path, &tensors, &self.state)
    }

    /// `fresh` is how the same run would start now.
    pub fn read(path: &Path, fresh: &Self) -> Result<Self> {
        let (mut tensors, state): (_, State) = tensor_file::read(path)?;
        if state.data_fingerprint != fresh.state.data_fingerprint {
            return Err(Error::reading(path)("was trained on other data; resume it on the data that it started with"));
        }
        tensors.sort_by(|a, b| a.name.cmp(&b.name));
        let mut arrays = tensors.into_iter().map(|tensor| tensor.values);
        let mut weights = || {
            let fits = |weights: &Vec<f32>| weights.len() == fresh.weights.len();
            arrays
                .next()
                .filter(fits)
                .ok_or_else(|| Error::reading(path)("does not hold the model that config.toml describes"))
        };
        Ok(Self { state, weights: weights()?, kept: weights()?, carried: arrays.collect() })
    }
}

/// Tells data sets apart without reading all of one: by their sizes, and by the rows of some training nodes.
pub fn fingerprint(data: &Data) -> u64 {
    let sizes = [
        data.graph.nodes(),
        data.graph.entries(),
        data.features.width(),
        data.labels.classes(),
        data.split.train.len(),
    ];
    let mut key = sizes.into_iter().fold(Key::default(), |key, size| key.with(size as u64));
    for &node in data.split.train.iter().step_by(data.split.train.len().div_ceil(256).max(1)) {
        let (neighbours, features) = (data.graph.neighbours(node), data.features.values_of(node));
        let words = [&[node.0][..], data.labels.words(node), cast_slice(&neighbours), cast_slice(&features)];
        key = words.into_iter().flatten().fold(key, |key, &word| key.with(word.into()));
    }
    key.0
}
