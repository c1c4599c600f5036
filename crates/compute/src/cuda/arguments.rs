//! The kernels' parameters. Each structure mirrors one in `kernels/`, field for field; compiling checks the sizes.

use bytemuck::{Pod, Zeroable};
use lazygnn_graph::packed::Field;

/// Stands for no field.
pub const NONE: u32 = u32::MAX;

macro_rules! mirror {
    ($($(#[$doc:meta])* $name:ident { $($field:ident: $type:ty),* $(,)? })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Default, Pod, Zeroable)]
        #[repr(C)]
        pub struct $name { $(pub $field: $type),* }
    )*};
}

mirror! {
    FrameHeader { words: u64, key: u64, step: u64, corrections: [f32; 2] }
    Scratch { values: u64, counters: u64 }
    /// The default is an absent matrix.
    Matrix { data: u64, fixed_rows: u32, rows_field: u32, columns: u32, stride: u32, element_bytes: u32, padding: u32 }
    Indices { field: u32, skip: u32 }
    /// The default is no dropout.
    Dropout { threshold: u32, salt: u32, first_row: u32, scale: f32 }
    Sink {
        out: Matrix, bias: Matrix, addends: [Matrix; 2], gate: Matrix,
        dropout: Dropout, gate_scale: f32, relu: u32,
    }
    Listed {
        offsets_field: u32, columns_field: u32, weights_field: u32, dropout: Dropout, transposed: u32,
    }
    Graph {
        offsets: u64, neighbours: u64, weights: u64, row_scale: u64, column_scale: u64,
        targets: Indices, positions_field: u32, self_loops: u32, fanout: u32, padding: u32,
    }

    Gather { out: Matrix, source: Matrix, rows: Indices, dropout: Dropout, values_field: u32, padding: u32 }
    Spmm { sink: Sink, source: Matrix, listed: Listed, graph: Graph, lanes: u32, queue_capacity: u32 }
    Gemm { sink: Sink, a: Matrix, b: Matrix, most_splits: u32, padding: u32 }
    ColumnSums { out: Matrix, source: Matrix }
    Normalise { sink: Sink, source: Matrix, scale: Matrix, width: u32, lanes: u32 }
    Loss {
        logits: Matrix, gradient: Matrix, history: Matrix,
        labels_field: u32, weights_field: u32, classes: u32, lanes: u32,
    }
    Update {
        weights: Matrix, gradients: Matrix, working_copy: Matrix, mean: Matrix, variance: Matrix,
        learning_rate: f32, weight_decay: f32, beta1: f32, beta2: f32, epsilon: f32, padding: u32,
    }
}

/// Kernels count rows, columns and words in 32 bits.
pub fn narrow(count: usize) -> u32 {
    u32::try_from(count).unwrap_or_else(|_| panic!("a count of {count} is too large for the CUDA kernels"))
}

pub fn field(field: Field) -> u32 {
    narrow(field.0)
}

impl From<Option<crate::Indices>> for Indices {
    fn from(indices: Option<crate::Indices>) -> Self {
        indices.map_or(Self { field: NONE, skip: 0 }, |list| Self { field: field(list.field), skip: narrow(list.skip) })
    }
}

impl From<Option<crate::Dropout>> for Dropout {
    fn from(dropout: Option<crate::Dropout>) -> Self {
        dropout.map_or_else(Self::default, |it| Self {
            threshold: it.threshold(),
            salt: it.salt,
            first_row: it.first_row,
            scale: it.scale(),
        })
    }
}
