//! The device's own aggregation, run on the CPU back end so that both give the same rows.

use std::sync::Arc;

use lazygnn_compute::cpu::{Cpu, HostSlot};
use lazygnn_compute::{Backend, Element, Frame, Matrix, Op, ProgramId, Rows, Slot};
use lazygnn_graph::{DenseFeatures, Key};
use lazygnn_sampler::{Layout, Table};

use super::host_matrix;
use crate::Result;

pub struct HostAggregator {
    cpu: Cpu,
    program: ProgramId,
    out: Matrix,
}

impl HostAggregator {
    /// `write` gives the operations that fill a row of `columns` for each of [`Layout::OUTER_TARGETS`], from the
    /// features. Those are rounded to the device's `element` as they are read.
    pub fn new(
        features: &Arc<DenseFeatures>,
        element: Element,
        columns: usize,
        write: impl FnOnce(Matrix, Matrix) -> Vec<Op>,
    ) -> Result<Self> {
        let (mut cpu, source) = (Cpu::on_current_pool(element), host_matrix(features));
        let out = Matrix::new(Element::F32, Rows::Of(Layout::OUTER_TARGETS), columns);
        cpu.share(source.buffer, features)?;
        Ok(Self { program: cpu.load(write(out, source), &Table::empty(0).0)?, cpu, out })
    }

    pub fn run(&mut self, words: &mut Vec<u32>, table: &Table) -> Result<Vec<f32>> {
        // A host slot swaps buffers, so filling it twice lends it the words.
        let mut slot = HostSlot::default();
        slot.fill(words)?;
        self.cpu.run(self.program, &mut slot, Frame { spans: &table.0, key: Key::default(), step: 0 })?;
        slot.fill(words)?;
        Ok(self.cpu.read(self.out.with_rows(Rows::Fixed(table.len_of(Layout::OUTER_TARGETS))))?)
    }
}
