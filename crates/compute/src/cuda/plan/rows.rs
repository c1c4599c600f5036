//! Launches of the operations that go through their rows once.

use std::ffi::CStr;

use lazygnn_graph::packed::Field;
use lazygnn_kernels::{COLUMN_SUMS, GATHER, LOSS, NORMALISE, UPDATE};

use super::{Launch, Planner, THREADS, lanes_for};
use crate::cuda::arguments::{self, field, narrow};
use crate::{Dropout, Epilogue, Indices, Loss, LossKind, Matrix, Optimiser, Update};

/// A reduction has at most this many blocks for each multiprocessor, which bounds what its last block adds up.
const REDUCTION_BLOCKS: usize = 4;
/// The columns, and the fewest rows, that a block of a column sum takes.
const SLAB_COLUMNS: usize = 64;
const PART_ROWS: usize = 512;

impl Planner<'_> {
    /// A grid with a thread for each eight columns of each row.
    pub(super) fn octet_blocks(&self, matrix: Matrix, threads: usize) -> [usize; 2] {
        [(self.most_rows(matrix) * matrix.columns / 8).div_ceil(threads), 1]
    }

    pub(super) fn gather(
        &self,
        out: Matrix,
        source: Matrix,
        rows: Option<Indices>,
        dropout: Option<Dropout>,
    ) -> Launch {
        assert_eq!(out.columns, source.columns, "gather into {out:?} from {source:?}");
        let args = arguments::Gather {
            out: self.working(out),
            source: self.working(source),
            rows: rows.into(),
            dropout: dropout.into(),
            ..Default::default()
        };
        self.launch(GATHER, c"gather", self.octet_blocks(out, THREADS), THREADS, args)
    }

    pub(super) fn copy(&self, out: Matrix, source: Matrix, to_rows: Option<Field>) -> Launch {
        assert_eq!((out.columns, out.element()), (source.columns, source.element()), "copy into {out:?} of {source:?}");
        let rows = to_rows.map(Indices::from).into();
        let args = arguments::Gather { out: self.view(out), source: self.view(source), rows, ..Default::default() };
        self.launch(GATHER, c"copy", self.octet_blocks(source, THREADS), THREADS, args)
    }

    pub(super) fn load(&self, out: Matrix, values: Field) -> Launch {
        let args = arguments::Gather { out: self.working(out), values_field: field(values), ..Default::default() };
        self.launch(GATHER, c"load", self.octet_blocks(out, THREADS), THREADS, args)
    }

    pub(super) fn column_sums(&self, out: Matrix, source: Matrix) -> Launch {
        assert_eq!(out.columns, source.columns, "column sums into {out:?} of {source:?}");
        let slabs = out.columns.div_ceil(SLAB_COLUMNS);
        let most_parts = (REDUCTION_BLOCKS * self.multiprocessors / slabs).max(1);
        let parts = self.most_rows(source).div_ceil(PART_ROWS).clamp(1, most_parts);
        let args = arguments::ColumnSums { out: self.f32(out), source: self.working(source) };
        let launch = self.launch(COLUMN_SUMS, c"column_sums", [slabs, parts], THREADS, args);
        Launch { scratch_values: parts * out.columns, counters: slabs, ..launch }
            .with_macros(&[("SLAB_COLUMNS", SLAB_COLUMNS), ("PART_ROWS", PART_ROWS)])
    }

    /// Either pass: the backward one has its gradient as `out`.
    pub(super) fn normalise(
        &self,
        name: &'static CStr,
        out: Matrix,
        source: Matrix,
        width: usize,
        scale: Matrix,
        epilogue: Epilogue,
    ) -> Launch {
        assert!(width <= out.columns && out.columns == source.columns, "normalise {width} of {source:?} into {out:?}");
        let lanes = lanes_for(out.columns);
        let args = arguments::Normalise {
            sink: self.sink(out, epilogue),
            source: self.working(source),
            scale: self.f32(scale),
            width: narrow(width),
            lanes: narrow(lanes),
        };
        self.launch(NORMALISE, name, [self.most_rows(out).div_ceil(THREADS / lanes), 1], THREADS, args)
    }

    pub(super) fn loss(&self, loss: &Loss) -> Launch {
        assert!(loss.classes <= loss.logits.columns.min(loss.gradient.columns), "too many classes in {loss:?}");
        let lanes = lanes_for(loss.gradient.columns);
        let blocks =
            self.most_rows(loss.logits).div_ceil(THREADS / lanes).clamp(1, REDUCTION_BLOCKS * self.multiprocessors);
        let args = arguments::Loss {
            logits: self.f32(loss.logits),
            gradient: self.working(loss.gradient),
            history: self.f32(loss.history),
            labels_field: field(loss.labels),
            weights_field: field(loss.weights),
            classes: narrow(loss.classes),
            lanes: narrow(lanes),
        };
        Launch { scratch_values: blocks, counters: 1, ..self.launch(LOSS, c"loss", [blocks, 1], THREADS, args) }
            .with_macros(&[("SIGMOID", (loss.kind == LossKind::Sigmoid).into())])
    }

    pub(super) fn update(&self, update: &Update) -> Launch {
        let (mean, variance) = match update.optimiser {
            Optimiser::Sgd => Default::default(),
            Optimiser::Adam { mean, variance } => (self.f32(mean), self.f32(variance)),
        };
        let args = arguments::Update {
            weights: self.f32(update.weights),
            gradients: self.f32(update.gradients),
            working_copy: update.working_copy.map(|copy| self.working(copy)).unwrap_or_default(),
            mean,
            variance,
            learning_rate: update.learning_rate,
            weight_decay: update.weight_decay,
            beta1: Optimiser::BETA1,
            beta2: Optimiser::BETA2,
            epsilon: Optimiser::EPSILON,
            padding: 0,
        };
        self.launch(UPDATE, c"update", self.octet_blocks(update.weights, THREADS), THREADS, args)
    }
}
