//! The forward pass over a batch.

use lazygnn_graph::packed::{BlockFields, Field};

use super::layer::{Layer, Operand, Order, Output, Propagation};
use crate::{Buffer, Dropout, Element, Epilogue, Matrix, Op, Rows, Sparse};

/// A block of the batch with its transpose, over which the backward pass gathers.
#[derive(Clone, Copy, Debug)]
pub struct BlockPair {
    pub forward: BlockFields,
    pub transposed: BlockFields,
}

/// One graph layer's share of a batch. The targets are the first of the sources.
#[derive(Clone, Debug)]
pub struct Hop {
    pub sources: Rows,
    pub targets: Rows,
    pub block: BlockPair,
    pub order: Order,
    pub history: Option<History>,
}

/// VR-GCN's control variate: the layer aggregates `P̂ (H − history) + P history`, and then the history becomes `H`.
#[derive(Clone, Debug)]
pub struct History {
    /// A row for every node of the graph.
    pub store: Matrix,
    /// The sources' node ids.
    pub nodes: Field,
    /// `P` and `−P̂`, with node ids for columns.
    pub exact: Sparse,
    pub negated: BlockFields,
}

#[derive(Clone, Copy, Debug)]
pub enum Input {
    /// The first layer's aggregated input: all of `store`, or the rows listed in `rows`.
    Aggregated { store: Matrix, rows: Option<Field> },
    /// The feature rows of the first hop's sources, and of its targets.
    Sparse { sources: BlockPair, targets: BlockPair },
}

/// The buffers of a pass. Passes that never run at once may share one.
#[derive(Default)]
pub struct Workspace {
    buffers: Vec<Buffer>,
}

pub struct PassWriter<'a> {
    pub ops: Vec<Op>,
    pub element: Element,
    dropout: f32,
    /// Tells this pass's masks from those of the step's other passes.
    salt: u32,
    /// Where the pass starts among the rows of a batch that goes through in parts.
    pub first_row: usize,
    workspace: &'a mut Workspace,
    taken: Vec<Buffer>,
    /// For matrices that one layer writes and reads, and no other.
    spare: Vec<Buffer>,
}

/// What the forward pass leaves for a layer's backward pass.
pub struct Saved<'a> {
    pub layer: &'a Layer,
    pub output: Output,
    pub path: Path<'a>,
}

#[derive(Clone, Copy)]
pub enum Path<'a> {
    /// The first layer, whose input needs no gradient.
    First {
        aggregated: Matrix,
    },
    FirstSparse {
        sources: BlockPair,
        targets: BlockPair,
        hop: &'a Hop,
    },
    WithoutNeighbours {
        input: Matrix,
    },
    AggregatedFirst {
        input: Matrix,
        aggregated: Matrix,
        hop: &'a Hop,
    },
    MultipliedFirst {
        input: Matrix,
        hop: &'a Hop,
    },
}

impl<'a> PassWriter<'a> {
    pub fn new(element: Element, dropout: f32, number: usize, workspace: &'a mut Workspace) -> Self {
        let salt = (number as u32) << 8;
        let mut pass = Self {
            ops: Vec::new(),
            element,
            dropout,
            salt,
            first_row: 0,
            workspace,
            taken: Vec::new(),
            spare: Vec::new(),
        };
        pass.spare = vec![pass.buffer(element), pass.buffer(element)];
        pass
    }

    fn buffer(&mut self, element: Element) -> Buffer {
        let buffers = &mut self.workspace.buffers;
        let free = buffers.iter().find(|buffer| buffer.element == element && !self.taken.contains(buffer));
        let buffer = free.copied().unwrap_or_else(|| {
            buffers.push(Buffer::new(element));
            buffers[buffers.len() - 1]
        });
        self.taken.push(buffer);
        buffer
    }

    /// A working matrix that nothing else in this pass uses.
    pub fn matrix(&mut self, rows: Rows, columns: usize) -> Matrix {
        Matrix::at(self.buffer(self.element), 0, rows, columns)
    }

    pub fn spare(&self, which: usize, rows: Rows, columns: usize) -> Matrix {
        Matrix::at(self.spare[which], 0, rows, columns)
    }

    /// That on the input of layer number `layer`.
    pub fn dropout(&self, layer: usize) -> Option<Dropout> {
        (self.dropout > 0.0).then_some(Dropout {
            rate: self.dropout,
            salt: self.salt + layer as u32,
            first_row: self.first_row as u32,
        })
    }

    pub fn sparse_features(&self, block: BlockFields, transposed: bool) -> Sparse {
        self.dropout(0).map_or(Sparse::Block(block), |dropout| Sparse::Dropped { block, dropout, transposed })
    }

    pub fn fork<const N: usize>(&mut self, branches: [Vec<Op>; N]) {
        let mut branches: Vec<_> = branches.into_iter().filter(|branch| !branch.is_empty()).collect();
        if branches.len() == 1 {
            self.ops.append(&mut branches[0]);
        } else {
            self.ops.push(Op::Fork(branches));
        }
    }

    /// `hops` go from the features to the seeds. An aggregated input has already been through the first.
    pub fn forward<'l>(&mut self, layers: &'l [Layer], input: Input, hops: &'l [Hop]) -> (Vec<Saved<'l>>, Matrix) {
        let mut hops = hops.iter();
        let mut next_hop = || hops.next().expect("there is a hop for each graph layer");
        let mut saved: Vec<Saved<'l>> = Vec::new();
        for (index, layer) in layers.iter().enumerate() {
            let path = match (saved.last().map(|below| below.output.activations), input) {
                (None, Input::Aggregated { store, rows }) => Path::First { aggregated: self.select(store, rows) },
                (None, Input::Sparse { sources, targets }) => Path::FirstSparse { sources, targets, hop: next_hop() },
                (Some(input), _) if layer.propagation == Propagation::None => Path::WithoutNeighbours { input },
                (Some(input), _) => self.propagate(layer, input, next_hop()),
            };
            let output = match path {
                Path::First { aggregated }
                | Path::AggregatedFirst { aggregated, .. }
                | Path::WithoutNeighbours { input: aggregated } => {
                    let output = self.output(layer, index, aggregated.rows);
                    self.ops.extend(layer.transform(output, aggregated));
                    output
                }
                Path::MultipliedFirst { input, hop } => {
                    self.multiply_first(layer, index, hop, [input, input.with_rows(hop.targets)].map(Operand::Dense))
                }
                Path::FirstSparse { sources, targets, hop } => {
                    let operands =
                        [sources, targets].map(|rows| Operand::Sparse(self.sparse_features(rows.forward, false)));
                    self.multiply_first(layer, index, hop, operands)
                }
            };
            saved.push(Saved { layer, output, path });
        }
        let result = saved.last().expect("a model has layers").output.activations;
        (saved, result)
    }

    fn output(&mut self, layer: &Layer, index: usize, rows: Rows) -> Output {
        let element = if layer.activated { self.element } else { Element::F32 };
        let activations = Matrix::at(self.buffer(element), 0, rows, layer.output.columns);
        Output {
            activations,
            unnormalised: if layer.norm.is_some() { self.matrix(rows, layer.output.columns) } else { activations },
            dropout: self.dropout(index + 1).filter(|_| layer.activated),
        }
    }

    /// The store's rows for this step. Dropout comes after the aggregation, which can then be kept.
    fn select(&mut self, store: Matrix, rows: Option<Field>) -> Matrix {
        let dropout = self.dropout(0);
        if rows.is_none() && dropout.is_none() && !store.is_far() {
            return store;
        }
        let out = self.matrix(rows.map_or(store.rows, Rows::Of), store.columns);
        self.ops.push(Op::Gather { out, source: store, rows: rows.map(Into::into), dropout });
        out
    }

    fn propagate<'l>(&mut self, layer: &Layer, input: Matrix, hop: &'l Hop) -> Path<'l> {
        if hop.order == Order::MultiplyFirst && hop.history.is_none() {
            return Path::MultipliedFirst { input, hop };
        }
        let aggregated = self.matrix(hop.targets, layer.aggregated_columns());
        let own = input.with_rows(hop.targets);
        self.ops.push(layer.aggregate(aggregated, input, own, None, Sparse::Block(hop.block.forward)));
        if let Some(History { store, nodes, ref exact, negated }) = hop.history {
            let out = layer.neighbour_columns(aggregated);
            let epilogue = Epilogue { addends: [Some(out), None], ..Epilogue::default() };
            let add = |sparse| Op::Spmm { out, sparse, source: store, epilogue };
            self.ops.extend([Sparse::Block(negated), exact.clone()].map(add));
            self.ops.push(Op::Copy { out: store, source: input, to_rows: Some(nodes) });
        }
        Path::AggregatedFirst { input, aggregated, hop }
    }

    fn multiply_first(&mut self, layer: &Layer, index: usize, hop: &Hop, [sources, targets]: [Operand; 2]) -> Output {
        let output = self.output(layer, index, hop.targets);
        let messages = self.spare(0, hop.sources, layer.output.columns);
        let (own_term, own_ops) = layer.own_term(self.spare(1, hop.targets, layer.output.columns), targets);
        self.fork([vec![layer.messages(messages, sources)], own_ops]);
        self.ops.extend(layer.combine(output, messages, own_term, Sparse::Block(hop.block.forward)));
        output
    }
}
