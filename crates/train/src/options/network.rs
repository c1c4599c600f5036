//! The options that shape a model, and that a saved one therefore keeps.

use lazygnn_compute::model::{Architecture, LayerKind};
use lazygnn_graph::Normalisation;
use serde::{Deserialize, Serialize};

use super::{Adjacency, Method, ModelKind, Norm};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Network {
    pub model: ModelKind,
    pub layers: usize,
    pub hidden: usize,
    pub norm: Norm,
    pub residual: bool,
    pub adjacency: Adjacency,
    pub method: Method,
}

impl Network {
    pub fn architecture(self, features: usize, classes: usize) -> Architecture {
        Architecture {
            kind: match self.model {
                ModelKind::Gcn => LayerKind::Gcn,
                ModelKind::Sage => LayerKind::Sage,
                ModelKind::Gin => LayerKind::Gin,
            },
            features,
            hidden: self.hidden,
            classes,
            depth: self.layers,
            layer_norm: self.norm == Norm::Layer,
            residual: self.residual,
            classifiers: self.method != Method::Joint,
        }
    }

    pub fn normalisation(self) -> Normalisation {
        match (self.model, self.adjacency) {
            (ModelKind::Gcn, Adjacency::Symmetric) => Normalisation::Symmetric,
            (ModelKind::Gcn, Adjacency::Row) => Normalisation::Row,
            (ModelKind::Sage, _) => Normalisation::NeighbourMean,
            (ModelKind::Gin, _) => Normalisation::Sum,
        }
    }
}
