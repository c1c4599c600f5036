//! A saved model, and what it says of a graph.

use std::path::Path;

use lazygnn_compute::model::{Model, Tensor};
use lazygnn_compute::{Backend, Place};
use lazygnn_graph::memory::release;
use lazygnn_graph::{Dataset, Names, NodeId, Pages};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::checkpoint::fingerprint;
use crate::data::{Data, Preprocessing};
use crate::error::require;
use crate::hardware::{Hardware, OnBackend};
use crate::metrics::Logits;
use crate::needs::Needs;
use crate::options::{Config, FeaturesOn, HardwareOptions, Network, Source, SplitChoice};
use crate::run_folder::{CONFIG, MODEL};
use crate::scorer::{ScorerPlan, Scoring};
use crate::{Error, Options, Result, Scores, tensor_file};

/// What a model file holds beside its tensors. It has no paths, so it can be passed on.
#[derive(Clone, Serialize, Deserialize)]
struct Description {
    network: Network,
    preprocessing: Preprocessing,
    /// How the training data was read.
    reading: Source,
    split: SplitChoice,
    seed: u32,
    /// The nodes and edge entries of the training data, by which it is known again.
    size: [usize; 2],
}

#[derive(Clone)]
pub struct TrainedModel {
    description: Description,
    tensors: Vec<Tensor>,
    /// Where the training data was, if the model came from its run folder.
    run_source: Option<Source>,
}

/// A data set as a model sees it.
pub struct Input(Data);

/// A row for each node that was asked for. Row `r` is the `width` values from `r * stride` on.
pub struct Rows {
    /// A slice, which lies on disk if it does not fit the memory limit.
    pub values: Pages<f32>,
    pub width: usize,
    pub stride: usize,
}

/// Scores on each part of the split that has nodes.
#[derive(Clone, Debug, Serialize)]
pub struct Evaluation {
    pub class_names: Vec<String>,
    pub train: Option<Scores>,
    pub val: Option<Scores>,
    pub test: Option<Scores>,
}

impl Input {
    pub fn nodes(&self) -> usize {
        self.0.graph.nodes()
    }

    /// The memory that it holds.
    pub fn bytes(&self) -> usize {
        self.0.bytes()
    }

    /// Without them, the ids are the nodes' numbers.
    pub fn ids(&self) -> Option<&Names> {
        self.0.ids.as_ref()
    }
}

impl TrainedModel {
    pub(crate) fn new(config: &Config, data: &Data, tensors: Vec<Tensor>) -> Self {
        let description = Description {
            network: config.network(),
            preprocessing: data.preprocessing.clone(),
            reading: config.source.clone().without_paths(),
            split: config.split,
            seed: config.seed,
            size: [data.graph.nodes(), data.graph.entries()],
        };
        Self { description, tensors, run_source: None }
    }

    /// `path` is a run folder, or a model file.
    pub fn open(path: &Path) -> Result<Self> {
        let (tensors, description) =
            tensor_file::read(&if path.is_dir() { path.join(MODEL) } else { path.to_owned() })?;
        let config = Some(path.join(CONFIG)).filter(|config| config.exists());
        let run_source = config.map(|config| Options::from_file(&config)).transpose()?.map(|options| options.source);
        let model = Self { description, tensors, run_source };
        model.check().map_err(Error::reading(path))?;
        Ok(model)
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        tensor_file::write(path, &self.tensors, &self.description)
    }

    pub fn class_names(&self) -> &[String] {
        &self.description.preprocessing.class_names
    }

    pub fn is_multi_label(&self) -> bool {
        self.description.preprocessing.multi_label
    }

    /// Where to read the data that `asked` names, or the run's own if it names none.
    pub fn source(&self, asked: Source) -> Source {
        asked.following(self.run_source.as_ref().unwrap_or(&self.description.reading))
    }

    /// The training data gets the split that it was trained with. Other data keeps its own, and without one all its
    /// labelled nodes are test nodes.
    pub fn prepare(&self, dataset: Dataset) -> Result<Input> {
        let Description { preprocessing, split, seed, size, .. } = &self.description;
        let can_split = dataset.split.is_some() || matches!(split, SplitChoice::Shares(_));
        let is_own = can_split && *size == [dataset.graph.nodes(), dataset.graph.entries()];
        Data::for_prediction(dataset, preprocessing, is_own.then_some((*split, *seed))).map(Input)
    }

    /// Each class's probability for `nodes`, which are distinct, or for all nodes.
    pub fn probabilities(&self, input: &Input, nodes: Option<&[NodeId]>, hardware: &HardwareOptions) -> Result<Rows> {
        let mut rows = self.rows(&input.0, nodes, hardware, false)?;
        let (width, stride, multi_label) = (rows.width, rows.stride, self.is_multi_label());
        rows.values.par_chunks_mut(1024 * stride).for_each(|piece| {
            piece.chunks_mut(stride).for_each(|row| to_probabilities(&mut row[..width], multi_label));
            release(piece);
        });
        Ok(rows)
    }

    /// The last hidden layer's activations.
    pub fn embeddings(&self, input: &Input, nodes: Option<&[NodeId]>, hardware: &HardwareOptions) -> Result<Rows> {
        self.rows(&input.0, nodes, hardware, true)
    }

    pub fn evaluate(&self, Input(data): &Input, hardware: &HardwareOptions) -> Result<Evaluation> {
        let parts = [&data.split.train[..], &data.split.val, &data.split.test];
        let all = parts.concat();
        require!(!all.is_empty(), "the data has no labelled node to score");
        let (logits, mut end) = (self.infer(data, &all, hardware, false)?, 0);
        let [train, val, test] = parts.map(|nodes| {
            end += nodes.len();
            (!nodes.is_empty()).then(|| logits.part(end - nodes.len()..end).scores())
        });
        Ok(Evaluation { class_names: self.class_names().to_vec(), train, val, test })
    }

    /// Whether the description and the tensors agree. A file may claim any sizes, so nothing is allocated from them.
    fn check(&self) -> Result<()> {
        let Network { layers, hidden, .. } = self.description.network;
        Options { layers: Some(layers), hidden: Some(hidden), ..Options::default() }.check()?;
        let Preprocessing { class_names, .. } = &self.description.preprocessing;
        let (width, values) =
            (self.description.preprocessing.width(), self.tensors.iter().map(|tensor| tensor.values.len()).sum());
        require!(
            (1..=values).contains(&width) && !class_names.is_empty(),
            "its features or classes do not fit its tensors"
        );
        let model = self.model(lazygnn_compute::Element::F32);
        require!(
            model.parameter_count() == values,
            "it has {values} parameters, and should have {}",
            model.parameter_count()
        );
        Ok(())
    }

    fn model(&self, element: lazygnn_compute::Element) -> Model {
        let Description { network, preprocessing, .. } = &self.description;
        Model::new(network.architecture(preprocessing.width(), preprocessing.class_names.len()), element)
    }

    fn rows(&self, data: &Data, nodes: Option<&[NodeId]>, options: &HardwareOptions, hidden: bool) -> Result<Rows> {
        let everyone: Vec<_> = if nodes.is_none() { data.graph.node_ids().collect() } else { Vec::new() };
        let Logits { values, nodes, .. } = self.infer(data, nodes.unwrap_or(&everyone), options, hidden)?;
        let width = if hidden { self.description.network.hidden } else { self.class_names().len() };
        Ok(Rows { stride: values.len() / nodes.len(), values, width })
    }

    fn infer<'a>(
        &self,
        data: &'a Data,
        nodes: &'a [NodeId],
        options: &HardwareOptions,
        hidden: bool,
    ) -> Result<Logits<'a>> {
        options.check()?;
        let _limit = options.limit_memory();
        let (hardware, network) = (Hardware::choose(options)?, self.description.network);
        let whole = self.model(hardware.element());
        let weights = whole.from_tensors(&self.tensors).map_err(|mismatch| Error::Invalid(mismatch.to_string()))?;
        let model = if hidden { whole.without_output_layer() } else { Some(whole) };
        let model = model
            .ok_or_else(|| Error::Invalid("a model of one layer has no hidden layer to give as embeddings".into()))?;
        require!(!nodes.is_empty(), "no nodes were asked for");

        hardware
            .ranks
            .check_same(|| (fingerprint(data), bytemuck::cast_slice::<_, u32>(&weights)), "data and model")?;

        let (mut scoring, mut needs) = (Scoring::new(data, network.normalisation(), &hardware), Needs::default());
        for &place in hardware.places_for(data, options.features_on) {
            scoring.place_features((place == FeaturesOn::Device).then_some(Place::Near));
            let plan;
            (plan, needs) = scoring.plan_alone(&model, nodes)?;
            if hardware.has_room(needs) {
                let values = hardware.run(Inference { model: &model, weights: &weights, scoring: &scoring, plan })?;
                let logits = Logits { values, nodes, labels: &data.labels };
                require!(
                    logits.are_finite(),
                    "the model's output is not finite; are the features on the scale that it was trained on?"
                );
                return Ok(logits);
            }
        }
        let (shortage, option) = hardware.shortage(needs);
        Err(Error::Invalid(format!("inference {shortage}; try a larger {option}")))
    }
}

fn to_probabilities(row: &mut [f32], multi_label: bool) {
    if multi_label {
        return row.iter_mut().for_each(|logit| *logit = 1.0 / (1.0 + (-*logit).exp()));
    }
    let largest = row.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    row.iter_mut().for_each(|logit| *logit = (*logit - largest).exp());
    let total: f32 = row.iter().sum();
    row.iter_mut().for_each(|value| *value /= total);
}

struct Inference<'a> {
    model: &'a Model,
    weights: &'a [f32],
    scoring: &'a Scoring<'a>,
    plan: ScorerPlan<'a>,
}

impl OnBackend for Inference<'_> {
    type Output = Pages<f32>;

    fn on<B: Backend>(self, mut backend: B) -> Result<Pages<f32>> {
        self.scoring.share_features(&mut backend)?;
        self.model.set_weights(&mut backend, self.weights)?;
        Ok(self.plan.load(&mut backend)?.logits(&mut backend)?.values)
    }
}
