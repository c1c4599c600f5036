//! Opening the data that a [`Source`] names.

use std::path::Path;

use lazygnn_formats::{InMemory, OnProgress, ReadOptions, StoredAs, TableFiles, TableOptions};
use lazygnn_graph::Dataset;

use crate::{Error, Source};

/// Reads the data that `source` names, in whatever format it has.
pub fn open(source: &Source) -> Result<Dataset, Error> {
    read(source, &|_, _| {})
}

/// Reads arrays or tables that lie in memory, as `source` says. It names the files of any other tables.
pub fn open_in_memory(data: &InMemory, source: &Source) -> Result<Dataset, Error> {
    Ok(data.read(&read_options(source.clone()))?)
}

/// Reads the data that `source` names, and writes it to the new or empty folder `out` as a store, which opens at once.
///
/// `progress` is told which stage is running, and what share of it is done.
pub fn prepare_store(source: &Source, out: &Path, stored_as: StoredAs, progress: OnProgress) -> Result<Dataset, Error> {
    lazygnn_formats::check_unused(out)?;
    let dataset = read(source, progress)?;
    lazygnn_formats::write_store(&dataset, out, stored_as, progress)?;
    Ok(dataset)
}

fn read(source: &Source, progress: OnProgress) -> Result<Dataset, Error> {
    if !source.names_data() {
        return Err(Error::NoData);
    }
    Ok(lazygnn_formats::open(source.data.as_deref(), &read_options(source.clone()), progress)?)
}

fn read_options(source: Source) -> ReadOptions {
    ReadOptions {
        directed: source.directed,
        files: TableFiles {
            edges: source.edges,
            nodes: source.nodes,
            features: source.features,
            labels: source.labels,
        },
        tables: TableOptions {
            id_column: source.id_column,
            label_column: source.label_column,
            split_column: source.split_column,
            weight_column: source.weight_column,
            ignore_column: source.ignore_column,
            categorical_column: source.categorical_column,
            label_separator: source.label_separator,
            missing_label: source.missing_label,
            header: source.header,
            delimiter: source.delimiter,
            decimal_comma: source.decimal_comma,
            inherited: source.inherited,
        },
    }
}
