//! Samplers that draw one set of nodes, and use the subgraph on it at every layer.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};

use lazygnn_graph::{Key, NodeId, Operator};
use rayon::prelude::*;

use crate::block::{Selection, Weigher};
use crate::numbering::NodeSet;
use crate::sampler::{Context, Scratch, Strategy};
use crate::seeds::Epochs;
use crate::{Block, Weighting};

/// GraphSAINT counts subgraphs until they have covered the training nodes this many times.
const COVERAGE: usize = 50;
/// What a node or edge that those subgraphs never held counts as.
const UNSEEN: f32 = 0.1;

pub struct Subgraph {
    nodes: NodeDraw,
    inclusion: Inclusion,
    is_train: NodeSet,
    weigher: Weigher,
}

enum NodeDraw {
    /// Uniform training nodes.
    Uniform,
    /// With replacement, by degree plus one. `cumulative` sums that over `population`.
    ByDegree {
        population: Vec<NodeId>,
        cumulative: Vec<u64>,
    },
    /// Walks from uniform roots. A walk of one step is an edge drawn by `1/d(u) + 1/d(v)`.
    Walks {
        population: Vec<NodeId>,
        length: usize,
    },
    Parts {
        parts: Arc<Vec<Vec<NodeId>>>,
        epochs: Epochs,
    },
}

/// How likely nodes and edges are to be in the subgraph.
enum Inclusion {
    /// The same for any other node, given that one is in.
    Constant(f32),
    /// For each node; and for each of the graph's entries given its row, where that differs from its source's.
    Varying { nodes: Vec<f32>, entries: Option<Vec<f32>> },
}

impl Subgraph {
    fn new(Context { operator, settings }: &Context, nodes: NodeDraw, inclusion: Inclusion) -> Self {
        let mut is_train = NodeSet::new(operator.graph.nodes());
        settings.train.iter().for_each(|&node| is_train.insert(node));
        Self { nodes, inclusion, is_train, weigher: Weigher::new(operator, settings.weighting) }
    }

    pub fn induced(context: &Context) -> Self {
        let (size, train) = (context.settings.size, context.settings.train.len());
        let probability = if size < train { (size - 1).max(1) as f32 / (train - 1) as f32 } else { 1.0 };
        Self::new(context, NodeDraw::Uniform, Inclusion::Constant(probability))
    }

    pub fn by_degree(context: &Context) -> Self {
        let (graph, population) = (&context.operator.graph, context.population());
        let mut total = 0;
        let mut add = |&node| {
            total += graph.degree(node) as u64 + 1;
            total
        };
        let cumulative = population.iter().map(&mut add).collect();
        let missed = |node| (-((graph.degree(node) + 1) as f64 / total as f64).min(1.0)).ln_1p();
        let nodes =
            graph.par_node_ids().map(|node| -(missed(node) * context.settings.size as f64).exp_m1() as f32).collect();
        Self::new(context, NodeDraw::ByDegree { population, cumulative }, Inclusion::Varying { nodes, entries: None })
    }

    pub fn by_walks(context: &Context, length: usize) -> Self {
        let mut subgraph =
            Self::new(context, NodeDraw::Walks { population: context.population(), length }, Inclusion::Constant(1.0));
        subgraph.inclusion = subgraph.count_inclusion(context);
        subgraph
    }

    pub fn of_parts(context: &Context, parts: Arc<Vec<Vec<NodeId>>>) -> Self {
        let nodes: usize = parts.iter().map(Vec::len).sum();
        let size = (context.settings.size * parts.len() / nodes).clamp(1, parts.len());
        let epochs = Epochs { key: context.seed_key(), len: parts.len(), size };
        Self::new(context, NodeDraw::Parts { parts, epochs }, Inclusion::Constant(1.0))
    }

    fn draw_nodes(&self, context: &Context, index: u64, set: &mut NodeSet) {
        let (key, size) = (context.seed_key().with(index), context.settings.size as u64);
        set.clear();
        match &self.nodes {
            NodeDraw::Uniform => context.uniform_seeds(index).for_each(|node| set.insert(node)),
            NodeDraw::ByDegree { population, cumulative } => {
                for draw in 0..size {
                    let point = key.with(draw).below(cumulative[cumulative.len() - 1]);
                    set.insert(population[cumulative.partition_point(|&sum| sum <= point)]);
                }
            }
            NodeDraw::Walks { population, length } => {
                let walks = 0..(size / (*length as u64 + 1)).max(1);
                let root = |walk| population[key.with(walk).below(population.len() as u64) as usize];
                let mut walkers: Vec<_> = walks.map(root).collect();
                walkers.iter().for_each(|&root| set.insert(root));
                // All walks take each step together, so that their reads overlap.
                for step in 0..*length as u64 {
                    for (walk, node) in walkers.iter_mut().enumerate() {
                        let (graph, row) = (&context.operator.graph, context.operator.graph.entries_of(*node));
                        let place = key.with(walk as u64).with(step).below(row.len() as u64) as usize;
                        *node = if row.is_empty() { *node } else { graph.source(row.start + place) };
                    }
                    walkers.iter().for_each(|&node| set.insert(node));
                }
            }
            NodeDraw::Parts { parts, epochs } => {
                epochs.sample(index).flat_map(|part| &parts[part]).for_each(|&node| set.insert(node));
            }
        }
    }

    /// Estimates the probabilities from subgraphs that training never sees.
    fn count_inclusion(&self, context: &Context) -> Inclusion {
        const ROUND: u64 = 16;
        let graph = &context.operator.graph;
        let counters = |len| (0..len).map(|_| AtomicU32::new(0)).collect::<Vec<_>>();
        let node_counts = counters(graph.nodes());
        let entry_counts = (context.settings.weighting == Weighting::Unbiased).then(|| counters(graph.entries()));
        let (covered, mut subgraphs) = (AtomicUsize::new(0), 0);
        while covered.load(Relaxed) < COVERAGE * context.settings.train.len() {
            let count = |set: &mut NodeSet, index| {
                self.draw_nodes(context, u64::MAX - index, set);
                covered.fetch_add(set.members().iter().filter(|&&node| self.is_train.contains(node)).count(), Relaxed);
                for &node in set.members() {
                    node_counts[node.index()].fetch_add(1, Relaxed);
                    let Some(entry_counts) = &entry_counts else { continue };
                    let sources = graph.neighbours(node);
                    (sources
                        .iter()
                        .zip(&entry_counts[graph.entries_of(node)])
                        .filter(|&(&source, _)| set.contains(source)))
                    .for_each(|(_, count)| _ = count.fetch_add(1, Relaxed));
                }
            };
            (subgraphs..subgraphs + ROUND).into_par_iter().for_each_init(|| NodeSet::new(graph.nodes()), count);
            subgraphs += ROUND;
        }
        let seen = |count: &AtomicU32| (count.load(Relaxed) as f32).max(UNSEEN);
        let entries = entry_counts.map(|counts| {
            let row_counts =
                graph.node_ids().flat_map(|node| std::iter::repeat_n(&node_counts[node.index()], graph.degree(node)));
            counts.iter().zip(row_counts).map(|(entry, row)| seen(entry) / seen(row)).collect()
        });
        Inclusion::Varying { nodes: node_counts.iter().map(|count| seen(count) / subgraphs as f32).collect(), entries }
    }
}

impl Inclusion {
    #[inline(always)]
    fn of(&self, node: NodeId) -> f32 {
        match self {
            Self::Constant(probability) => *probability,
            Self::Varying { nodes, .. } => nodes[node.index()],
        }
    }
}

struct SubgraphDraw<'a> {
    members: &'a NodeSet,
    inclusion: &'a Inclusion,
}

impl Selection for SubgraphDraw<'_> {
    #[inline(always)]
    fn keeps(&self, source: NodeId) -> bool {
        self.members.contains(source)
    }

    fn node_probability(&self, source: NodeId) -> f32 {
        self.inclusion.of(source)
    }

    fn entry_probability(&self, source: NodeId, entry: usize) -> f32 {
        match self.inclusion {
            Inclusion::Varying { entries: Some(entries), .. } => entries[entry],
            inclusion => inclusion.of(source),
        }
    }
}

impl Strategy for Subgraph {
    fn seeds(&self, context: &Context, index: u64, scratch: &mut Scratch, seeds: &mut Vec<(NodeId, f32)>) {
        self.draw_nodes(context, index, &mut scratch.kept);
        let training = scratch.kept.members().iter().filter(|&&node| self.is_train.contains(node));
        seeds.extend(training.map(|&node| (node, self.inclusion.of(node).recip())));
        context.seed_key().with(index).with(u64::MAX - 1).shuffle(seeds);
    }

    fn rows(
        &self,
        operator: &Operator,
        _: usize,
        _: Key,
        targets: &[NodeId],
        scratch: &mut Scratch,
        block: &mut Block,
    ) {
        self.weigher.add_rows(
            operator,
            targets,
            &SubgraphDraw { members: &scratch.kept, inclusion: &self.inclusion },
            block,
        );
    }

    fn repeats_rows(&self) -> bool {
        true
    }
}
