//! A sampler thread's job: one sample, with every step that will recycle it, as words ready to send.

use std::ops::Range;
use std::sync::Arc;

use lazygnn_compute::cpu::stage_bytes;
use lazygnn_compute::model::{LayerKind, Model};
use lazygnn_compute::{Sparse, Work};
use lazygnn_graph::packed::Field;
use lazygnn_graph::{Key, NodeId, Operator, memory};
use lazygnn_sampler::{Grouping, Layout, Order, OuterHop, Packer, Sampler, Step, Table, Workspace};

use crate::Result;
use crate::cost::Machine;
use crate::data::{Data, FeatureRows};
use crate::host_features::{HotRows, Sender};
use crate::schedule::Schedule;

/// One batch may read ahead this fraction of the memory limit.
const READ_AHEAD_SHARE: usize = 32;

/// How batches are made. It is the same for every thread.
pub struct Recipe {
    pub sampler: Sampler,
    pub operator: Arc<Operator>,
    pub model: Model,
    pub schedule: Schedule,
    pub grouping: Grouping,
    pub outer_hop: OuterHop,
    /// The rows that a GPU holds, if the features are on the host.
    pub hot: Option<Arc<HotRows>>,
    /// How many batches make a step, and which of them this rank draws.
    pub accumulate: usize,
    pub own_batches: Range<usize>,
    /// Whether the steps are VR-GCN's.
    pub keeps_history: bool,
}

/// What the compute stage needs to know of a batch's words.
#[derive(Clone, Debug)]
pub struct Contents {
    /// For the work on the sample as a whole: the first aggregation, and the refreshes of greedy training.
    pub whole: Table,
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
    sender: Option<Sender<'a>>,
    /// The rows that a batch will read from disk.
    upcoming: Vec<NodeId>,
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

    /// Whole rows of the training graph, for the nodes in `targets`.
    pub fn exact_rows(&self, targets: Field, positions: Option<Field>) -> Sparse {
        Sparse::Graph { operator: self.operator.clone(), targets: targets.into(), positions, fanout: None }
    }

    /// The hops whose sources are numbered. The outermost is among them only if its features cannot be aggregated
    /// once for all steps.
    pub fn numbered_hops(&self) -> usize {
        self.model.architecture().depth - usize::from(self.outer_hop != OuterHop::Numbered)
    }

    /// The hops that a step goes through. Greedy steps start from their stores.
    pub fn step_hops(&self) -> Range<usize> {
        match (self.model.architecture().classifiers, self.outer_hop) {
            (false, _) => 0..self.numbered_hops(),
            (true, OuterHop::Numbered) => self.model.architecture().depth - 1..self.model.architecture().depth,
            (true, _) => 0..0,
        }
    }

    pub fn maker<'a>(&'a self, data: &'a Data) -> BatchMaker<'a> {
        let (workspace, packer) = (self.sampler.workspace(), Packer::default());
        BatchMaker { recipe: self, data, workspace, packer, sender: None, upcoming: Vec::new(), words: Vec::new() }
    }
}

impl BatchMaker<'_> {
    /// Leaves this rank's batches for sample number `index` in `self.words`.
    pub fn make(&mut self, index: u64) -> Result<Vec<Contents>> {
        let Recipe { schedule, grouping, accumulate, own_batches, .. } = self.recipe;
        let (seeds, groups) = schedule.seeds_of(index, grouping.groups());
        self.words.clear();
        let make = |batch: usize| {
            let [seeds, neighbours] = [seeds, index].map(|number| number * *accumulate as u64 + batch as u64);
            self.make_groups(seeds, neighbours, groups.clone())
        };
        own_batches.clone().map(make).collect()
    }

    /// One batch, as large as any of the schedule's.
    pub fn make_largest(&mut self) -> Result<Contents> {
        let Recipe { schedule, grouping, .. } = self.recipe;
        let most_steps = schedule.recycling.cap.saturating_mul(schedule.unit);
        self.make_groups(0, 0, 0..most_steps.min(grouping.groups() as u64) as usize)
    }

    /// What it takes apart from its words, going by the last batch. Summed feature rows pass through two buffers.
    pub fn bytes(&self) -> usize {
        let stage = self.data.features.to_be_read().map_or(0, |_| stage_bytes());
        self.workspace.bytes()
            + self.sender.as_ref().map_or(0, |_| 4 * self.data.graph.nodes() + 16 * self.words.len() + stage)
    }

    fn make_groups(&mut self, seeds: u64, neighbours: u64, groups: Range<usize>) -> Result<Contents> {
        let Self { recipe, data, workspace, packer, sender, upcoming, words } = self;
        let (grouping, outer_hop, architecture) = (recipe.grouping, recipe.outer_hop, recipe.model.architecture());
        let order = Order { seeds, neighbours, used_seeds: groups.end * grouping.batch_size, outer_hop };
        let sample = recipe.sampler.draw(order, workspace);
        let (mut whole, mut sampling_seconds) = (packer.begin(sample, words), sample.effort());
        let (targets, outer) = (sample.nodes(sample.depth() - 1), sample.block(sample.depth() - 1));
        if let (Some(hot), FeatureRows::Dense(features)) = (&recipe.hot, &data.features) {
            let sender = match sender {
                Some(sender) => sender,
                None => sender.insert(Sender::new(hot, features, &recipe.model)?),
            };
            let rows_read = sender.append(targets, outer, words, &mut whole)?;
            let [bytes, far_bytes] =
                [4 * features.stride(), features.disk_row_bytes().unwrap_or(0)].map(|each| (rows_read * each) as f64);
            sampling_seconds += Machine::CORE.seconds(Work { bytes, far_bytes, ..Work::default() });
        } else {
            packer.outer_block(sample, &mut whole, words)?;
            // The disk fetches these while earlier batches are computed, if the system's cache can hold them so long.
            if let Some(features) = data.features.to_be_read().filter(|_| outer_hop == OuterHop::Listed)
                && features
                    .disk_row_bytes()
                    .is_some_and(|bytes| bytes * outer.sources().len() < memory::limit() / READ_AHEAD_SHARE)
            {
                upcoming.clear();
                upcoming.extend(targets.iter().chain(outer.sources()));
                upcoming.sort_unstable();
                upcoming.dedup();
                features.read_ahead(upcoming.iter().map(|node| node.index()));
            }
        }
        let (hops, sparse) = (recipe.step_hops(), data.features.sparse());
        let step = |group| Step {
            sample,
            seeds: (grouping.groups() > 1 || hops.start > 0).then(|| grouping.seeds(group, sample.seeds_drawn())),
            hops: hops.clone(),
            labels: &data.labels,
            loss_share: (recipe.accumulate as f64).recip(),
            features: sparse.map(|sparse| (sparse, architecture.kind == LayerKind::Sage)),
            history: recipe.keeps_history,
        };
        let groups =
            groups.map(|group| packer.step(step(group), &whole, words)).collect::<std::result::Result<_, _>>()?;
        if architecture.classifiers {
            let from_graph = recipe.schedule.is_fixed.then(|| recipe.operator.graph.nodes());
            whole = packer.forward_pass(sample, (recipe.numbered_hops(), from_graph), sparse, &whole, words)?;
        }
        Ok(Contents { whole, groups, outer_key: sample.outer_key(), sampling_seconds })
    }
}
