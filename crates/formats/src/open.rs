//! Telling what kind of data a user has named.

use std::path::Path;

use lazygnn_graph::{Dataset, Direction};

use crate::download::Downloader;
use crate::error::{Origin, Result};
use crate::tables::{self, TableFiles, TableOptions};
use crate::{OnProgress, Shape, catalogue, generate, readers, store};

const DEMO: &str = "demo";

#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// Keep each edge's direction instead of adding its reverse. A store has settled it already.
    pub directed: Option<bool>,
    /// These stand in for the tables of a folder.
    pub files: TableFiles,
    pub tables: TableOptions,
}

impl ReadOptions {
    pub(crate) fn direction(&self) -> Direction {
        if self.directed == Some(true) { Direction::Directed } else { Direction::Undirected }
    }
}

/// Reads a folder or file in any known format. If there is no such path, `data` may be `demo`, or the name of a
/// public data set, which is downloaded on first use. Without `data`, the options name the tables.
pub fn open(data: Option<&Path>, options: &ReadOptions, progress: OnProgress) -> Result<Dataset> {
    let direction = options.direction();
    let Some(data) = data else { return tables::read(&options.files, options, direction, progress) };
    let origin = Origin::of(data);
    let Some(dataset) = open_whole(data, direction)? else {
        let files = data.is_dir().then(|| options.files.or_in(data)).transpose()?;
        let files = files.filter(|files| files.edges.is_some()).ok_or_else(|| readers::unknown(data))?;
        return tables::read(&files, options, direction, progress);
    };
    if options.files != TableFiles::default()
        || !(options.tables.inherited || options.tables == TableOptions::default())
    {
        return Err(origin.invalid("is not a folder of tables, so the options for tables do not apply to it"));
    }
    if data.join(store::MANIFEST).exists() && options.directed.is_some_and(|directed| directed != dataset.directed) {
        let how = if dataset.directed { "with" } else { "without" };
        return Err(origin.invalid(format!("was prepared {how} --directed; prepare another store to change that")));
    }
    Ok(dataset)
}

/// Whether [`open`] knows data of this name without any file.
pub fn is_built_in(name: &str) -> bool {
    name.eq_ignore_ascii_case(DEMO) || catalogue::find(name).is_some()
}

/// Any data but tables. `None` if `data` is a path to something else.
fn open_whole(data: &Path, direction: Direction) -> Result<Option<Dataset>> {
    let read = |path: &Path| readers::read(path, direction).map(|parts| parts?.into_dataset(direction)).transpose();
    let (origin, name) = (Origin::of(data), data.to_str().unwrap_or_default());
    if [store::MANIFEST, store::ARRAYS].iter().any(|file| data.join(file).exists()) {
        store::read(data).map(Some)
    } else if data.try_exists().map_err(|cause| origin.io(cause))? {
        read(data)
    } else if name.eq_ignore_ascii_case(DEMO) {
        generate(&Shape::DEMO, 0).map(Some)
    } else if let Some(manifest) = catalogue::find(name) {
        read(&Downloader::from_environment()?.fetch(manifest)?)
    } else {
        let names: Vec<_> = catalogue::DATA_SETS.iter().map(|manifest| manifest.name).collect();
        Err(origin.invalid(format!("no such file or folder, and not one of the names demo, {}", names.join(", "))))
    }
}
