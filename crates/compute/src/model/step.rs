//! A training step: forward, loss, backward and update.
//!
//! A gradient overwrites the activations that it belongs to, so the backward pass needs almost no memory of its own.

use lazygnn_graph::packed::{BlockFields, Field};

use super::Model;
use super::layer::{Layer, Operand, Order, Output, Propagation};
use super::parameters::Parameter;
use crate::{
    Buffer, Dropout, Element, Epilogue, Gate, Loss, LossKind, Matrix, Op, Optimiser, Product, Rows, Sparse, Update,
};

/// A block of the batch with its transpose, over which the backward pass gathers.
#[derive(Clone, Copy, Debug)]
pub struct BlockPair {
    pub forward: BlockFields,
    pub transposed: BlockFields,
}

/// One graph layer's share of a batch. The targets are the first of the sources.
#[derive(Clone, Copy, Debug)]
pub struct Hop {
    pub sources: Rows,
    pub targets: Rows,
    pub block: BlockPair,
    pub order: Order,
}

#[derive(Clone, Copy, Debug)]
pub enum Input {
    /// The first layer's aggregated input: all of `store`, or the rows listed in `rows`.
    Aggregated { store: Matrix, rows: Option<Field> },
    /// The feature rows of the first hop's sources, and of its targets.
    Sparse { sources: BlockPair, targets: BlockPair },
}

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

    /// `hops` go from the features to the seeds. An aggregated input has already been through the first.
    pub fn step(&self, input: Input, hops: &[Hop], objective: Objective, training: Training) -> Vec<Op> {
        let element = self.parameters.element;
        let mut pass = StepWriter {
            ops: Vec::new(),
            element,
            dropout: training.dropout,
            spare: [(); 2].map(|()| Buffer::new(element)),
        };
        let (saved, logits) = pass.forward(&self.layers, input, hops);
        let Objective { kind, labels, weights, history } = objective;
        let gradient = Matrix::new(element, logits.rows, logits.columns);
        let classes = self.architecture.classes;
        pass.ops.push(Op::Loss(Loss { kind, logits, classes, labels, weights, gradient, history }));
        pass.backward(&saved, gradient);
        let range = self.parameters.all();
        pass.ops.push(Op::Update(Update {
            weights: self.parameters.master(range.clone()),
            gradients: self.parameters.gradients(range.clone()),
            working_copy: self.parameters.working_copy(range),
            optimiser: training.optimiser,
            learning_rate: training.learning_rate,
            weight_decay: training.weight_decay,
        }));
        pass.ops
    }
}

struct StepWriter {
    ops: Vec<Op>,
    element: Element,
    dropout: f32,
    /// For matrices that one layer writes and reads, and no other.
    spare: [Buffer; 2],
}

/// What the forward pass leaves for a layer's backward pass.
struct Saved<'a> {
    layer: &'a Layer,
    output: Output,
    path: Path,
}

enum Path {
    /// `from` is the layer's input, with the hop that aggregated it. The first layer's input needs no gradient.
    Transformed {
        aggregated: Matrix,
        from: Option<(Matrix, Option<Hop>)>,
    },
    Multiplied {
        input: Matrix,
        hop: Hop,
    },
    MultipliedSparse {
        sources: BlockPair,
        targets: BlockPair,
        hop: Hop,
    },
}

impl StepWriter {
    fn dropout(&self, salt: usize) -> Option<Dropout> {
        (self.dropout > 0.0).then_some(Dropout { rate: self.dropout, salt: salt as u32 })
    }

    fn spare(&self, which: usize, rows: Rows, columns: usize) -> Matrix {
        Matrix::at(self.spare[which], 0, rows, columns)
    }

    fn features(&self, block: BlockFields, transposed: bool) -> Sparse {
        self.dropout(0).map_or(Sparse::Block(block), |dropout| Sparse::Dropped { block, dropout, transposed })
    }

    fn forward<'a>(&mut self, layers: &'a [Layer], input: Input, hops: &[Hop]) -> (Vec<Saved<'a>>, Matrix) {
        let mut hops = hops.iter().copied();
        let mut next_hop = || hops.next().expect("there is a hop for each graph layer");
        let mut saved: Vec<Saved<'a>> = Vec::new();
        for (index, layer) in layers.iter().enumerate() {
            let path = match (saved.last().map(|below| below.output.activations), input) {
                (None, Input::Aggregated { store, rows }) => {
                    Path::Transformed { aggregated: self.select(store, rows), from: None }
                }
                (None, Input::Sparse { sources, targets }) => {
                    Path::MultipliedSparse { sources, targets, hop: next_hop() }
                }
                (Some(input), _) if layer.propagation == Propagation::None => {
                    Path::Transformed { aggregated: input, from: Some((input, None)) }
                }
                (Some(input), _) => self.propagate(layer, input, next_hop()),
            };
            let rows = match path {
                Path::Transformed { aggregated, .. } => aggregated.rows,
                Path::Multiplied { hop, .. } | Path::MultipliedSparse { hop, .. } => hop.targets,
            };
            let element = if layer.activated { self.element } else { Element::F32 };
            let output = Output {
                activations: Matrix::new(element, rows, layer.output.columns),
                unnormalised: Matrix::new(self.element, rows, layer.output.columns),
                dropout: self.dropout(index + 1).filter(|_| layer.activated),
            };
            match path {
                Path::Transformed { aggregated, .. } => self.ops.extend(layer.transform(output, aggregated)),
                Path::Multiplied { input, hop } => {
                    self.multiply_first(layer, output, hop, [input, input.with_rows(hop.targets)].map(Operand::Dense));
                }
                Path::MultipliedSparse { sources, targets, hop } => {
                    let operands = [sources, targets].map(|rows| Operand::Sparse(self.features(rows.forward, false)));
                    self.multiply_first(layer, output, hop, operands);
                }
            }
            saved.push(Saved { layer, output, path });
        }
        let logits = saved.last().expect("a model has layers").output.activations;
        (saved, logits)
    }

    /// The store's rows for this step. Dropout comes after the aggregation, which can then be kept.
    fn select(&mut self, store: Matrix, rows: Option<Field>) -> Matrix {
        let dropout = self.dropout(0);
        if rows.is_none() && dropout.is_none() {
            return store;
        }
        let out = Matrix::new(self.element, rows.map_or(store.rows, Rows::Of), store.columns);
        self.ops.push(Op::Gather { out, source: store, rows: rows.map(Into::into), dropout });
        out
    }

    fn propagate(&mut self, layer: &Layer, input: Matrix, hop: Hop) -> Path {
        if hop.order == Order::MultiplyFirst {
            return Path::Multiplied { input, hop };
        }
        let aggregated = Matrix::new(self.element, hop.targets, layer.aggregated_columns());
        let own = input.with_rows(hop.targets);
        self.ops.push(layer.aggregate(aggregated, input, own, None, Sparse::Block(hop.block.forward)));
        Path::Transformed { aggregated, from: Some((input, Some(hop))) }
    }

    fn multiply_first(&mut self, layer: &Layer, output: Output, hop: Hop, [sources, targets]: [Operand; 2]) {
        let messages = self.spare(0, hop.sources, layer.output.columns);
        let (own_term, own_ops) = layer.own_term(self.spare(1, hop.targets, layer.output.columns), targets);
        self.fork([vec![layer.messages(messages, sources)], own_ops]);
        self.ops.extend(layer.combine(output, messages, own_term, Sparse::Block(hop.block.forward)));
    }

    /// `gradient` is always that of the values before a layer's ReLU.
    fn backward(&mut self, saved: &[Saved<'_>], mut gradient: Matrix) {
        for &Saved { layer, output, ref path } in saved.iter().rev() {
            let mut sums = vec![Op::ColumnSums { out: layer.bias.gradient, source: gradient }];
            if let Some(norm) = layer.norm {
                let (source, width) = (output.unnormalised, layer.output.values);
                self.ops.push(Op::ColumnSums { out: norm.shift.gradient, source: gradient });
                self.ops.push(Op::NormaliseBackward { gradient, source, width, scale: norm.scale.value });
                sums.push(Op::ColumnSums { out: norm.scale.gradient, source });
            }
            match *path {
                Path::Transformed { aggregated, from } => {
                    let weights = vec![weight_gradient(layer.weights, layer.multiplied(aggregated), gradient)];
                    let link = layer.residual.then_some(gradient);
                    match from {
                        None => self.fork([weights, sums]),
                        Some((input, None)) => {
                            self.fork([weights, sums]);
                            self.ops.push(input_gradient(
                                input,
                                gradient,
                                layer.weights,
                                self.gated(input, [link, None]),
                            ));
                        }
                        Some((input, Some(hop))) => {
                            let spread = self.spare(0, hop.targets, layer.multiplied(aggregated).columns);
                            let root = layer.has_root().then(|| layer.own_columns(spread));
                            let onward = vec![
                                input_gradient(spread, gradient, layer.weights, Epilogue::default()),
                                Op::Spmm {
                                    out: input,
                                    sparse: Sparse::Block(hop.block.transposed),
                                    source: layer.neighbour_columns(spread),
                                    epilogue: self.gated(input, [root, link]),
                                },
                            ];
                            self.fork([onward, weights, sums]);
                        }
                    }
                    gradient = from.map_or(gradient, |(input, _)| input);
                }
                Path::Multiplied { input, hop } => {
                    let (messages, gather) = self.message_gradient(hop, gradient);
                    let neighbours = vec![gather, weight_gradient(layer.neighbour_weights(), input, messages)];
                    let root = layer.has_root().then(|| self.spare(1, hop.targets, input.columns));
                    let own = root.map_or_else(Vec::new, |root| {
                        vec![
                            weight_gradient(layer.root_weights(), input.with_rows(hop.targets), gradient),
                            input_gradient(root, gradient, layer.root_weights(), Epilogue::default()),
                        ]
                    });
                    self.fork([neighbours, own, sums]);
                    let epilogue = self.gated(input, [root, layer.residual.then_some(gradient)]);
                    self.ops.push(input_gradient(input, messages, layer.neighbour_weights(), epilogue));
                    gradient = input;
                }
                Path::MultipliedSparse { sources, targets, hop } => {
                    let (messages, gather) = self.message_gradient(hop, gradient);
                    let by_feature = |weights: Parameter, rows: BlockPair, source| Op::Spmm {
                        out: weights.gradient,
                        sparse: self.features(rows.transposed, true),
                        source,
                        epilogue: Epilogue::default(),
                    };
                    let neighbours = vec![gather, by_feature(layer.neighbour_weights(), sources, messages)];
                    let own =
                        Vec::from_iter(layer.has_root().then(|| by_feature(layer.root_weights(), targets, gradient)));
                    self.fork([neighbours, own, sums]);
                }
            }
        }
    }

    fn message_gradient(&self, hop: Hop, gradient: Matrix) -> (Matrix, Op) {
        let out = self.spare(0, hop.sources, gradient.columns);
        (
            out,
            Op::Spmm {
                out,
                sparse: Sparse::Block(hop.block.transposed),
                source: gradient,
                epilogue: Epilogue::default(),
            },
        )
    }

    /// Goes back through the dropout and ReLU that made `activations`.
    fn gated(&self, activations: Matrix, addends: [Option<Matrix>; 2]) -> Epilogue {
        let gate = Gate { activations, scale: self.dropout(0).map_or(1.0, Dropout::scale) };
        Epilogue { addends, gate: Some(gate), ..Epilogue::default() }
    }

    fn fork<const N: usize>(&mut self, branches: [Vec<Op>; N]) {
        let mut branches: Vec<_> = branches.into_iter().filter(|branch| !branch.is_empty()).collect();
        if branches.len() == 1 {
            self.ops.append(&mut branches[0]);
        } else {
            self.ops.push(Op::Fork(branches));
        }
    }
}

fn weight_gradient(weights: Parameter, input: Matrix, gradient: Matrix) -> Op {
    Op::Gemm {
        out: weights.gradient,
        a: input,
        b: gradient,
        product: Product::LeftTransposed,
        epilogue: Epilogue::default(),
    }
}

fn input_gradient(out: Matrix, gradient: Matrix, weights: Parameter, epilogue: Epilogue) -> Op {
    Op::Gemm { out, a: gradient, b: weights.value, product: Product::RightTransposed, epilogue }
}
