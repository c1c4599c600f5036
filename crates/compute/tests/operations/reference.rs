//! What each operation means, in plain f64.

use std::collections::HashMap;

use lazygnn_compute::{
    Buffer, Dropout, Element, Epilogue, Frame, Indices, Loss, LossKind, Matrix, Op, Optimiser, Precision, Product,
    Sparse, Update,
};
use lazygnn_graph::packed::{BlockFields, Field};
use lazygnn_graph::{Draw, NodeId};

use crate::case::Case;
use crate::real::Real;

/// For each element of each buffer, what the program leaves there, or `None` if it never writes there.
pub fn results(case: &Case) -> HashMap<Buffer, Vec<Option<Real>>> {
    let written = case.buffers.iter().map(|(&buffer, values)| (buffer, vec![None; values.len()])).collect();
    let mut machine = Machine { case, frame: case.frame(), written };
    Op::visit(&case.ops, &mut |op| machine.execute(op));
    machine.written
}

struct Machine<'a> {
    case: &'a Case,
    frame: Frame<'a>,
    written: HashMap<Buffer, Vec<Option<Real>>>,
}

type Table = Vec<Vec<Real>>;

impl<'a> Machine<'a> {
    fn execute(&mut self, op: &Op) {
        match *op {
            Op::Gather { out, source, rows, dropout } => {
                let source = self.read(source);
                let picked = |row: usize| rows.map_or(row, |rows| self.indices(rows)[row] as usize);
                let table = self.table(out, |row, column| source[picked(row)][column]);
                self.store(out, table, Epilogue { dropout, ..Epilogue::default() });
            }
            Op::Copy { out, source, to_rows } => {
                for (row, values) in self.read(source).into_iter().enumerate() {
                    let to = to_rows.map_or(row, |rows| self.field::<u32>(rows)[row] as usize);
                    self.write(out.row_range(to, 1), vec![values]);
                }
            }
            Op::Load { out, values } => {
                let values: Vec<f32> = match out.element() {
                    Element::F32 => self.field(values).to_vec(),
                    Element::Bf16 => self.field::<half::bf16>(values).iter().map(|value| value.to_f32()).collect(),
                };
                self.write(out, self.table(out, |row, column| Real::exact(values[row * out.columns + column])));
            }
            Op::Spmm { out, ref sparse, source, epilogue } => {
                let source = self.read(source);
                let entries: Vec<_> = (0..self.rows(out)).map(|row| self.entries(sparse, row)).collect();
                let table = self.table(out, |row, column| {
                    Real::sum(entries[row].iter().map(|&(from, weight)| Real::exact(weight) * source[from][column]))
                });
                self.store(out, table, epilogue);
            }
            Op::Gemm { out, a, b, product, epilogue } => {
                let depth = if product == Product::LeftTransposed { self.rows(a) } else { a.columns };
                let (a, b) = (self.operand(a), self.operand(b));
                let term = |row: usize, column: usize, k: usize| match product {
                    Product::Plain => a[row][k] * b[k][column],
                    Product::RightTransposed => a[row][k] * b[column][k],
                    Product::LeftTransposed => a[k][row] * b[k][column],
                };
                let table = self.table(out, |row, column| Real::sum((0..depth).map(|k| term(row, column, k))));
                self.store(out, table, epilogue);
            }
            Op::ColumnSums { out, source } => {
                let source = self.read(source);
                self.write(out, self.table(out, |_, column| Real::sum(source.iter().map(|row| row[column]))));
            }
            Op::Normalise { out, source, width, scale, epilogue } => {
                let (rows, scale) = (self.standardised(source, width), self.known(scale).remove(0));
                let table = self.table(out, |row, column| {
                    rows[row].0.get(column).map_or_else(Real::default, |x| Real::computed(x * scale[column], 1.0))
                });
                self.store(out, table, epilogue);
            }
            Op::NormaliseBackward { gradient, source, width, scale } => {
                self.normalise_backward(gradient, source, width, scale);
            }
            Op::Loss(loss) => self.loss(loss),
            Op::Update(update) => self.update(update),
            Op::Fork(_) => unreachable!("`Op::visit` goes into forks"),
        }
    }

    fn rows(&self, matrix: Matrix) -> usize {
        matrix.rows.count(self.frame.spans)
    }

    fn field<T: bytemuck::Pod>(&self, field: Field) -> &'a [T] {
        self.frame.spans[field.0].of(&self.case.words)
    }

    fn indices(&self, indices: Indices) -> &'a [u32] {
        &self.field(indices.field)[indices.skip..]
    }

    fn table<T>(&self, shape: Matrix, value: impl Fn(usize, usize) -> T) -> Vec<Vec<T>> {
        (0..self.rows(shape)).map(|row| (0..shape.columns).map(|column| value(row, column)).collect()).collect()
    }

    fn read(&self, matrix: Matrix) -> Table {
        let (written, initial) = (&self.written[&matrix.buffer], &self.case.buffers[&matrix.buffer]);
        self.table(matrix, |row, column| {
            let index = matrix.offset + row * matrix.stride + column;
            written[index].unwrap_or(Real::exact(initial[index]))
        })
    }

    fn known(&self, matrix: Matrix) -> Vec<Vec<f64>> {
        self.read(matrix).into_iter().map(|row| row.into_iter().map(Real::known).collect()).collect()
    }

    fn operand(&self, matrix: Matrix) -> Table {
        let mut table = self.read(matrix);
        if self.case.precision == Precision::Tf32 {
            table.iter_mut().flatten().for_each(|x| *x = x.as_tf32());
        }
        if self.case.precision == Precision::Bf16Products {
            table.iter_mut().flatten().for_each(|x| *x = x.stored_as(lazygnn_compute::Element::Bf16));
        }
        table
    }

    fn write(&mut self, out: Matrix, table: Table) {
        let written = self.written.get_mut(&out.buffer).unwrap();
        for (row, values) in table.into_iter().enumerate() {
            for (column, value) in values.into_iter().enumerate() {
                written[out.offset + row * out.stride + column] = Some(value.stored_as(out.element()));
            }
        }
    }

    fn keeps(&self, dropout: Dropout, row: usize, column: usize) -> bool {
        Dropout::bits(dropout.row_key(self.frame.key, row), column as u32) >= dropout.threshold()
    }

    fn store(&mut self, out: Matrix, table: Table, epilogue: Epilogue) {
        let bias = epilogue.bias.map(|bias| self.read(bias));
        let addends: Vec<_> = epilogue.addends.into_iter().flatten().map(|addend| self.read(addend)).collect();
        let gate = epilogue.gate.map(|gate| (self.known(gate.activations), gate.scale));
        let scaled_if =
            |x: Real, scale: f32, kept: bool| if kept { Real::sum([x * Real::exact(scale)]) } else { Real::default() };
        let table = self.table(out, |row, column| {
            let added = bias.iter().map(|bias| &bias[0]).chain(addends.iter().filter_map(|addend| addend.get(row)));
            let mut x = added.fold(table[row][column], |x, values| x + values[column]);
            if epilogue.relu && x.value < 0.0 {
                x = Real { value: 0.0, slack: (x.value + x.slack).max(0.0) };
            }
            if let Some(dropout) = epilogue.dropout {
                x = scaled_if(x, dropout.scale(), self.keeps(dropout, row, column));
            }
            gate.as_ref().map_or(x, |(activations, scale)| scaled_if(x, *scale, activations[row][column] > 0.0))
        });
        self.write(out, table);
    }

    /// The source row and the weight of each entry.
    fn entries(&self, sparse: &Sparse, row: usize) -> Vec<(usize, f32)> {
        let listed = |block: BlockFields| {
            let (offsets, columns) = (self.field::<u32>(block.offsets), self.field::<u32>(block.columns));
            let weights = self.field::<f32>(block.weights);
            (offsets[row] as usize..offsets[row + 1] as usize).map(|entry| (columns[entry] as usize, weights[entry]))
        };
        match *sparse {
            Sparse::Block(block) => listed(block).collect(),
            Sparse::Dropped { block, dropout, transposed } => listed(block)
                .filter(|&(at, _)| if transposed { self.keeps(dropout, at, row) } else { self.keeps(dropout, row, at) })
                .map(|(column, weight)| (column, weight * dropout.scale()))
                .collect(),
            Sparse::Graph { ref operator, targets, positions, fanout } => {
                let (target, mut entries) = (NodeId(self.indices(targets)[row]), Vec::new());
                let position = |node: NodeId| positions.map_or(node.0, |list| self.field(list)[node.index()]) as usize;
                let push = |node, weight| entries.push((position(node), weight));
                match fanout {
                    Some(fanout) => {
                        operator.visit_drawn(target, Draw { fanout, key: self.frame.key }, &mut vec![], push)
                    }
                    None => operator.visit_row(target, push),
                }
                entries
            }
        }
    }

    /// Each row's `x̂`, and its deviation.
    fn standardised(&self, source: Matrix, width: usize) -> Vec<(Vec<f64>, f64)> {
        let standardise = |row: Vec<f64>| {
            let centre = mean(width, |column| row[column]);
            let deviation = (mean(width, |column| (row[column] - centre).powi(2)) + 1e-5).sqrt();
            (row[..width].iter().map(|x| (x - centre) / deviation).collect(), deviation)
        };
        self.known(source).into_iter().map(standardise).collect()
    }

    fn normalise_backward(&mut self, gradient: Matrix, source: Matrix, width: usize, scale: Matrix) {
        let (rows, outer, scale) = (self.standardised(source, width), self.known(gradient), self.known(scale));
        let inner = |row: usize, column: usize| outer[row][column] * scale[0][column];
        let slopes = self.table(gradient, |row, column| {
            let (x, deviation) = &rows[row];
            let Some(own) = x.get(column) else { return Real::default() };
            let (plain, weighted) = (mean(width, |at| inner(row, at)), mean(width, |at| inner(row, at) * x[at]));
            Real::computed((inner(row, column) - plain - own * weighted) / deviation, 1.0 / deviation)
        });
        let products = self.table(source, |row, column| {
            rows[row].0.get(column).map_or_else(Real::default, |x| Real::computed(outer[row][column] * x, 1.0))
        });
        self.write(gradient, slopes);
        self.write(source, products);
    }

    fn loss(&mut self, Loss { kind, logits, classes, labels, weights, gradient, history }: Loss) {
        let (labels, weights) = (self.field::<u32>(labels), self.field::<f32>(weights));
        let (mut losses, mut slopes) = (Vec::new(), Vec::new());
        for (row, logits) in self.known(logits).iter().enumerate() {
            let (logits, weight) = (&logits[..classes], f64::from(weights[row]));
            let (loss, row_slopes) = match kind {
                LossKind::Softmax => softmax(logits, labels[row] as usize),
                LossKind::Sigmoid => sigmoid(logits, &labels[row * classes.div_ceil(32)..]),
            };
            losses.push(Real::computed(weight * loss, weight));
            slopes.push(row_slopes.into_iter().map(|slope| Real::computed(weight * slope, weight)).collect::<Vec<_>>());
        }
        self.write(gradient, self.table(gradient, |row, column| slopes[row].get(column).copied().unwrap_or_default()));
        let place = history.offset + (self.frame.step % history.columns as u64) as usize;
        self.written.get_mut(&history.buffer).unwrap()[place] = Some(Real::sum(losses));
    }

    fn update(&mut self, update: Update) {
        let (weights, parts) = (self.known(update.weights).remove(0), self.known(update.gradients));
        let gradients = (0..weights.len()).map(|column| parts.iter().map(|part| part[column]).sum::<f64>());
        let decay = f64::from(update.weight_decay);
        let mut direction: Vec<_> =
            weights.iter().zip(gradients).map(|(weight, slope)| slope + decay * weight).collect();
        let row = |values: &[f64]| vec![values.iter().map(|&value| Real::computed(value, 0.1)).collect()];
        if let Optimiser::Adam { mean, variance } = update.optimiser {
            let [beta1, beta2, epsilon] = [Optimiser::BETA1, Optimiser::BETA2, Optimiser::EPSILON].map(f64::from);
            let (mut means, mut variances) = (self.known(mean).remove(0), self.known(variance).remove(0));
            let steps = self.frame.step as f64 + 1.0;
            for ((slope, mean), variance) in direction.iter_mut().zip(&mut means).zip(&mut variances) {
                *mean = beta1 * *mean + (1.0 - beta1) * *slope;
                *variance = beta2 * *variance + (1.0 - beta2) * *slope * *slope;
                *slope = *mean / (1.0 - beta1.powf(steps)) / ((*variance / (1.0 - beta2.powf(steps))).sqrt() + epsilon);
            }
            self.write(mean, row(&means));
            self.write(variance, row(&variances));
        }
        let rate = f64::from(update.learning_rate);
        let weights: Vec<_> = weights.iter().zip(direction).map(|(weight, slope)| weight - rate * slope).collect();
        [update.weights].into_iter().chain(update.working_copy).for_each(|out| self.write(out, row(&weights)));
    }
}

fn mean(count: usize, term: impl Fn(usize) -> f64) -> f64 {
    (0..count).map(term).sum::<f64>() / count as f64
}

/// A row's loss and its gradient.
fn softmax(logits: &[f64], label: usize) -> (f64, Vec<f64>) {
    let total: f64 = logits.iter().map(|logit| logit.exp()).sum();
    let slopes = logits.iter().enumerate().map(|(class, logit)| logit.exp() / total - f64::from(class == label));
    (total.ln() - logits[label], slopes.collect())
}

fn sigmoid(logits: &[f64], bits: &[u32]) -> (f64, Vec<f64>) {
    let (classes, label) = (logits.len(), |class: usize| f64::from(bits[class / 32] >> (class % 32) & 1));
    let slopes = (0..classes).map(|class| (1.0 / (1.0 + (-logits[class]).exp()) - label(class)) / classes as f64);
    (mean(classes, |class| logits[class].exp().ln_1p() - logits[class] * label(class)), slopes.collect())
}
