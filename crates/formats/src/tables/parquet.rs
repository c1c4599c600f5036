//! Parquet files, or a folder of their parts, decoded a batch of rows at a time.

use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use parquet::basic::{ConvertedType, LogicalType};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::schema::types::{ColumnDescPtr, ColumnDescriptor};
use rayon::prelude::*;

use super::cell::{Decoded, Item, Texts};
use crate::error::{Origin, Result};

const BATCH_ROWS: usize = 8192;

pub struct Parquet {
    parts: Vec<PathBuf>,
    pub names: Vec<String>,
    rows: f64,
}

impl Parquet {
    pub fn open(origin: &Origin, parts: Vec<PathBuf>) -> Result<Self> {
        let (mut names, mut rows) = (None, 0.0);
        for path in &parts {
            let file = open_part(path)?;
            let metadata = file.metadata().file_metadata();
            let own: Vec<_> = metadata.schema_descr().columns().iter().map(|column| name(column)).collect();
            if *names.get_or_insert_with(|| own.clone()) != own {
                return Err(Origin::of(path).invalid("has other columns than the parts before it"));
            }
            rows += metadata.num_rows() as f64;
        }
        Ok(Self { parts, names: names.ok_or_else(|| origin.invalid("is a folder without .parquet files"))?, rows })
    }

    /// Only the `wanted` columns are decoded.
    pub fn batches<'a>(&'a self, wanted: &'a [usize]) -> Batches<'a> {
        Batches { table: self, wanted, next_part: 0, file: None, next_group: 0, readers: Vec::new(), rows: 0 }
    }
}

/// A list has its outer name, and a field of a struct its path.
fn name(column: &ColumnDescriptor) -> String {
    let path = column.path().parts();
    let inner = ["list", "element", "item", "array", "bag", "array_element"];
    let is_inner = |part: &&String| column.max_rep_level() > 0 && inner.contains(&part.as_str());
    let parts = path.iter().take(1).chain(path.iter().skip(1).filter(|part| !is_inner(part)));
    parts.map(|part| part.trim()).collect::<Vec<_>>().join(".")
}

/// The library panics on some damaged files.
fn guarded<T>(path: &Path, read: impl FnOnce() -> ParquetResult<T>) -> Result<T> {
    let outcome = catch_unwind(AssertUnwindSafe(read)).unwrap_or_else(|_| Err(general("its data is damaged")));
    outcome.map_err(|cause| Origin::of(path).invalid(format!("cannot be read ({cause})")))
}

fn general(cause: impl Into<String>) -> ParquetError {
    ParquetError::General(cause.into())
}

fn open_part(path: &Path) -> Result<SerializedFileReader<File>> {
    let file = File::open(path).map_err(|cause| Origin::of(path).io(cause))?;
    guarded(path, || SerializedFileReader::new(file))
}

pub struct Batches<'a> {
    table: &'a Parquet,
    wanted: &'a [usize],
    next_part: usize,
    file: Option<SerializedFileReader<File>>,
    next_group: usize,
    readers: Vec<(ColumnDescPtr, ColumnReader)>,
    rows: usize,
}

impl Batches<'_> {
    pub fn progress(&self) -> f64 {
        self.rows as f64 / self.table.rows.max(1.0)
    }

    /// The number of rows, and every column. Those that are not wanted are empty.
    pub fn next(&mut self) -> Result<Option<(usize, Vec<Decoded>)>> {
        let table = self.table;
        loop {
            let Some(file) = &self.file else {
                let Some(path) = table.parts.get(self.next_part) else { return Ok(None) };
                (self.file, self.next_part, self.next_group) = (Some(open_part(path)?), self.next_part + 1, 0);
                continue;
            };
            let path = &table.parts[self.next_part - 1];
            // The readers share one file position, so only the decoding of what they fetched is parallel.
            let fetch = |(column, reader): &mut (ColumnDescPtr, ColumnReader)| fetch(column, reader);
            let fetched = guarded(path, || self.readers.iter_mut().map(fetch).collect::<ParquetResult<Vec<_>>>())?;
            let decoded: Vec<_> = guarded(path, || fetched.into_par_iter().map(Fetched::arrange).collect())?;
            let rows = decoded.first().map_or(0, Decoded::rows);
            if decoded.iter().any(|column| column.rows() != rows) {
                return Err(Origin::of(path).invalid("is damaged: its columns differ in length"));
            }
            if rows > 0 {
                self.rows += rows;
                let mut columns: Vec<_> = table.names.iter().map(|_| Decoded::default()).collect();
                self.wanted.iter().zip(decoded).for_each(|(&place, column)| columns[place] = column);
                return Ok(Some((rows, columns)));
            }
            if self.next_group == file.num_row_groups() {
                (self.file, self.readers) = (None, Vec::new());
                continue;
            }
            self.readers = guarded(path, || {
                let (group, schema) =
                    (file.get_row_group(self.next_group)?, file.metadata().file_metadata().schema_descr());
                self.wanted.iter().map(|&place| Ok((schema.column(place), group.get_column_reader(place)?))).collect()
            })?;
            self.next_group += 1;
        }
    }
}

/// The values that are present, and the levels that say where they go.
struct Fetched {
    column: ColumnDescPtr,
    values: Decoded,
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
}

fn fetch(column: &ColumnDescPtr, reader: &mut ColumnReader) -> ParquetResult<Fetched> {
    if column.max_rep_level() > 1 {
        return Err(general(format!("`{}` holds lists of lists; leave it out with --ignore-column", name(column))));
    }
    use ConvertedType::{DECIMAL, UINT_32, UINT_64};
    let kind = column.converted_type();
    let integer = |value: i128, texts: &mut Texts| match (kind == DECIMAL).then(|| column.type_scale()) {
        Some(scale @ 1..) => Item::Float(value as f64 / 10f64.powi(scale)),
        _ => value.try_into().map_or_else(|_| Item::Text(texts.push(&value.to_string())), Item::Int),
    };
    let bytes = |bytes: &[u8], texts: &mut Texts| match (bytes, column.logical_type_ref()) {
        (&[low, high], Some(LogicalType::Float16)) => Item::Float(half::f16::from_le_bytes([low, high]).into()),
        ([first, rest @ ..], _) if kind == DECIMAL && rest.len() < 16 => {
            integer(rest.iter().fold((*first as i8).into(), |value: i128, &byte| value << 8 | i128::from(byte)), texts)
        }
        (_, Some(LogicalType::Uuid)) => Item::Text(texts.push(&hex(bytes, &[4, 6, 8, 10]))),
        _ => Item::Text(match str::from_utf8(bytes) {
            Ok(text) => texts.push(text),
            Err(_) => texts.push(&hex(bytes, &[])),
        }),
    };
    match reader {
        ColumnReader::BoolColumnReader(reader) => {
            read(column, reader, |&value, texts| Item::Text(texts.push(if value { "true" } else { "false" })))
        }
        ColumnReader::Int32ColumnReader(reader) => read(column, reader, |&value, texts| {
            integer(if kind == UINT_32 { (value as u32).into() } else { value.into() }, texts)
        }),
        ColumnReader::Int64ColumnReader(reader) => read(column, reader, |&value, texts| {
            integer(if kind == UINT_64 { (value as u64).into() } else { value.into() }, texts)
        }),
        ColumnReader::Int96ColumnReader(reader) => read(column, reader, |value, _| Item::Int(value.to_micros())),
        ColumnReader::FloatColumnReader(reader) => read(column, reader, |&value, _| Item::Float(value.into())),
        ColumnReader::DoubleColumnReader(reader) => read(column, reader, |&value, _| Item::Float(value)),
        ColumnReader::ByteArrayColumnReader(reader) => read(column, reader, |value, texts| bytes(value.data(), texts)),
        ColumnReader::FixedLenByteArrayColumnReader(reader) => {
            read(column, reader, |value, texts| bytes(value.data(), texts))
        }
    }
}

fn hex(bytes: &[u8], dashes: &[usize]) -> String {
    let pair = |(place, byte)| format!("{}{byte:02x}", if dashes.contains(&place) { "-" } else { "" });
    bytes.iter().enumerate().map(pair).collect()
}

fn read<T: DataType>(
    column: &ColumnDescPtr,
    reader: &mut ColumnReaderImpl<T>,
    item: impl Fn(&T::T, &mut Texts) -> Item,
) -> ParquetResult<Fetched> {
    let (mut raw, mut definitions, mut repetitions) = (Vec::new(), Vec::new(), Vec::new());
    reader.read_records(BATCH_ROWS, Some(&mut definitions), Some(&mut repetitions), &mut raw)?;
    let mut values = Decoded::default();
    values.items = raw.iter().map(|value| item(value, &mut values.texts)).collect();
    Ok(Fetched { column: column.clone(), values, definitions, repetitions })
}

impl Fetched {
    /// Puts blanks where values are null, and gathers lists.
    fn arrange(self) -> ParquetResult<Decoded> {
        let Self { column, mut values, definitions, repetitions } = self;
        if column.max_def_level() == 0 {
            return Ok(values);
        }
        let damaged = || general("its levels do not match its values");
        let mut present = std::mem::take(&mut values.items).into_iter();
        // At this level a list has an item, one below it is empty, and lower still it is null.
        let has_item = column.repeated_ancestor_def_level();
        let mut lists = Vec::new();
        for (place, &level) in definitions.iter().enumerate() {
            if repetitions.get(place) == Some(&0) {
                lists.push((level >= has_item - 1).then_some(values.items.len()..values.items.len()));
            }
            if level >= has_item {
                let item = if level == column.max_def_level() { present.next() } else { Some(Item::Blank) };
                values.items.push(item.ok_or_else(damaged)?);
                if let Some(Some(list)) = lists.last_mut() {
                    list.end = values.items.len();
                }
            }
        }
        values.lists = (column.max_rep_level() > 0).then_some(lists);
        Ok(values)
    }
}
