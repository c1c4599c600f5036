//! A table in any format: its columns, and its rows in chunks that are worked on in parallel.

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use lazygnn_graph::memory::{self, release};
use lazygnn_graph::{column_key, listed};
use rayon::prelude::*;

use super::Kind;
use super::cell::{Cell, Decoded, Item};
use super::chunk::{Chunk, Rows};
use super::delimited::{Blocks, Dialect};
use super::frame::Frame;
use super::header::{self, Clues, Top};
use super::parquet::Parquet;
use crate::error::{Error, Origin, Result};
use crate::numpy::Array;
use crate::readers::list;
use crate::{OnProgress, limits};

/// About how many values of an array make a chunk.
const ARRAY_CHUNK_VALUES: usize = 1 << 18;
/// For each chunk that is worked on at once, the memory limit has to be this much: several times what its cells take.
const LIMIT_A_CHUNK: usize = 48 << 20;

pub struct Table {
    pub origin: Origin,
    pub kind: Kind,
    pub width: usize,
    /// `None` without a header.
    pub names: Option<Vec<String>>,
    keys: Vec<String>,
    path: PathBuf,
    body: Body,
}

pub enum Body {
    Text(Dialect, Top),
    Parquet(Parquet),
    Frame(std::sync::Arc<Frame>),
    /// `transposed` is for PyG's `edge_index`, which has a column for each edge.
    Array {
        array: Array,
        transposed: bool,
    },
}

impl Table {
    /// The format is told from the contents.
    pub fn open(path: &Path, clues: Clues) -> Result<Self> {
        Self::new(path, clues.kind, Body::open(&Origin::of(path), path, clues)?)
    }

    pub fn new(path: &Path, kind: Kind, body: Body) -> Result<Self> {
        let origin = Origin::of(path);
        let (width, names) = match &body {
            Body::Text(_, top) => (top.width, top.header.as_ref().map(|header| header.0.clone())),
            Body::Parquet(parquet) => (parquet.names.len(), Some(parquet.names.clone())),
            Body::Frame(frame) => (frame.columns.len(), Some(frame.names())),
            Body::Array { array, transposed } => (if *transposed { array.rows } else { array.columns }, None),
        };
        let keys: Vec<_> = names.iter().flatten().map(|name| column_key(name)).collect();
        let mut seen = HashSet::new();
        if let Some(key) = keys.iter().find(|key| !key.is_empty() && !seen.insert(*key)) {
            return Err(origin.invalid(format!("has two columns named {}", Cell::Text(key))));
        }
        let table = Self { origin, kind, width, names, keys, path: path.to_owned(), body };
        if table.array().is_none() {
            table.check_width(width)?;
        }
        Ok(table)
    }

    pub fn check_width(&self, columns: usize) -> Result<()> {
        if columns > limits::COLUMNS {
            let most = limits::COLUMNS;
            return Err(self.origin.invalid(format!("has over {most} columns; give wider features alone, as .npy")));
        }
        Ok(())
    }

    pub fn array(&self) -> Option<&Array> {
        if let Body::Array { array, .. } = &self.body { Some(array) } else { None }
    }

    pub fn delimiter(&self) -> Option<u8> {
        if let Body::Text(dialect, _) = &self.body { Some(dialect.delimiter) } else { None }
    }

    /// A column's cells in the first rows of a text table.
    pub fn sample(&self, column: usize) -> impl Iterator<Item = &str> {
        let rows = if let Body::Text(_, top) = &self.body { &top.sample[..] } else { &[] };
        rows.iter().filter_map(move |row| row.get(column)).map(str::trim).filter(|cell| !cell.is_empty())
    }

    pub fn file_name(&self) -> String {
        self.path.file_name().unwrap_or_default().display().to_string()
    }

    /// The file's name and form, for a note.
    pub fn describe(&self) -> String {
        let form = match &self.body {
            Body::Text(dialect, Top { header: Some((_, line)), .. }) => {
                format!("{}, header on line {line}", dialect.describe())
            }
            Body::Text(dialect, Top { body_start: 1.., width: 1.., .. }) => {
                format!("{}, a title and no header", dialect.describe())
            }
            Body::Text(dialect, _) => format!("{}, no header", dialect.describe()),
            Body::Parquet(_) => "Parquet".to_owned(),
            Body::Frame(_) => "in memory".to_owned(),
            Body::Array { .. } => "NumPy".to_owned(),
        };
        format!("{} ({form})", self.file_name())
    }

    pub fn named(&self, name: &str) -> Option<usize> {
        let key = column_key(name);
        self.keys.iter().position(|own| *own == key && !key.is_empty())
    }

    /// The column at a position counted from 1, or from the end if it is negative.
    pub fn at(&self, position: &str) -> Option<usize> {
        let position: isize = position.trim().parse().ok()?;
        let column =
            if position < 0 { self.width.checked_add_signed(position) } else { (position as usize).checked_sub(1) };
        column.filter(|&column| column < self.width)
    }

    /// Whether the header leaves `column` nameless, as pandas and R do with their row numbers.
    pub fn is_index(&self, column: usize) -> bool {
        self.keys.get(column).is_some_and(|key| ["", "unnamed:_0", "index_level_0"].contains(&key.as_str()))
    }

    /// As messages call it.
    pub fn column(&self, column: usize) -> String {
        match self.names.as_ref().map(|names| Cell::of_text(&names[column])) {
            Some(name @ Cell::Text(_)) => format!("column {name}"),
            _ => format!("column {}", column + 1),
        }
    }

    pub fn no_column(&self, flag: &str, wanted: &str) -> Error {
        let names = listed(self.names.iter().flatten())
            .map_or_else(|| "have no header".to_owned(), |names| format!("are {names}"));
        self.origin.invalid(format!("has no column `{wanted}` for {flag}; its columns, 1 to {}, {names}", self.width))
    }

    /// Has `map` work on the chunks in parallel, and gives `merge` the results in order. Only `wanted` columns are read.
    pub fn read<S: Send>(
        &self,
        wanted: &[usize],
        progress: OnProgress,
        map: impl Fn(&Chunk) -> Result<S> + Sync,
        mut merge: impl FnMut(S) -> Result<()>,
    ) -> Result<()> {
        let (mut next, stage) = (self.chunks(wanted)?, format!("Reading {}", self.file_name()));
        let count = (4 * rayon::current_num_threads()).min(memory::limit().div_ceil(LIMIT_A_CHUNK)).max(1);
        let mut round = || std::iter::from_fn(|| next().transpose()).take(count).collect::<Result<Vec<_>>>();
        let mut chunks = round()?;
        while let Some(last) = chunks.last() {
            let (results, upcoming) = rayon::join(|| chunks.par_iter().map(&map).collect::<Vec<_>>(), &mut round);
            results.into_iter().try_for_each(|result| merge(result?))?;
            progress(&stage, last.progress);
            chunks = upcoming?;
        }
        Ok(())
    }

    /// An error about the row with this number, counted from 0. Its line is found by reading the table again.
    pub fn invalid_row(&self, mut number: usize, cause: impl std::fmt::Display) -> Error {
        let mut search = || {
            let mut next = self.chunks(&[0])?;
            while let Some(chunk) = next()? {
                chunk.search(&mut number, |row| row.invalid(&cause))?;
            }
            Ok(())
        };
        search().err().unwrap_or_else(|| self.origin.invalid("changed while it was being read"))
    }

    fn chunks<'a>(&'a self, wanted: &'a [usize]) -> Result<NextChunk<'a>> {
        let mut rows_before = 0;
        let mut decoded = move |(rows, columns), progress| {
            rows_before += rows;
            Chunk { table: self, progress, rows: Rows::Decoded { first: rows_before - rows, rows, columns } }
        };
        Ok(match &self.body {
            Body::Text(dialect, top) => {
                let mut blocks = Blocks::open(&self.path, *dialect)?;
                Box::new(move || {
                    let rows = blocks.next()?.map(|block| Rows::Text(block, top.body_start));
                    Ok(rows.map(|rows| Chunk { table: self, progress: blocks.progress(), rows }))
                })
            }
            Body::Parquet(parquet) => {
                let mut batches = parquet.batches(wanted);
                Box::new(move || Ok(batches.next()?.map(|batch| decoded(batch, batches.progress()))))
            }
            Body::Frame(frame) => {
                let step = ARRAY_CHUNK_VALUES.div_ceil(self.width.clamp(32, 1024));
                let mut ranges = (0..frame.rows).step_by(step).map(move |start| start..frame.rows.min(start + step));
                Box::new(move || {
                    let Some(range) = ranges.next() else { return Ok(None) };
                    let columns = frame.decode(&self.origin, wanted, range.clone())?;
                    Ok(Some(decoded((range.len(), columns), range.end as f64 / frame.rows as f64)))
                })
            }
            Body::Array { array, transposed } => {
                let (values, width) = (array.to_pages::<f64>()?, self.width.max(1));
                let (rows, step) = (values.len() / width, ARRAY_CHUNK_VALUES.div_ceil(width));
                let (row_stride, column_stride) = if *transposed { (1, rows) } else { (width, 1) };
                let mut ranges = (0..rows).step_by(step).map(move |start| start..rows.min(start + step));
                Box::new(move || {
                    let Some(range) = ranges.next() else { return Ok(None) };
                    let column = |column: usize| {
                        let items =
                            range.clone().map(|row| Item::Float(values[row * row_stride + column * column_stride]));
                        Decoded { items: items.collect(), ..Decoded::default() }
                    };
                    let columns = (0..width).map(column).collect();
                    for first in (0..if *transposed { width } else { 1 }).map(|column| column * column_stride) {
                        release(&values[first..][range.start * row_stride..range.end * row_stride]);
                    }
                    Ok(Some(decoded((range.len(), columns), range.end as f64 / rows as f64)))
                })
            }
        })
    }
}

type NextChunk<'a> = Box<dyn FnMut() -> Result<Option<Chunk<'a>>> + Send + 'a>;

impl Body {
    fn open(origin: &Origin, path: &Path, clues: Clues) -> Result<Self> {
        let metadata = path.metadata().map_err(|cause| origin.io(cause))?;
        if metadata.is_dir() {
            let mut parts = list(path)?;
            parts.retain(|part| part.extension().is_some_and(|end| end == "parquet") && !super::files::is_hidden(part));
            return Parquet::open(origin, parts).map(Self::Parquet);
        }
        if !metadata.is_file() {
            return Err(origin.invalid("is not a file; a table is read more than once, so it cannot be a pipe"));
        }
        let mut magic = Vec::new();
        File::open(path).and_then(|file| file.take(6).read_to_end(&mut magic)).map_err(|cause| origin.io(cause))?;
        // In Parquet, a byte of Thrift that is not text follows the magic word.
        if magic.starts_with(b"PAR1") && magic.get(4).is_none_or(|byte| !byte.is_ascii_graphic()) {
            return Parquet::open(origin, vec![path.to_owned()]).map(Self::Parquet);
        }
        if magic == b"\x93NUMPY" {
            let array = Array::open(path)?;
            let transposed = clues.kind == Kind::Edges && array.rows == 2 && array.columns != 2;
            return Ok(Self::Array { array, transposed });
        }
        let dialect =
            clues.options.delimiter.as_deref().map_or_else(|| Dialect::sniff(path, clues.kind), Dialect::named)?;
        let top = Blocks::open(path, dialect)?.next()?.map(|block| header::find(origin, &block, clues)).transpose()?;
        Ok(Self::Text(dialect, top.unwrap_or_default()))
    }
}
