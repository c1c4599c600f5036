//! Models, written once as lists of operations for any back end.

mod architecture;
mod backward;
mod forward;
mod greedy;
mod inference;
mod layer;
mod parameters;
mod step;

use std::ops::Range;

use lazygnn_graph::Key;
use lazygnn_graph::packed::Field;

pub use self::architecture::{Architecture, LayerKind};
pub use self::forward::{BlockPair, History, Hop, Input, Workspace};
pub use self::greedy::{Part, StoreLayout, Stores};
pub use self::inference::{Chunking, FeatureSource, Inference, Neighbourhood, Pass};
use self::layer::Layer;
pub use self::layer::{HopSize, Order};
use self::parameters::Parameters;
pub use self::parameters::{Tensor, TensorMismatch};
pub use self::step::{Objective, Training};
use crate::{Backend, Element, Matrix, Op, Result, Rows, Sparse};

/// A clone shares its weights with the original.
#[derive(Clone)]
pub struct Model {
    architecture: Architecture,
    /// From the features to the seeds.
    stages: Vec<Stage>,
    parameters: Parameters,
}

/// A graph layer, with the layers after it that need no neighbours.
#[derive(Clone)]
struct Stage {
    layers: Vec<Layer>,
    /// Its own classifier, for the layer-wise methods. Only the last stage's predicts.
    classifier: Option<Layer>,
    parameters: Range<usize>,
}

impl Stage {
    fn with_classifier(&self) -> Vec<Layer> {
        self.layers.iter().copied().chain(self.classifier).collect()
    }
}

impl Model {
    /// `element` is the working element of the back end that will run it.
    pub fn new(architecture: Architecture, element: Element) -> Self {
        let mut parameters = Parameters::new(element);
        Self { architecture, stages: architecture.stages(&mut parameters), parameters }
    }

    pub fn architecture(&self) -> Architecture {
        self.architecture
    }

    pub fn element(&self) -> Element {
        self.parameters.element
    }

    /// The first `depth` graph layers, predicting through the classifier of the last.
    pub fn truncated(&self, depth: usize) -> Self {
        let architecture = Architecture { depth, ..self.architecture };
        Self { architecture, stages: self.stages[..depth].to_vec(), parameters: self.parameters.clone() }
    }

    /// The model that ends at the last hidden layer, if there is one.
    pub fn without_output_layer(&self) -> Option<Self> {
        let mut model = self.clone();
        let last = model.stages.last_mut()?;
        last.classifier.take().or_else(|| last.layers.pop());
        let depth = self.architecture.depth - usize::from(last.layers.is_empty());
        (depth > 0).then(|| model.truncated(depth))
    }

    pub fn parameter_count(&self) -> usize {
        self.parameters.count()
    }

    /// Every parameter in one padded array, as training starts.
    pub fn initial_weights(&self, key: Key) -> Vec<f32> {
        self.parameters.initial(key)
    }

    pub fn set_weights(&self, backend: &mut impl Backend, weights: &[f32]) -> Result<()> {
        self.parameters.write(backend, weights)
    }

    pub fn weights(&self, backend: &mut impl Backend) -> Result<Vec<f32>> {
        backend.read(self.parameters.master(self.parameters.all()))
    }

    /// Where [`Self::gradient`] leaves its result, laid out as the weights are.
    pub fn gradients(&self) -> Matrix {
        self.parameters.gradients(self.parameters.all())
    }

    /// The padded array as PyTorch would hold it.
    pub fn to_tensors(&self, weights: &[f32]) -> Vec<Tensor> {
        self.parameters.to_tensors(weights)
    }

    pub fn from_tensors(&self, tensors: &[Tensor]) -> std::result::Result<Vec<f32>, TensorMismatch> {
        self.parameters.pack(tensors)
    }

    /// The cheaper order for the graph layer at `hop`, counted from the seeds.
    pub fn cheaper_order(&self, hop: usize, size: HopSize) -> Order {
        self.stages[self.architecture.depth - 1 - hop].layers[0].cheaper_order(size)
    }

    /// A new matrix for the first layer's aggregated input.
    pub fn input_store(&self, rows: Rows) -> Matrix {
        Matrix::new(self.parameters.element, rows, self.stages[0].layers[0].aggregated_columns())
    }

    /// A new matrix with a row of hidden activations for each of `nodes`.
    pub fn hidden_store(&self, nodes: usize) -> Matrix {
        Matrix::new(self.parameters.element, Rows::Fixed(nodes), self.architecture.hidden_width().columns)
    }

    /// Fills `store` for the nodes in `targets`. It does not depend on the weights, so it is done once for a sample.
    pub fn aggregate_features(&self, store: Matrix, features: Matrix, targets: Field, sparse: Sparse) -> Vec<Op> {
        vec![self.stages[0].layers[0].aggregate(store, features, features, Some(targets.into()), sparse)]
    }

    /// The layers that make a prediction, stage by stage.
    fn predicting_layers(&self) -> Vec<Vec<Layer>> {
        let (last, lower) = self.stages.split_last().expect("a model has layers");
        lower.iter().map(|stage| stage.layers.clone()).chain([last.with_classifier()]).collect()
    }
}
