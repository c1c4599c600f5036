//! Which layers a model has. Their parameters are named as in PyTorch Geometric's modules.

use lazygnn_graph::padded;

use super::Stage;
use super::layer::{Layer, Propagation};
use super::parameters::{Initial, Parameters};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LayerKind {
    /// `P H W + b`
    Gcn,
    /// `H W_root + P H W + b`
    Sage,
    /// A two-layer perceptron on `P H`
    Gin,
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
    /// Whether every graph layer is a hidden one with a linear classifier of its own.
    pub classifiers: bool,
}

/// A layer's width and that of its padded rows.
#[derive(Clone, Copy, Debug)]
pub struct Width {
    pub values: usize,
    pub columns: usize,
}

impl Width {
    /// Outputs fill whole AVX-512 vectors.
    fn of_output(values: usize) -> Self {
        Self { values, columns: values.next_multiple_of(16) }
    }
}

/// One linear map, and where its parameters stand in PyTorch's module tree.
struct Linear {
    propagation: Propagation,
    weights: Vec<String>,
    bias: String,
    norm: String,
}

impl Linear {
    fn module(path: &str, propagation: Propagation, norm: String) -> Self {
        Self { propagation, weights: vec![format!("{path}.weight")], bias: format!("{path}.bias"), norm }
    }
}

impl Architecture {
    pub(super) fn hidden_width(self) -> Width {
        Width::of_output(self.hidden)
    }

    pub(super) fn stages(self, parameters: &mut Parameters) -> Vec<Stage> {
        let stage = |index: usize| {
            let (start, linears) = (parameters.all().end, self.linears(index));
            let predicts = |place: usize| !self.classifiers && index + 1 == self.depth && place + 1 == linears.len();
            let layer = |(place, linear)| self.layer(linear, index + place == 0, !predicts(place), parameters);
            let layers = linears.iter().enumerate().map(layer).collect();
            let classifier = Linear::module(&format!("classifiers.{index}"), Propagation::None, String::new());
            let classifier = self.classifiers.then(|| self.layer(&classifier, false, false, parameters));
            Stage { layers, classifier, parameters: start..parameters.all().end }
        };
        (0..self.depth).map(stage).collect()
    }

    fn linears(self, index: usize) -> Vec<Linear> {
        let (name, norm) = (|part: &str| format!("convs.{index}.{part}"), format!("norms.{index}"));
        match self.kind {
            LayerKind::Gcn => {
                vec![Linear { bias: name("bias"), ..Linear::module(&name("lin"), Propagation::Neighbours, norm) }]
            }
            LayerKind::Sage => {
                let mut linear = Linear::module(&name("lin_l"), Propagation::RootAndNeighbours, norm);
                linear.weights.insert(0, name("lin_r.weight"));
                vec![linear]
            }
            LayerKind::Gin => vec![
                Linear::module(&name("nn.lins.0"), Propagation::Neighbours, name("nn.norms.0")),
                Linear::module(&name("nn.lins.1"), Propagation::None, norm),
            ],
        }
    }

    fn layer(self, linear: &Linear, takes_features: bool, activated: bool, parameters: &mut Parameters) -> Layer {
        let features = Width { values: self.features, columns: padded(self.features) };
        let input = if takes_features { features } else { self.hidden_width() };
        let output = if activated { self.hidden_width() } else { Width::of_output(self.classes) };
        Layer {
            propagation: linear.propagation,
            input,
            output,
            weights: parameters.weights(linear.weights.clone(), input, output),
            bias: parameters.row(linear.bias.clone(), output, Initial::Zero),
            norm: (self.layer_norm && activated).then(|| parameters.norm(&linear.norm, output)),
            activated,
            residual: self.residual && activated && !takes_features,
        }
    }
}
