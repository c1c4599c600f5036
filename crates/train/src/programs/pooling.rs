//! One step from several batches, which this process or other ranks take.

use lazygnn_compute::{Element, Matrix, Op, Optimiser, Update};

#[derive(Clone, Copy)]
pub struct Pooling<P> {
    /// These take the first batch's gradient into `sum`, and each later one's. With one batch here, they do nothing.
    pub start: P,
    pub add: P,
    pub sum: Matrix,
    /// Moves the weights along `sum`.
    pub update: P,
}

impl Pooling<Vec<Op>> {
    /// Takes the update off the end of `step`, which then leaves only a gradient, for each of this rank's `batches`.
    pub fn split_from(step: &mut Vec<Op>, batches: usize) -> Self {
        let Some(Op::Update(update)) = step.pop() else { unreachable!("a step ends with its update") };
        let gradients = update.gradients;
        if batches == 1 {
            return Self { start: Vec::new(), add: Vec::new(), sum: gradients, update: vec![Op::Update(update)] };
        }
        let sum = Matrix::new(Element::F32, gradients.rows, gradients.columns);
        // Plain descent at a rate of -1 is an addition.
        let (optimiser, working_copy) = (Optimiser::Sgd, None);
        let add = Update { weights: sum, gradients, working_copy, optimiser, learning_rate: -1.0, weight_decay: 0.0 };
        Self {
            start: vec![Op::Copy { out: sum, source: gradients, to_rows: None }],
            add: vec![Op::Update(add)],
            sum,
            update: vec![Op::Update(Update { gradients: sum, ..update })],
        }
    }
}
