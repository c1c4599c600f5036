//! Arrays among a batch's words, and the tables that find them.

use lazygnn_graph::packed::{BlockFields, Field, Span, append};
use lazygnn_graph::{NodeId, SparseFeatures};

use crate::{Block, BlockLayout, Error, Layout};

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

    /// Each level is the start of `nodes`.
    pub(crate) fn set_levels(&mut self, nodes: Span, levels: &[usize]) {
        levels.iter().enumerate().for_each(|(level, &len)| self.set(Layout::level(level), nodes.prefix(len)));
    }

    pub fn set_block(&mut self, fields: BlockFields, block: PackedBlock) {
        self.set(fields.offsets, block.offsets);
        self.set(fields.columns, block.columns);
        self.set(fields.weights, block.weights);
    }

    pub(crate) fn block(&self, fields: BlockFields) -> PackedBlock {
        let [offsets, columns, weights] = [fields.offsets, fields.columns, fields.weights].map(|field| self.0[field.0]);
        PackedBlock { offsets, columns, weights }
    }

    pub(crate) fn set_pair(&mut self, layout: BlockLayout, [forward, transposed]: [PackedBlock; 2]) {
        self.set_block(layout.forward, forward);
        self.set_block(layout.transposed, transposed);
    }
}

#[derive(Clone, Copy, Debug)]
pub struct PackedBlock {
    offsets: Span,
    columns: Span,
    weights: Span,
}

/// Starts an array that is then written straight into `words`.
fn append_with(words: &mut Vec<u32>, write: impl FnOnce(&mut Vec<u32>)) -> Span {
    let start = append::<u32>(words, &[]).start;
    write(words);
    Span { start, len: words.len() - start }
}

pub(crate) fn pack_rows<Id: bytemuck::Pod>(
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
pub(crate) fn transpose(words: &mut Vec<u32>, block: PackedBlock, rows: usize, columns: usize) -> PackedBlock {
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

/// Appends `-block` with node ids for columns, where `nodes` are the ids of its sources.
pub(crate) fn negate(words: &mut Vec<u32>, block: PackedBlock, nodes: &[NodeId]) -> PackedBlock {
    let columns: Vec<_> = block.columns.of::<u32>(words).iter().map(|&column| nodes[column as usize]).collect();
    let weights: Vec<_> = block.weights.of::<f32>(words).iter().map(|weight| -weight).collect();
    PackedBlock { columns: append(words, &columns), weights: append(words, &weights), ..block }
}
