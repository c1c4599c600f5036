//! A run of a table's rows, and one row of it.

use csv::StringRecord;

use super::cell::{Cell, Decoded};
use super::delimited::Block;
use super::header::is_comment;
use super::table::Table;
use crate::error::{Error, Result};

pub struct Chunk<'a> {
    pub table: &'a Table,
    /// The share of the table that has been read with it.
    pub progress: f64,
    pub rows: Rows,
}

pub enum Rows {
    /// With the offset in the whole text at which the data starts.
    Text(Block, usize),
    Decoded {
        first: usize,
        rows: usize,
        columns: Vec<Decoded>,
    },
}

impl Chunk<'_> {
    /// Visits each row of data. All have a cell for each of the table's columns.
    #[inline(always)]
    pub fn rows(&self, mut visit: impl FnMut(Row) -> Result<()>) -> Result<()> {
        let Table { origin, width, .. } = self.table;
        let (block, body_start) = match &self.rows {
            Rows::Text(block, body_start) => (block, *body_start),
            Rows::Decoded { first, rows, columns } => {
                let row = |row| Row { table: self.table, cells: Cells::Decoded { columns, row, first: *first } };
                return (0..*rows).map(row).try_for_each(visit);
            }
        };
        block.records(origin, |record, offset| {
            if is_comment(record, *width) {
                let swallows_lines = record.as_slice().contains(['\n', '\r']);
                let cause = "is a comment whose quote runs on into the next lines";
                return if swallows_lines { Err(block.invalid(origin, offset, cause)) } else { Ok(true) };
            }
            if block.start + offset < body_start && *width > 0 {
                return Ok(true);
            }
            let row = Row { table: self.table, cells: Cells::Text { record, block, offset } };
            let cells = record.len();
            if cells != *width && (cells < *width || record.iter().skip(*width).any(|cell| !cell.trim().is_empty())) {
                let table = self.table.describe();
                return Err(row.invalid(format!("has {cells} cells, but there are {width} columns in {table}")));
            }
            visit(row).map(|()| true)
        })
    }

    /// The text and its delimiter, if the chunk lies wholly below any header.
    pub fn text_of_rows(&self) -> Option<(&[u8], u8)> {
        let Rows::Text(block, body_start) = &self.rows else { return None };
        (block.start >= *body_start).then_some((&block.bytes, block.dialect.delimiter))
    }

    /// The error that `describe` makes of the row with this number in the chunk.
    pub fn at_row(&self, mut number: usize, describe: impl Fn(Row) -> Error) -> Error {
        self.search(&mut number, describe).expect_err("the chunk has the row")
    }

    /// Counts `number` down over the rows, and fails with what `describe` makes of the row at 0.
    pub fn search(&self, number: &mut usize, describe: impl Fn(Row) -> Error) -> Result<()> {
        self.rows(|row| number.checked_sub(1).map(|left| *number = left).ok_or_else(|| describe(row)))
    }
}

#[derive(Clone, Copy)]
pub struct Row<'a> {
    table: &'a Table,
    cells: Cells<'a>,
}

#[derive(Clone, Copy)]
enum Cells<'a> {
    Text { record: &'a StringRecord, block: &'a Block, offset: usize },
    Decoded { columns: &'a [Decoded], row: usize, first: usize },
}

impl<'a> Row<'a> {
    #[inline(always)]
    pub fn cell(&self, column: usize) -> Cell<'a> {
        match self.cells {
            Cells::Text { record, .. } => Cell::of_text(&record[column]),
            Cells::Decoded { columns, row, .. } => columns[column].cell(row),
        }
    }

    pub fn invalid(&self, cause: impl std::fmt::Display) -> Error {
        let origin = &self.table.origin;
        match self.cells {
            Cells::Text { block, offset, .. } => block.invalid(origin, offset, cause),
            Cells::Decoded { row, first, .. } => {
                origin.invalid(format!("row {} (counted from 1) {cause}", first + row + 1))
            }
        }
    }

    /// Refuses the cell in `column`. `reason` completes "…, which".
    #[cold]
    pub fn refuse(&self, column: usize, reason: impl std::fmt::Display) -> Error {
        self.invalid(refusal(self.table, column, self.cell(column), reason))
    }
}

pub fn refusal(table: &Table, column: usize, cell: Cell, reason: impl std::fmt::Display) -> String {
    format!("holds {cell} in {}, which {reason}", table.column(column))
}
