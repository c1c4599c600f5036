//! Graphs whose shape trips trainers: unlabelled batches, one-way edges, hubs and very few seeds.

use std::fmt::Write;

use lazygnn::graph::{Csr, Direction, NodeId, Normalisation, Operator};

use crate::support::Scratch;

/// Writes `graph/`, where `node(v)` gives the label and the split of `v`.
fn tables(nodes: usize, edges: impl IntoIterator<Item = (usize, usize)>, node: impl Fn(usize) -> String) -> Scratch {
    let (scratch, mut edge_table) = (Scratch::new(), "source,target\n".to_owned());
    let mut node_table = "id,label,split,a,b\n".to_owned();
    edges.into_iter().for_each(|(source, target)| writeln!(edge_table, "{source},{target}").unwrap());
    (0..nodes).for_each(|id| writeln!(node_table, "{id},{},{},{}.5", node(id), id % 7, id % 3).unwrap());
    scratch.write("graph/edges.csv", edge_table);
    scratch.write("graph/nodes.csv", node_table);
    scratch
}

fn trains_on_the_first(count: usize) -> impl Fn(usize) -> String {
    move |id| if id < count { format!("{},train", id % 2) } else { ",".to_owned() }
}

#[test]
fn a_batch_without_labels_leaves_the_weights_and_the_optimiser_alone() {
    let scratch = tables(6, [(0, 1), (1, 2), (0, 2), (3, 4), (4, 5), (3, 5)], trains_on_the_first(3));
    let common = "graph --hidden 4 --dropout 0 --weight-decay 0.1";
    let by_triangle =
        scratch.train(&format!("{common} --sampler cluster --parts 2 --batch-size 3 --recycle off --steps 12"));
    assert_eq!((by_triangle.metrics("loss").len(), by_triangle.losses().len()), (12, 6));
    let labelled_only = scratch.train(&format!("{common} --sampler full --steps 6"));
    for (name, weights) in by_triangle.weights() {
        let wanted: Vec<_> = labelled_only.weights()[&name].iter().copied().map(f64::from).collect();
        crate::support::assert_close(&weights, &wanted, 1e-5, &name);
    }
}

#[test]
fn directed_edges_send_only_forward() {
    let means = |direction| {
        let edges = [(NodeId(0), NodeId(1)), (NodeId(1), NodeId(2))].into_iter();
        let operator =
            Operator::new(Csr::from_edges(3, edges, direction).unwrap().0.into(), Normalisation::NeighbourMean);
        let mut means = [0.0; 3];
        for target in operator.graph.node_ids() {
            operator.visit_row(target, |source, weight| {
                means[target.index()] += weight * [1.0, 10.0, 100.0][source.index()]
            });
        }
        means
    };
    assert_eq!([means(Direction::Undirected), means(Direction::Directed)], [[10.0, 50.5, 10.0], [0.0, 1.0, 10.0]]);
}

#[test]
fn a_star_gets_the_same_predictions_in_a_small_working_space() {
    let scratch = tables(100_001, (1..=100_000).map(|leaf| (0, leaf)), trains_on_the_first(10));
    let run = scratch.train("graph --model sage --hidden 32 --steps 3 --fanout 5");
    // A chunk of rows gets an eighth of the budget.
    let [unlimited, limited] = ["", "--host-memory 64MiB"].map(|budget| {
        scratch.succeed(&format!("predict {} --device cpu {budget} --out p.csv", run.name()));
        scratch.read("p.csv")
    });
    assert!(unlimited == limited && limited.lines().count() == 100_002);
}

#[test]
fn one_seed_on_a_ring_with_a_hub_gives_the_same_weights_on_any_thread_count() {
    let edges = (1..100_000).flat_map(|node| [(node, node % 99_999 + 1), (0, node)]);
    let scratch = tables(100_000, edges, trains_on_the_first(2));
    for sampler in ["neighbor", "ladies"] {
        let train = |more: &str| {
            scratch.train(&format!("graph --sampler {sampler} --batch-size 1 --hidden 8 --steps 6 {more}")).weights()
        };
        let weights =
            [1, 2, 8].map(|threads| train(&format!("--threads {threads} --sampler-threads {threads} --recycle 2")));
        assert!(weights[0] == weights[1] && weights[0] == weights[2] && weights[0] != train("--recycle 2 --seed 1"));
    }
}

#[test]
fn three_seeds_on_eight_sampler_threads_last_five_thousand_epochs() {
    let scratch = tables(6, [(0, 3), (1, 4), (2, 5)], trains_on_the_first(3));
    let run = scratch.train("graph --sampler neighbor --sampler-threads 8 --threads 1 --epochs 5000 --recycle off");
    assert_eq!([run.number("steps"), run.number("fresh_samples")], [5000.0; 2]);
}
