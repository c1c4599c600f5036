//! Turns a program into launches. Grids are sized for its capacity, and blocks past a frame's rows end at once.

mod gemm;
mod rows;
mod spmm;

use std::ffi::CStr;

use bytemuck::Pod;
use lazygnn_graph::packed::Span;
use lazygnn_kernels::File;

use super::arguments::{self, NONE, field, narrow};
use super::library::Variant;
use super::storage::Storage;
use crate::{Element, Epilogue, Matrix, Op, Precision, Rows};

/// The size of a block, in every family but the dense products.
const THREADS: usize = 256;

/// Work in one lane runs in order, and so shares its scratch memory. Lanes run side by side.
pub enum Step {
    Launch {
        lane: usize,
        launch: Launch,
    },
    /// `lane` goes on only when `leader` has got this far.
    Follow {
        lane: usize,
        leader: usize,
    },
}

#[derive(Clone)]
pub struct Launch {
    pub variant: Variant,
    pub name: &'static CStr,
    pub blocks: [usize; 2],
    pub threads: usize,
    pub shared_bytes: usize,
    pub arguments: Vec<u8>,
    pub scratch_values: usize,
    pub counters: usize,
}

impl Launch {
    fn with_macros(mut self, macros: &[(&'static str, usize)]) -> Self {
        self.variant.macros.extend(macros);
        self
    }
}

pub struct Planner<'a> {
    pub storage: &'a Storage,
    pub capacity: &'a [Span],
    pub precision: Precision,
    pub multiprocessors: usize,
}

impl Planner<'_> {
    /// Appends the steps of `ops`, which start and end in `lane`, and says how many lanes they take from there on.
    pub fn plan(&self, ops: &[Op], lane: usize, steps: &mut Vec<Step>) -> usize {
        let mut lanes = 1;
        for op in ops {
            let launches = match *op {
                Op::Fork(ref branches) => {
                    lanes = lanes.max(self.fork(branches, lane, steps));
                    continue;
                }
                Op::Gather { out, source, rows, dropout } => vec![self.gather(out, source, rows, dropout)],
                Op::Copy { out, source, to_rows } => vec![self.copy(out, source, to_rows)],
                Op::Load { out, values } => vec![self.load(out, values)],
                Op::Spmm { out, ref sparse, source, epilogue } => self.spmm(out, sparse, source, epilogue),
                Op::Gemm { out, a, b, product, epilogue } => self.gemm(out, a, b, product, epilogue),
                Op::ColumnSums { out, source } => vec![self.column_sums(out, source)],
                Op::Normalise { out, source, width, scale, epilogue } => {
                    vec![self.normalise(c"normalise", out, source, width, scale, epilogue)]
                }
                Op::NormaliseBackward { gradient, source, width, scale } => {
                    vec![self.normalise(c"normalise_backward", gradient, source, width, scale, Epilogue::default())]
                }
                Op::Loss(ref loss) => vec![self.loss(loss)],
                Op::Update(ref update) => vec![self.update(update)],
            };
            let with_work = launches.into_iter().filter(|launch| !launch.blocks.contains(&0));
            steps.extend(with_work.map(|launch| Step::Launch { lane, launch }));
        }
        lanes
    }

    /// The first branch stays in `lane`.
    fn fork(&self, branches: &[Vec<Op>], lane: usize, steps: &mut Vec<Step>) -> usize {
        let (mut inside, mut joins, mut next) = (Vec::new(), Vec::new(), lane);
        for branch in branches {
            if next != lane {
                steps.push(Step::Follow { lane: next, leader: lane });
                joins.push(Step::Follow { lane, leader: next });
            }
            next += self.plan(branch, next, &mut inside);
        }
        steps.extend(inside.into_iter().chain(joins));
        next - lane
    }

    fn launch<A: Pod>(&self, family: File, name: &'static CStr, blocks: [usize; 2], threads: usize, args: A) -> Launch {
        let element_bytes = self.precision.element().bytes();
        let macros = vec![("ELEMENT_BYTES", element_bytes), ("THREADS", threads), ("ARGUMENT_BYTES", size_of::<A>())];
        let (variant, arguments) = (Variant { family, macros }, bytemuck::bytes_of(&args).to_vec());
        Launch { variant, name, blocks, threads, shared_bytes: 0, arguments, scratch_values: 0, counters: 0 }
    }

    fn most_rows(&self, matrix: Matrix) -> usize {
        matrix.rows.count(self.capacity)
    }

    /// A matrix that holds the working element.
    fn working(&self, matrix: Matrix) -> arguments::Matrix {
        assert_eq!(matrix.element(), self.precision.element(), "{matrix:?} must hold the working element");
        self.view(matrix)
    }

    fn f32(&self, matrix: Matrix) -> arguments::Matrix {
        assert_eq!(matrix.element(), Element::F32, "{matrix:?} must hold f32");
        self.view(matrix)
    }

    /// A matrix that holds either.
    fn view(&self, matrix: Matrix) -> arguments::Matrix {
        let bytes = matrix.element().bytes();
        assert!(bytes >= self.precision.element().bytes(), "{matrix:?} is narrower than the working element");
        arguments::Matrix {
            data: self.storage.address(matrix.buffer) + (matrix.offset * bytes) as u64,
            fixed_rows: narrow(self.most_rows(matrix)),
            rows_field: if let Rows::Of(rows) = matrix.rows { field(rows) } else { NONE },
            columns: narrow(matrix.columns),
            stride: narrow(matrix.stride),
            element_bytes: narrow(bytes),
            padding: 0,
        }
    }

    fn sink(&self, out: Matrix, epilogue: Epilogue) -> arguments::Sink {
        let optional = |matrix: Option<Matrix>| matrix.map(|matrix| self.view(matrix)).unwrap_or_default();
        arguments::Sink {
            out: self.view(out),
            bias: epilogue.bias.map(|bias| self.f32(bias)).unwrap_or_default(),
            addends: epilogue.addends.map(optional),
            gate: optional(epilogue.gate.map(|gate| gate.activations)),
            dropout: epilogue.dropout.into(),
            gate_scale: epilogue.gate.map_or(0.0, |gate| gate.scale),
            relu: epilogue.relu.into(),
        }
    }
}

/// How many threads share a row: one for each eight columns, as a power of two up to a warp.
fn lanes_for(columns: usize) -> usize {
    (columns / 8).next_power_of_two().min(32)
}
