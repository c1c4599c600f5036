//! From a run's options to a sampler's settings.

use lazygnn_sampler::{Kind, Settings, Weighting};

use super::Plan;
use crate::options::{Config, SamplerKind};
use crate::random::Stream;

/// Stands for the run's length, on which the order of a full batch must not depend: a resumed run may be longer.
const USUAL_STEPS: usize = 100;

impl Plan<'_> {
    pub(super) fn sampler_settings(&self, config: &Config, depth: usize, phase: usize) -> Settings {
        let size = config.recycling.size;
        // A shallower phase of `layerwise` has only the layers nearest the features, which are the outer hops.
        let fanout = config.fanout.as_ref().map_or_else(Vec::new, |fanout| fanout.0[config.layers - depth..].to_vec());
        let layer_size = (config.layer_size.unwrap_or(0) * size).div_ceil(config.batch_size);
        let (graph, mut train) = (&self.data.train_graph, self.data.split.train.clone());
        if config.sampler == SamplerKind::Full
            && graph.gains_from_locality(USUAL_STEPS * graph.entries(), config.hidden)
        {
            graph.locality().sort(&mut train);
        }
        Settings {
            kind: match config.sampler {
                SamplerKind::Full => Kind::Full,
                SamplerKind::Neighbor => Kind::Neighbor { fanout },
                SamplerKind::Labor => Kind::Labor { fanout },
                SamplerKind::Vrgcn => Kind::Vrgcn { fanout },
                SamplerKind::Ladies => Kind::Ladies { layer_size },
                SamplerKind::Fastgcn => Kind::FastGcn { layer_size },
                SamplerKind::Induced => Kind::Induced,
                SamplerKind::SaintNode => Kind::SaintNode,
                SamplerKind::SaintEdge => Kind::SaintEdge,
                SamplerKind::SaintWalk => Kind::SaintWalk { length: config.walk_length.unwrap_or(1) },
                SamplerKind::Cluster => Kind::Cluster { parts: self.parts.clone() },
            },
            weighting: if config.unbiased { Weighting::Unbiased } else { Weighting::Rescaled },
            depth,
            size,
            key: Stream::Samples.key(config.seed).with(phase as u64),
            train,
            inductive: self.data.inductive,
        }
    }
}
