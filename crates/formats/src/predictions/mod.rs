//! Writes what a model says of each node.

mod csv;
mod parquet;

use std::borrow::Cow;
use std::ops::Range;
use std::path::Path;

use lazygnn_files::{folder_of, write_atomically};
use lazygnn_graph::Names;
use lazygnn_graph::memory::{release, sweep};

use crate::error::{Origin, Result};
use crate::write::write_npy;

/// A multi-label node has each class that is more probable than this.
const THRESHOLD: f32 = 0.5;

/// A row of values for each of nodes 0, 1, …
#[derive(Clone, Copy, Debug)]
pub struct Predictions<'a> {
    /// Without them, the ids are the nodes' numbers.
    pub ids: Option<&'a Names>,
    pub content: Content<'a>,
    /// Row `r` starts at `r * stride`.
    pub values: &'a [f32],
    pub stride: usize,
}

#[derive(Clone, Copy, Debug)]
pub enum Content<'a> {
    /// A probability for each class. The label is the most probable class, or for multi-label data all above 0.5.
    Probabilities {
        class_names: &'a [String],
        multi_label: bool,
    },
    Embeddings {
        width: usize,
    },
}

enum Format {
    Csv,
    Parquet,
    Npy,
}

impl Format {
    fn of(path: &Path) -> Result<Self> {
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("csv") => Ok(Self::Csv),
            Some("parquet") => Ok(Self::Parquet),
            Some("npy") => Ok(Self::Npy),
            _ => Err(Origin::of(path).invalid("must end in .csv, .parquet or .npy")),
        }
    }
}

/// Fails, before any work is done, if [`write_predictions`] would not take `path`.
pub fn check_predictions_path(path: &Path) -> Result<()> {
    Format::of(path)?;
    if path.is_dir() || !folder_of(path).is_dir() {
        return Err(Origin::of(path).invalid("must name a file in a folder that exists"));
    }
    Ok(())
}

/// Writes or replaces `path`, whole or not at all, in the format that its extension names. An `.npy` file holds the
/// values alone.
pub fn write_predictions(path: &Path, predictions: &Predictions) -> Result<()> {
    check_predictions_path(path)?;
    let (format, rows, width) = (Format::of(path)?, predictions.rows(), predictions.width());
    assert!(width <= predictions.stride && predictions.ids.is_none_or(|ids| ids.len() == rows), "a row for each id");
    let written = write_atomically(path, |out| match format {
        Format::Csv => csv::write(out, predictions),
        Format::Parquet => Ok(parquet::write(out, predictions)?),
        Format::Npy => {
            let places = sweep(predictions.values).zip((0..predictions.stride).cycle());
            write_npy(out, "<f4", &[rows, width], places.filter(|at| at.1 < width).map(|at| at.0.to_le_bytes()))
        }
    });
    written.map_err(|cause| Origin::of(path).io(cause))
}

impl<'a> Predictions<'a> {
    fn rows(&self) -> usize {
        self.values.len().div_ceil(self.stride)
    }

    fn width(&self) -> usize {
        match self.content {
            Content::Probabilities { class_names, .. } => class_names.len(),
            Content::Embeddings { width } => width,
        }
    }

    pub fn row(&self, row: usize) -> &'a [f32] {
        &self.values[row * self.stride..][..self.width()]
    }

    /// Once `rows` are written, they need no memory if they lie on disk.
    fn release(&self, rows: Range<usize>) {
        release(&self.values[rows.start * self.stride..self.values.len().min(rows.end * self.stride)]);
    }

    fn id(&self, row: usize) -> Cow<'a, str> {
        self.ids.map_or_else(|| row.to_string().into(), |ids| ids.get(row).into())
    }

    /// The prefixes keep a class called `id`, or one that starts with `=`, harmless.
    fn value_names(&self) -> Vec<String> {
        match self.content {
            Content::Probabilities { class_names, .. } => class_names.iter().map(|name| format!("p_{name}")).collect(),
            Content::Embeddings { width } => (0..width).map(|place| format!("e_{place}")).collect(),
        }
    }

    /// The predicted classes. Embeddings have none.
    pub fn labels(&self, row: usize) -> Option<Vec<&'a str>> {
        let Content::Probabilities { class_names, multi_label } = self.content else { return None };
        let classes = class_names.iter().map(String::as_str).zip(self.row(row));
        Some(if multi_label {
            classes.filter(|class| *class.1 > THRESHOLD).map(|class| class.0).collect()
        } else {
            classes
                .reduce(|best, class| if class.1 > best.1 { class } else { best })
                .iter()
                .map(|best| best.0)
                .collect()
        })
    }
}
