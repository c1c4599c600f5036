//! The operations that a back end supplies.
//!
//! Matrices hold the precision's working element ([`crate::Precision::element`]) unless a field says f32. Sums are in
//! f32, in an order that depends only on the operands' actual shapes: never on threads, capacities or timing.
//! An operation writes every column of its output's rows and nothing else. Its output overlaps none of its inputs,
//! except where a field says so. Indices in a batch must lie within their matrices: a GPU does not check them.

use std::sync::Arc;

use lazygnn_graph::Operator;
use lazygnn_graph::packed::{BlockFields, Field};

use crate::{Dropout, Matrix};

/// The largest fan-out that [`Sparse::Graph`] draws: a warp settles it in registers.
pub const MAX_FANOUT: usize = 32;

#[derive(Clone, Debug)]
pub enum Op {
    /// `out[i] = dropout(source[rows[i]])`, or of `source[i]` without `rows`.
    Gather {
        out: Matrix,
        source: Matrix,
        rows: Option<Indices>,
        dropout: Option<Dropout>,
    },
    /// `out[to_rows[i]] = source[i]`, or `out[i]` without `to_rows`, which are distinct. Both may be f32.
    Copy {
        out: Matrix,
        source: Matrix,
        to_rows: Option<Field>,
    },
    /// Copies rows of the working element, which lie end to end in the batch, into `out`.
    Load {
        out: Matrix,
        values: Field,
    },
    /// `out = epilogue(sparse · source)`. `out` may be f32. With a far source, the epilogue must not read it.
    Spmm {
        out: Matrix,
        sparse: Sparse,
        source: Matrix,
        epilogue: Epilogue,
    },
    /// `out = epilogue(product(a, b))`. `out` may be f32.
    Gemm {
        out: Matrix,
        a: Matrix,
        b: Matrix,
        product: Product,
        epilogue: Epilogue,
    },
    /// The f32 row `out` becomes the sum of `source`'s rows.
    ColumnSums {
        out: Matrix,
        source: Matrix,
    },
    /// Layer normalisation over the first `width` columns: `out = epilogue(x̂ * scale)`, with the f32 row `scale` and
    /// `x̂ = (x - mean) / sqrt(variance + 1e-5)`. Past `width`, `x̂` is zero.
    Normalise {
        out: Matrix,
        source: Matrix,
        width: usize,
        scale: Matrix,
        epilogue: Epilogue,
    },
    /// The backward pass of [`Op::Normalise`], in place: `gradient` goes from that of `x̂ * scale` to that of `x`, and
    /// `source` from `x` to `gradient * x̂`, whose column sums are the gradient of `scale`. Both are zero past `width`.
    NormaliseBackward {
        gradient: Matrix,
        source: Matrix,
        width: usize,
        scale: Matrix,
    },
    Loss(Loss),
    Update(Update),
    /// Branches that may run at once, as none writes what another reads or writes. They may nest.
    Fork(Vec<Vec<Op>>),
}

/// A field's `u32` values from `skip` on: one for each row of the operation's output.
#[derive(Clone, Copy, Debug)]
pub struct Indices {
    pub field: Field,
    pub skip: usize,
}

impl From<Field> for Indices {
    fn from(field: Field) -> Self {
        Self { field, skip: 0 }
    }
}

#[derive(Clone, Debug)]
pub enum Sparse {
    /// A matrix listed in the batch. It has at least the output's rows, and its columns are rows of the source.
    Block(BlockFields),
    /// As [`Sparse::Block`], with dropout on the entries. With `transposed`, entry `(r, c)` takes the mask of `(c, r)`.
    Dropped { block: BlockFields, dropout: Dropout, transposed: bool },
    /// The rows `targets` of a whole graph's operator, as [`Operator::visit_row`] gives them or, with a `fanout`, as
    /// [`Operator::visit_drawn`] does under the frame's key. Node `u` is row `positions[u]` of the source, or row `u`.
    /// A GPU keeps the graph in the same place as the source.
    Graph { operator: Arc<Operator>, targets: Indices, positions: Option<Field>, fanout: Option<usize> },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Product {
    /// `a · b`. `b` is weights, with fixed rows.
    Plain,
    /// `a · bᵀ`. `b` is weights, with fixed rows.
    RightTransposed,
    /// `aᵀ · b`, a weight gradient: the sum runs over the rows of both. `out` is f32, and the epilogue is empty.
    LeftTransposed,
}

/// What happens to each value before it is stored, in the order of the fields.
#[derive(Clone, Copy, Debug, Default)]
pub struct Epilogue {
    /// One f32 row, added to every row.
    pub bias: Option<Matrix>,
    /// Added where they have a row: one with fewer rows than the output counts as zero below. May be the output.
    pub addends: [Option<Matrix>; 2],
    /// Negative values become zero; NaN stays NaN.
    pub relu: bool,
    pub dropout: Option<Dropout>,
    pub gate: Option<Gate>,
}

/// The backward pass of ReLU and dropout: `if activation > 0 { value * scale } else { 0 }`.
#[derive(Clone, Copy, Debug)]
pub struct Gate {
    /// May be the output.
    pub activations: Matrix,
    pub scale: f32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LossKind {
    /// Cross-entropy of the softmax. A row's label is one word, its class.
    Softmax,
    /// The mean over classes of the sigmoid cross-entropy. A row's label is one bit for each class, in whole words.
    Sigmoid,
}

/// The weighted sum of the rows' losses, and its gradient.
#[derive(Clone, Copy, Debug)]
pub struct Loss {
    pub kind: LossKind,
    /// f32. Columns past `classes` are ignored.
    pub logits: Matrix,
    pub classes: usize,
    pub labels: Field,
    /// An f32 for each row.
    pub weights: Field,
    /// Zero past `classes`.
    pub gradient: Matrix,
    /// One f32 row, used as a ring: the loss goes to column `frame.step % columns`, and the others stay as they are.
    pub history: Matrix,
}

/// One optimiser step on every parameter, as PyTorch takes it. Each matrix is one long f32 row.
#[derive(Clone, Copy, Debug)]
pub struct Update {
    pub weights: Matrix,
    /// It may have several rows, which are summed.
    pub gradients: Matrix,
    /// Receives the new weights in bf16, when that is the working element.
    pub working_copy: Option<Matrix>,
    pub optimiser: Optimiser,
    pub learning_rate: f32,
    /// This times the weight is added to the gradient.
    pub weight_decay: f32,
}

#[derive(Clone, Copy, Debug)]
pub enum Optimiser {
    Sgd,
    /// Its step number is `frame.step + 1`.
    Adam {
        mean: Matrix,
        variance: Matrix,
    },
}

impl Optimiser {
    pub const BETA1: f32 = 0.9;
    pub const BETA2: f32 = 0.999;
    pub const EPSILON: f32 = 1e-8;

    /// Adam's bias corrections `1 / (1 - β1^t)` and `1 / sqrt(1 - β2^t)` for the frame's `step`.
    pub fn corrections(step: u64) -> [f32; 2] {
        let remainder = |beta: f32| 1.0 - f64::from(beta).powf(step as f64 + 1.0);
        [remainder(Self::BETA1).recip() as f32, remainder(Self::BETA2).sqrt().recip() as f32]
    }
}

impl Epilogue {
    fn matrices(&self) -> [Option<Matrix>; 4] {
        [self.bias, self.addends[0], self.addends[1], self.gate.map(|gate| gate.activations)]
    }
}

impl Op {
    /// Visits the operations of `ops` in order, going into forks.
    pub fn visit<'a>(ops: &'a [Op], visit: &mut impl FnMut(&'a Op)) {
        for op in ops {
            match op {
                Op::Fork(branches) => branches.iter().for_each(|branch| Self::visit(branch, visit)),
                _ => visit(op),
            }
        }
    }

    /// Every matrix that this operation reads or writes. A fork has none of its own.
    pub fn matrices(&self) -> Vec<Matrix> {
        let mut all = Vec::new();
        self.each_matrix(|matrix| all.push(matrix));
        all
    }

    /// As [`Self::matrices`], without allocating.
    pub fn each_matrix(&self, visit: impl FnMut(Matrix)) {
        let with =
            |own: &[Matrix], more: &[Option<Matrix>]| own.iter().chain(more.iter().flatten()).copied().for_each(visit);
        match *self {
            Op::Gather { out, source, .. } | Op::Copy { out, source, .. } | Op::ColumnSums { out, source } => {
                with(&[out, source], &[])
            }
            Op::Load { out, .. } => with(&[out], &[]),
            Op::Spmm { out, source, epilogue, .. } => with(&[out, source], &epilogue.matrices()),
            Op::Gemm { out, a, b, epilogue, .. } => with(&[out, a, b], &epilogue.matrices()),
            Op::Normalise { out, source, scale, epilogue, .. } => with(&[out, source, scale], &epilogue.matrices()),
            Op::NormaliseBackward { gradient, source, scale, .. } => with(&[gradient, source, scale], &[]),
            Op::Loss(loss) => with(&[loss.logits, loss.gradient, loss.history], &[]),
            Op::Update(update) => match update.optimiser {
                Optimiser::Sgd => with(&[update.weights, update.gradients], &[update.working_copy]),
                Optimiser::Adam { mean, variance } => {
                    with(&[update.weights, update.gradients, mean, variance], &[update.working_copy])
                }
            },
            Op::Fork(_) => {}
        }
    }
}
