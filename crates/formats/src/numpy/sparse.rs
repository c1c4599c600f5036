//! SciPy sparse matrices, read as a graph or as features.

use std::iter::repeat_n;
use std::path::Path;

use lazygnn_graph::memory::{piece_bytes, release, sweep};
use lazygnn_graph::{Csr, Direction, NodeId, Pages, Repairs, SparseFeatures, check_offsets};
use rayon::prelude::*;

use super::{Archive, Array};
use crate::error::{Origin, Result};
use crate::number::{Element, Number, refusal};
use crate::parts::check_feature_shape;

pub(super) enum Layout {
    Rows { offsets: Array, columns: Array },
    Columns { offsets: Array, rows: Array },
    Coordinates { rows: Array, columns: Array },
}

pub struct SparseMatrix {
    pub origin: Origin,
    pub rows: usize,
    pub columns: usize,
    layout: Layout,
    values: Array,
}

pub struct Entry {
    pub row: NodeId,
    pub column: u32,
    pub value: f64,
}

impl SparseMatrix {
    /// A file from `scipy.sparse.save_npz`.
    pub fn open(path: &Path) -> Result<Self> {
        let mut archive = Archive::open(path)?;
        let layout = match archive.ascii("format")?.as_str() {
            "csr" => return Self::compressed_rows(&mut archive, ""),
            "csc" => Layout::Columns { offsets: archive.array("indptr")?, rows: archive.array("indices")? },
            "coo" => Layout::Coordinates { rows: archive.array("row")?, columns: archive.array("col")? },
            other => return Err(archive.origin.invalid(format!("is in `{other}` format; save it as csr, csc or coo"))),
        };
        Self::new(archive.origin.clone(), &archive.array("shape")?.to_vec()?, layout, archive.array("data")?)
    }

    /// The matrix whose arrays are named `prefix` and then `data`, `indices`, `indptr` and `shape`.
    pub fn compressed_rows(archive: &mut Archive, prefix: &str) -> Result<Self> {
        let origin =
            if prefix.is_empty() { archive.origin.clone() } else { archive.origin.part(&format!("{prefix}*")) };
        let mut array = |name| archive.array(&format!("{prefix}{name}"));
        let layout = Layout::Rows { offsets: array("indptr")?, columns: array("indices")? };
        Self::new(origin, &array("shape")?.to_vec()?, layout, array("data")?)
    }

    pub(super) fn new(origin: Origin, shape: &[u64], layout: Layout, values: Array) -> Result<Self> {
        let &[rows, columns] = shape else {
            return Err(origin.invalid(format!("has {} dimensions, not 2", shape.len())));
        };
        let (first, expected, second) = match &layout {
            Layout::Rows { offsets, columns } => (offsets, rows.saturating_add(1), columns),
            Layout::Columns { offsets, rows } => (offsets, columns.saturating_add(1), rows),
            Layout::Coordinates { rows, columns } => (rows, values.len() as u64, columns),
        };
        for (array, expected) in [(first, expected), (second, values.len() as u64)] {
            if array.len() as u64 != expected {
                let (held, entries) = (array.len(), values.len());
                return Err(array.origin().invalid(format!(
                    "holds {held} values, but a {rows} x {columns} matrix of {entries} entries needs {expected}"
                )));
            }
        }
        Ok(Self { origin, rows: rows as usize, columns: columns as usize, layout, values })
    }

    /// Each entry that is not zero is an edge from its row to its column.
    pub fn to_graph(&self, nodes: usize, direction: Direction) -> Result<(Csr, Repairs)> {
        if (self.rows, self.columns) != (nodes, nodes) {
            let (rows, columns) = (self.rows, self.columns);
            return Err(self.origin.invalid(format!("is {rows} x {columns}, but the data has {nodes} nodes")));
        }
        let assembled = match &self.layout {
            Layout::Rows { offsets, columns } if !self.values.has_zero()? => {
                Csr::from_rows(offsets.to_pages()?, columns.to_pages()?, direction)
            }
            _ => {
                let ((rows, columns), present) = (self.coordinates()?, self.values.to_vec::<bool>()?);
                let entries = sweep(&rows).zip(sweep(&columns)).zip(&present);
                Csr::from_edges(nodes, entries.filter_map(|(edge, &present)| present.then_some(edge)), direction)
            }
        };
        assembled.map_err(|cause| self.origin.unassembled(cause))
    }

    /// The entries, each checked to lie inside the matrix and to be fit for a feature.
    pub fn feature_entries(&self) -> Result<Vec<Entry>> {
        check_feature_shape(&self.origin, self.rows, self.columns)?;
        let ((rows, columns), values) = (self.coordinates()?, self.values.to_vec::<f64>()?);
        let entry = |((&row, &NodeId(column)), value): ((&NodeId, &NodeId), f64)| {
            if row.index() >= self.rows || column as usize >= self.columns {
                let (row, rows, columns) = (row.0, self.rows, self.columns);
                Err(self
                    .origin
                    .invalid(format!("is {rows} x {columns}, but has an entry at row {row}, column {column}")))
            } else {
                finite(&self.origin, row, column, value).map(|_| Entry { row, column, value })
            }
        };
        rows.iter().zip(columns.iter()).zip(values).map(entry).collect()
    }

    /// The row and the column of every entry.
    fn coordinates(&self) -> Result<(Pages<NodeId>, Pages<NodeId>)> {
        Ok(match &self.layout {
            Layout::Rows { offsets, columns } => (self.expand(offsets)?, columns.to_pages()?),
            Layout::Columns { offsets, rows } => (rows.to_pages()?, self.expand(offsets)?),
            Layout::Coordinates { rows, columns } => (rows.to_pages()?, columns.to_pages()?),
        })
    }

    /// For each entry, the number of the run that `offsets` puts it in.
    fn expand(&self, offsets: &Array) -> Result<Pages<NodeId>> {
        let bounds = offsets.to_vec::<u64>()?;
        check_offsets(&bounds, self.values.len()).map_err(|cause| offsets.origin().invalid(cause))?;
        let mut runs = Pages::bulk(self.values.len())?;
        let mut numbers =
            bounds.windows(2).zip(0..).flat_map(|(ends, run)| repeat_n(run, (ends[1] - ends[0]) as usize));
        for piece in runs.chunks_mut(piece_bytes() / size_of::<NodeId>()) {
            piece.iter_mut().zip(&mut numbers).for_each(|(slot, run)| *slot = NodeId(run));
            release(piece);
        }
        Ok(runs)
    }
}

/// Orders `entries` into rows. Those in the same place add up, as in SciPy.
pub fn sparse_features(origin: &Origin, rows: usize, width: usize, mut entries: Vec<Entry>) -> Result<SparseFeatures> {
    let place = |entry: &Entry| (entry.row, entry.column);
    entries.par_sort_by_key(place);
    let (columns, values) = (Vec::with_capacity(entries.len()), Vec::with_capacity(entries.len()));
    let mut features = SparseFeatures { width, offsets: vec![0; rows + 1], columns, values };
    for same in entries.chunk_by(|a, b| place(a) == place(b)) {
        let (row, column) = place(&same[0]);
        features.offsets[row.index() + 1] += 1;
        features.columns.push(column);
        features.values.push(finite(origin, row, column, same.iter().map(|entry| entry.value).sum())?);
    }
    (0..rows).for_each(|row| features.offsets[row + 1] += features.offsets[row]);
    Ok(features)
}

fn finite(origin: &Origin, row: NodeId, column: u32, value: f64) -> Result<f32> {
    let value = Number::Float(value);
    f32::new(value).ok_or_else(|| origin.invalid(refusal::<f32>(row.index(), column as usize, value)))
}
