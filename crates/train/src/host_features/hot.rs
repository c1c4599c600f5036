//! The feature rows that stay on the device.

use std::cmp::Reverse;

use lazygnn_compute::model::Model;
use lazygnn_compute::{Backend, Element, Matrix, Op, Rows, Sparse};
use lazygnn_graph::{DenseFeatures, NodeId};
use lazygnn_sampler::Layout;

use crate::Result;
use crate::data::Data;

const COLD: u32 = u32::MAX;

/// One buffer holds the hot rows, and after them those that came with the batch at hand.
pub struct HotRows {
    /// Ascending.
    nodes: Vec<NodeId>,
    /// Each node's row, or `COLD`. Empty if all are.
    places: Vec<u32>,
    buffer: Matrix,
}

impl HotRows {
    /// The `count` nodes that send to the most others in training, since every sampler meets those most often.
    pub fn new(data: &Data, features: &DenseFeatures, element: Element, count: usize) -> Self {
        let (graph, mut nodes, mut places) = (&data.train_graph, Vec::new(), Vec::new());
        if count > 0 {
            let mut sends: Vec<_> =
                graph.node_ids().map(|node| if data.directed { 0 } else { graph.degree(node) as u32 }).collect();
            for node in graph.node_ids().filter(|_| data.directed) {
                graph.neighbours(node).iter().for_each(|source| sends[source.index()] += 1);
            }
            nodes.extend(graph.node_ids());
            if count < nodes.len() {
                nodes.select_nth_unstable_by_key(count, |&node| (Reverse(sends[node.index()]), node));
                nodes.truncate(count);
                nodes.sort_unstable();
            }
            places = vec![COLD; graph.nodes()];
            nodes.iter().zip(0..).for_each(|(node, place)| places[node.index()] = place);
        }
        Self { nodes, places, buffer: Matrix::new(element, Rows::Of(Layout::FEATURE_ROWS), features.stride()) }
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn row_bytes(&self) -> usize {
        self.buffer.columns * self.buffer.element().bytes()
    }

    pub fn place(&self, node: NodeId) -> Option<u32> {
        self.places.get(node.index()).copied().filter(|&place| place != COLD)
    }

    /// Fills `store`, the first layer's aggregated input, from what a [`super::Sender`] has put in the batch.
    pub fn aggregate(&self, model: &Model, store: Matrix) -> Vec<Op> {
        let out = self.buffer.row_range(self.len(), 0).with_rows(Rows::Of(Layout::SENT_ROWS));
        let sums = model.aggregate_features(store, self.buffer, Layout::OWN_ROWS, Sparse::Block(Layout::OUTER_BLOCK));
        [vec![Op::Load { out, values: Layout::SENT }], sums].concat()
    }

    /// Once the operations of [`Self::aggregate`] are loaded.
    pub fn upload(&self, backend: &mut impl Backend, features: &DenseFeatures) -> Result<()> {
        let (mut values, mut start) = (Vec::new(), 0);
        for nodes in self.nodes.chunks(8 * features.piece_rows()) {
            values.resize(nodes.len() * features.stride(), 0.0);
            features.read(nodes.iter().map(|node| node.index()), &mut values);
            backend.write_part(self.buffer.buffer, start, &values)?;
            start += values.len();
        }
        Ok(())
    }
}
