//! Greedy training: each graph layer learns from its own classifier, on a store of its aggregated input, and no
//! gradient crosses from one to another.

use std::ops::Range;

use super::forward::{Hop, Input, PassWriter, Workspace};
use super::{Model, Objective, Training};
use crate::{Buffer, Element, Matrix, Op, Place, Rows, Sparse};

/// What each stage needs before its weights: `P H`, with `H` beside it for a root or a residual link.
pub struct Stores {
    pub inputs: Vec<Matrix>,
    /// Where a stage's activations wait to be aggregated.
    activations: Matrix,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StoreLayout {
    SideBySide,
    /// Every store lies in the same buffer, and making one overwrites the one before.
    OneAtATime(Place),
}

/// Some of a step's seeds. A large batch goes through in parts, so that the activations of only one exist at a time.
#[derive(Clone, Copy)]
pub struct Part {
    pub first_row: usize,
    pub input: Input,
    pub objective: Objective,
}

impl Model {
    /// `rows` has an entry for each stage. With `sparse_features`, the first stage needs none.
    pub fn stores(&self, rows: &[Rows], layout: StoreLayout, sparse_features: bool) -> Stores {
        let (element, hidden) = (self.parameters.element, self.architecture.hidden_width().columns);
        let columns = |stage: usize| self.stages[stage].layers[0].aggregated_columns();
        let StoreLayout::OneAtATime(place) = layout else {
            let inputs = rows.iter().enumerate().map(|(stage, &rows)| Matrix::new(element, rows, columns(stage)));
            return Stores { inputs: inputs.collect(), activations: Matrix::new(element, rows[0], hidden) };
        };
        // A row holds the activations on the left and their aggregate to the right of them.
        let widest = (2 * hidden).max(if sparse_features { 0 } else { columns(0) });
        let whole = Matrix::at(Buffer::placed(element, place), 0, rows[0], widest);
        let input = |(stage, &rows)| match stage {
            0 => whole.column_range(0, columns(0).min(widest)),
            _ => whole.with_rows(rows).column_range(2 * hidden - columns(stage), columns(stage)),
        };
        Stores { inputs: rows.iter().enumerate().map(input).collect(), activations: whole.column_range(0, hidden) }
    }

    /// Makes the store of the stage after `stage`, without dropout. `parts` cover the stage's own store, in order;
    /// only sparse features have a hop. `rows` aggregates for the next stage.
    pub fn refresh(
        &self,
        stage: usize,
        stores: &Stores,
        parts: &[Input],
        hops: &[Hop],
        rows: Sparse,
        workspace: &mut Workspace,
    ) -> Vec<Op> {
        let activations = stores.activations.with_rows(stores.inputs[stage].rows);
        let (mut ops, mut done) = (Vec::new(), 0);
        for &input in parts {
            let mut pass = PassWriter::new(self.parameters.element, 0.0, 0, workspace);
            let (_, source) = pass.forward(&self.stages[stage].layers, input, hops);
            ops.extend(pass.ops);
            ops.push(Op::Copy { out: activations.row_range(done, 0).with_rows(source.rows), source, to_rows: None });
            done += if let Rows::Fixed(rows) = source.rows { rows } else { 0 };
        }
        let next = stores.inputs[stage + 1];
        ops.push(self.stages[stage + 1].layers[0].aggregate(
            next,
            activations,
            activations.with_rows(next.rows),
            None,
            rows,
        ));
        ops
    }

    /// One step of `stage` and its classifier. Each part's gradient goes to a row of `gradients`, an f32 buffer.
    pub fn greedy_step(
        &self,
        stage: usize,
        parts: &[Part],
        hops: &[Hop],
        training: Training,
        (workspace, gradients): (&mut Workspace, Buffer),
    ) -> Vec<Op> {
        assert_eq!(gradients.element, Element::F32);
        let range = self.stages[stage].parameters.clone();
        let mut ops = Vec::new();
        for (index, part) in parts.iter().enumerate() {
            let moved = |gradient: Matrix| Matrix {
                buffer: gradients,
                offset: gradient.offset - range.start + index * range.len(),
                ..gradient
            };
            let layers: Vec<_> =
                self.stages[stage].with_classifier().iter().map(|layer| layer.with_gradients(moved)).collect();
            let mut pass = PassWriter::new(self.parameters.element, training.dropout, stage, workspace);
            pass.first_row = part.first_row;
            ops.extend(self.differentiate(pass, &layers, part.input, hops, part.objective));
        }
        ops.push(self.update_range(
            range.clone(),
            Matrix::at(gradients, 0, Rows::Fixed(parts.len()), range.len()),
            training,
        ));
        ops
    }

    /// Where the parameters of `stages` and their classifiers lie among the weights.
    pub fn parameters_of(&self, stages: Range<usize>) -> Range<usize> {
        self.stages[stages.start].parameters.start..self.stages[stages.end - 1].parameters.end
    }

    /// The master weights, and their copy in the working element if that differs.
    pub fn weight_copies(&self) -> Vec<Matrix> {
        let all = self.parameters.all();
        [Some(self.parameters.master(all.clone())), self.parameters.working_copy(all)].into_iter().flatten().collect()
    }

    /// Gives `twin`, a model of the same architecture, these weights.
    pub fn copy_weights_to(&self, twin: &Self) -> Vec<Op> {
        let pairs = twin.weight_copies().into_iter().zip(self.weight_copies());
        pairs.map(|(out, source)| Op::Copy { out, source, to_rows: None }).collect()
    }
}
