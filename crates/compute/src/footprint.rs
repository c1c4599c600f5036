//! The memory that programs use.

use std::collections::HashMap;
use std::sync::Arc;

use lazygnn_graph::Operator;
use lazygnn_graph::packed::Span;

use crate::{Buffer, Op, Place, Rows, Sparse};

/// The buffers and graphs that some programs touch, for frames up to a given size.
#[derive(Clone, Debug, Default)]
pub struct Footprint {
    /// How many elements each buffer needs.
    pub buffers: HashMap<Buffer, usize>,
    pub operators: Vec<(Arc<Operator>, Place)>,
}

impl Footprint {
    pub fn of(ops: &[Op], capacity: &[Span]) -> Self {
        let mut footprint = Self::default();
        footprint.add(ops, capacity);
        footprint
    }

    pub fn add(&mut self, ops: &[Op], capacity: &[Span]) {
        Op::visit(ops, &mut |op| {
            for matrix in op.matrices() {
                let len = self.buffers.entry(matrix.buffer).or_default();
                *len = matrix.end(capacity).max(*len);
            }
            if let Op::Spmm { sparse: Sparse::Graph { operator, .. }, source, .. } = op
                && !self.has_operator(operator, source.buffer.place)
            {
                self.operators.push((operator.clone(), source.buffer.place));
            }
        });
    }

    pub fn has_operator(&self, operator: &Arc<Operator>, place: Place) -> bool {
        self.operators.iter().any(|known| Arc::ptr_eq(&known.0, operator) && known.1 == place)
    }

    pub fn buffer_bytes(&self, place: Place) -> usize {
        let buffers = self.buffers.iter().filter(|(buffer, _)| buffer.place == place);
        buffers.map(|(buffer, len)| len * buffer.element.bytes()).sum()
    }

    /// Of a GPU's copies. The CPU reads the graphs where they are.
    pub fn graph_bytes(&self, place: Place) -> usize {
        self.operators.iter().filter(|known| known.1 == place).map(|known| known.0.bytes()).sum()
    }
}

/// The largest frame that a loaded program has room for.
#[derive(Debug)]
pub(crate) struct Capacity {
    spans: Vec<Span>,
    /// The fields that count some matrix's rows. The others size nothing.
    counted: Vec<usize>,
}

impl Capacity {
    pub fn new(ops: &[Op], spans: &[Span]) -> Self {
        let mut counted = Vec::new();
        Op::visit(ops, &mut |op| {
            counted.extend(op.matrices().iter().filter_map(|matrix| match matrix.rows {
                Rows::Of(field) => Some(field.0),
                Rows::Fixed(_) => None,
            }));
        });
        counted.sort_unstable();
        counted.dedup();
        Self { spans: spans.to_vec(), counted }
    }

    pub fn spans(&self) -> &[Span] {
        &self.spans
    }

    /// Makes room for `frame`, with some to spare, and says whether that changed anything.
    pub fn grow_to(&mut self, frame: &[Span]) -> bool {
        let mut grew = false;
        for &field in &self.counted {
            if frame[field].len > self.spans[field].len {
                self.spans[field].len = frame[field].len + frame[field].len / 8;
                grew = true;
            }
        }
        grew
    }
}
