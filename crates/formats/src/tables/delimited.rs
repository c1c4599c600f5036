//! Text tables, cut into blocks of whole rows that threads parse independently.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;

use csv::{ReaderBuilder, StringRecord};

use super::Kind;
use super::numerals::{Decimal, is_number};
use crate::error::{Error, Origin, Result};
use crate::{limits, text};

const BLOCK_BYTES: usize = 1 << 20;
/// The delimiter is told from this many lines, and from fewer if they pass this many bytes.
const SNIFFED_LINES: usize = 40;
const SNIFFED_BYTES: usize = 16 << 10;
const DELIMITERS: [(u8, &str); 5] =
    [(b',', "comma"), (b';', "semicolon"), (b'\t', "tab"), (b'|', "bar"), (b' ', "space")];

#[derive(Clone, Copy)]
pub struct Dialect {
    /// A space stands for any run of spaces and tabs.
    pub delimiter: u8,
}

impl Dialect {
    pub fn named(name: &str) -> Result<Self> {
        let known = DELIMITERS.iter().find(|known| known.1.eq_ignore_ascii_case(name));
        match (known, name.as_bytes()) {
            (Some(&(delimiter, _)), _) | (_, &[delimiter]) => Ok(Self { delimiter }),
            (_, b"\\t") => Ok(Self { delimiter: b'\t' }),
            _ => Err(Origin::from("--delimiter").invalid(format!("`{name}` is not one character, `tab` or `space`"))),
        }
    }

    pub fn sniff(path: &Path, kind: Kind) -> Result<Self> {
        let front = Blocks::open(path, Self { delimiter: b',' })?.front()?;
        let front = String::from_utf8_lossy(&front);
        let lines = front.split(['\r', '\n']).filter(|line| !line.trim().is_empty() && !line.starts_with("# "));
        let mut sample = String::new();
        for line in lines.take(SNIFFED_LINES) {
            sample += &with_decimal_points(&line.chars().take(SNIFFED_BYTES).collect::<String>());
            sample.push('\n');
            if sample.len() > SNIFFED_BYTES {
                break;
            }
        }
        let found = csv_nose::Sniffer::new().quote(csv_nose::Quote::Some(b'"')).sniff_bytes(sample.as_bytes());
        let found = found.ok().filter(|found| found.num_fields > 1).map(|found| found.dialect.delimiter);
        // An edge has two ends. Elsewhere, phrases such as `Neural Networks` are one column.
        let is_spaced = |line: &str| line.split_whitespace().count() > 1 && line.split_whitespace().any(is_number);
        let has_spaces = kind == Kind::Edges || sample.lines().next_back().is_some_and(is_spaced);
        let delimiter = found.filter(|found| b",;\t|".contains(found)).unwrap_or(if has_spaces { b' ' } else { b',' });
        Ok(Self { delimiter })
    }

    pub fn describe(self) -> String {
        let name = DELIMITERS.iter().find(|known| known.0 == self.delimiter).map(|known| known.1.to_owned());
        format!("{}-separated", name.unwrap_or_else(|| format!("`{}`", char::from(self.delimiter))))
    }

    fn reader(self, bytes: &[u8]) -> csv::Reader<&[u8]> {
        ReaderBuilder::new().has_headers(false).flexible(true).delimiter(self.delimiter).from_reader(bytes)
    }
}

/// `0,5;1,5` as `0.5;1.5`, so that its commas are not taken for delimiters.
fn with_decimal_points(line: &str) -> String {
    let marks = [';', '\t'];
    let is_decimal =
        |cell: &str| cell.len() < line.len() && Decimal::Comma.read(cell.trim_end_matches(marks)).is_some();
    line.split_inclusive(marks)
        .map(|cell| if is_decimal(cell) { cell.replace(',', ".") } else { cell.into() })
        .collect()
}

/// Whole rows of a text table.
pub struct Block {
    pub bytes: Vec<u8>,
    /// How many bytes and lines of the text come before it.
    pub start: usize,
    lines_before: usize,
    is_last: bool,
    pub dialect: Dialect,
}

impl Block {
    /// Visits each row that holds anything, with its offset in the block, until `visit` gives false.
    #[inline(always)]
    pub fn records(&self, origin: &Origin, mut visit: impl FnMut(&StringRecord, usize) -> Result<bool>) -> Result<()> {
        let mut reader = self.dialect.reader(&self.bytes);
        let (mut record, mut words) = (StringRecord::new(), StringRecord::new());
        loop {
            let offset = reader.position().byte() as usize;
            let not_utf8 = |_| self.invalid(origin, offset, "is not UTF-8; save the file as UTF-8");
            if !reader.read_record(&mut record).map_err(not_utf8)? {
                return Ok(());
            }
            let is_final = self.is_last && reader.position().byte() as usize == self.bytes.len();
            if is_final && self.bytes[offset..].iter().filter(|&&byte| byte == b'"').count() % 2 == 1 {
                let swallows_lines = record.iter().next_back().is_some_and(|cell| cell.contains(['\n', '\r']));
                if swallows_lines {
                    return Err(self.invalid(origin, offset, "opens a quote that never closes"));
                }
            }
            let record = if self.dialect.delimiter == b' ' { drop_gaps(&record, &mut words) } else { &record };
            let is_blank = record.iter().all(|cell| cell.bytes().all(|byte| byte.is_ascii_whitespace()));
            // In a table of one column, `""` is how a blank cell is written.
            let is_row =
                !is_blank || (record.len() == 1 && self.bytes[offset..].trim_ascii_start().starts_with(b"\"\""));
            if is_row && !visit(record, offset)? {
                return Ok(());
            }
        }
    }

    /// Counted from 1, for the row that [`Self::records`] gave this offset.
    pub fn line(&self, offset: usize) -> usize {
        let blank = self.bytes[offset..].iter().take_while(|byte| b"\r\n".contains(byte)).count();
        self.lines_before + count(&self.bytes[..offset + blank], line_end(&self.bytes)) + 1
    }

    pub fn invalid(&self, origin: &Origin, offset: usize, cause: impl std::fmt::Display) -> Error {
        origin.invalid(format!("line {} {cause}", self.line(offset)))
    }
}

/// The words of a row that runs of spaces divide, up to a comment at its end.
fn drop_gaps<'a>(record: &StringRecord, words: &'a mut StringRecord) -> &'a StringRecord {
    words.clear();
    let all = record.iter().filter(|word| !word.is_empty()).enumerate();
    let starts_comment = record.iter().find(|word| !word.is_empty()) == Some("#");
    words.extend(all.take_while(|&(_, word)| starts_comment || word != "#").map(|(_, word)| word));
    words
}

fn line_end(bytes: &[u8]) -> u8 {
    if bytes.contains(&b'\n') { b'\n' } else { b'\r' }
}

fn count(bytes: &[u8], wanted: u8) -> usize {
    // Sums of bytes vectorise best.
    bytes.chunks(192).map(|run| usize::from(run.iter().map(|&byte| u8::from(byte == wanted)).sum::<u8>())).sum()
}

pub struct Blocks {
    origin: Origin,
    dialect: Dialect,
    text: Box<dyn Read + Send>,
    /// Shares its position with the reader of `text`.
    file: File,
    /// Read, and not yet in a block.
    rest: Vec<u8>,
    start: usize,
    lines_before: usize,
    ended: bool,
}

impl Blocks {
    pub fn open(path: &Path, dialect: Dialect) -> Result<Self> {
        let origin = Origin::of(path);
        let opened = File::open(path).and_then(|file| Ok((text::decode(file.try_clone()?)?, file)));
        let (text, file) = opened.map_err(|cause| origin.io(cause))?;
        Ok(Self { origin, dialect, text, file, rest: Vec::new(), start: 0, lines_before: 0, ended: false })
    }

    /// The share of the file that has been read.
    pub fn progress(&mut self) -> f64 {
        let mut share =
            || io::Result::Ok(self.file.stream_position()? as f64 / self.file.metadata()?.len().max(1) as f64);
        share().unwrap_or(0.0)
    }

    fn front(mut self) -> Result<Vec<u8>> {
        self.fill()?;
        if self.rest.contains(&0) {
            let cause = "is not a text table, Parquet or .npy; from a spreadsheet, save it as CSV in UTF-8";
            return Err(self.origin.invalid(cause));
        }
        Ok(self.rest)
    }

    fn fill(&mut self) -> Result<()> {
        let wanted = BLOCK_BYTES.max(self.rest.len());
        self.rest.reserve_exact(wanted);
        let read = (&mut self.text).take(wanted as u64).read_to_end(&mut self.rest);
        self.ended = read.map_err(|cause| self.origin.io(cause))? < wanted;
        if self.dialect.delimiter == b' ' {
            self.rest.iter_mut().for_each(|byte| *byte = if *byte == b'\t' { b' ' } else { *byte });
        }
        Ok(())
    }

    /// How many bytes at the front are certain to be whole rows.
    fn whole_rows(&self) -> usize {
        if count(&self.rest, b'"') == 0 {
            let end = line_end(&self.rest);
            return self.rest.iter().rposition(|&byte| byte == end).map_or(0, |last| last + 1);
        }
        // Only parsing tells a line break inside quotes from the end of a row.
        let (mut reader, mut record, mut start) = (self.dialect.reader(&self.rest), csv::ByteRecord::new(), 0);
        while reader.read_byte_record(&mut record).unwrap_or(false) {
            start = record.position().map_or(start, |position| position.byte() as usize);
        }
        start
    }

    pub fn next(&mut self) -> Result<Option<Block>> {
        let len = loop {
            if self.ended {
                return Ok(None);
            }
            self.fill()?;
            match if self.ended { self.rest.len() } else { self.whole_rows() } {
                0 if self.rest.len() >= limits::ROW_BYTES => {
                    let (line, most) = (self.lines_before + 1, limits::ROW_BYTES >> 20);
                    let cause = format!("line {line} starts a row of over {most} MiB, or a quote that never closes");
                    return Err(self.origin.invalid(cause));
                }
                0 => {}
                len => break len,
            }
        };
        let rest = self.rest.split_off(len);
        let bytes = std::mem::replace(&mut self.rest, rest);
        let (start, lines_before) = (self.start, self.lines_before);
        self.start += len;
        self.lines_before += count(&bytes, line_end(&bytes));
        Ok(Some(Block { bytes, start, lines_before, is_last: self.ended, dialect: self.dialect }))
    }
}
