use std::path::Path;

use crate::fixture::*;

/// The path 0-1-2 and the lone node 3.
pub fn adjacency() -> Vec<Member> {
    csr_members(&[0, 1, 3, 4, 4], &[1, 0, 2, 1])
}

pub fn sample() -> Folder {
    Folder::new()
        .with("adj_full.npz", npz(&adjacency()))
        .with("adj_train.npz", deflated_npz(&csr_members(&[0, 1, 2, 2, 2], &[1, 0])))
        .with("feats.npy", npy("<f4", &[4, 2], &[1, 2, 3, 4, 5, 6, 7, 8]))
        .with("class_map.json", r#"{"3": 2, "0": 0, "1": 1, "2": 0}"#)
        .with("role.json", r#"{"te": [3], "tr": [1, 0], "va": [2]}"#)
}

#[test]
fn every_part_is_read() {
    let data = sample().read();
    assert_eq!(senders(&data.graph), [vec![1], vec![0, 2], vec![1], vec![]]);
    assert_eq!(senders(data.train_graph.as_ref().unwrap()), [vec![1], vec![0], vec![], vec![]]);
    assert_eq!(features(&data), [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0], [7.0, 8.0]]);
    assert_eq!(classes(&data), "0 1 0 2");
    assert_eq!(split(&data), [vec![0, 1], vec![2], vec![3]]);
    assert_eq!(data.notes, ["Read as GraphSAINT."]);
}

#[test]
fn the_training_graph_and_the_roles_are_optional() {
    let data = sample().without("adj_train.npz").without("role.json").read();
    assert!(data.train_graph.is_none() && data.split.is_none());
}

#[test]
fn untidy_rows_are_repaired_and_reported() {
    let folder = sample().with("adj_full.npz", npz(&csr_members(&[0, 2, 5, 5, 5], &[1, 1, 2, 1, 0])));
    let data = folder.read();
    assert_eq!(senders(&data.graph), senders(&sample().read().graph));
    for note in ["Repeated edges merged: 1.", "Self loops dropped: 1.", "One-way edges made two-way: 1."] {
        assert_noted(&data, note);
    }
    let directed = read_directed(folder.path());
    assert!(directed.directed);
    assert_eq!(senders(&directed.graph), [vec![1], vec![0], vec![1], vec![]]);
}

#[test]
fn every_sparse_layout_gives_the_same_edges_and_a_stored_zero_gives_none() {
    let common = [("shape", ints(&[4, 4])), ("data", npy("<f8", &[3], &[0.5, 0.0, 2.0]))];
    let layouts = [
        [format_member("csr"), ("indptr", ints(&[0, 2, 3, 3, 3])), ("indices", ints(&[1, 2, 3]))],
        [format_member("csc"), ("indptr", ints(&[0, 0, 1, 2, 3])), ("indices", ints(&[0, 0, 1]))],
        [format_member("coo"), ("row", ints(&[0, 0, 1])), ("col", ints(&[1, 2, 3]))],
    ];
    for layout in layouts {
        let folder = sample().with("adj_full.npz", npz(&[&common[..], &layout].concat()));
        assert_eq!(senders(&read_directed(folder.path()).graph), [vec![], vec![0], vec![], vec![1]]);
    }
}

#[test]
fn classes_are_shifted_to_start_at_zero_and_may_be_missing() {
    let data = sample().with("class_map.json", "\u{feff}{\"0\": 5, \"1\": null, \"3\": 7.0}").read();
    assert_eq!(classes(&data), "0 ? ? 2");
    assert_eq!(split(&data), [vec![0], vec![], vec![3]]);
    for note in ["start at 5", "Nodes without a label: 2.", "for want of a label: 2.", "no validation nodes"] {
        assert_noted(&data, note);
    }
}

#[test]
fn lists_of_flags_are_multi_label() {
    let data = sample().with("class_map.json", r#"{"0": [1, 0, 1], "1": [0, 0, 0], "3": [0.0, 1.0, 0.0]}"#).read();
    assert!(data.labels.is_multi_label());
    assert_eq!(classes(&data), "02  ? 1");
}

#[test]
fn malformed_json_is_refused() {
    let cases = [
        ("class_map.json", r#"{"0": 1, "4": 1}"#, "node 4 is beyond the 4 rows"),
        ("class_map.json", r#"{"0": 1, "0": 2}"#, "node 0 appears twice"),
        ("class_map.json", r#"{"0": 1, "1": [0, 1]}"#, "node 1 has a list"),
        ("class_map.json", r#"{"0": [0, 1], "1": [1]}"#, "list of 2 flags"),
        ("class_map.json", r#"{"0": [0, 2]}"#, "expected 0 or 1"),
        ("class_map.json", r#"{"0": []}"#, "0 classes"),
        ("class_map.json", r#"{"0": 0.5}"#, "a class number"),
        ("class_map.json", r#"{"0": 0, "1": 2000000000}"#, "2000000001 classes"),
        ("class_map.json", r#"{"0": 1"#, "line 1"),
        ("class_map.json", "{}", "labels no node"),
        ("role.json", r#"{"tr": [0, 1], "va": [], "te": [1]}"#, "node 1 is both a training node and a test node"),
        ("role.json", r#"{"tr": [0], "va": [4], "te": []}"#, "validation node 4"),
        ("role.json", r#"{"tr": [-1], "va": [], "te": []}"#, "-1"),
        ("role.json", r#"{"tr": [0], "te": []}"#, "`va`"),
    ];
    for (file, text, cause) in cases {
        sample().with(file, text).assert_refused(&[file, cause]);
    }
}

#[test]
fn malformed_matrices_are_refused() {
    let cases = [
        (csr_members(&[0, 1, 1, 1, 1], &[4]), "names node 4"),
        (csr_members(&[0, 1, 1, 1, 1], &[-1]), "holds -1"),
        (csr_members(&[0, 2, 1, 2, 2], &[1, 2]), "offsets"),
        (csr_members(&[0, 0, 0], &[]), "is 2 x 2, but the data has 4 nodes"),
        (changed(adjacency(), &[("indices", ints(&[1]))]), "needs 4"),
        (changed(adjacency(), &[format_member("dia")]), "`dia`"),
        (adjacency()[1..].to_vec(), "no array named `indices`"),
    ];
    for (members, cause) in cases {
        sample().with("adj_full.npz", npz(&members)).assert_refused(&["adj_full.npz", cause]);
    }
}

#[test]
fn missing_and_unknown_data_is_refused() {
    for file in ["adj_full.npz", "feats.npy", "class_map.json"] {
        sample().without(file).assert_refused(&[file]);
    }
    Folder::new().assert_refused(&["no known format"]);
    assert_refused(&sample().file("role.json"), &["role.json", "no known format"]);
    assert_refused(Path::new("no-such-data"), &["no-such-data", "demo, cora, citeseer, pubmed"]);
}
