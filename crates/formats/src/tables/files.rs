//! Which files of a folder are its tables.

use std::path::{Path, PathBuf};

use lazygnn_graph::listed;

use crate::error::{Origin, Result};
use crate::readers::list;

/// What the name of a table may end in, before any `.gz`.
const ENDINGS: [&str; 10] = ["", "csv", "tsv", "tab", "txt", "dat", "edgelist", "parquet", "pq", "npy"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TableFiles {
    pub edges: Option<PathBuf>,
    pub nodes: Option<PathBuf>,
    pub features: Option<PathBuf>,
    pub labels: Option<PathBuf>,
}

impl TableFiles {
    /// These files, and those of `folder` for the rest.
    pub(crate) fn or_in(&self, folder: &Path) -> Result<Self> {
        let paths = list(folder)?;
        let or_find = |given: &Option<PathBuf>, stem, ending| match given {
            Some(path) => Ok(Some(path.clone())),
            None => find(folder, &paths, stem, ending),
        };
        // LINQS calls its edge and node tables NAME.cites and NAME.content.
        Ok(Self {
            edges: or_find(&self.edges, "edges", Some("cites"))?,
            nodes: or_find(&self.nodes, "nodes", Some("content"))?,
            features: or_find(&self.features, "features", None)?,
            labels: or_find(&self.labels, "labels", None)?,
        })
    }
}

/// Editors' lock files, and the markers that Spark leaves beside its parts.
pub fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(['.', '_', '~']))
}

/// The file called `stem.*`, or else the one called `stem_*.*` or `*.ending`.
fn find(folder: &Path, paths: &[PathBuf], stem: &str, ending: Option<&str>) -> Result<Option<PathBuf>> {
    let closeness = |path: &PathBuf| {
        let name = path.file_name()?.to_str().filter(|_| !is_hidden(path))?.to_lowercase();
        let name = name.strip_suffix(".gz").unwrap_or(&name);
        let (front, end) = name.rsplit_once('.').unwrap_or((name, ""));
        match front.strip_prefix(stem).filter(|_| ENDINGS.contains(&end)) {
            Some("") => Some(0),
            Some(rest) if rest.starts_with(['_', '-', '.', ' ']) => Some(1),
            _ => (Some(end) == ending).then_some(1),
        }
    };
    let Some(best) = paths.iter().filter_map(closeness).min() else { return Ok(None) };
    match &paths.iter().filter(|path| closeness(path) == Some(best)).collect::<Vec<_>>()[..] {
        [path] => Ok(Some(path.to_path_buf())),
        several => {
            let names = listed(several.iter().filter_map(|path| Some(path.file_name()?.display()))).unwrap_or_default();
            Err(Origin::of(folder)
                .invalid(format!("holds several tables of {stem} ({names}); choose one with --{stem}")))
        }
    }
}
