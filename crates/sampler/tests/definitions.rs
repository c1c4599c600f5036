//! Each sampler against its definition, over many draws on a graph small enough to work out by hand.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use lazygnn_graph::{Csr, Key, NodeId, Normalisation, Operator};
use lazygnn_sampler::{Kind, Order, OuterHop, Sample, Sampler, Settings, Weighting, partition};

const NODES: usize = 24;
const DRAWS: u64 = 20_000;

type Matrix = [[f64; NODES]; NODES];

/// Degrees run from 12 down, and the last node has no edge.
fn operator(normalisation: Normalisation) -> Arc<Operator> {
    let edges =
        (0..23).flat_map(|a| (0..a).map(move |b| (a, b))).filter(|&(a, b)| (a + 1) % (b + 2) == 0 || a == b + 1);
    Arc::new(Operator::new(Arc::new(Csr::undirected(NODES, edges)), normalisation))
}

fn exact(operator: &Operator) -> Matrix {
    let mut matrix = [[0.0; NODES]; NODES];
    for target in operator.graph.node_ids() {
        operator.visit_row(target, |source, value| matrix[target.index()][source.index()] = value.into());
    }
    matrix
}

fn settings(kind: Kind, weighting: Weighting, size: usize) -> Settings {
    let train = (0..NODES as u32).map(NodeId).collect();
    Settings { kind, weighting, depth: 1, size, key: Key::new(7), train, inductive: true }
}

fn for_each_sample(operator: &Arc<Operator>, settings: Settings, draws: u64, mut visit: impl FnMut(&Sample)) {
    let sampler = Sampler::new(operator.clone(), settings);
    let mut workspace = sampler.workspace();
    for index in 0..draws {
        let order = Order { seeds: index, neighbours: index, used_seeds: usize::MAX, outer_hop: OuterHop::Numbered };
        visit(sampler.draw(order, &mut workspace));
    }
}

/// For each row, over the samples that have it: how often, and each entry's frequency and mean.
struct Statistics {
    rows: [f64; NODES],
    kept: Matrix,
    mean: Matrix,
}

fn statistics(operator: &Arc<Operator>, settings: Settings) -> Statistics {
    let (mut rows, mut sums) = ([0.0; NODES], [[[0.0; NODES]; NODES]; 2]);
    for_each_sample(operator, settings, DRAWS, |sample| {
        for (row, target) in sample.nodes(0).iter().enumerate() {
            rows[target.index()] += 1.0;
            for (source, weight) in sample.block(0).row(row) {
                sums[0][target.index()][source.index()] += 1.0;
                sums[1][target.index()][source.index()] += f64::from(weight);
            }
        }
    });
    let [kept, mean] = sums.map(|sum| std::array::from_fn(|row| sum[row].map(|total| total / rows[row])));
    Statistics { rows, kept, mean }
}

fn entries() -> impl Iterator<Item = (usize, usize)> {
    (0..NODES).flat_map(|target| (0..NODES).map(move |source| (target, source)))
}

#[track_caller]
fn assert_frequency(got: f64, probability: f64, trials: f64, what: impl std::fmt::Debug) {
    let deviation = (probability * (1.0 - probability)).max(0.0).sqrt() / trials.sqrt();
    assert!((got - probability).abs() <= 5.0 * deviation + 1e-6, "{what:?}: {got} for {probability}");
}

/// Every entry is kept with `probability(target, source)`, and its weight makes up for that.
fn check_unbiased(operator: &Arc<Operator>, settings: Settings, probability: impl Fn(usize, usize) -> f64) {
    let (kind, exact) = (settings.kind.clone(), exact(operator));
    let Statistics { rows, kept, mean } = statistics(operator, settings);
    for (target, source) in entries() {
        let value = exact[target][source];
        let probability = if value == 0.0 {
            0.0
        } else if target == source {
            1.0
        } else {
            probability(target, source)
        };
        assert_frequency(kept[target][source], probability, rows[target], (&kind, target, source));
        let expected = if value == 0.0 { 0.0 } else { kept[target][source] * value / probability };
        assert!((mean[target][source] - expected).abs() < 1e-5, "{kind:?}: {} for {expected}", mean[target][source]);
    }
}

/// `min(1, c * score)`, with `c` found by bisection so that they sum to `total`.
fn capped(scores: [f64; NODES], total: f64) -> [f64; NODES] {
    let with = |factor: f64| scores.map(|score| (score * factor).min(1.0));
    let bisect = |(low, high): (f64, f64), _| {
        let middle = (low + high) / 2.0;
        if with(middle).iter().sum::<f64>() < total { (middle, high) } else { (low, middle) }
    };
    with((0..100).fold((0.0, 1e9), bisect).0)
}

fn column_squares(exact: &Matrix, rows: impl Iterator<Item = usize> + Clone) -> [f64; NODES] {
    std::array::from_fn(|source| rows.clone().map(|target| exact[target][source].powi(2)).sum())
}

#[test]
fn node_wise_samplers_keep_each_neighbour_with_the_fanout_over_the_degree() {
    for normalisation in [Normalisation::Symmetric, Normalisation::NeighbourMean, Normalisation::Sum] {
        let operator = operator(normalisation);
        for kind in [Kind::Neighbor { fanout: vec![3] }, Kind::Labor { fanout: vec![3] }] {
            let probability = |target, _| (3.0 / operator.graph.degree(NodeId(target as u32)) as f64).min(1.0);
            check_unbiased(&operator, settings(kind, Weighting::Unbiased, 5), probability);
        }
    }
}

#[test]
fn neighbor_draws_every_set_of_its_size_equally_often() {
    let star = Arc::new(Operator::new(
        Arc::new(Csr::undirected(6, (1..6).map(|leaf| (0, leaf)))),
        Normalisation::NeighbourMean,
    ));
    let hub_only =
        Settings { train: vec![NodeId(0)], ..settings(Kind::Neighbor { fanout: vec![3] }, Weighting::Unbiased, 1) };
    let mut counts = BTreeMap::<BTreeSet<_>, f64>::new();
    for_each_sample(&star, hub_only, DRAWS, |sample| {
        *counts.entry(sample.block(0).row(0).map(|entry| entry.0).collect()).or_default() += 1.0
    });
    assert!(counts.len() == 10 && counts.keys().all(|set| set.len() == 3));
    counts.iter().for_each(|(set, count)| assert_frequency(count / DRAWS as f64, 0.1, DRAWS as f64, set));
}

#[test]
fn fanouts_go_from_the_seeds_outward_and_vrgcn_takes_its_last_hop_whole() {
    let tree = Csr::from_edges(
        156,
        (1..156).map(|child| (NodeId(child), NodeId((child - 1) / 5))),
        lazygnn_graph::Direction::Directed,
    );
    let tree = Arc::new(Operator::new(Arc::new(tree.unwrap().0), Normalisation::NeighbourMean));
    for (kind, outer) in [(Kind::Neighbor { fanout: vec![2, 3] }, 3), (Kind::Vrgcn { fanout: vec![2, 3] }, 5)] {
        let from_root = Settings { train: vec![NodeId(0)], depth: 2, ..settings(kind, Weighting::Unbiased, 1) };
        for_each_sample(&tree, from_root, 20, |sample| {
            let lengths =
                |hop| (0..sample.nodes(hop).len()).map(|row| sample.block(hop).row(row).count()).collect::<Vec<_>>();
            assert_eq!([lengths(0), lengths(1)], [vec![2], vec![outer; 3]]);
        });
    }
}

#[test]
fn labor_needs_fewer_sources_than_neighbor() {
    let sources = |kind| {
        let complete = Csr::undirected(NODES, entries().map(|(a, b)| (a as u32, b as u32)));
        let (operator, mut total) = (Arc::new(Operator::new(Arc::new(complete), Normalisation::Row)), 0);
        for_each_sample(&operator, settings(kind, Weighting::Unbiased, 6), 500, |sample| {
            total += sample.nodes(1).len() - 6
        });
        total
    };
    assert!(2 * sources(Kind::Labor { fanout: vec![3] }) < sources(Kind::Neighbor { fanout: vec![3] }));
}

#[test]
fn layer_wise_samplers_draw_by_squared_entries_and_keep_the_layers_own_nodes() {
    const LAYER: [usize; 4] = [1, 5, 11, 19];
    let operator = operator(Normalisation::Symmetric);
    let exact = exact(&operator);
    let ladies = capped(column_squares(&exact, LAYER.into_iter()), 7.0);
    let fastgcn = capped(column_squares(&exact, 0..NODES), 7.0);
    for (kind, drawn) in [(Kind::Ladies { layer_size: 7 }, ladies), (Kind::FastGcn { layer_size: 7 }, fastgcn)] {
        let settings = |weighting| Settings {
            train: LAYER.map(|node| NodeId(node as u32)).into(),
            inductive: false,
            ..settings(kind.clone(), weighting, LAYER.len())
        };
        let Statistics { kept, mean, .. } = statistics(&operator, settings(Weighting::Unbiased));
        for (target, source) in
            entries().filter(|&(target, source)| LAYER.contains(&target) && exact[target][source] > 0.0)
        {
            let probability = if LAYER.contains(&source) { 1.0 } else { drawn[source] };
            assert_frequency(kept[target][source], probability, DRAWS as f64, (&kind, target, source));
            assert!((mean[target][source] - kept[target][source] * exact[target][source] / probability).abs() < 1e-4);
        }
        check_rescaled(&operator, settings(Weighting::Rescaled), drawn);
    }
}

/// Each row is its kept entries over their sources' probabilities, scaled to the exact sum.
fn check_rescaled(operator: &Arc<Operator>, settings: Settings, probabilities: [f64; NODES]) {
    let exact = exact(operator);
    for_each_sample(operator, settings, 200, |sample| {
        for (row, target) in sample.nodes(0).iter().enumerate() {
            let raw = |source: NodeId| exact[target.index()][source.index()] / probabilities[source.index()];
            let total: f64 = sample.block(0).row(row).map(|(source, _)| raw(source)).sum();
            let scale = exact[target.index()].iter().sum::<f64>() / total;
            assert!(
                sample.block(0).row(row).all(|(source, weight)| (f64::from(weight) - raw(source) * scale).abs() < 1e-4)
            );
            assert!(sample.block(0).row(row).any(|(source, _)| source == *target));
        }
    });
}

#[test]
fn induced_keeps_an_edge_when_both_ends_are_drawn() {
    let operator = operator(Normalisation::Row);
    check_unbiased(&operator, settings(Kind::Induced, Weighting::Unbiased, 8), |_, _| 7.0 / 23.0);
    check_rescaled(&operator, settings(Kind::Induced, Weighting::Rescaled, 8), [1.0; NODES]);
}

#[test]
fn an_epoch_has_each_training_node_once() {
    let mut seeds = Vec::new();
    let settings = settings(Kind::Neighbor { fanout: vec![1] }, Weighting::Unbiased, 6);
    for_each_sample(&operator(Normalisation::Row), settings, 8, |sample| seeds.extend_from_slice(sample.nodes(0)));
    assert!(
        seeds[..NODES] != seeds[NODES..] && seeds.chunks(NODES).all(|epoch| BTreeSet::from_iter(epoch).len() == NODES)
    );
}

#[test]
fn saint_node_draws_by_degree_and_weighs_the_loss_by_inclusion() {
    let operator = operator(Normalisation::Row);
    let share =
        |node| (operator.graph.degree(NodeId(node as u32)) + 1) as f64 / (operator.graph.entries() + NODES) as f64;
    let inclusion: [f64; NODES] = std::array::from_fn(|node| 1.0 - (1.0 - share(node)).powi(10));
    let Statistics { rows, kept, mean } = statistics(&operator, settings(Kind::SaintNode, Weighting::Unbiased, 10));
    (0..NODES).for_each(|node| assert_frequency(rows[node] / DRAWS as f64, inclusion[node], DRAWS as f64, node));
    let exact = exact(&operator);
    for (target, source) in entries().filter(|&(target, source)| target != source) {
        assert!((mean[target][source] - kept[target][source] * exact[target][source] / inclusion[source]).abs() < 1e-4);
    }
    for_each_sample(&operator, settings(Kind::SaintNode, Weighting::Rescaled, 10), 50, |sample| {
        let mut weights = sample.nodes(0).iter().zip(sample.loss_weights());
        assert!(weights.all(|(node, &weight)| (f64::from(weight) * inclusion[node.index()] - 1.0).abs() < 1e-5));
    });
    check_rescaled(&operator, settings(Kind::SaintNode, Weighting::Rescaled, 10), inclusion);
}

#[test]
fn saint_edge_and_walk_reach_nodes_as_their_walks_do() {
    let operator = operator(Normalisation::Row);
    let graph = &operator.graph;
    // The chance that a walk of `steps` from `at` never visits `avoided`.
    fn avoids(graph: &Csr, at: NodeId, steps: usize, avoided: NodeId) -> f64 {
        let onward = graph
            .neighbours(at)
            .into_owned()
            .into_iter()
            .filter(|_| steps > 0)
            .map(|next| avoids(graph, next, steps - 1, avoided));
        match onward.collect::<Vec<_>>() {
            _ if at == avoided => 0.0,
            chances if chances.is_empty() => 1.0,
            chances => chances.iter().sum::<f64>() / chances.len() as f64,
        }
    }
    for (kind, steps) in [(Kind::SaintEdge, 1), (Kind::SaintWalk { length: 3 }, 3)] {
        let rows = statistics(&operator, settings(kind.clone(), Weighting::Rescaled, 12)).rows;
        for node in graph.node_ids() {
            let missed = graph.node_ids().map(|root| avoids(graph, root, steps, node)).sum::<f64>() / NODES as f64;
            let inclusion = 1.0 - missed.powi(12 / (steps as i32 + 1));
            assert_frequency(rows[node.index()] / DRAWS as f64, inclusion, DRAWS as f64, (&kind, node));
        }
    }
}

#[test]
fn graphsaints_counts_make_its_weights_unbiased_on_average() {
    // One set of counts is a rough estimate, so this averages over many.
    let operator = operator(Normalisation::Row);
    for kind in [Kind::SaintEdge, Kind::SaintWalk { length: 2 }] {
        let (mut loss, mut sums, mut rows) = ([0.0; NODES], [0.0; NODES], [0.0; NODES]);
        for seed in 0..100 {
            let settings = Settings { key: Key::new(seed), ..settings(kind.clone(), Weighting::Unbiased, 12) };
            for_each_sample(&operator, settings, 200, |sample| {
                for (row, (node, weight)) in sample.nodes(0).iter().zip(sample.loss_weights()).enumerate() {
                    loss[node.index()] += weight / 20_000.0;
                    sums[node.index()] += sample.block(0).row(row).map(|entry| entry.1).sum::<f32>();
                    rows[node.index()] += 1.0;
                }
            });
        }
        let means = (0..NODES).flat_map(|node| [loss[node], sums[node] / rows[node]]);
        means.for_each(|mean| assert!((0.93..1.1).contains(&mean), "{kind:?}: {loss:?} {sums:?} {rows:?}"));
    }
}

#[test]
fn metis_finds_the_cliques_and_cluster_draws_whole_parts_with_the_edges_between_them() {
    let cliques = entries().filter(|(a, b)| a % 4 == b % 4).chain([(0, 1), (1, 2), (2, 3), (3, 0)]);
    let graph = Csr::undirected(NODES, cliques.map(|(a, b)| (a as u32, b as u32)));
    let nodes: Vec<_> = graph.node_ids().collect();
    let assigned = partition(&graph, &nodes, 4).unwrap();
    assert!(entries().all(|(a, b)| (assigned[a] == assigned[b]) == (a % 4 == b % 4)), "{assigned:?}");

    let parts =
        Arc::new((0..4).map(|part| nodes.iter().copied().filter(|node| node.0 % 4 == part).collect()).collect());
    let operator = Arc::new(Operator::new(Arc::new(graph), Normalisation::Row));
    let settings = settings(Kind::Cluster { parts }, Weighting::Rescaled, 12);
    let Statistics { rows, kept, .. } = statistics(&operator, settings.clone());
    assert_eq!((rows, kept[0][4]), ([DRAWS as f64 / 2.0; NODES], 1.0));
    assert_frequency(kept[0][1], 1.0 / 3.0, rows[0], "an edge between parts");
    check_rescaled(&operator, settings, [1.0; NODES]);
}
