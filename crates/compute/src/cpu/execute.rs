//! Turns each operation's names into memory, and calls its kernel.

use bytemuck::Pod;
use lazygnn_graph::Draw;
use lazygnn_graph::packed::{BlockFields, Field};
use rayon::prelude::*;

use super::epilogue::Sink;
use super::storage::{Scratch, Storage};
use super::view::{View, ViewMut};
use super::{far, gemm, loss, normalise, rows, spmm, update};
use crate::{Element, Epilogue, Frame, Indices, Loss, Matrix, Op, Optimiser, Precision, Product, Sparse};

pub struct Executor<'a> {
    pub storage: &'a Storage,
    pub scratch: &'a Scratch,
    pub words: &'a [u32],
    pub frame: Frame<'a>,
    pub precision: Precision,
    pub sparse_sources: Element,
}

impl<'a> Executor<'a> {
    pub fn run(&self, mut ops: &[Op]) {
        while let [op, rest @ ..] = ops {
            ops = rest;
            if let Op::Gather { out: dropped, source, rows: None, dropout: Some(dropout) } = *op
                && let [Op::Gemm { out, a, b, product: Product::Plain, epilogue }, ref rest @ ..] = *rest
                && a == dropped
                && !source.is_far()
            {
                let (source, key) = (self.input(source.with_rows(a.rows)), self.frame.key);
                let dropping = Some(rows::Dropping { out: self.output(a), source, dropout, key });
                self.multiplier().multiply(&self.sink(out, epilogue), self.input(a), dropping, self.input(b), false);
                ops = rest;
            } else {
                self.execute(op);
                op.each_matrix(|matrix| self.storage.release(matrix, self.frame.spans));
            }
        }
    }

    fn multiplier(&self) -> gemm::Multiplier<'a> {
        gemm::Multiplier { scratch: self.scratch, in_bf16: self.precision == Precision::Bf16Products }
    }

    fn execute(&self, op: &Op) {
        let (scratch, multiplier) = (self.scratch, self.multiplier());
        match *op {
            Op::Gather { out, source, rows, dropout } => {
                let dropout = dropout.map(|dropout| (dropout, self.frame.key));
                let (out, rows) = (self.output(out), rows.map(|rows| self.indices(rows)));
                if source.is_far() {
                    far::gather(out, self.storage.far(source), rows, dropout, scratch);
                } else {
                    rows::gather(out, self.input(source), rows, dropout);
                }
            }
            Op::Copy { out, source, to_rows } => {
                rows::copy(self.output(out), self.input(source), to_rows.map(|rows| self.field(rows)));
            }
            Op::Load { out, values } => {
                let out = self.output(out);
                rows::copy(out, View::over(self.field(values), out.rows, out.columns), None);
            }
            Op::Spmm { out, ref sparse, source, epilogue } => {
                let (sink, sparse) = (&self.sink(out, epilogue), &self.sparse(sparse));
                if source.is_far() {
                    far::multiply(sink, out.is_far(), sparse, self.storage.far(source), self.sparse_sources, scratch);
                } else {
                    spmm::multiply(sink, sparse, self.input(source), self.sparse_sources);
                }
            }
            Op::Gemm { out, a, b, product: Product::LeftTransposed, .. } => {
                multiplier.multiply_left_transposed(self.output(out), self.input(a), self.input(b));
            }
            Op::Gemm { out, a, b, product, epilogue } => {
                let transposed = product == Product::RightTransposed;
                multiplier.multiply(&self.sink(out, epilogue), self.input(a), None, self.input(b), transposed);
            }
            Op::ColumnSums { out, source } => rows::column_sums(self.output(out), self.input(source), scratch),
            Op::Normalise { out, source, width, scale, epilogue } => {
                normalise::forward(&self.sink(out, epilogue), self.input(source), width, self.input(scale).row(0));
            }
            Op::NormaliseBackward { gradient, source, width, scale } => {
                normalise::backward(self.output(gradient), self.output(source), width, self.input(scale).row(0));
            }
            Op::Loss(Loss { kind, logits, classes, labels, weights, gradient, history }) => {
                let targets = loss::Targets { kind, classes, labels: self.field(labels), weights: self.field(weights) };
                let loss = loss::weighted_loss(self.output(gradient), self.input(logits), &targets, scratch);
                let history = self.output(history);
                // SAFETY: only this thread writes the history.
                let history = unsafe { history.row_mut(0) };
                history[(self.frame.step % history.len() as u64) as usize] = loss;
            }
            Op::Update(ref update) => {
                let moments = match update.optimiser {
                    Optimiser::Sgd => None,
                    Optimiser::Adam { mean, variance } => Some([self.output(mean), self.output(variance)]),
                };
                update::step(
                    update,
                    self.output(update.weights),
                    self.input(update.gradients),
                    moments,
                    self.frame.step,
                );
            }
            Op::Fork(ref branches) => branches.par_iter().for_each(|branch| self.run(branch)),
        }
    }

    fn input(&self, matrix: Matrix) -> View {
        self.storage.view(matrix, self.frame.spans)
    }

    fn output(&self, matrix: Matrix) -> ViewMut {
        self.storage.view_mut(matrix, self.frame.spans)
    }

    fn field<T: Pod>(&self, field: Field) -> &'a [T] {
        self.frame.spans[field.0].of(self.words)
    }

    fn indices<T: Pod>(&self, indices: Indices) -> &'a [T] {
        &self.field(indices.field)[indices.skip..]
    }

    fn sink(&self, out: Matrix, epilogue: Epilogue) -> Sink {
        Sink {
            out: self.output(out),
            bias: epilogue.bias.map(|bias| self.input(bias)),
            addends: epilogue.addends.map(|addend| addend.map(|addend| self.input(addend))),
            relu: epilogue.relu,
            dropout: epilogue.dropout.map(|dropout| (dropout, self.frame.key)),
            gate: epilogue.gate.map(|gate| (self.input(gate.activations), gate.scale)),
        }
    }

    fn sparse(&self, sparse: &'a Sparse) -> spmm::Rows<'a> {
        let key = self.frame.key;
        let entries = |block: BlockFields| spmm::Entries {
            offsets: self.field(block.offsets),
            columns: self.field(block.columns),
            weights: self.field(block.weights),
        };
        match *sparse {
            Sparse::Block(block) => spmm::Rows::Listed(entries(block)),
            Sparse::Dropped { block, dropout, transposed } => {
                spmm::Rows::Dropped { entries: entries(block), dropout, key, transposed }
            }
            Sparse::Graph { ref operator, targets, positions, fanout } => spmm::Rows::Graph {
                operator,
                targets: self.indices(targets),
                positions: positions.map(|positions| self.field(positions)),
                draw: fanout.map(|fanout| Draw { fanout, key }),
            },
        }
    }
}
