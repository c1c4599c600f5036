//! One layer's forward pass, in the pieces that training and inference both put together.

use super::architecture::Width;
use super::parameters::Parameter;
use crate::{Dropout, Epilogue, Indices, Matrix, Op, Product, Sparse};

/// How many multiply-adds of a dense product take as long as one of a sparse product, which waits on memory.
const SPARSE_COST: f64 = 12.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Propagation {
    None,
    Neighbours,
    RootAndNeighbours,
}

/// `(P H) W` and `P (H W)` are the same matrix for different work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    AggregateFirst,
    MultiplyFirst,
}

#[derive(Clone, Copy, Debug)]
pub struct HopSize {
    pub sources: usize,
    pub targets: usize,
    pub entries: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct Norm {
    pub scale: Parameter,
    pub shift: Parameter,
}

#[derive(Clone, Copy, Debug)]
pub struct Layer {
    pub propagation: Propagation,
    pub input: Width,
    pub output: Width,
    /// The root's weights, if any, above the neighbours'.
    pub weights: Parameter,
    pub bias: Parameter,
    pub norm: Option<Norm>,
    /// Whether ReLU and dropout follow.
    pub activated: bool,
    pub residual: bool,
}

/// Where a layer's result goes.
#[derive(Clone, Copy)]
pub struct Output {
    pub activations: Matrix,
    /// Used only with a normalisation, for the values before it.
    pub unnormalised: Matrix,
    pub dropout: Option<Dropout>,
}

/// The rows that a layer's weights multiply.
#[derive(Clone)]
pub enum Operand {
    Dense(Matrix),
    Sparse(Sparse),
}

impl Layer {
    pub fn has_root(&self) -> bool {
        self.propagation == Propagation::RootAndNeighbours
    }

    /// Whether the targets' own rows lie to the left of the neighbours' sum in the aggregated input.
    fn keeps_own_rows(&self) -> bool {
        self.has_root() || (self.residual && self.propagation != Propagation::None)
    }

    pub fn aggregated_columns(&self) -> usize {
        self.input.columns * (1 + usize::from(self.keeps_own_rows()))
    }

    /// The part of the aggregated input that the weights multiply.
    pub fn multiplied(&self, aggregated: Matrix) -> Matrix {
        if self.has_root() { aggregated } else { self.neighbour_columns(aggregated) }
    }

    pub fn own_columns(&self, aggregated: Matrix) -> Matrix {
        aggregated.column_range(0, self.input.columns)
    }

    pub fn neighbour_columns(&self, aggregated: Matrix) -> Matrix {
        aggregated.column_range(aggregated.columns - self.input.columns, self.input.columns)
    }

    pub fn root_weights(&self) -> Parameter {
        self.weight_rows(0)
    }

    pub fn neighbour_weights(&self) -> Parameter {
        self.weight_rows(if self.has_root() { self.input.columns } else { 0 })
    }

    fn weight_rows(&self, start: usize) -> Parameter {
        let part = |matrix: Matrix| matrix.row_range(start, self.input.columns);
        Parameter { value: part(self.weights.value), gradient: part(self.weights.gradient) }
    }

    /// The same layer, with its gradients written elsewhere.
    pub fn with_gradients(&self, moved: impl Fn(Matrix) -> Matrix) -> Self {
        let moved = |parameter: Parameter| Parameter { gradient: moved(parameter.gradient), ..parameter };
        let norm = self.norm.map(|norm| Norm { scale: moved(norm.scale), shift: moved(norm.shift) });
        Self { weights: moved(self.weights), bias: moved(self.bias), norm, ..*self }
    }

    pub fn cheaper_order(&self, size: HopSize) -> Order {
        let (input, output) = (self.input.columns as f64, self.output.columns as f64);
        let cost = |rows: usize, width: f64| rows as f64 * input * output + SPARSE_COST * size.entries as f64 * width;
        // Multiplying first splits a root's product off, and stores it.
        let split = if self.has_root() { 4.0 * SPARSE_COST * size.targets as f64 * output } else { 0.0 };
        if cost(size.sources, output) + split <= cost(size.targets, input) {
            Order::MultiplyFirst
        } else {
            Order::AggregateFirst
        }
    }

    /// Aggregating first, the first half. The targets' own rows are `own[own_rows]`.
    pub fn aggregate(&self, out: Matrix, source: Matrix, own: Matrix, own_rows: Option<Indices>, sparse: Sparse) -> Op {
        let sum = Op::Spmm { out: self.neighbour_columns(out), sparse, source, epilogue: Epilogue::default() };
        if !self.keeps_own_rows() || (own_rows.is_none() && self.own_columns(out) == own) {
            return sum;
        }
        let copy = Op::Gather { out: self.own_columns(out), source: own, rows: own_rows, dropout: None };
        Op::Fork(vec![vec![sum], vec![copy]])
    }

    /// Aggregating first, the second half; and the whole of a layer without propagation.
    pub fn transform(&self, output: Output, aggregated: Matrix) -> Vec<Op> {
        let (a, b) = (self.multiplied(aggregated), self.weights.value);
        let addends = [self.residual.then(|| self.own_columns(aggregated)), None];
        self.finish(output, addends, |out, epilogue| Op::Gemm { out, a, b, product: Product::Plain, epilogue })
    }

    /// Multiplying first: what each source sends.
    pub fn messages(&self, out: Matrix, sources: Operand) -> Op {
        multiply(out, sources, self.neighbour_weights().value, None)
    }

    /// Multiplying first: what each target adds for itself. It is written to `out` unless it is only the residual link.
    pub fn own_term(&self, out: Matrix, targets: Operand) -> (Option<Matrix>, Vec<Op>) {
        let link = match targets {
            Operand::Dense(targets) if self.residual => Some(targets),
            _ => None,
        };
        if self.has_root() {
            (Some(out), vec![multiply(out, targets, self.root_weights().value, link)])
        } else {
            (link, Vec::new())
        }
    }

    /// Multiplying first, the second half.
    pub fn combine(&self, output: Output, messages: Matrix, own_term: Option<Matrix>, sparse: Sparse) -> Vec<Op> {
        self.finish(output, [own_term, None], |out, epilogue| Op::Spmm { out, sparse, source: messages, epilogue })
    }

    /// Ends `product` with the bias, the normalisation, ReLU and dropout, fused as far as they can be.
    fn finish(
        &self,
        output: Output,
        addends: [Option<Matrix>; 2],
        product: impl FnOnce(Matrix, Epilogue) -> Op,
    ) -> Vec<Op> {
        let activation = Epilogue { relu: self.activated, dropout: output.dropout, ..Epilogue::default() };
        let bias = Some(self.bias.value);
        let Some(norm) = self.norm else {
            return vec![product(output.activations, Epilogue { bias, addends, ..activation })];
        };
        let normalise = Op::Normalise {
            out: output.activations,
            source: output.unnormalised,
            width: self.output.values,
            scale: norm.scale.value,
            epilogue: Epilogue { bias: Some(norm.shift.value), ..activation },
        };
        vec![product(output.unnormalised, Epilogue { bias, addends, ..Epilogue::default() }), normalise]
    }
}

fn multiply(out: Matrix, rows: Operand, weights: Matrix, addend: Option<Matrix>) -> Op {
    let epilogue = Epilogue { addends: [addend, None], ..Epilogue::default() };
    match rows {
        Operand::Dense(a) => Op::Gemm { out, a, b: weights, product: Product::Plain, epilogue },
        Operand::Sparse(sparse) => Op::Spmm { out, sparse, source: weights, epilogue },
    }
}
