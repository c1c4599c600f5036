//! Data that is ready to train on, and can serve one run after another.

use lazygnn_graph::Dataset;

use crate::data::{Data, FeatureRows};
use crate::options::{HardwareOptions, SplitChoice};
use crate::{Options, Result};

/// A data set that has been split and scaled.
pub struct Prepared(pub(crate) Data);

impl Prepared {
    pub fn new(dataset: Dataset, options: &Options) -> Result<Self> {
        Data::new(dataset, options).map(Self)
    }

    /// Whether this, made with `own` options, is what `other` options would make of the same files.
    pub fn serves(&self, own: &Options, other: &Options) -> bool {
        let is_random = matches!(self.0.split_choice, SplitChoice::Shares(_));
        let relevant = |options: &Options| {
            let Options { split, inductive, scale_features, feature_layout, seed, .. } = *options;
            let HardwareOptions { host_memory, .. } = options.hardware;
            (
                options.source.clone(),
                split,
                inductive,
                scale_features,
                feature_layout,
                host_memory,
                is_random.then_some(seed.unwrap_or(0)),
            )
        };
        relevant(own) == relevant(other)
    }

    /// The memory that it holds.
    pub fn bytes(&self) -> usize {
        self.0.bytes()
    }
}

impl Data {
    pub(crate) fn bytes(&self) -> usize {
        let Data { graph, train_graph, features, labels, ids, inductive, .. } = self;
        let features = match features {
            FeatureRows::Dense(dense) => dense.resident_bytes(),
            FeatureRows::Sparse(sparse) => 8 * (sparse.values.len() + sparse.offsets.len()),
        };
        let ids = ids.as_ref().map_or(0, |ids| size_of_val(ids.parts().0) + ids.parts().1.len());
        features
            + labels.bytes()
            + ids
            + graph.resident_bytes()
            + if *inductive { train_graph.resident_bytes() } else { 0 }
    }
}
