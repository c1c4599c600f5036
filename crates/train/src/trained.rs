//! A saved model, and what it says of a graph.

use std::path::Path;

use lazygnn_compute::Backend;
use lazygnn_compute::model::{Model, Tensor};
use lazygnn_graph::{Dataset, Names, NodeId};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::data::{Data, Preprocessing};
use crate::error::require;
use crate::hardware::{Hardware, OnBackend};
use crate::metrics::Logits;
use crate::options::{Bytes, Config, HardwareOptions, Network, Source, SplitChoice};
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
    pub values: Vec<f32>,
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

    /// The size of the graph and the features.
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
        let mut rows = self.infer(&input.0, nodes, hardware, false)?;
        let (width, multi_label) = (rows.width, self.is_multi_label());
        rows.values.par_chunks_mut(rows.stride).with_min_len(1024).for_each(|row| {
            let row = &mut row[..width];
            if multi_label {
                return row.iter_mut().for_each(|logit| *logit = 1.0 / (1.0 + (-*logit).exp()));
            }
            let largest = row.iter().copied().fold(f32::NEG_INFINITY, f32::max);
            row.iter_mut().for_each(|logit| *logit = (*logit - largest).exp());
            let total: f32 = row.iter().sum();
            row.iter_mut().for_each(|value| *value /= total);
        });
        Ok(rows)
    }

    /// The last hidden layer's activations.
    pub fn embeddings(&self, input: &Input, nodes: Option<&[NodeId]>, hardware: &HardwareOptions) -> Result<Rows> {
        self.infer(&input.0, nodes, hardware, true)
    }

    pub fn evaluate(&self, Input(data): &Input, hardware: &HardwareOptions) -> Result<Evaluation> {
        let parts = [&data.split.train[..], &data.split.val, &data.split.test];
        let all = parts.concat();
        require!(!all.is_empty(), "the data has no labelled node to score");
        let Rows { values, stride, .. } = self.infer(data, Some(&all), hardware, false)?;
        let mut rest = &values[..];
        let [train, val, test] = parts.map(|nodes| {
            let values = rest.split_off(..nodes.len() * stride)?.to_vec();
            (!nodes.is_empty()).then(|| Logits { values, nodes, labels: &data.labels }.scores())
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

    fn infer(&self, data: &Data, nodes: Option<&[NodeId]>, options: &HardwareOptions, hidden: bool) -> Result<Rows> {
        options.check()?;
        let (hardware, network) = (Hardware::choose(options)?, self.description.network);
        let whole = self.model(hardware.element());
        let weights = whole.from_tensors(&self.tensors).map_err(|mismatch| Error::Invalid(mismatch.to_string()))?;
        let model = if hidden { whole.without_output_layer() } else { Some(whole) };
        let model = model
            .ok_or_else(|| Error::Invalid("a model of one layer has no hidden layer to give as embeddings".into()))?;
        let everyone: Vec<_> = if nodes.is_none() { data.graph.node_ids().collect() } else { Vec::new() };
        let nodes = nodes.unwrap_or(&everyone);
        require!(!nodes.is_empty(), "no nodes were asked for");

        let (mut scoring, mut needed) = (Scoring::new(data, network.normalisation(), &hardware), 0);
        for &place in hardware.places_for(data, options.features_on) {
            scoring.place_features(data, &hardware, place);
            let plan = scoring.plan(&model, data, nodes, 0)?;
            needed = plan.bytes();
            if hardware.budget.is_none_or(|budget| needed <= budget) {
                let logits =
                    hardware.run(Inference { model: &model, weights: &weights, scoring: &scoring, data, plan })?;
                require!(
                    logits.are_finite(),
                    "the model's output is not finite; are the features on the scale that it was trained on?"
                );
                let width = if hidden { network.hidden } else { self.class_names().len() };
                return Ok(Rows { stride: logits.values.len() / nodes.len(), values: logits.values, width });
            }
        }
        let [needed, budget] = [needed, hardware.budget.unwrap_or(0)].map(|bytes| Bytes(bytes).readable());
        let advice = if hardware.gpu.is_some() { "try --device cpu" } else { "raise --host-memory" };
        Err(Error::Invalid(format!("inference needs {needed} of memory, and may use {budget}; {advice}")))
    }
}

struct Inference<'a> {
    model: &'a Model,
    weights: &'a [f32],
    scoring: &'a Scoring,
    data: &'a Data,
    plan: ScorerPlan<'a>,
}

impl<'a> OnBackend for Inference<'a> {
    type Output = Logits<'a>;

    fn on<B: Backend>(self, mut backend: B) -> Result<Logits<'a>> {
        self.scoring.share_features(&mut backend, self.data)?;
        self.model.set_weights(&mut backend, self.weights)?;
        self.plan.load(&mut backend)?.logits(&mut backend)
    }
}
