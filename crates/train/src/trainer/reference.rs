//! The gradient of the full batch, for the ablation that measures a step's error against it.

use lazygnn_compute::model::Model;
use lazygnn_compute::{Backend, Frame, ProgramId};
use lazygnn_graph::Key;

use super::{load, whole_frame};
use crate::Result;
use crate::batches::Contents;
use crate::plan::Training;
use crate::programs::Programs;

pub struct Reference<B: Backend> {
    pub programs: Programs<Option<ProgramId>>,
    slot: B::Slot,
    contents: Contents,
}

impl<B: Backend> Reference<B> {
    pub fn load(backend: &mut B, mut training: Training) -> Result<Self> {
        let (programs, mut ring) = load(backend, &mut training)?;
        let (mut slot, contents) = (ring.remove(0), training.probe.contents);
        if let Some(aggregate) = programs.aggregate {
            backend.run(aggregate, &mut slot, whole_frame(&contents))?;
        }
        Ok(Self { programs, slot, contents })
    }

    /// At the weights that the back end holds now.
    pub fn gradient(&mut self, backend: &mut B, model: &Model) -> Result<Vec<f32>> {
        if let Some(gradient) = self.programs.turns[0].step {
            backend.run(
                gradient,
                &mut self.slot,
                Frame { spans: &self.contents.groups[0].0, key: Key::default(), step: 0 },
            )?;
        }
        Ok(backend.read(model.gradients())?)
    }
}
