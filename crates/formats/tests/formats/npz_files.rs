//! gnn-benchmark, the heterophilous benchmarks and DGL's Reddit.

use lazygnn_graph::Features;

use crate::fixture::*;

pub fn gnn_benchmark() -> Vec<Member> {
    vec![
        ("adj_data", npy("<f4", &[2], &[1, 1])),
        ("adj_indices", ints(&[1, 2])),
        ("adj_indptr", ints(&[0, 1, 2, 2])),
        ("adj_shape", ints(&[3, 3])),
        ("attr_data", npy("<f4", &[4], &[2, 7, 3, 4])),
        ("attr_indices", ints(&[1, 0, 1, 1])),
        ("attr_indptr", ints(&[0, 3, 3, 4])),
        ("attr_shape", ints(&[3, 2])),
        ("labels", npy("|i1", &[3], &[1, -1, 0])),
        ("node_names", [npy_header("|O", &[3], false), b"a pickle".into()].concat()),
    ]
}

pub fn heterophilous() -> Vec<Member> {
    vec![
        ("node_features", npy("<f4", &[3, 1], &[1, 10, 100])),
        ("node_labels", npy("<i8", &[3], &[0, 1, 0])),
        ("edges", npy("<i8", &[2, 2], &[0, 1, 1, 2])),
        ("train_masks", fortran_npy("|b1", 2, &[0.0, 1.0, 0.0, 1.0, 0.0, 0.0])),
        ("val_masks", npy("|b1", &[2, 3], &[0, 0, 1, 0, 1, 0])),
        ("test_masks", fortran_npy("|b1", 2, &[1.0, 0.0, 0.0, 0.0, 0.0, 1.0])),
    ]
}

/// The name says nothing of the format.
fn saved(members: &[Member]) -> Folder {
    Folder::new().with("graph", deflated_npz(members))
}

#[test]
fn gnn_benchmark_features_stay_sparse_and_repeated_entries_add_up() {
    let folder = saved(&gnn_benchmark());
    let data = read(&folder.file("graph"));
    assert!(matches!(matrix(&data), Features::Sparse(_)) && data.split.is_none());
    assert_eq!(features(&data), [[7.0, 5.0], [0.0, 0.0], [0.0, 4.0]]);
    assert_eq!(classes(&data), "1 ? 0");
    assert_eq!(senders(&data.graph), [vec![1], vec![0, 2], vec![1]]);
    assert_eq!(senders(&read_directed(&folder.file("graph")).graph), [vec![], vec![0], vec![1]]);
}

#[test]
fn gnn_benchmark_features_may_be_dense_or_absent() {
    let mut members = gnn_benchmark();
    members.retain(|member| !member.0.starts_with("attr_"));
    assert_eq!(read(&saved(&members).file("graph")).features.width(), 0);
    members.push(("attr_matrix", npy("<f4", &[3, 1], &[1, 2, 3])));
    assert_eq!(features(&read(&saved(&members).file("graph"))), [[1.0], [2.0], [3.0]]);
}

#[test]
fn a_heterophilous_file_gives_its_first_split() {
    let folder = saved(&heterophilous());
    let data = read(&folder.file("graph"));
    assert_eq!(split(&data), [[1], [2], [0]]);
    assert_eq!(features(&data), [[1.0], [10.0], [100.0]]);
    assert_eq!(senders(&data.graph), [vec![1], vec![0, 2], vec![1]]);
    assert_noted(&data, "first of the file's 2");
}

#[test]
fn a_graph_may_have_no_edges() {
    let folder = saved(&changed(heterophilous(), &[("edges", npy_header("<i8", &[0, 2], false))]));
    let graph = read(&folder.file("graph")).graph;
    assert_eq!((graph.nodes(), graph.entries()), (3, 0));
}

#[test]
fn arrays_that_disagree_are_refused() {
    let cases = [
        (gnn_benchmark(), ("labels", ints(&[0, 1])), "has 2 rows, but the data has 3 nodes"),
        (gnn_benchmark(), ("labels", npy("<f4", &[3], &[0.0, 0.5, 1.0])), "node 1 has label 0.5"),
        (gnn_benchmark(), ("attr_data", npy("<f4", &[4], &[1.0, 1.0, 1.0, f32::NAN])), "row 2, column 1"),
        (gnn_benchmark(), ("attr_shape", npy("<i8", &[2], &[3.0, 1e12])), "limits"),
        (gnn_benchmark(), ("adj_shape", npy("<i8", &[2], &[1e12, 1e12])), "needs 1000000000001"),
        (heterophilous(), ("edges", npy("<i8", &[1, 3], &[0, 1, 2])), "3 columns"),
        (heterophilous(), ("edges", npy("<i8", &[1, 2], &[0, 3])), "names node 3"),
        (heterophilous(), ("val_masks", npy("|b1", &[1, 3], &[0, 1, 0])), "node 1 is both"),
        (heterophilous(), ("val_masks", npy("|b1", &[1, 2], &[0, 1])), "row of 3 flags"),
    ];
    for (members, change, cause) in cases {
        assert_refused(&saved(&changed(members, &[change])).file("graph"), &["graph, `", cause]);
    }
}

#[test]
fn reddit_is_read_from_either_of_its_graphs() {
    let nodes =
        [("feature", npy("<f8", &[3, 1], &[1, 2, 3])), ("label", ints(&[2, 0, 1])), ("node_types", ints(&[3, 1, 2]))];
    let edges = [
        ("row", ints(&[0, 1, 2])),
        ("col", ints(&[1, 0, 2])),
        ("data", ints(&[1, 1, 1])),
        ("shape", ints(&[3, 3])),
        format_member("coo"),
    ];
    for graph in ["reddit_graph.npz", "reddit_self_loop_graph.npz"] {
        let data = Folder::new().with("reddit_data.npz", npz(&nodes)).with(graph, deflated_npz(&edges)).read();
        assert_eq!(senders(&data.graph), [vec![1], vec![0], vec![]]);
        assert_eq!(features(&data), [[1.0], [2.0], [3.0]]);
        assert_eq!(classes(&data), "2 0 1");
        assert_eq!(split(&data), [[1], [2], [0]]);
    }
}
