//! The `.npz` files of gnn-benchmark (Amazon Photo, Coauthor CS and others).

use lazygnn_graph::{Direction, Features, RawFeatures};

use crate::error::Result;
use crate::labels;
use crate::numpy::{Archive, SparseMatrix, sparse_features};
use crate::parts::{Parts, check_rows, join3};

pub fn read(mut archive: Archive, direction: Direction) -> Result<Parts> {
    let adjacency = SparseMatrix::compressed_rows(&mut archive, "adj_")?;
    let (nodes, labels) = (adjacency.rows, archive.array("labels")?);
    // The labels confirm the number of nodes before anything is sized by it.
    check_rows(labels.origin(), labels.rows, nodes)?;
    let (features, graph, labels) = join3(
        || read_features(&mut archive, nodes),
        || adjacency.to_graph(nodes, direction),
        || labels::from_array(&labels, nodes),
    )?;
    Ok(Parts { format: "gnn-benchmark", graph, train_graph: None, features, labels, split: None, notes: Vec::new() })
}

fn read_features(archive: &mut Archive, nodes: usize) -> Result<RawFeatures> {
    if archive.has("attr_matrix") {
        let array = archive.array("attr_matrix")?;
        check_rows(array.origin(), array.rows, nodes)?;
        return array.to_raw_features();
    }
    if !archive.has("attr_indptr") {
        return Ok(RawFeatures::Absent);
    }
    let matrix = SparseMatrix::compressed_rows(archive, "attr_")?;
    check_rows(&matrix.origin, matrix.rows, nodes)?;
    sparse_features(&matrix.origin, nodes, matrix.columns, matrix.feature_entries()?)
        .map(Features::Sparse)
        .map(RawFeatures::Matrix)
}
