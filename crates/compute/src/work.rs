//! How much a program computes and moves, for planning and for judging a measured time against its floor.

use std::ops::Add;

use lazygnn_graph::packed::Span;

use crate::{Matrix, Op, Product, Sparse};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Work {
    /// Floating-point operations in dense products.
    pub flops: f64,
    /// Bytes that all other operations read and write. A sparse product reads one source row for each entry.
    pub bytes: f64,
    /// Of those, the bytes that are read from far sources.
    pub far_bytes: f64,
    pub operations: f64,
}

impl Add for Work {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            flops: self.flops + other.flops,
            bytes: self.bytes + other.bytes,
            far_bytes: self.far_bytes + other.far_bytes,
            operations: self.operations + other.operations,
        }
    }
}

impl Work {
    pub fn times(self, factor: f64) -> Self {
        Self {
            flops: self.flops * factor,
            bytes: self.bytes * factor,
            far_bytes: self.far_bytes * factor,
            operations: self.operations * factor,
        }
    }

    /// The work of `ops` on the batch in `words`.
    pub fn of(ops: &[Op], spans: &[Span], words: &[u32]) -> Self {
        let mut work = Self::default();
        Op::visit(ops, &mut |op| work = work + Self::of_one(op, spans, words));
        work
    }

    fn of_one(op: &Op, spans: &[Span], words: &[u32]) -> Self {
        let values = |matrix: Matrix| matrix.rows.count(spans) as f64 * matrix.columns as f64;
        let bytes = |matrix: Matrix| values(matrix) * matrix.element().bytes() as f64;
        let (flops, bytes) = match *op {
            Op::Gemm { out, a, product: Product::LeftTransposed, .. } => (2.0 * values(a) * out.columns as f64, 0.0),
            Op::Gemm { out, a, .. } => (2.0 * values(out) * a.columns as f64, 0.0),
            Op::Spmm { out, ref sparse, source, .. } => {
                let entries = entries(sparse, out.rows.count(spans), spans, words);
                (0.0, entries * (source.columns * source.element().bytes() + 8) as f64 + bytes(out))
            }
            Op::Gather { out, .. } | Op::Copy { source: out, .. } => (0.0, 2.0 * bytes(out)),
            _ => (0.0, op.matrices().into_iter().map(bytes).sum()),
        };
        let far_bytes = match *op {
            Op::Spmm { source, .. } if source.is_far() => bytes,
            Op::Gather { source, .. } if source.is_far() => bytes / 2.0,
            _ => 0.0,
        };
        Self { flops, bytes, far_bytes, operations: 1.0 }
    }
}

fn entries(sparse: &Sparse, rows: usize, spans: &[Span], words: &[u32]) -> f64 {
    let listed = |offsets: Span| f64::from(offsets.of::<u32>(words)[rows]);
    match sparse {
        Sparse::Block(block) => listed(spans[block.offsets.0]),
        Sparse::Dropped { block, dropout, .. } => listed(spans[block.offsets.0]) * f64::from(1.0 - dropout.rate),
        Sparse::Graph { operator, targets, fanout, .. } => {
            let row = |&target| {
                operator.graph.degree(target).min(fanout.unwrap_or(usize::MAX)) + usize::from(operator.self_loops)
            };
            spans[targets.field.0].of(words)[targets.skip..][..rows].iter().map(row).sum::<usize>() as f64
        }
    }
}
