//! Text files: JSON, and tables of numbers with commas and no header.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use csv::ByteRecord;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use serde::de::DeserializeSeed;

use crate::error::{Error, Origin, Result};
use crate::number::{Element, Number};

/// The text of a file, gzipped or not. With a byte-order mark it may be UTF-16, and comes out as UTF-8.
pub fn decode(file: File) -> io::Result<Box<dyn Read + Send>> {
    let mut bytes = BufReader::new(file);
    let gzipped = bytes.fill_buf()?.starts_with(b"\x1f\x8b");
    let bytes: Box<dyn Read + Send> = if gzipped { Box::new(MultiGzDecoder::new(bytes)) } else { Box::new(bytes) };
    Ok(Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)))
}

fn open(path: &Path) -> Result<impl Read + use<>> {
    File::open(path).and_then(decode).map_err(|cause| Origin::of(path).io(cause))
}

pub fn read_json<T>(path: &Path, seed: impl for<'de> DeserializeSeed<'de, Value = T>) -> Result<T> {
    let origin = Origin::of(path);
    let mut text = String::new();
    open(path)?.read_to_string(&mut text).map_err(|cause| origin.io(cause))?;
    let mut parser = serde_json::Deserializer::from_str(&text);
    seed.deserialize(&mut parser).and_then(|value| parser.end().map(|()| value)).map_err(|cause| origin.invalid(cause))
}

/// One line of a table.
pub struct Row<'a> {
    origin: &'a Origin,
    record: &'a ByteRecord,
    /// Counted from 0, without the blank lines.
    pub index: usize,
}

impl Row<'_> {
    pub fn width(&self) -> usize {
        self.record.len()
    }

    /// Fills `out`, which has a slot for each field. An empty field is NaN.
    pub fn parse<T: Element>(&self, out: &mut [T]) -> Result<()> {
        if self.width() != out.len() {
            return Err(self.invalid(format!("has {} comma-separated values, not {}", self.width(), out.len())));
        }
        for (column, (slot, field)) in out.iter_mut().zip(self.record).enumerate() {
            *slot = number(field.trim_ascii()).and_then(T::new).ok_or_else(|| {
                let shown = field[..field.len().min(40)].escape_ascii();
                self.invalid(format!("holds `{shown}` in column {}, which is not {}", column + 1, T::EXPECTED))
            })?;
        }
        Ok(())
    }

    pub fn invalid(&self, cause: String) -> Error {
        self.origin.invalid(format!("row {} (counted from 1) {cause}", self.index + 1))
    }
}

fn number(field: &[u8]) -> Option<Number> {
    match str::from_utf8(field).ok()? {
        "" => Some(Number::Float(f64::NAN)),
        text => text.parse().map(Number::Int).or_else(|_| text.parse().map(Number::Float)).ok(),
    }
}

/// Visits the rows of a table, and counts them.
pub fn for_each_row(path: &Path, mut visit: impl FnMut(Row) -> Result<()>) -> Result<usize> {
    let origin = Origin::of(path);
    let mut reader = csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(open(path)?);
    let (mut record, mut index) = (ByteRecord::new(), 0);
    while reader.read_byte_record(&mut record).map_err(|cause| origin.invalid(cause))? {
        // The parser skips empty lines itself, so a lone empty field was written as `""`, and is a value.
        if record.len() == 1 && !record[0].is_empty() && record[0].trim_ascii().is_empty() {
            continue;
        }
        visit(Row { origin: &origin, record: &record, index })?;
        index += 1;
    }
    Ok(index)
}

/// One value a line.
pub fn read_column<T: Element>(path: &Path) -> Result<Vec<T>> {
    let mut values = Vec::new();
    for_each_row(path, |row| {
        let mut value = [T::default()];
        row.parse(&mut value).map(|()| values.extend(value))
    })?;
    Ok(values)
}
