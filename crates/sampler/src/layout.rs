//! Which field of a step's table holds what.

use lazygnn_graph::packed::{BlockFields, Field, MAX_FIELDS};

/// A block and its transpose.
#[derive(Clone, Copy, Debug)]
pub struct BlockLayout {
    pub forward: BlockFields,
    pub transposed: BlockFields,
}

impl BlockLayout {
    const FIELDS: usize = 2 * BlockFields::FIELDS;

    const fn starting_at(first: usize) -> Self {
        Self {
            forward: BlockFields::starting_at(first),
            transposed: BlockFields::starting_at(first + BlockFields::FIELDS),
        }
    }
}

pub struct Layout;

impl Layout {
    /// The node ids of the outermost hop's targets, for the whole sample.
    pub const OUTER_TARGETS: Field = Field(0);
    /// The outermost hop with node ids for columns, if it is listed.
    pub const OUTER_BLOCK: BlockFields = BlockFields::starting_at(1);
    /// Feature rows from the host, as they are or aggregated.
    pub const SENT: Field = Field(4);
    pub const LABELS: Field = Field(5);
    /// They sum to one over all the batches of a step.
    pub const LOSS_WEIGHTS: Field = Field(6);
    /// The node ids of the step's last level.
    pub const NODES: Field = Field(7);
    /// For each of the graph's nodes, its place in the levels.
    pub const POSITIONS: Field = Field(8);
    /// The node ids of the whole sample's seeds.
    pub const SEEDS: Field = Field(9);
    /// Sparse feature rows of the step's last level, and of the one before.
    pub const SOURCE_FEATURES: BlockLayout = BlockLayout::starting_at(10);
    pub const TARGET_FEATURES: BlockLayout = BlockLayout::starting_at(10 + BlockLayout::FIELDS);
    /// Dense features have no use for those, and features on the host take their places. The first two only count rows:
    /// those that were sent, and those with the hot ones. The third has each outer target's place among the latter.
    pub const SENT_ROWS: Field = Field(10);
    pub const FEATURE_ROWS: Field = Field(11);
    pub const OWN_ROWS: Field = Field(12);
    pub const MAX_HOPS: usize = (MAX_FIELDS - Self::FIRST_LEVEL - 1) / Self::HOP_FIELDS;

    const FIRST_LEVEL: usize = 10 + 2 * BlockLayout::FIELDS;
    const HOP_FIELDS: usize = 3 + BlockLayout::FIELDS;

    /// A word for each of the step's nodes at `level`. If the step takes only part of the sample, it is the node's
    /// number in the sample.
    pub const fn level(level: usize) -> Field {
        Field(Self::FIRST_LEVEL + level * Self::HOP_FIELDS)
    }

    /// From level `hop + 1` to level `hop`.
    pub const fn block(hop: usize) -> BlockLayout {
        BlockLayout::starting_at(Self::level(hop).0 + 1)
    }

    /// Minus the block of `hop`, with node ids for columns.
    pub const fn negated(hop: usize) -> BlockFields {
        let first = Self::level(hop).0 + 1 + BlockLayout::FIELDS;
        BlockFields { offsets: Self::block(hop).forward.offsets, columns: Field(first), weights: Field(first + 1) }
    }

    pub const fn fields(hops: usize) -> usize {
        Self::level(hops).0 + 1
    }
}
