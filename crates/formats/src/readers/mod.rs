//! One reader for each format, and the choice among them.

mod class_map;
mod gnn_benchmark;
pub mod graphsaint;
mod heterophilous;
mod ogb;
mod planetoid;
mod reddit;

use std::path::{Path, PathBuf};

use lazygnn_graph::Direction;

use crate::error::{Error, Origin, Result};
use crate::numpy::Archive;
use crate::parts::Parts;

/// Reads the folder or file at `path`, in the format that its contents show. `None` if it is no benchmark's.
pub fn read(path: &Path, direction: Direction) -> Option<Result<Parts>> {
    if path.is_dir() { read_folder(path, direction) } else { read_file(path, direction) }
}

fn read_folder(folder: &Path, direction: Direction) -> Option<Result<Parts>> {
    let has = |name: &str| folder.join(name).exists();
    if has(graphsaint::GRAPH) || has(graphsaint::CLASSES) {
        return Some(graphsaint::read(folder, direction));
    }
    if has(reddit::NODES) {
        return Some(reddit::read(folder, direction));
    }
    if has(ogb::BINARY_GRAPH) || has(ogb::CSV_EDGES) {
        return Some(ogb::read(folder, direction));
    }
    Some(match &planetoid::names(&list(folder).ok()?)[..] {
        [name] => planetoid::read(folder, name, direction),
        [] => return None,
        names => Err(Origin::of(folder).invalid(format!(
            "holds several Planetoid data sets ({}); name a file of the one to read, such as ind.{}.graph",
            names.join(", "),
            names[0]
        ))),
    })
}

fn read_file(path: &Path, direction: Direction) -> Option<Result<Parts>> {
    if let (Some(name), Some(folder)) = (planetoid::name_of(path), path.parent()) {
        return Some(planetoid::read(folder, name, direction));
    }
    Some(match Archive::open(path) {
        Ok(archive) if archive.has("adj_indptr") => gnn_benchmark::read(archive, direction),
        Ok(archive) if archive.has("edges") && archive.has("node_labels") => heterophilous::read(archive, direction),
        Err(error) if matches!(error, Error::Io { .. }) || path.extension().is_some_and(|end| end == "npz") => {
            Err(error)
        }
        _ => return None,
    })
}

pub fn unknown(path: &Path) -> Error {
    Origin::of(path).invalid(
        "is in no known format. Give a folder of tables (edges.csv and nodes.csv), tables by --edges and --nodes, \
         a store (store.json), a Planetoid folder (ind.NAME.graph), a GraphSAINT folder (adj_full.npz), \
         an OGB folder (raw/edge.csv.gz or raw/data.npz), DGL's Reddit folder (reddit_data.npz), \
         or a gnn-benchmark or heterophilous .npz file",
    )
}

/// The paths in `folder`, in order of name.
pub fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    let paths = folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<_> = paths.map_err(|cause| Origin::of(folder).io(cause))?;
    paths.sort();
    Ok(paths)
}
