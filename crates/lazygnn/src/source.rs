//! Opening the data that a [`Source`] names.

use lazygnn_formats::ReadOptions;
use lazygnn_graph::Dataset;

use crate::{Error, Source};

/// Reads the data that `source` names, in whatever format it has.
pub fn open(source: &Source) -> Result<Dataset, Error> {
    let data = source.data.as_deref().ok_or(Error::NoData)?;
    Ok(lazygnn_formats::open(data, &ReadOptions { directed: source.directed.unwrap_or(false) })?)
}
