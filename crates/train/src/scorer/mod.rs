//! Exact logits for a set of nodes, at the cost of only their receptive field.

mod plan;
mod run;

use std::sync::Arc;

use lazygnn_compute::model::Model;
use lazygnn_compute::{Backend, Footprint, Matrix, Place};
use lazygnn_graph::{Normalisation, Operator};

pub use self::plan::ScorerPlan;
pub use self::run::Scorer;
use crate::Result;
use crate::data::{Data, FeatureRows};
use crate::hardware::Hardware;
use crate::host_features::{feature_matrix, host_matrix};
use crate::needs::Needs;

/// The working space of one chunk of rows: within a CPU's last cache, or enough to fill a GPU.
const CPU_CHUNK_BYTES: usize = 12 << 20;
const GPU_CHUNK_BYTES: usize = 256 << 20;

/// What scoring any nodes of a graph needs.
pub struct Scoring<'a> {
    pub data: &'a Data,
    pub hardware: &'a Hardware,
    pub operator: Arc<Operator>,
    /// Dense features, if the back end reads them itself.
    pub features: Option<Matrix>,
    chunk_bytes: usize,
}

impl<'a> Scoring<'a> {
    pub fn new(data: &'a Data, normalisation: Normalisation, hardware: &'a Hardware) -> Self {
        let usual = if hardware.gpu.is_some() { GPU_CHUNK_BYTES } else { CPU_CHUNK_BYTES };
        let operator = Arc::new(Operator::new(data.graph.clone(), normalisation));
        Self { data, hardware, operator, features: None, chunk_bytes: usual.min(hardware.near_budget() / 32) }
    }

    /// Where a GPU has a copy of dense features, if anywhere.
    pub fn place_features(&mut self, place: Option<Place>) {
        self.features = match &self.data.features {
            FeatureRows::Dense(dense) if self.hardware.gpu.is_none() => Some(host_matrix(dense)),
            FeatureRows::Dense(dense) => place.map(|place| feature_matrix(dense, self.hardware.element(), place)),
            FeatureRows::Sparse(_) => None,
        };
    }

    pub fn share_features(&self, backend: &mut impl Backend) -> Result<()> {
        let (Some(matrix), FeatureRows::Dense(dense)) = (self.features, &self.data.features) else { return Ok(()) };
        Ok(backend.share(matrix.buffer, dense)?)
    }

    /// All that the process holds with `footprint` loaded, apart from its slots.
    pub fn needs_with(&self, mut footprint: Footprint) -> Needs {
        match self.features {
            Some(features) if self.hardware.gpu.is_some() => {
                _ = footprint.buffers.insert(features.buffer, features.end(&[]))
            }
            Some(features) => _ = footprint.buffers.remove(&features.buffer),
            None => {}
        }
        self.hardware.base_needs(self.data) + self.hardware.needs_of(&footprint, self.data)
    }

    /// Enough to score any nodes with `model`, if the layers' results wait far away.
    pub fn least_needs(&self, model: &Model) -> Needs {
        let lists =
            2 * self.data.graph.nodes() + self.data.features.sparse().map_or(0, |sparse| 2 * sparse.values.len());
        let working = self.hardware.near_needs(2 * self.chunk_bytes + 6 * model.parameter_count());
        // A GPU keeps the graph beside its features.
        let operators = Vec::from_iter(self.features.map(|features| (self.operator.clone(), features.buffer.place)));
        self.needs_with(Footprint { operators, ..Footprint::default() }) + working + self.hardware.slot_needs(1, lists)
    }
}
