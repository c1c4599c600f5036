//! Planning the steps that recycle a sample, and laying them out as one run of words.
//!
//! Each step gets its own rows and blocks, cut down to what its seeds depend on, so a recycled step does no more work
//! than a fresh batch of the same size would.

use std::ops::Range;

use lazygnn_graph::packed::{Span, append};
use lazygnn_graph::{Labels, NodeId, SparseFeatures, padded};

use crate::numbering::Numbering;
use crate::table::{PackedBlock, negate, pack_rows, transpose};
use crate::{Block, Error, Layout, LocalId, OuterHop, Sample, Table, pack_features};

/// How a sample's seeds are shared among steps.
#[derive(Clone, Copy, Debug)]
pub struct Grouping {
    /// S
    pub sample_size: usize,
    /// B
    pub batch_size: usize,
}

impl Grouping {
    pub fn groups(self) -> usize {
        self.sample_size.div_ceil(self.batch_size)
    }

    /// The seeds of `group`, if a sample has `seeds` for every `sample_size`. When B does not divide S, the last group
    /// overlaps the one before.
    pub fn seeds(self, group: usize, seeds: usize) -> Range<usize> {
        let size = (seeds * self.batch_size).div_ceil(self.sample_size).min(seeds);
        let start = (group * self.batch_size * seeds / self.sample_size).min(seeds - size);
        start..start + size
    }
}

/// One thread's memory for packing, used again for each sample.
pub struct Packer {
    numbering: Numbering<LocalId>,
    block: Block,
    nodes: Vec<NodeId>,
}

impl Default for Packer {
    fn default() -> Self {
        Self { numbering: Numbering::new(0), block: Block::default(), nodes: Vec::new() }
    }
}

impl Packer {
    /// Starts a batch with what all its steps share. The table has no hops yet.
    pub fn begin(&self, sample: &Sample, words: &mut Vec<u32>) -> Table {
        let (mut table, ids) = (Table::empty(0), append(words, sample.nodes(sample.depth() - 1)));
        table.set(Layout::OUTER_TARGETS, ids);
        table.set(Layout::SEEDS, ids.prefix(sample.nodes(0).len()));
        table
    }

    /// Adds the outermost hop, if the sample lists it.
    pub fn outer_block(&self, sample: &Sample, table: &mut Table, words: &mut Vec<u32>) -> Result<(), Error> {
        if sample.outer_hop() == OuterHop::Listed {
            let (block, rows) = (sample.block(sample.depth() - 1), table.len_of(Layout::OUTER_TARGETS));
            table.set_block(Layout::OUTER_BLOCK, pack_rows(words, block, rows, &block.sources)?);
        }
        Ok(())
    }

    /// Adds a step that takes `seeds` through the sample's `hops`. With sparse features, those end at the outermost.
    pub fn step(&mut self, step: Step<'_>, shared: &Table, words: &mut Vec<u32>) -> Result<Table, Error> {
        let Step { sample, ref seeds, ref hops, labels, loss_share, features, history } = step;
        let mut table = shared.clone();
        table.0.resize(Layout::fields(hops.len()), Span::default());
        let levels = match seeds {
            None => self.whole(sample, hops.len(), &mut table, words)?,
            Some(seeds) => self.part(sample, seeds.clone(), hops.clone(), &mut table, words)?,
        };

        let seeds = seeds.clone().unwrap_or(0..levels[0]);
        let label_words: Vec<u32> =
            sample.nodes(0)[seeds.clone()].iter().flat_map(|&seed| labels.words(seed)).copied().collect();
        table.set(Layout::LABELS, append(words, &label_words));
        let weights = &sample.loss_weights()[seeds];
        let total: f64 = weights.iter().copied().map(f64::from).sum();
        let weights: Vec<f32> = weights.iter().map(|&weight| (loss_share * f64::from(weight) / total) as f32).collect();
        table.set(Layout::LOSS_WEIGHTS, append(words, &weights));

        if let Some((features, with_targets)) = features {
            let rows = pack_features(words, features, &self.nodes)?;
            let by_feature = |words: &mut Vec<u32>, nodes| transpose(words, rows, nodes, padded(features.width));
            let sources = [rows, by_feature(words, self.nodes.len())];
            table.set_pair(Layout::SOURCE_FEATURES, sources);
            if with_targets {
                let targets = levels[levels.len() - 2];
                let pair = if targets == self.nodes.len() { sources } else { [rows, by_feature(words, targets)] };
                table.set_pair(Layout::TARGET_FEATURES, pair);
            }
        }
        if history {
            table.set(Layout::NODES, append(words, &self.nodes));
            for hop in 0..hops.len().min(sample.depth() - 1) {
                let negated = negate(words, table.block(Layout::block(hop).forward), &self.nodes);
                table.set_block(Layout::negated(hop), negated);
            }
        }
        Ok(table)
    }

    /// Adds what a forward pass through the sample's first `hops` needs. If that reads its rows from the whole graph,
    /// which then has `graph_nodes`, it needs [`Layout::POSITIONS`] in place of blocks.
    pub fn forward_pass(
        &self,
        sample: &Sample,
        (hops, graph_nodes): (usize, Option<usize>),
        features: Option<&SparseFeatures>,
        shared: &Table,
        words: &mut Vec<u32>,
    ) -> Result<Table, Error> {
        let mut table = shared.clone();
        table.0.resize(Layout::fields(hops), Span::default());
        let levels: Vec<_> = (0..=hops).map(|level| sample.nodes(level).len()).collect();
        table.set_levels(append(words, sample.nodes(hops)), &levels);
        if let Some(graph_nodes) = graph_nodes {
            table.set(Layout::POSITIONS, append(words, &crate::positions(sample.nodes(hops), graph_nodes)));
        }
        let first_listed = if graph_nodes.is_some() { sample.depth() - 1 } else { 0 };
        for (hop, &rows) in levels.iter().enumerate().take(hops).skip(first_listed) {
            let block = sample.block(hop);
            table.set_block(Layout::block(hop).forward, pack_rows(words, block, rows, &block.columns)?);
        }
        if let Some(features) = features {
            let rows = pack_features(words, features, sample.nodes(hops))?;
            table.set_block(Layout::SOURCE_FEATURES.forward, rows);
            table.set_block(Layout::TARGET_FEATURES.forward, rows);
        }
        Ok(table)
    }

    /// The first `hops` of the sample as they are. Returns the levels' sizes, and leaves the last level in `self.nodes`.
    fn whole(
        &mut self,
        sample: &Sample,
        hops: usize,
        table: &mut Table,
        words: &mut Vec<u32>,
    ) -> Result<Vec<usize>, Error> {
        let levels: Vec<_> = (0..=hops).map(|level| sample.nodes(level).len()).collect();
        self.nodes.clear();
        self.nodes.extend(sample.nodes(hops));
        table.set_levels(append(words, &self.nodes), &levels);
        // From the outside in: where hops share a block, the inner ones take its first rows.
        let mut outer: Option<(&Block, [PackedBlock; 2])> = None;
        for hop in (0..hops).rev() {
            let block = sample.block(hop);
            let shared = outer.filter(|&(other, _)| std::ptr::eq(other, block)).map(|(_, pair)| pair);
            let pair = match shared {
                Some(pair) if levels[hop] == levels[hop + 2] => pair,
                _ => {
                    let rows = shared
                        .map_or_else(|| pack_rows(words, block, levels[hop], &block.columns), |pair| Ok(pair[0]))?;
                    [rows, transpose(words, rows, levels[hop], levels[hop + 1])]
                }
            };
            table.set_pair(Layout::block(hop), pair);
            outer = Some((block, pair));
        }
        Ok(levels)
    }

    /// As [`Self::whole`], for the rows that `seeds` depend on, numbered afresh.
    fn part(
        &mut self,
        sample: &Sample,
        seeds: Range<usize>,
        hops: Range<usize>,
        table: &mut Table,
        words: &mut Vec<u32>,
    ) -> Result<Vec<usize>, Error> {
        let Self { numbering, block: part, nodes } = self;
        let all_nodes = sample.nodes(hops.end);
        numbering.reset(all_nodes.len());
        seeds.for_each(|seed| numbering.insert_all(&[LocalId(seed as u32)], |_| ()));
        let mut levels = vec![numbering.ids().len()];
        for (index, hop) in hops.enumerate() {
            let block = sample.block(hop);
            part.clear();
            for row in 0..levels[index] {
                let entries = block.row_range(numbering.ids()[row].0 as usize);
                numbering.insert_all(&block.columns[entries.clone()], |number| part.columns.push(LocalId(number)));
                part.weights.extend(&block.weights[entries]);
                part.ends.push(part.weights.len());
            }
            levels.push(numbering.ids().len());
            let rows = pack_rows(words, part, levels[index], &part.columns)?;
            table.set_pair(Layout::block(index), [rows, transpose(words, rows, levels[index], levels[index + 1])]);
        }
        nodes.clear();
        nodes.extend(numbering.ids().iter().map(|id| all_nodes[id.0 as usize]));
        table.set_levels(append(words, numbering.ids()), &levels);
        Ok(levels)
    }
}

/// What one step takes from a sample.
pub struct Step<'a> {
    pub sample: &'a Sample,
    /// `None` takes the sample as it is, and then `hops` start at the seeds.
    pub seeds: Option<Range<usize>>,
    pub hops: Range<usize>,
    pub labels: &'a Labels,
    /// What the loss weights sum to: 1, unless several batches make one step.
    pub loss_share: f64,
    /// Sparse features, and whether the targets need theirs apart from the sources'.
    pub features: Option<(&'a SparseFeatures, bool)>,
    /// Whether to add what VR-GCN needs: [`Layout::NODES`] and [`Layout::negated`].
    pub history: bool,
}
