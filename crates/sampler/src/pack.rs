//! Planning the steps that recycle a sample, and laying them out as one run of words.
//!
//! Each step gets its own rows and blocks, cut down to what its seeds depend on, so a recycled step does no more work
//! than a fresh batch of the same size would.

use std::ops::Range;

use lazygnn_graph::packed::{BlockFields, Field, Span, append};
use lazygnn_graph::{Labels, NodeId, SparseFeatures, padded};

use crate::numbering::Numbering;
use crate::{Block, BlockLayout, Error, Layout, LocalId, OuterHop, Sample};

/// Where one step's arrays lie among a batch's words. See [`Layout`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table(pub Vec<Span>);

impl Table {
    pub fn empty(hops: usize) -> Self {
        Self(vec![Span::default(); Layout::fields(hops)])
    }

    pub fn len_of(&self, field: Field) -> usize {
        self.0[field.0].len
    }

    pub fn set(&mut self, field: Field, span: Span) {
        self.0[field.0] = span;
    }

    pub fn set_block(&mut self, fields: BlockFields, block: PackedBlock) {
        self.set(fields.offsets, block.offsets);
        self.set(fields.columns, block.columns);
        self.set(fields.weights, block.weights);
    }

    fn set_pair(&mut self, layout: BlockLayout, [forward, transposed]: [PackedBlock; 2]) {
        self.set_block(layout.forward, forward);
        self.set_block(layout.transposed, transposed);
    }
}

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

#[derive(Clone, Copy, Debug)]
pub struct PackedBlock {
    offsets: Span,
    columns: Span,
    weights: Span,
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
    pub fn begin(&mut self, sample: &Sample, words: &mut Vec<u32>) -> Result<Table, Error> {
        words.clear();
        let (mut table, outer) = (Table::empty(0), sample.depth() - 1);
        let targets = sample.nodes(outer);
        table.set(Layout::OUTER_TARGETS, append(words, targets));
        if sample.outer_hop() == OuterHop::Listed {
            let block = sample.block(outer);
            table.set_block(Layout::OUTER_BLOCK, pack_rows(words, block, targets.len(), &block.sources)?);
        }
        Ok(table)
    }

    /// Adds a step that takes `seeds` through the sample's `hops`. With sparse features, those end at the outermost.
    pub fn step(&mut self, step: Step<'_>, shared: &Table, words: &mut Vec<u32>) -> Result<Table, Error> {
        let Step { sample, ref seeds, ref hops, labels, features } = step;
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
        let weights: Vec<f32> = weights.iter().map(|&weight| (f64::from(weight) / total) as f32).collect();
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
        set_levels(table, append(words, &self.nodes), &levels);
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
        set_levels(table, append(words, numbering.ids()), &levels);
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
    /// Sparse features, and whether the targets need theirs apart from the sources'.
    pub features: Option<(&'a SparseFeatures, bool)>,
}

fn set_levels(table: &mut Table, nodes: Span, levels: &[usize]) {
    levels.iter().enumerate().for_each(|(level, &len)| table.set(Layout::level(level), nodes.prefix(len)));
}

/// Starts an array that is then written straight into `words`.
fn append_with(words: &mut Vec<u32>, write: impl FnOnce(&mut Vec<u32>)) -> Span {
    let start = append::<u32>(words, &[]).start;
    write(words);
    Span { start, len: words.len() - start }
}

fn pack_rows<Id: bytemuck::Pod>(
    words: &mut Vec<u32>,
    block: &Block,
    rows: usize,
    columns: &[Id],
) -> Result<PackedBlock, Error> {
    let entries = block.entries(rows);
    u32::try_from(entries).map_err(|_| Error::BlockTooLarge)?;
    let offsets =
        append_with(words, |words| words.extend([0].iter().chain(&block.ends[..rows]).map(|&end| end as u32)));
    Ok(PackedBlock {
        offsets,
        columns: append(words, &columns[..entries]),
        weights: append(words, &block.weights[..entries]),
    })
}

/// The feature rows of `nodes`, as a block whose columns are features.
pub fn pack_features(words: &mut Vec<u32>, features: &SparseFeatures, nodes: &[NodeId]) -> Result<PackedBlock, Error> {
    let mut end = 0;
    let offsets = append_with(words, |words| {
        words.push(0);
        for &node in nodes {
            end += features.row(node).0.len();
            words.push(end as u32);
        }
    });
    u32::try_from(end).map_err(|_| Error::BlockTooLarge)?;
    let columns = append_with(words, |words| nodes.iter().for_each(|&node| words.extend(features.row(node).0)));
    let values = |node: NodeId| bytemuck::cast_slice::<f32, u32>(features.row(node).1);
    let weights = append_with(words, |words| nodes.iter().for_each(|&node| words.extend(values(node))));
    Ok(PackedBlock { offsets, columns, weights })
}

/// Appends the transpose of the first `rows` of `block`, by a counting sort.
fn transpose(words: &mut Vec<u32>, block: PackedBlock, rows: usize, columns: usize) -> PackedBlock {
    let entries = block.offsets.of::<u32>(words)[rows] as usize;
    let mut zeros = |len: usize| append_with(words, |words| words.resize(words.len() + len, 0));
    let out = PackedBlock { offsets: zeros(columns + 1), columns: zeros(entries), weights: zeros(entries) };
    let (old, new) = words.split_at_mut(out.offsets.start);
    let (ends, new) = new.split_at_mut(out.columns.start - out.offsets.start);
    let (new_columns, new_weights) = new.split_at_mut(out.weights.start - out.columns.start);
    let [offsets, old_columns, old_weights] =
        [block.offsets, block.columns, block.weights].map(|span| span.of::<u32>(old));

    // Each new row's cursor starts at its first place and ends as its end, one word after where its offset belongs.
    let cursors = &mut ends[1..=columns];
    old_columns[..entries].iter().for_each(|&column| cursors[column as usize] += 1);
    let mut start = 0;
    cursors.iter_mut().for_each(|cursor| (*cursor, start) = (start, start + *cursor));
    for row in 0..rows {
        for entry in offsets[row] as usize..offsets[row + 1] as usize {
            let cursor = &mut cursors[old_columns[entry] as usize];
            (new_columns[*cursor as usize], new_weights[*cursor as usize]) = (row as u32, old_weights[entry]);
            *cursor += 1;
        }
    }
    out
}
