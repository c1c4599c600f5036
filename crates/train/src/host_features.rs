//! Aggregating features on the host, for a GPU that cannot hold them. What crosses is a fan-out smaller than the rows.

use std::sync::Arc;

use lazygnn_compute::cpu::{Cpu, HostSlot};
use lazygnn_compute::model::Model;
use lazygnn_compute::{Backend, Element, Frame, Matrix, Op, ProgramId, Rows, Slot, Sparse, Work};
use lazygnn_graph::packed::append;
use lazygnn_graph::{DenseFeatures, Key};
use lazygnn_sampler::{Layout, Table};

use crate::Result;

/// A new buffer's view of `features`, for [`Backend::share`].
pub fn feature_matrix(features: &DenseFeatures, element: Element) -> Matrix {
    Matrix::new(element, Rows::Fixed(features.rows()), features.stride())
}

/// Runs the device's own aggregation on the CPU back end, so that both give the same rows.
pub struct HostAggregator {
    cpu: Cpu,
    program: ProgramId,
    ops: Vec<Op>,
    store: Matrix,
}

impl HostAggregator {
    /// `rows` are those of [`Layout::OUTER_TARGETS`], and the device's `model` says how to round them.
    pub fn new(model: &Model, features: &Arc<DenseFeatures>, rows: Sparse) -> Result<Self> {
        let mut cpu = Cpu::on_current_pool(model.element());
        let model = Model::new(model.architecture(), Element::F32);
        let (source, store) =
            (feature_matrix(features, Element::F32), model.input_store(Rows::Of(Layout::OUTER_TARGETS)));
        cpu.share(source.buffer, features)?;
        let ops = model.aggregate_features(store, source, Layout::OUTER_TARGETS, rows);
        Ok(Self { program: cpu.load(ops.clone(), &Table::empty(0).0)?, cpu, ops, store })
    }

    pub fn work(&self, words: &[u32], table: &Table) -> Work {
        Work::of(&self.ops, &table.0, words)
    }

    /// Adds [`Layout::AGGREGATED`] to a batch.
    pub fn append(&mut self, words: &mut Vec<u32>, table: &mut Table, key: Key) -> Result<()> {
        // A host slot swaps buffers, so filling it twice lends it the words.
        let mut slot = HostSlot::default();
        slot.fill(words)?;
        self.cpu.run(self.program, &mut slot, Frame { spans: &table.0, key, step: 0 })?;
        slot.fill(words)?;
        let rows = self.cpu.read(self.store.with_rows(Rows::Fixed(table.len_of(Layout::OUTER_TARGETS))))?;
        table.set(Layout::AGGREGATED, append(words, &rows));
        Ok(())
    }
}
