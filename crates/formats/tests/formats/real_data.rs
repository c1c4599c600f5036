//! Published data sets, from the folder that `LAZYGNN_TEST_DATA` names.

use std::io::Write;
use std::path::Path;

use crate::fixture::*;

/// `counts` are of nodes, undirected edges, features and classes.
fn check(name: &str, counts: [usize; 4], split_sizes: Option<[usize; 3]>, notes: &[&str]) {
    let Some(folder) = std::env::var_os("LAZYGNN_TEST_DATA") else {
        #[expect(clippy::explicit_write, reason = "the test harness would hide `eprintln!`")]
        return writeln!(std::io::stderr(), "not run: the test on {name} needs LAZYGNN_TEST_DATA").unwrap();
    };
    let data = read(&Path::new(&folder).join(name));
    assert_valid(&data);
    assert_eq!([data.graph.nodes(), data.graph.entries() / 2, data.features.width(), data.labels.classes()], counts);
    assert_eq!(data.split.is_some().then(|| split(&data).map(|ids| ids.len())), split_sizes);
    notes.iter().for_each(|note| assert_noted(&data, note));
}

#[test]
fn cora() {
    check("cora", [2708, 5278, 1433, 7], Some([140, 500, 1000]), &["merged: 302."]);
}

#[test]
fn citeseer() {
    check("citeseer", [3327, 4552, 3703, 6], Some([120, 500, 1000]), &["merged: 236.", "dropped: 124.", "label: 15."]);
}

#[test]
fn pubmed() {
    check("pubmed", [19_717, 44_324, 500, 3], Some([60, 500, 1000]), &["merged: 25.", "dropped: 3."]);
}

#[test]
fn amazon_photo() {
    check("amazon-photo.npz", [7650, 119_081, 745, 8], None, &["gnn-benchmark"]);
}

#[test]
fn coauthor_cs() {
    check("coauthor-cs.npz", [18_333, 81_894, 6805, 15], None, &["gnn-benchmark"]);
}

#[test]
fn filtered_squirrel() {
    check("squirrel-filtered.npz", [2223, 46_998, 2089, 5], Some([1053, 718, 452]), &["heterophilous"]);
}

#[test]
fn circuits_in_graphsaint_form() {
    check("circuits-graphsaint", [30_178, 55_488, 23, 3], Some([15_191, 4853, 10_134]), &["dropped: 4650."]);
}

#[test]
fn a_circuit_in_ogb_form() {
    check("circuit-ogb", [456, 879, 4, 5], Some([364, 46, 46]), &["OGB (CSV)"]);
}

#[test]
fn cora_as_linqs_tables() {
    check("linqs-cora", [2708, 5278, 1433, 7], None, &["tab-separated, no header", "labels in column 1435"]);
}

#[test]
fn multi_label_tables_without_headers() {
    check("pcg", [3233, 37_351, 32, 15], None, &["labels in 15 columns"]);
}
