//! The generator and the GraphSAINT writer.

use std::path::Path;

use lazygnn_formats::{Shape, generate, write_graphsaint};
use lazygnn_graph::{Dataset, NodeId};

use crate::fixture::*;
use crate::npz_files::gnn_benchmark;

fn small(name: &str) -> Shape {
    Shape { nodes: 700, edges: 4000, features: 5, ..Shape::named(name).unwrap() }
}

fn same(a: &Dataset, b: &Dataset) -> bool {
    senders(&a.graph) == senders(&b.graph)
        && a.train_graph.as_ref().map(senders) == b.train_graph.as_ref().map(senders)
        && features(a) == features(b)
        && (&a.labels, &a.split) == (&b.labels, &b.split)
}

#[test]
fn every_named_shape_gives_valid_data() {
    for name in Shape::NAMES {
        let full = Shape::named(name).unwrap();
        let shape = full.scaled(1000.0 / full.nodes as f64);
        let data = generate(&shape, 1).unwrap();
        assert_valid(&data);
        assert!((999..=1000).contains(&data.graph.nodes()));
        assert!((shape.edges / 2..=2 * shape.edges).contains(&data.graph.entries()), "{name}");
        assert_eq!((data.features.width(), data.labels.classes()), (full.features, full.classes));
        assert_eq!((data.labels.is_multi_label(), data.train_graph.is_some()), (full.multi_label, full.inductive));
        assert!((split(&data)[0].len() as f64 / 1000.0 - full.train).abs() < 0.002);
    }
    assert_eq!(Shape::named("cora"), None);
}

#[test]
fn the_seed_decides_the_data_and_the_thread_count_does_not() {
    let on = |threads, seed| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| generate(&small("ppi"), seed).unwrap())
    };
    assert!(same(&on(1, 7), &on(2, 7)) && same(&on(1, 7), &on(8, 7)));
    assert!(!same(&on(1, 7), &on(1, 8)));
}

/// The share of 300 test nodes that have the class of the nearest of 1,000 training nodes.
fn nearest_neighbour_accuracy(data: &Dataset, rows: &[Vec<f32>]) -> f64 {
    let [train, _, test] = split(data);
    let correct = |&&node: &&u32| {
        let distance = |other: u32| {
            rows[node as usize].iter().zip(&rows[other as usize]).map(|(a, b)| (a - b) * (a - b)).sum::<f32>()
        };
        let nearest = train[..1000].iter().min_by_key(|&&other| distance(other).to_bits()).unwrap();
        data.labels.words(NodeId(node)) == data.labels.words(NodeId(*nearest))
    };
    test[..300].iter().filter(correct).count() as f64 / 300.0
}

#[test]
fn the_demo_has_hubs_and_can_be_learnt_only_by_aggregating() {
    let data = read(Path::new("Demo"));
    assert_eq!((data.graph.nodes(), data.features.width(), data.labels.classes()), (20_000, 64, 8));
    let highest_degree = data.graph.node_ids().map(|node| data.graph.degree(node)).max().unwrap();
    assert!(highest_degree > 20 * data.graph.entries() / data.graph.nodes());

    let neighbour_means = |rows: &[Vec<f32>]| -> Vec<Vec<f32>> {
        let mean = |from: &[NodeId], column: usize| {
            from.iter().map(|id| rows[id.index()][column]).sum::<f32>() / from.len() as f32
        };
        data.graph
            .node_ids()
            .map(|node| (0..64).map(|column| mean(&data.graph.neighbours(node), column)).collect())
            .collect()
    };
    let own = features(&data);
    let alone = nearest_neighbour_accuracy(&data, &own);
    let aggregated = nearest_neighbour_accuracy(&data, &neighbour_means(&neighbour_means(&own)));
    assert!(alone < 0.4 && aggregated > 0.85, "{alone} alone, {aggregated} aggregated");
}

#[test]
fn nonsense_shapes_are_refused() {
    let shape = small("demo");
    let cases = [
        (shape.scaled(0.0), "nodes is 0"),
        (shape.scaled(f64::NAN), "nodes is 0"),
        (shape.scaled(1e12), "nodes is 700000000000000"),
        (Shape { features: 0, ..shape }, "features is 0"),
        (Shape { classes: 1, ..shape }, "classes is 1"),
        (Shape { nodes: 4, edges: 7, ..shape }, "room for 6 edges"),
        (Shape { train: 0.9, val: 0.2, ..shape }, "share"),
        (Shape { signal: f32::NAN, ..shape }, "signal"),
    ];
    for (shape, cause) in cases {
        let error = generate(&shape, 0).unwrap_err();
        assert!(error.is_bad_input() && error.to_string().contains(cause), "{error}");
    }
    let error = generate(&Shape { nodes: 4_000_000_000, edges: 1 << 60, ..shape }, 0).unwrap_err();
    assert!(!error.is_bad_input() && error.to_string().contains("GiB of memory"), "{error}");
    assert_valid(&generate(&Shape { nodes: 2, edges: 0, ..shape }, 0).unwrap());
}

#[test]
fn written_data_reads_back_the_same() {
    for name in ["demo", "ppi"] {
        let (data, folder) = (generate(&small(name), 3).unwrap(), Folder::new());
        write_graphsaint(&data, &folder.file("new/out")).unwrap();
        assert!(same(&data, &read(&folder.file("new/out"))), "{name}");
        assert_eq!(folder.file("new").read_dir().unwrap().count(), 1);
    }
}

#[test]
fn direction_sparse_features_and_missing_labels_survive_writing() {
    let data = read_directed(&Folder::new().with("graph.npz", npz(&gnn_benchmark())).file("graph.npz"));
    let empty = Folder::new();
    write_graphsaint(&data, empty.path()).unwrap();
    assert!(same(&data, &read_directed(empty.path())));
    assert_eq!(empty.path().read_dir().unwrap().count(), 3);
}

#[test]
fn a_folder_with_files_is_left_alone() {
    let folder = Folder::new().with("feats.npy", "mine");
    let error = write_graphsaint(&generate(&small("demo"), 0).unwrap(), folder.path()).unwrap_err();
    assert!(error.is_bad_input() && error.to_string().contains("not empty"), "{error}");
    assert_eq!(std::fs::read_to_string(folder.file("feats.npy")).unwrap(), "mine");
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}
