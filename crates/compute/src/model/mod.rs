//! Models, written once as lists of operations for any back end.

mod inference;
mod layer;
mod parameters;
mod step;

use std::ops::Range;

use lazygnn_graph::packed::Field;
use lazygnn_graph::{Key, padded};

pub use self::inference::{FeatureSource, Inference, Neighbourhood, Pass};
pub use self::layer::{HopSize, Order};
use self::layer::{Layer, Propagation};
use self::parameters::{Initial, Parameters};
pub use self::parameters::{Tensor, TensorMismatch};
pub use self::step::{BlockPair, Hop, Input, Objective, Training};
use crate::{Backend, Element, Matrix, Op, Result, Rows, Sparse};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LayerKind {
    /// `P H W + b`
    Gcn,
    /// `H W_root + P H W + b`
    Sage,
}

#[derive(Clone, Copy, Debug)]
pub struct Architecture {
    pub kind: LayerKind,
    pub features: usize,
    pub hidden: usize,
    pub classes: usize,
    /// The number of graph layers.
    pub depth: usize,
    pub layer_norm: bool,
    /// Adds a layer's input to its output, before the normalisation, where both are hidden activations.
    pub residual: bool,
}

pub struct Model {
    architecture: Architecture,
    /// From the features to the logits.
    layers: Vec<Layer>,
    parameters: Parameters,
}

/// A layer's width and that of its padded rows.
#[derive(Clone, Copy, Debug)]
struct Width {
    values: usize,
    columns: usize,
}

impl Width {
    /// Outputs fill whole AVX-512 vectors.
    fn of_output(values: usize) -> Self {
        Self { values, columns: values.next_multiple_of(16) }
    }
}

impl Model {
    /// `element` is the working element of the back end that will run it.
    pub fn new(architecture: Architecture, element: Element) -> Self {
        let Architecture { kind, features, hidden, classes, depth, layer_norm, residual } = architecture;
        let mut parameters = Parameters::new(element);
        let mut input = Width { values: features, columns: padded(features) };
        let mut layers = Vec::new();
        for index in 0..depth {
            let activated = index + 1 < depth;
            let output = Width::of_output(if activated { hidden } else { classes });
            // The names are those of PyTorch Geometric's modules.
            let name = |part: &str| format!("convs.{index}.{part}");
            let (propagation, weights, bias) = match kind {
                LayerKind::Gcn => (Propagation::Neighbours, vec![name("lin.weight")], name("bias")),
                LayerKind::Sage => (
                    Propagation::RootAndNeighbours,
                    vec![name("lin_r.weight"), name("lin_l.weight")],
                    name("lin_l.bias"),
                ),
            };
            layers.push(Layer {
                propagation,
                input,
                output,
                weights: parameters.weights(weights, input, output),
                bias: parameters.row(bias, output, Initial::Zero),
                norm: (layer_norm && activated).then(|| parameters.norm(&format!("norms.{index}"), output)),
                activated,
                residual: residual && activated && index > 0,
            });
            input = output;
        }
        Self { architecture, layers, parameters }
    }

    pub fn architecture(&self) -> Architecture {
        self.architecture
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

    /// What the last step computed, laid out as the weights are.
    pub fn gradients(&self, backend: &mut impl Backend) -> Result<Vec<f32>> {
        backend.read(self.parameters.gradients(self.parameters.all()))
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
        self.layers[self.stages()[self.architecture.depth - 1 - hop].start].cheaper_order(size)
    }

    /// A new matrix for the first layer's aggregated input.
    pub fn input_store(&self, rows: Rows) -> Matrix {
        Matrix::new(self.parameters.element, rows, self.layers[0].aggregated_columns())
    }

    /// Fills `store` for the nodes in `targets`. It does not depend on the weights, so it is done once for a sample.
    pub fn aggregate_features(&self, store: Matrix, features: Matrix, targets: Field, sparse: Sparse) -> Vec<Op> {
        vec![self.layers[0].aggregate(store, features, features, Some(targets.into()), sparse)]
    }

    /// Each graph layer, with the layers after it that need no neighbours.
    fn stages(&self) -> Vec<Range<usize>> {
        let mut start = 0;
        let groups = self.layers.chunk_by(|_, next| next.propagation == Propagation::None);
        groups
            .map(|group| {
                start += group.len();
                start - group.len()..start
            })
            .collect()
    }
}
