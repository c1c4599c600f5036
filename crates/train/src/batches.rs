//! A sampler thread's job: one sample, with every step that will recycle it, as words ready to send.

use std::sync::Arc;

use lazygnn_compute::Sparse;
use lazygnn_compute::model::{Architecture, LayerKind};
use lazygnn_graph::{Key, Operator};
use lazygnn_sampler::{Grouping, Layout, OuterHop, Packer, Sampler, Step, Table, Workspace};

use crate::Result;
use crate::cost::Machine;
use crate::data::{Data, FeatureRows};
use crate::host_features::HostAggregator;

/// How batches are made. It is the same for every thread.
pub struct Recipe {
    pub sampler: Sampler,
    pub operator: Arc<Operator>,
    pub architecture: Architecture,
    pub grouping: Grouping,
    pub outer_hop: OuterHop,
    pub aggregates_on_host: bool,
    /// Whether every sample is the same one.
    pub is_fixed: bool,
}

/// What the compute stage needs to know of a batch's words.
#[derive(Clone, Debug)]
pub struct Contents {
    /// The steps take these in turn.
    pub groups: Vec<Table>,
    pub outer_key: Key,
    /// An estimate of the time that one thread takes to draw it.
    pub sampling_seconds: f64,
}

pub struct BatchMaker<'a> {
    recipe: &'a Recipe,
    data: &'a Data,
    workspace: Workspace,
    packer: Packer,
    host: Option<HostAggregator>,
    pub words: Vec<u32>,
}

impl Recipe {
    /// The outermost hop's rows, for the nodes of [`Layout::OUTER_TARGETS`].
    pub fn outer_rows(&self) -> Sparse {
        let OuterHop::Deferred { fanout } = self.outer_hop else { return Sparse::Block(Layout::OUTER_BLOCK) };
        Sparse::Graph {
            operator: self.operator.clone(),
            targets: Layout::OUTER_TARGETS.into(),
            positions: None,
            fanout,
        }
    }

    /// How many hops a step goes through. The first layer's aggregation is shared by all steps, if it can be.
    pub fn step_hops(&self) -> usize {
        self.architecture.depth - usize::from(self.outer_hop != OuterHop::Numbered)
    }

    pub fn maker<'a>(&'a self, data: &'a Data) -> BatchMaker<'a> {
        BatchMaker {
            recipe: self,
            data,
            workspace: self.sampler.workspace(),
            packer: Packer::default(),
            host: None,
            words: Vec::new(),
        }
    }
}

impl BatchMaker<'_> {
    /// Leaves sample number `index`, planned for up to `steps` steps, in `self.words`.
    pub fn make(&mut self, index: u64, steps: u64) -> Result<Contents> {
        let Self { recipe, data, workspace, packer, host, words } = self;
        let grouping = recipe.grouping;
        let groups = grouping.groups().min(steps.try_into().unwrap_or(usize::MAX));
        let sample = recipe.sampler.draw(index, groups * grouping.batch_size, recipe.outer_hop, workspace);
        let (mut shared, mut sampling_seconds) = (packer.begin(sample, words)?, sample.effort());
        if let FeatureRows::Dense(features) = &data.features
            && recipe.aggregates_on_host
        {
            let host = match host {
                Some(host) => host,
                None => host.insert(HostAggregator::new(recipe.architecture, features, recipe.outer_rows())?),
            };
            host.append(words, &mut shared, sample.outer_key())?;
            sampling_seconds += Machine::CORE.seconds(host.work(words, &shared));
        }
        let step = |group| Step {
            sample,
            seeds: (grouping.groups() > 1).then(|| grouping.seeds(group, sample.seeds_drawn())),
            hops: 0..recipe.step_hops(),
            labels: &data.labels,
            features: data.features.sparse().map(|sparse| (sparse, recipe.architecture.kind == LayerKind::Sage)),
        };
        let groups =
            (0..groups).map(|group| packer.step(step(group), &shared, words)).collect::<std::result::Result<_, _>>()?;
        Ok(Contents { groups, outer_key: sample.outer_key(), sampling_seconds })
    }
}
