//! A training step: the gradient of the loss, and the update.

use std::ops::Range;

use lazygnn_graph::packed::Field;

use super::Model;
use super::forward::{Hop, Input, PassWriter, Workspace};
use super::layer::Layer;
use crate::{Element, Loss, LossKind, Matrix, Op, Optimiser, Rows, Update};

#[derive(Clone, Copy, Debug)]
pub struct Objective {
    pub kind: LossKind,
    pub labels: Field,
    pub weights: Field,
    /// See [`Loss::history`].
    pub history: Matrix,
}

#[derive(Clone, Copy, Debug)]
pub struct Training {
    pub dropout: f32,
    pub optimiser: Optimiser,
    pub learning_rate: f32,
    pub weight_decay: f32,
}

impl Model {
    /// Adam, with moments that start at zero.
    pub fn adam(&self) -> Optimiser {
        let moment = || Matrix::new(Element::F32, Rows::Fixed(1), self.parameters.all().len());
        Optimiser::Adam { mean: moment(), variance: moment() }
    }

    /// Leaves the loss in the objective's history and its gradient in [`Self::gradients`].
    /// `hops` go from the features to the seeds. An aggregated input has already been through the first.
    pub fn gradient(&self, input: Input, hops: &[Hop], objective: Objective, dropout: f32) -> Vec<Op> {
        let mut workspace = Workspace::default();
        let pass = PassWriter::new(self.parameters.element, dropout, 0, &mut workspace);
        self.differentiate(pass, &self.predicting_layers().concat(), input, hops, objective)
    }

    /// Moves the weights along [`Self::gradients`].
    pub fn update(&self, training: Training) -> Op {
        self.update_range(self.parameters.all(), self.gradients(), training)
    }

    pub(super) fn differentiate(
        &self,
        mut pass: PassWriter<'_>,
        layers: &[Layer],
        input: Input,
        hops: &[Hop],
        objective: Objective,
    ) -> Vec<Op> {
        let (saved, logits) = pass.forward(layers, input, hops);
        let Objective { kind, labels, weights, history } = objective;
        let (gradient, classes) = (pass.matrix(logits.rows, logits.columns), self.architecture.classes);
        pass.ops.push(Op::Loss(Loss { kind, logits, classes, labels, weights, gradient, history }));
        pass.backward(&saved, gradient);
        pass.ops
    }

    pub(super) fn update_range(&self, range: Range<usize>, gradients: Matrix, training: Training) -> Op {
        let part = |moment: Matrix| moment.column_range(range.start, range.len());
        Op::Update(Update {
            weights: self.parameters.master(range.clone()),
            gradients,
            working_copy: self.parameters.working_copy(range.clone()),
            optimiser: match training.optimiser {
                Optimiser::Sgd => Optimiser::Sgd,
                Optimiser::Adam { mean, variance } => Optimiser::Adam { mean: part(mean), variance: part(variance) },
            },
            learning_rate: training.learning_rate,
            weight_decay: training.weight_decay,
        })
    }
}
