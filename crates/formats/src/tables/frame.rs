//! Tables that lie in a caller's memory, such as pandas frames. They follow the rules of Parquet and `.npy` files.

use std::ops::Range;
use std::path::{Path, PathBuf};

use lazygnn_graph::{Dataset, Direction};

use super::cell::{Decoded, Item};
use super::header::Clues;
use super::ids::Index;
use super::nodes::{Contents, Nodes};
use super::table::{Body, Table};
use super::{Kind, TableFiles, TableOptions, read_with, roles};
use crate::ReadOptions;
use crate::error::{Origin, Result};
use crate::number::{Element, Number};
use crate::numpy::ArrayView;

/// These stand in for the files of the same names.
#[derive(Clone, Default)]
pub struct MemoryTables {
    pub edges: Option<MemoryTable>,
    pub nodes: Option<MemoryTable>,
    pub features: Option<MemoryTable>,
    pub labels: Option<MemoryTable>,
}

#[derive(Clone)]
pub enum MemoryTable {
    Array(ArrayView),
    Frame(std::sync::Arc<Frame>),
}

pub struct Frame {
    pub rows: usize,
    pub columns: Vec<(String, FrameColumn)>,
}

pub enum FrameColumn {
    /// NaN where a value is missing.
    Numbers(ArrayView),
    /// Each row's place in `texts`, which is negative where a value is missing.
    Texts { codes: ArrayView, texts: Vec<String> },
    /// Row `r` has the items from `offsets[r]` to `offsets[r + 1]`, unless it is `missing`.
    Lists { offsets: ArrayView, missing: ArrayView, items: Box<FrameColumn> },
}

impl MemoryTables {
    pub(crate) fn read(&self, asked: &ReadOptions, direction: Direction) -> Result<Dataset> {
        let named = |table: &Option<MemoryTable>, name: &str, file: &Option<PathBuf>| {
            table.as_ref().map(|_| name.into()).or_else(|| file.clone())
        };
        let files = TableFiles {
            edges: named(&self.edges, "edges", &asked.files.edges),
            nodes: named(&self.nodes, "nodes", &asked.files.nodes),
            features: named(&self.features, "features", &asked.files.features),
            labels: named(&self.labels, "labels", &asked.files.labels),
        };
        let open = |path: &Path, clues: Clues| {
            let table = match clues.kind {
                Kind::Edges => &self.edges,
                Kind::Nodes => &self.nodes,
                Kind::Features => &self.features,
                Kind::Labels => &self.labels,
            };
            table.as_ref().map_or_else(|| Table::open(path, clues), |table| table.open(path, clues.kind))
        };
        let asked = ReadOptions { files, ..asked.clone() };
        read_with(&open, &asked.files, &asked, direction, &|_, _| {})
    }
}

impl MemoryTable {
    pub(crate) fn rows(&self) -> usize {
        match self {
            Self::Array(array) => array.rows(),
            Self::Frame(frame) => frame.rows,
        }
    }

    /// As the label table of nodes 0, 1, …
    pub(crate) fn read_labels(&self, nodes: usize, options: &TableOptions) -> Result<Nodes> {
        let mut all = Nodes::new(nodes);
        for table in roles::assign(vec![self.open(Path::new("labels"), Kind::Labels)?], options)? {
            let contents = Contents::read(&table, false, options, &|_, _| {})?;
            let placement = contents.join(&table, &Index::numbered(nodes), "the arrays")?;
            all.add(&table, contents, &placement, options)?;
        }
        Ok(all)
    }

    fn open(&self, name: &Path, kind: Kind) -> Result<Table> {
        let body = match self {
            Self::Array(array) => Body::Array { array: array.open(Origin::of(name))?, transposed: false },
            Self::Frame(frame) => Body::Frame(frame.clone()),
        };
        Table::new(name, kind, body)
    }
}

impl Frame {
    pub(super) fn names(&self) -> Vec<String> {
        self.columns.iter().map(|column| column.0.trim().to_owned()).collect()
    }

    /// Some rows of every column. Those that are not `wanted` are empty.
    pub(super) fn decode(&self, origin: &Origin, wanted: &[usize], rows: Range<usize>) -> Result<Vec<Decoded>> {
        let mut columns: Vec<_> = self.columns.iter().map(|_| Decoded::default()).collect();
        for &place in wanted {
            let (name, column) = &self.columns[place];
            columns[place] = column.decode(&origin.part(name), rows.clone())?;
        }
        Ok(columns)
    }
}

impl FrameColumn {
    fn decode(&self, origin: &Origin, rows: Range<usize>) -> Result<Decoded> {
        match self {
            Self::Numbers(values) => Ok(Decoded { items: values.values(origin, rows)?, ..Decoded::default() }),
            Self::Texts { codes, texts } => {
                let mut column = Decoded { items: codes.values(origin, rows)?, ..Decoded::default() };
                for item in &mut column.items {
                    let text = if let Item::Int(code @ 0..) = *item { texts.get(code as usize) } else { None };
                    *item = text.map_or(Item::Blank, |text| Item::Text(column.texts.push(text)));
                }
                Ok(column)
            }
            Self::Lists { offsets, missing, items } => {
                let offsets: Vec<u64> = offsets.values(origin, rows.start..rows.end + 1)?;
                if !offsets.is_sorted() || matches!(**items, Self::Lists { .. }) {
                    return Err(origin.invalid("does not hold plain lists; leave it out"));
                }
                let place = |row: usize| (offsets[row] - offsets[0]) as usize;
                let missing = missing.values::<bool>(origin, rows)?.into_iter().enumerate();
                let lists = missing.map(|(row, missing)| (!missing).then(|| place(row)..place(row + 1))).collect();
                let items = items.decode(origin, offsets[0] as usize..offsets[offsets.len() - 1] as usize)?;
                Ok(Decoded { lists: Some(lists), ..items })
            }
        }
    }
}

impl Element for Item {
    const EXPECTED: &str = "a number";

    #[inline(always)]
    fn new(number: Number) -> Option<Self> {
        Some(match number {
            Number::Int(value) => Self::Int(value),
            Number::Float(value) => Self::Float(value),
        })
    }
}
