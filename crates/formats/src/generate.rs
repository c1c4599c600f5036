//! Synthetic graphs: communities, power-law degrees, shuffled ids, and features that need aggregating.

use std::array;

use lazygnn_graph::{
    Csr, Dataset, DenseFeatures, Direction, EdgeSorter, Features, Key, Labels, NodeId, Pages, RawFeatures, Split,
};
use rayon::prelude::*;

use crate::error::{Origin, Result};
use crate::parts::zeroed_features;
use crate::{Shape, labels};

const BATCH_EDGES: usize = 1 << 16;
const COMMUNITY_SIZE: usize = 250;
const SMALLEST_COMMUNITY: usize = 20;
const SHARE_OF_EDGES_INSIDE: f32 = 0.7;
const SHARE_OF_RANDOM_CLASSES: f32 = 0.04;
const SHARE_OF_FLIPPED_FLAGS: f32 = 0.01;
/// A standard normal value is further than this from 0 about one time in six.
const FLAG_THRESHOLD: f32 = 1.4;

/// A point in the hidden space that a community's features and labels both derive from.
type Topic = [f32; 12];

enum Stream {
    Ids,
    Topics,
    Edges,
    FeatureAxes,
    FeatureNoise,
    ClassAxes,
    LabelNoise,
    Roles,
}

/// The same shape and seed give the same data on any number of threads.
pub fn generate(shape: &Shape, seed: u64) -> Result<Dataset> {
    shape.check()?;
    let origin = Origin::from("the generated graph");
    origin.check_memory::<[u64; 4]>(shape.nodes, 1)?;
    // Refused now if there is no room, rather than when the disk is full. At the peak an edge takes about this much.
    drop(Pages::<[NodeId; 5]>::bulk(shape.edges)?);
    let mut features = zeroed_features(&origin, shape.nodes, shape.features)?;
    let mut labels = if shape.multi_label {
        labels::empty_multi(&origin, shape.nodes, shape.classes)?
    } else {
        Labels::single(shape.nodes, shape.classes)
    };

    let world = World::new(shape, seed);
    let graph = world.graph()?;
    world.fill_features(&mut features);
    world.fill_labels(&mut labels);
    let split = world.split();
    Ok(Dataset {
        train_graph: shape.inductive.then(|| graph.induced(&split.train)).transpose()?,
        split: Some(split),
        notes: vec![format!("Synthetic: {} communities, generated from seed {seed}.", world.topics.len())],
        ..Dataset::new(graph, Direction::Undirected, RawFeatures::Matrix(Features::Dense(features)), labels)
    })
}

/// Each node has a rank. Low ranks are hubs, and rank `r` is in community `r % communities`.
struct World<'a> {
    shape: &'a Shape,
    key: Key,
    id_of_rank: Vec<NodeId>,
    community_of_id: Vec<u32>,
    topics: Vec<Topic>,
}

impl<'a> World<'a> {
    fn new(shape: &'a Shape, seed: u64) -> Self {
        let key = Key::new(seed);
        // Small graphs get smaller communities, so that they still show many classes.
        let communities =
            (shape.nodes / COMMUNITY_SIZE).max(shape.classes.min(shape.nodes / SMALLEST_COMMUNITY)).max(2);
        let mut id_of_rank: Vec<_> = (0..shape.nodes as u32).map(NodeId).collect();
        key.with(Stream::Ids as u64).shuffle(&mut id_of_rank);
        let mut community_of_id = vec![0; shape.nodes];
        id_of_rank.iter().enumerate().for_each(|(rank, id)| community_of_id[id.index()] = (rank % communities) as u32);
        Self { shape, key, id_of_rank, community_of_id, topics: points(key.with(Stream::Topics as u64), communities) }
    }

    fn stream(&self, stream: Stream) -> Key {
        self.key.with(stream as u64)
    }

    fn graph(&self) -> Result<Csr> {
        let (nodes, communities, key) = (self.shape.nodes, self.topics.len(), self.stream(Stream::Edges));
        let ends = |edge: usize| {
            let key = key.with(edge as u64);
            let source = favour_low(key.with(0), nodes);
            let target = if key.with(1).unit() < SHARE_OF_EDGES_INSIDE {
                let community = source % communities;
                community + communities * favour_low(key.with(2), (nodes - community).div_ceil(communities))
            } else {
                favour_low(key.with(2), nodes)
            };
            [self.id_of_rank[source], self.id_of_rank[target]]
        };
        let (sorter, edges) = (EdgeSorter::new(nodes, Direction::Undirected), self.shape.edges);
        let batch = |first: usize| (first..edges.min(first + BATCH_EDGES)).map(ends).collect::<Vec<_>>();
        (0..edges).into_par_iter().step_by(BATCH_EDGES).try_for_each(|first| sorter.add(&batch(first)))?;
        Ok(sorter.finish()?.0)
    }

    fn fill_features(&self, features: &mut DenseFeatures) {
        let (width, noise) = (features.width(), self.stream(Stream::FeatureNoise));
        let axes = points(self.stream(Stream::FeatureAxes), width);
        let scale = self.shape.signal / (width as f32).sqrt();
        let centre = |topic| axes.iter().map(move |axis| scale * dot(topic, axis));
        let centres: Vec<f32> = self.topics.par_iter().flat_map_iter(centre).collect();
        features.each_row(|node, row| {
            let node = node.index();
            let (key, centre) =
                (noise.with(node as u64), &centres[self.community_of_id[node] as usize * width..][..width]);
            for (column, (slot, mean)) in row.iter_mut().zip(centre).enumerate() {
                *slot = mean + bell(key.with(column as u64));
            }
        });
    }

    /// A class's score is the topic's distance from a plane, so no linear model of the topic finds it.
    fn fill_labels(&self, labels: &mut Labels) {
        let classes = self.shape.classes;
        let axes = points(self.stream(Stream::ClassAxes), classes);
        let score =
            |topic: &Topic, class: usize| dot(topic, &axes[class]).abs() / dot(&axes[class], &axes[class]).sqrt();
        let noise = self.stream(Stream::LabelNoise);
        let nodes = self
            .community_of_id
            .iter()
            .zip(0..)
            .map(|(&community, id)| (NodeId(id), community as usize, noise.with(id.into())));
        if self.shape.multi_label {
            let flags = |topic| (0..classes).map(|class| score(topic, class) > FLAG_THRESHOLD).collect();
            let flags: Vec<Vec<bool>> = self.topics.par_iter().map(flags).collect();
            for (node, community, key) in nodes {
                let flipped = |class| key.with(class as u64).unit() < SHARE_OF_FLIPPED_FLAGS;
                labels.set(node, (0..classes).filter(|&class| flags[community][class] != flipped(class)));
            }
        } else {
            let best = |topic| (0..classes).max_by(|&a, &b| score(topic, a).total_cmp(&score(topic, b))).unwrap_or(0);
            let best: Vec<usize> = self.topics.par_iter().map(best).collect();
            for (node, community, key) in nodes {
                let random = key.with(0).unit() < SHARE_OF_RANDOM_CLASSES;
                labels.set(node, [if random { key.with(1).below(classes as u64) as usize } else { best[community] }]);
            }
        }
    }

    fn split(&self) -> Split {
        let Shape { nodes, train, val, .. } = *self.shape;
        let mut ids = self.id_of_rank.clone();
        self.stream(Stream::Roles).shuffle(&mut ids);
        let [train_end, val_end] =
            [train, train + val].map(|share| ((share * nodes as f64).round() as usize).clamp(1, nodes));
        let [train, val, test] = [0..train_end, train_end..val_end, val_end..nodes].map(|range| {
            let mut members = ids[range].to_vec();
            members.par_sort_unstable();
            members
        });
        Split { train, val, test }
    }
}

/// A value `v` below `bound` whose chance falls as `1 / sqrt(v)`, which gives degrees a power law.
fn favour_low(key: Key, bound: usize) -> usize {
    Key(key.below(key.0)).below(bound as u64) as usize
}

/// Nearly normal, with mean 0 and deviation 1: a sum of four uniform values, which needs no logarithm.
fn bell(key: Key) -> f32 {
    let sum: u32 = (0..4).map(|part| u32::from((key.0 >> (16 * part)) as u16)).sum();
    (sum as f32 / f32::from(u16::MAX) - 2.0) * 3f32.sqrt()
}

fn points(key: Key, count: usize) -> Vec<Topic> {
    (0..count as u64).map(|point| array::from_fn(|axis| bell(key.with(point).with(axis as u64)))).collect()
}

fn dot(a: &Topic, b: &Topic) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}
