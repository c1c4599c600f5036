//! The Open Graph Benchmark's raw folders for node prediction, as gzipped CSV or as `.npz`.

use std::path::Path;

use lazygnn_graph::memory::{Spool, release, sweep};
use lazygnn_graph::{Csr, DenseFeatures, Direction, Features, Labels, NodeId, RawFeatures, Repairs};

use super::list;
use crate::error::{Origin, Result};
use crate::numpy::Archive;
use crate::parts::{Parts, SplitLists, check_rows, join3, zeroed_features};
use crate::{labels, text};

pub const BINARY_GRAPH: &str = "raw/data.npz";
pub const CSV_EDGES: &str = "raw/edge.csv.gz";

type Contents = ((Csr, Repairs), RawFeatures, Labels);

pub fn read(folder: &Path, direction: Direction) -> Result<Parts> {
    let mut notes = Vec::new();
    let split = read_split(&folder.join("split"), &mut notes)?;
    let (format, (graph, features, labels)) = if folder.join(BINARY_GRAPH).exists() {
        ("OGB (binary)", read_binary(folder, direction)?)
    } else {
        ("OGB (CSV)", read_csv(folder, direction)?)
    };
    Ok(Parts { format, graph, train_graph: None, features, labels, split, notes })
}

fn read_binary(folder: &Path, direction: Direction) -> Result<Contents> {
    let mut archive = Archive::open(&folder.join(BINARY_GRAPH))?;
    let features = archive.has("node_feat").then(|| archive.array("node_feat")).transpose()?;
    let (edges, counts) = (archive.array("edge_index")?, archive.array("num_nodes_list")?);
    let labels = Archive::open(&folder.join("raw/node-label.npz"))?.array("node_label")?;
    let nodes = only_count(counts.origin(), &counts.to_vec()?)?;
    features.iter().chain([&labels]).try_for_each(|array| check_rows(array.origin(), array.rows, nodes))?;
    if edges.rows != 2 && edges.len() > 0 {
        return Err(edges.origin().invalid(format!("has {} rows, not 2", edges.rows)));
    }
    join3(
        || {
            let ends = edges.to_pages::<NodeId>()?;
            let (sources, targets) = ends.split_at(ends.len() / 2);
            let pairs = sweep(sources).zip(sweep(targets));
            Csr::from_edges(nodes, pairs, direction).map_err(|cause| edges.origin().unassembled(cause))
        },
        || features.map_or(Ok(RawFeatures::Absent), |features| features.to_raw_features()),
        || labels::from_array(&labels, nodes),
    )
}

fn read_csv(folder: &Path, direction: Direction) -> Result<Contents> {
    let file = |name: &str| folder.join(format!("raw/{name}.csv.gz"));
    let count = |name| only_count(&Origin::of(&file(name)), &text::read_column(&file(name))?);
    let (nodes, edges) = (count("num-node-list")?, count("num-edge-list")?);
    // The labels confirm the number of nodes before anything is sized by it.
    let labels = read_labels(&file("node-label"), nodes)?;
    let (graph, features) = rayon::join(
        || read_edges(&folder.join(CSV_EDGES), nodes, edges, direction),
        || read_features(&file("node-feat"), nodes),
    );
    Ok((graph?, features?, labels))
}

/// OGB lists a count for each graph.
fn only_count(origin: &Origin, counts: &[u64]) -> Result<usize> {
    match *counts {
        [count] => Ok(count as usize),
        _ => Err(origin.invalid(format!("lists {} graphs, and node prediction takes one", counts.len()))),
    }
}

fn read_labels(path: &Path, nodes: usize) -> Result<Labels> {
    let (mut values, mut width) = (Vec::new(), None);
    let rows = text::for_each_row(path, |row| {
        let start = values.len();
        values.resize(start + *width.get_or_insert(row.width()), 0.0);
        row.parse(&mut values[start..])
    })?;
    check_rows(&Origin::of(path), rows, nodes)?;
    labels::from_table(&Origin::of(path), &values, width.unwrap_or(1))
}

fn read_edges(path: &Path, nodes: usize, expected: usize, direction: Direction) -> Result<(Csr, Repairs)> {
    let (origin, mut edges) = (Origin::of(path), Spool::default());
    text::for_each_row(path, |row| {
        let mut ends = [NodeId::default(); 2];
        row.parse(&mut ends)?;
        Ok(edges.extend(&[ends])?)
    })?;
    if edges.len() != expected {
        return Err(origin.invalid(format!("has {} edges, but num-edge-list says {expected}", edges.len())));
    }
    Csr::from_edges(nodes, edges.iter().map(<(NodeId, NodeId)>::from), direction)
        .map_err(|cause| origin.unassembled(cause))
}

fn read_features(path: &Path, nodes: usize) -> Result<RawFeatures> {
    if !path.exists() {
        return Ok(RawFeatures::Absent);
    }
    let (origin, mut features) = (Origin::of(path), DenseFeatures::zeroed(0, 0)?);
    let rows = text::for_each_row(path, |row| {
        if row.index == 0 {
            features = zeroed_features(&origin, nodes, row.width())?;
        }
        let (width, stride, piece_rows) = (features.width(), features.stride(), features.piece_rows());
        let Some(values) = features.values_mut().get_mut(..(row.index + 1) * stride) else { return Ok(()) };
        if row.index.is_multiple_of(piece_rows) {
            release(&values[row.index.saturating_sub(piece_rows) * stride..]);
        }
        row.parse(&mut values[row.index * stride..][..width])
    })?;
    check_rows(&origin, rows, nodes).map(|()| RawFeatures::Matrix(Features::Dense(features)))
}

/// The first split in `folder`, by name.
fn read_split(folder: &Path, notes: &mut Vec<String>) -> Result<Option<SplitLists>> {
    let splits = if folder.is_dir() { list(folder)? } else { Vec::new() };
    let Some(split) = splits.iter().find(|path| path.is_dir()) else { return Ok(None) };
    let name = split.file_name().unwrap_or_default().display();
    if split.join("split_dict.pt").exists() {
        notes.push(format!(
            "The split `{name}` is not used: OGB takes it from split_dict.pt, which is a PyTorch pickle."
        ));
        return Ok(None);
    }
    notes.push(format!("The split is `{name}`."));
    let ids = |part: &str| {
        let path = split.join(format!("{part}.csv.gz"));
        text::read_column(&path).map(|ids| (Origin::of(&path), ids))
    };
    Ok(Some([ids("train")?, ids("valid")?, ids("test")?]))
}
