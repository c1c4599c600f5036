//! Adding the feature rows that the device lacks to a batch.
//!
//! They go as they are, or each target that needs any gets its whole sum from the host, whichever is fewer rows. Either
//! way the device ends with the very values that it would have with all the features.

use std::sync::Arc;

use lazygnn_compute::model::Model;
use lazygnn_compute::{Element, Epilogue, Op, Rows, Sparse};
use lazygnn_graph::packed::{BlockFields, Span, append};
use lazygnn_graph::{DenseFeatures, NodeId};
use lazygnn_sampler::{Block, Layout, Numbering, Table};

use super::{HostAggregator, HotRows, append_rows};
use crate::Result;

/// One thread's memory, used again for each sample.
pub struct Sender<'a> {
    hot: &'a HotRows,
    features: &'a DenseFeatures,
    element: Element,
    /// Whether the first layer takes each target's own row as well.
    takes_own_rows: bool,
    aggregator: HostAggregator,
    /// The cold rows that go as they are.
    sent: Numbering<NodeId>,
    for_device: Listing,
    for_host: Listing,
    host_words: Vec<u32>,
    values: Vec<f32>,
}

#[derive(Default)]
struct Listing {
    ends: Vec<u32>,
    columns: Vec<u32>,
    weights: Vec<f32>,
}

impl Listing {
    fn add_row(&mut self, entries: impl Iterator<Item = (u32, f32)>) {
        for (column, weight) in entries {
            self.columns.push(column);
            self.weights.push(weight);
        }
        self.ends.push(self.columns.len() as u32);
    }

    /// Moves the rows to `fields` of a batch.
    fn pack(&mut self, words: &mut Vec<u32>, table: &mut Table, fields: BlockFields) -> Result<()> {
        u32::try_from(self.columns.len()).map_err(|_| lazygnn_sampler::Error::BlockTooLarge)?;
        self.ends.insert(0, 0);
        table.set(fields.offsets, append(words, &self.ends));
        table.set(fields.columns, append(words, &self.columns));
        table.set(fields.weights, append(words, &self.weights));
        self.ends.clear();
        self.columns.clear();
        self.weights.clear();
        Ok(())
    }
}

/// A field that only counts rows.
fn count(len: usize) -> Span {
    Span { start: 0, len }
}

impl<'a> Sender<'a> {
    pub fn new(hot: &'a HotRows, features: &'a Arc<DenseFeatures>, model: &Model) -> Result<Self> {
        let (element, sparse, epilogue) = (model.element(), Sparse::Block(Layout::OUTER_BLOCK), Epilogue::default());
        let sum = |out, source| vec![Op::Spmm { out, sparse, source, epilogue }];
        let (for_device, for_host, host_words, values) = Default::default();
        Ok(Self {
            hot,
            features,
            element,
            takes_own_rows: model.input_store(Rows::Fixed(0)).columns > features.stride(),
            aggregator: HostAggregator::new(features, element, features.stride(), sum)?,
            sent: Numbering::new(features.rows()),
            for_device,
            for_host,
            host_words,
            values,
        })
    }

    fn place(&self, node: NodeId) -> Option<u32> {
        self.hot.place(node).or_else(|| Some(self.hot.len() as u32 + self.sent.number(node)?))
    }

    fn send(&mut self, node: NodeId) {
        if self.hot.place(node).is_none() {
            self.sent.insert_all(&[node], |_| ());
        }
    }

    /// `block` has a row for each of `targets`. It returns how many feature rows were read.
    pub fn append(
        &mut self,
        targets: &[NodeId],
        block: &Block,
        words: &mut Vec<u32>,
        table: &mut Table,
    ) -> Result<usize> {
        self.sent.truncate(0);
        if self.takes_own_rows {
            targets.iter().for_each(|&target| self.send(target));
            let places: Vec<_> = targets.iter().filter_map(|&target| self.place(target)).collect();
            table.set(Layout::OWN_ROWS, append(words, &places));
        }
        let lacks_any = |this: &Self, row| block.row(row).any(|(source, _)| this.place(source).is_none());
        let (own, sums) = (self.sent.ids().len(), (0..targets.len()).filter(|&row| lacks_any(self, row)).count());
        for (source, _) in (0..targets.len()).flat_map(|row| block.row(row)) {
            self.send(source);
            if self.sent.ids().len() > own + sums {
                self.sent.truncate(own);
                break;
            }
        }

        let (plain, mut for_device) = (self.sent.ids().len(), std::mem::take(&mut self.for_device));
        for row in 0..targets.len() {
            if lacks_any(self, row) {
                for_device.add_row([((self.hot.len() + plain + self.for_host.ends.len()) as u32, 1.0)].into_iter());
                self.for_host.add_row(block.row(row).map(|(source, weight)| (source.0, weight)));
            } else {
                for_device.add_row(block.row(row).filter_map(|(source, weight)| Some((self.place(source)?, weight))));
            }
        }
        for_device.pack(words, table, Layout::OUTER_BLOCK)?;
        self.for_device = for_device;

        let (summed, rows_read) = (self.for_host.ends.len(), plain + self.for_host.columns.len());
        let sent = append_rows(words, &[], self.element).start;
        for nodes in self.sent.ids().chunks(self.features.piece_rows()) {
            self.values.resize(nodes.len() * self.features.stride(), 0.0);
            self.features.read(nodes.iter().map(|node| node.index()), &mut self.values);
            append_rows(words, &self.values, self.element);
        }
        let mut host_table = Table::empty(0);
        self.host_words.clear();
        self.for_host.pack(&mut self.host_words, &mut host_table, Layout::OUTER_BLOCK)?;
        host_table.set(Layout::OUTER_TARGETS, count(summed));
        append_rows(words, &self.aggregator.run(&mut self.host_words, &host_table)?, self.element);
        table.set(Layout::SENT, Span { start: sent, len: words.len() - sent });
        table.set(Layout::SENT_ROWS, count(plain + summed));
        table.set(Layout::FEATURE_ROWS, count(self.hot.len() + plain + summed));
        Ok(rows_read)
    }
}
