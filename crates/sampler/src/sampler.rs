//! What all samplers share: seeds first, then one hop after another, outward.

use std::sync::Arc;

use lazygnn_graph::{Key, NodeId, Operator, Pages};

use crate::layerwise::{FastGcn, Ladies};
use crate::nodewise::{Full, Labor, Neighbor};
use crate::numbering::{NodeSet, Numbering};
use crate::seeds::Epochs;
use crate::subgraph::Subgraph;
use crate::{Block, LocalId, Weighting};

const SECONDS_A_ROW: f64 = 40e-9;
const SECONDS_AN_ENTRY: f64 = 8e-9;

#[derive(Clone, Debug)]
pub enum Kind {
    Full,
    /// Fan-outs go from the seeds outward.
    Neighbor {
        fanout: Vec<usize>,
    },
    Labor {
        fanout: Vec<usize>,
    },
    /// As `Neighbor`, except that the outermost hop is exact: features are their own history.
    Vrgcn {
        fanout: Vec<usize>,
    },
    /// `layer_size` is for the whole sample.
    Ladies {
        layer_size: usize,
    },
    FastGcn {
        layer_size: usize,
    },
    Induced,
    SaintNode,
    SaintEdge,
    SaintWalk {
        length: usize,
    },
    /// Unions of these parts of the graph.
    Cluster {
        parts: Arc<Vec<Vec<NodeId>>>,
    },
}

/// The form in which a sample holds its outermost hop, which has most of the edges.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OuterHop {
    /// Like the other hops, with its sources numbered.
    Numbered,
    /// With node ids for columns.
    Listed,
    /// Not at all. The back end reads the rows from the graph, and draws from them under [`Sample::outer_key`].
    Deferred { fanout: Option<usize> },
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub kind: Kind,
    pub weighting: Weighting,
    pub depth: usize,
    /// S: the seeds of a sample, or the nodes of a subgraph.
    pub size: usize,
    pub key: Key,
    /// The training nodes.
    pub train: Vec<NodeId>,
    /// Whether the graph has no other nodes than those, as far as training goes.
    pub inductive: bool,
}

/// Which sample to draw, and in what form.
#[derive(Clone, Copy, Debug)]
pub struct Order {
    /// The number of the draw of seeds, and that of the draw of their neighbours. They are the same unless the inner
    /// layers are drawn afresh under recycled seeds.
    pub seeds: u64,
    pub neighbours: u64,
    /// Only this many of the seeds will be trained on. If the others make no difference to them, they are left out.
    pub used_seeds: usize,
    pub outer_hop: OuterHop,
}

/// One way to choose seeds and neighbours.
pub(crate) trait Strategy: Send + Sync {
    /// Pushes the seeds of sample `index` in random order, with their loss weights.
    fn seeds(&self, context: &Context, index: u64, _scratch: &mut Scratch, seeds: &mut Vec<(NodeId, f32)>) {
        seeds.extend(context.uniform_seeds(index).map(|seed| (seed, 1.0)));
    }

    /// Adds a row to `block` for each of `targets`.
    fn rows(
        &self,
        operator: &Operator,
        hop: usize,
        key: Key,
        targets: &[NodeId],
        scratch: &mut Scratch,
        block: &mut Block,
    );

    /// The time spent on each of a target's neighbours, kept or not.
    fn seconds_a_neighbour(&self) -> f64 {
        1e-9
    }

    /// Whether a node has the same row at every hop, so that one growing block serves them all.
    fn repeats_rows(&self) -> bool {
        false
    }

    /// Whether a node's row does not depend on which other seeds were drawn.
    fn rows_are_independent(&self) -> bool {
        false
    }

    /// How a back end could draw the rows of `hop` by itself.
    fn deferred(&self, _hop: usize) -> Option<OuterHop> {
        None
    }
}

pub(crate) struct Context {
    pub operator: Arc<Operator>,
    pub settings: Settings,
}

impl Context {
    /// The nodes that training may see.
    pub fn population(&self) -> Vec<NodeId> {
        if self.settings.inductive { self.settings.train.clone() } else { self.operator.graph.node_ids().collect() }
    }

    /// A branch that no sample's number reaches.
    pub fn seed_key(&self) -> Key {
        self.settings.key.with(u64::MAX - 1)
    }

    pub fn uniform_seeds(&self, index: u64) -> impl Iterator<Item = NodeId> {
        let Settings { ref train, size, .. } = self.settings;
        let epochs = Epochs { key: self.seed_key(), len: train.len(), size: size.min(train.len()) };
        epochs.sample(index).map(|place| train[place])
    }
}

pub(crate) struct Scratch {
    pub kept: NodeSet,
    /// A value for each node. They are all zero between uses.
    pub scores: Pages<f32>,
    pub candidates: Vec<NodeId>,
    pub chosen: Vec<u32>,
}

impl Scratch {
    pub fn new(nodes: usize) -> Self {
        Self { kept: NodeSet::new(nodes), scores: Pages::zeroed(nodes), candidates: Vec::new(), chosen: Vec::new() }
    }
}

/// One thread's memory, used again for each sample.
pub struct Workspace {
    sample: Sample,
    seeds: Vec<(NodeId, f32)>,
    scratch: Scratch,
}

/// Level 0 is the seeds, and level `h + 1` the sources of hop `h`. Each level starts with the one before.
pub struct Sample {
    numbering: Numbering<NodeId>,
    levels: Vec<usize>,
    /// One for each hop, or one for all.
    blocks: Vec<Block>,
    loss_weights: Vec<f32>,
    depth: usize,
    outer_hop: OuterHop,
    outer_key: Key,
    seeds_drawn: usize,
    effort: f64,
}

impl Workspace {
    /// What it takes, going by the last sample.
    pub fn bytes(&self) -> usize {
        let by_node = if self.scratch.candidates.is_empty() { 4 } else { 8 };
        let blocks: usize = self.sample.blocks.iter().map(Block::bytes).sum();
        by_node * self.scratch.scores.len() + 4 * self.sample.numbering.ids().len() + blocks
    }
}

impl Sample {
    /// The nodes of `level`. The outermost level exists only with [`OuterHop::Numbered`].
    pub fn nodes(&self, level: usize) -> &[NodeId] {
        &self.numbering.ids()[..self.levels[level]]
    }

    /// Its first rows are those of the nodes of level `hop`.
    pub fn block(&self, hop: usize) -> &Block {
        &self.blocks[hop.min(self.blocks.len() - 1)]
    }

    /// Not yet normalised.
    pub fn loss_weights(&self) -> &[f32] {
        &self.loss_weights
    }

    /// With any that [`Sampler::draw`] then left out.
    pub fn seeds_drawn(&self) -> usize {
        self.seeds_drawn
    }

    /// An estimate of the seconds that one thread took to draw it, from its size alone.
    pub fn effort(&self) -> f64 {
        self.effort
    }

    pub fn depth(&self) -> usize {
        self.depth
    }

    pub fn outer_hop(&self) -> OuterHop {
        self.outer_hop
    }

    pub fn outer_key(&self) -> Key {
        self.outer_key
    }
}

pub struct Sampler {
    context: Context,
    strategy: Box<dyn Strategy>,
}

impl Sampler {
    pub fn new(operator: Arc<Operator>, settings: Settings) -> Self {
        let context = Context { operator, settings };
        let Context { operator, settings } = &context;
        let strategy: Box<dyn Strategy> = match &settings.kind {
            Kind::Full => Box::new(Full),
            Kind::Neighbor { fanout } => Box::new(Neighbor { fanout: fanout.clone() }),
            Kind::Vrgcn { fanout } => {
                Box::new(Neighbor { fanout: [&fanout[..settings.depth - 1], &[usize::MAX]].concat() })
            }
            Kind::Labor { fanout } => Box::new(Labor { fanout: fanout.clone() }),
            &Kind::Ladies { layer_size } => Box::new(Ladies::new(operator, layer_size, settings.weighting)),
            &Kind::FastGcn { layer_size } => Box::new(FastGcn::new(&context, layer_size)),
            Kind::Induced => Box::new(Subgraph::induced(&context)),
            Kind::SaintNode => Box::new(Subgraph::by_degree(&context)),
            Kind::SaintEdge => Box::new(Subgraph::by_walks(&context, 1)),
            &Kind::SaintWalk { length } => Box::new(Subgraph::by_walks(&context, length)),
            Kind::Cluster { parts } => Box::new(Subgraph::of_parts(&context, parts.clone())),
        };
        Self { context, strategy }
    }

    /// The outermost hop left to the back end, if this sampler's draw is one that it can repeat.
    pub fn deferrable(&self) -> Option<OuterHop> {
        self.strategy.deferred(self.context.settings.depth - 1)
    }

    pub fn workspace(&self) -> Workspace {
        let (nodes, depth) = (self.context.operator.graph.nodes(), self.context.settings.depth);
        let sample = Sample {
            numbering: Numbering::new(nodes),
            levels: Vec::new(),
            blocks: vec![Block::default(); if self.strategy.repeats_rows() { 1 } else { depth }],
            loss_weights: Vec::new(),
            depth,
            outer_hop: OuterHop::Listed,
            outer_key: Key::default(),
            seeds_drawn: 0,
            effort: 0.0,
        };
        Workspace { sample, seeds: Vec::new(), scratch: Scratch::new(nodes) }
    }

    pub fn draw<'a>(&self, order: Order, workspace: &'a mut Workspace) -> &'a Sample {
        let Order { seeds: seeds_index, neighbours: index, used_seeds, outer_hop } = order;
        let Workspace { sample, seeds, scratch } = workspace;
        let Context { operator, settings } = &self.context;
        seeds.clear();
        self.strategy.seeds(&self.context, seeds_index, scratch, seeds);
        (sample.seeds_drawn, sample.effort) = (seeds.len(), SECONDS_A_ROW * seeds.len() as f64);
        if self.strategy.rows_are_independent() {
            seeds.truncate(used_seeds);
        }
        sample.numbering.reset(0);
        seeds.iter().for_each(|&(seed, _)| sample.numbering.insert_all(&[seed], |_| ()));
        sample.loss_weights.clear();
        sample.loss_weights.extend(seeds.iter().map(|&(_, weight)| weight));
        sample.levels.clear();
        sample.levels.push(seeds.len());
        sample.blocks.iter_mut().for_each(Block::clear);
        let key = |hop: usize| settings.key.with(index).with(hop as u64);
        (sample.outer_hop, sample.outer_key) = (outer_hop, key(settings.depth - 1));

        for hop in 0..settings.depth {
            let form = if hop + 1 < settings.depth { OuterHop::Numbered } else { outer_hop };
            if matches!(form, OuterHop::Deferred { .. }) {
                break;
            }
            let which = hop.min(sample.blocks.len() - 1);
            let block = &mut sample.blocks[which];
            let (targets, entries_before) = (&sample.numbering.ids()[block.rows()..], block.weights.len());
            self.strategy.rows(operator, hop, key(hop), targets, scratch, block);
            let neighbours: usize = targets.iter().map(|&target| operator.graph.degree(target)).sum();
            sample.effort += SECONDS_A_ROW * targets.len() as f64
                + SECONDS_AN_ENTRY * (block.weights.len() - entries_before) as f64
                + self.strategy.seconds_a_neighbour() * neighbours as f64;
            if form == OuterHop::Numbered {
                let Block { sources, columns, .. } = block;
                sample.numbering.insert_all(&sources[columns.len()..], |number| columns.push(LocalId(number)));
                sample.levels.push(sample.numbering.ids().len());
            }
        }
        sample
    }
}
