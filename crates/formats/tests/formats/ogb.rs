use crate::fixture::*;

fn only_split() -> Folder {
    let parts = [("train", "3\n0\n"), ("valid", "1\n"), ("test", "2\n")];
    parts.iter().fold(Folder::new(), |folder, (part, ids)| folder.with(&format!("split/time/{part}.csv.gz"), gzip(ids)))
}

/// pandas writes a lone missing value as `""`.
pub fn csv_sample() -> Folder {
    only_split()
        .with("raw/num-node-list.csv.gz", gzip("4\n"))
        .with("raw/num-edge-list.csv.gz", gzip("2\n"))
        .with("raw/edge.csv.gz", gzip("0,1\n1,2\n"))
        .with("raw/node-feat.csv.gz", gzip("1,0.5\n2,-1e-3\n3,0\n4,0\n"))
        .with("raw/node-label.csv.gz", gzip("1.0\n\"\"\n0.0\n2.0\n"))
}

fn binary_graph() -> Vec<Member> {
    vec![
        ("edge_index", npy("<i8", &[2, 2], &[0, 1, 1, 2])),
        ("num_nodes_list", ints(&[4])),
        ("num_edges_list", ints(&[2])),
        ("node_feat", npy("<f4", &[4, 2], &[1.0, 0.5, 2.0, -1e-3, 3.0, 0.0, 4.0, 0.0])),
    ]
}

fn binary_sample() -> Folder {
    let labels = [("node_label", npy("<f4", &[4, 1], &[1.0, f32::NAN, 0.0, 2.0]))];
    only_split().with("raw/data.npz", deflated_npz(&binary_graph())).with("raw/node-label.npz", deflated_npz(&labels))
}

#[test]
fn both_forms_give_the_same_data() {
    for folder in [csv_sample(), binary_sample()] {
        let data = folder.read();
        assert_eq!(senders(&data.graph), [vec![1], vec![0, 2], vec![1], vec![]]);
        assert_eq!(senders(&read_directed(folder.path()).graph), [vec![], vec![0], vec![1], vec![]]);
        assert_eq!(features(&data), [[1.0, 0.5], [2.0, -1e-3], [3.0, 0.0], [4.0, 0.0]]);
        assert_eq!(classes(&data), "1 ? 0 2");
        assert_eq!(split(&data), [vec![0, 3], vec![], vec![2]]);
        assert_noted(&data, "The split is `time`.");
    }
}

#[test]
fn several_label_columns_are_multi_label() {
    let data = csv_sample().with("raw/node-label.csv.gz", gzip("1,1\n0,0\n,\n0,1\n")).read();
    assert!(data.labels.is_multi_label());
    assert_eq!(classes(&data), "01  ? 1");
}

#[test]
fn a_pickled_split_is_left_out_with_a_note() {
    let data = csv_sample().with("split/time/split_dict.pt", "").read();
    assert!(data.split.is_none());
    assert_noted(&data, "split_dict.pt");
}

#[test]
fn node_features_may_be_absent() {
    assert_eq!(csv_sample().without("raw/node-feat.csv.gz").read().features.width(), 0);
    assert_eq!(binary_sample().with("raw/data.npz", npz(&binary_graph()[..3])).read().features.width(), 0);
}

#[test]
fn malformed_tables_are_refused() {
    let cases = [
        ("raw/edge.csv.gz", "source,target\n0,1\n1,2\n", "holds `source`"),
        ("raw/edge.csv.gz", "0;1\n1;2\n", "1 comma-separated values, not 2"),
        ("raw/edge.csv.gz", "0,1\n", "has 1 edges, but num-edge-list says 2"),
        ("raw/edge.csv.gz", "0,1\n1,4\n", "names node 4"),
        ("raw/node-feat.csv.gz", "1,1\r\n1,1\r\n1,inf\r\n1,1\r\n", "row 3 (counted from 1) holds `inf` in column 2"),
        ("raw/node-feat.csv.gz", "1,1\n,1\n1,1\n1,1\n", "row 2 (counted from 1) holds `` in column 1"),
        ("raw/node-feat.csv.gz", "1,1\n1\n", "1 comma-separated values, not 2"),
        ("raw/node-feat.csv.gz", "0\n1\n2\n3\n4\n", "has 5 rows"),
        ("raw/node-label.csv.gz", "0\n1\n\n1\n", "has 3 rows"),
        ("raw/node-label.csv.gz", "0,1\n1,0\n2,0\n3,1\n", "node 2 has label 2"),
        ("raw/node-label.csv.gz", "0,\n1,\n0,\n1,\n", "labels no node"),
        ("raw/num-node-list.csv.gz", "2\n2\n", "lists 2 graphs"),
        ("split/time/test.csv.gz", "0\n", "node 0 is both"),
    ];
    for (file, text, cause) in cases {
        csv_sample().with(file, gzip(text)).assert_refused(&[file, cause]);
    }
    csv_sample().with("raw/num-node-list.csv.gz", gzip("1000000000000\n")).assert_refused(&["1000000000000 nodes"]);
    csv_sample().with("raw/edge.csv.gz", &gzip("0,1\n1,2\n")[..15]).assert_refused(&["edge.csv.gz"]);
}
