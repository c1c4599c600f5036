//! The `.npz` files of the heterophilous benchmarks (Roman Empire, filtered Squirrel and others).

use lazygnn_graph::{Csr, Direction, NodeId};

use crate::error::{Origin, Result};
use crate::labels;
use crate::numpy::{Archive, Array};
use crate::parts::{Parts, flagged, join3};

pub fn read(mut archive: Archive, direction: Direction) -> Result<Parts> {
    let (features, labels, edges) =
        (archive.array("node_features")?, archive.array("node_labels")?, archive.array("edges")?);
    let nodes = features.feature_rows()?;
    if edges.columns != 2 && edges.len() > 0 {
        return Err(edges.origin().invalid(format!("has {} columns, not 2", edges.columns)));
    }
    let (features, labels, graph) = join3(
        || features.to_raw_features(),
        || labels::from_array(&labels, nodes),
        || {
            let ends = edges.to_pages::<NodeId>()?;
            let pairs = ends.as_chunks().0.iter().map(|&[source, target]| (source, target));
            Csr::from_edges(nodes, pairs, direction).map_err(|cause| edges.origin().unassembled(cause))
        },
    )?;
    let (mut split, mut notes) = (None, Vec::new());
    if archive.has("train_masks") {
        let train = archive.array("train_masks")?;
        let mut mask = |key| first_mask(&archive.array(key)?, nodes);
        split = Some([first_mask(&train, nodes)?, mask("val_masks")?, mask("test_masks")?]);
        notes.push(format!("The split is the first of the file's {}.", train.rows));
    }
    Ok(Parts { format: "a heterophilous benchmark", graph, train_graph: None, features, labels, split, notes })
}

fn first_mask(masks: &Array, nodes: usize) -> Result<(Origin, Vec<NodeId>)> {
    if masks.rows == 0 || masks.columns != nodes {
        let (rows, columns) = (masks.rows, masks.columns);
        return Err(masks
            .origin()
            .invalid(format!("is {rows} x {columns}, not a row of {nodes} flags for each split")));
    }
    Ok((masks.origin().clone(), flagged(masks.to_vec()?.into_iter().take(nodes))))
}
