//! Feature columns: gathering their cells, and telling numbers from categories.

use std::collections::HashMap;

use lazygnn_graph::memory::{self, Spool};
use lazygnn_graph::{Cells, Column, read_number};
use rayon::prelude::*;

use super::cell::{Cell, Texts};
use super::chunk::{Row, refusal};
use super::nodes::Placement;
use super::numerals::{Decimal, fits, is_missing_feature, is_number, looks_numeric};
use super::table::Table;
use crate::error::{Error, Result};

/// One column's cells, in the table's order of rows.
#[derive(Default)]
pub struct Gathered {
    pub column: usize,
    /// The user says that it holds categories.
    pub categorical: bool,
    /// NaN for a cell that is missing, text or a list.
    numbers: Spool<f64>,
    texts: Texts,
    text_rows: Vec<usize>,
    items: Spool<f64>,
    /// The row and length of each list.
    lists: Vec<(usize, usize)>,
    /// The first number with a point, with its row. And whether any such point cannot be one between thousands.
    first_point: Option<(usize, String)>,
    has_decimal_point: bool,
}

impl Gathered {
    pub fn new(column: usize, categorical: bool) -> Self {
        Self { column, categorical, ..Self::default() }
    }

    #[inline(always)]
    pub fn push(&mut self, row: &Row, decimal: Option<Decimal>) -> Result<()> {
        let place = self.numbers.len();
        let number = match row.cell(self.column) {
            Cell::Text(text) => self.read_text(text, decimal),
            Cell::List(list) if list.cells().len() > 0 => {
                for cell in list.cells() {
                    self.items.push(typed_number(cell).ok_or_else(|| {
                        row.refuse(self.column, "is not a list of finite numbers; mend it, or pass --ignore-column")
                    })?);
                }
                self.lists.push((place, list.cells().len()));
                f64::NAN
            }
            Cell::List(_) => f64::NAN,
            cell => typed_number(cell).ok_or_else(|| row.refuse(self.column, "is not a finite 32-bit number"))?,
        };
        self.numbers.push(number);
        Ok(())
    }

    #[inline(always)]
    fn read_text(&mut self, text: &str, decimal: Option<Decimal>) -> f64 {
        let has_point = || text.bytes().any(|byte| byte == b'.');
        match read_number(text).filter(|&number| fits(number)) {
            Some(number) if self.has_decimal_point || !has_point() => return number,
            Some(number) if decimal != Some(Decimal::Comma) => {
                self.has_decimal_point = Decimal::Comma.read(text).is_none();
                self.first_point.get_or_insert_with(|| (self.numbers.len(), text.to_owned()));
                return number;
            }
            _ if is_missing_feature(text) => {}
            _ => {
                self.texts.push(text);
                self.text_rows.push(self.numbers.len());
            }
        }
        f64::NAN
    }

    pub fn append(&mut self, next: Self) -> Result<()> {
        let before = self.numbers.len();
        self.numbers.append(&next.numbers)?;
        self.texts.append(&next.texts);
        self.text_rows.extend(next.text_rows.iter().map(|row| before + row));
        self.items.append(&next.items)?;
        self.lists.extend(next.lists.iter().map(|&(row, len)| (before + row, len)));
        self.first_point = self.first_point.take().or(next.first_point.map(|(row, text)| (before + row, text)));
        self.has_decimal_point |= next.has_decimal_point;
        Ok(())
    }

    fn cells(&self) -> impl Iterator<Item = (usize, &str)> + Clone {
        self.text_rows.iter().copied().zip(self.texts.iter())
    }

    /// A column is numeric if most of its values look so. The rest are then faults, not categories.
    fn is_numeric(&self) -> bool {
        let numbers = self.numbers.iter().filter(|number| !number.is_nan()).count();
        let dressed = self.texts.iter().filter(|text| looks_numeric(text)).count();
        !self.categorical && numbers + dressed >= self.text_rows.len() - dressed
    }

    fn refuse(&self, table: &Table, (row, text): (usize, &str), reason: &str) -> Error {
        table.invalid_row(row, refusal(table, self.column, Cell::Text(text), reason))
    }

    fn into_numbers(mut self, table: &Table, decimal: Decimal, placement: &Placement) -> Result<Cells> {
        let mut numbers = std::mem::take(&mut self.numbers).into_vec();
        for (&row, text) in self.text_rows.iter().zip(self.texts.iter()) {
            let reason = "is not a plain, finite number in a numeric column; mend it, or pass --categorical-column or \
                          --ignore-column";
            numbers[row] = decimal.read(text).ok_or_else(|| self.refuse(table, (row, text), reason))?;
        }
        // Adding 0 makes -0 the same category as 0.
        Ok(Cells::Numbers(placement.spread(numbers.iter().map(|number| number + 0.0).enumerate(), f64::NAN)?))
    }

    /// Letter case does not tell categories apart, nor does the way that a number is written.
    fn into_categories(self, placement: &Placement) -> Result<Cells> {
        let numbers = self.numbers.iter().enumerate().filter(|(_, number)| !number.is_nan());
        let numbers = numbers.map(|(row, number)| (row, (number + 0.0).to_string()));
        let (mut codes, mut names) = (HashMap::new(), Texts::default());
        let coded = numbers
            .chain(self.cells().map(|(row, text)| (row, text.to_lowercase())))
            .map(|(row, name)| (row, *codes.entry(name).or_insert_with_key(|name| names.push(name) as u32)));
        let codes = placement.spread(coded, Cells::MISSING)?;
        Ok(Cells::Categories { codes, names: names.iter().collect() })
    }

    /// A column for each place in the lists.
    fn into_lists(self, table: &Table, name: &str, placement: &Placement) -> Result<Vec<Column>> {
        let width = self.lists[0].1;
        if let Some((row, len)) = self.lists.iter().find(|list| list.1 != width) {
            let column = table.column(self.column);
            return Err(table.invalid_row(*row, format!("has {len} values in {column}, whose first list has {width}")));
        }
        table.check_width(width)?;
        // Each pass over the lists, which may be on disk, takes as many places as there is memory for.
        let band = (memory::limit() / 16 / (size_of::<f64>() * self.lists.len())).max(1);
        let mut columns = Vec::new();
        for first in (0..width).step_by(band) {
            let mut places = vec![Vec::new(); band.min(width - first)];
            for (item, place) in self.items.iter().zip((0..width).cycle()) {
                if let Some(values) = place.checked_sub(first).and_then(|place| places.get_mut(place)) {
                    values.push(item);
                }
            }
            let column = |(place, values): (usize, Vec<f64>)| {
                let values = placement.spread(self.lists.iter().map(|list| list.0).zip(values), f64::NAN)?;
                Ok(Column { name: format!("{name}[{}]", first + place), cells: Cells::Numbers(values) })
            };
            columns.extend(places.into_par_iter().enumerate().map(column).collect::<Result<Vec<_>>>()?);
        }
        Ok(columns)
    }
}

/// NaN for a blank, and `None` for what no feature can hold.
fn typed_number(cell: Cell) -> Option<f64> {
    match cell {
        Cell::Blank => Some(f64::NAN),
        Cell::Int(value) => Some(value as f64),
        Cell::Float(value) => Some(value).filter(|&value| fits(value)),
        Cell::Text(text) => read_number(text).filter(|&value| fits(value)),
        Cell::List(_) => None,
    }
}

/// `unnamed` counts the columns without a header so far, which are named by that count.
pub fn finish(
    table: &Table,
    gathered: Vec<Gathered>,
    chosen: Option<Decimal>,
    placement: &Placement,
    unnamed: usize,
) -> Result<Vec<Column>> {
    let is_numeric: Vec<_> = gathered.par_iter().map(Gathered::is_numeric).collect();
    let numeric: Vec<_> = gathered.iter().zip(&is_numeric).filter(|column| *column.1).map(|column| column.0).collect();
    let decimal = chosen.map_or_else(|| infer_decimal(table, &numeric), Ok)?;
    let columns = gathered.into_par_iter().zip(is_numeric).enumerate().map(|(place, (column, is_numeric))| {
        let name =
            table.names.as_ref().map_or_else(|| format!("[{}]", unnamed + place), |names| names[column.column].clone());
        if !column.lists.is_empty() {
            return column.into_lists(table, &name, placement);
        }
        let cells = if is_numeric {
            column.into_numbers(table, decimal, placement)?
        } else {
            column.into_categories(placement)?
        };
        Ok(vec![Column { name, cells }])
    });
    // Gathered first, so that the error is the leftmost on any number of threads.
    let columns = columns.collect::<Vec<_>>().into_iter().collect::<Result<Vec<_>>>()?;
    Ok(columns.into_iter().flatten().collect())
}

/// One mark holds for the whole table, so a `0,5` anywhere settles what `1,234` means.
fn infer_decimal(table: &Table, numeric: &[&Gathered]) -> Result<Decimal> {
    let first = |test: &dyn Fn(Option<f64>, Option<f64>) -> bool| {
        numeric.iter().find_map(|column| {
            let mut numbers = column.cells().filter(|cell| is_number(cell.1));
            numbers
                .find(|cell| test(Decimal::Point.read(cell.1), Decimal::Comma.read(cell.1)))
                .map(|cell| (*column, cell))
        })
    };
    let needs_comma = first(&|point, comma| point.is_none() && comma.is_some());
    let needs_point = numeric.iter().any(|column| column.has_decimal_point)
        || first(&|point, comma| point.is_some() && comma.is_none()).is_some();
    let point = numeric.iter().find_map(|column| column.first_point.as_ref().map(|cell| (*column, (cell.0, &*cell.1))));
    let doubtful = match (needs_comma, needs_point) {
        (Some((column, cell)), true) => {
            let reason = "has a decimal comma, but other numbers have a point; mend them, or pass --categorical-column";
            return Err(column.refuse(table, cell, reason));
        }
        (None, true) => None,
        (Some(_), false) => point,
        // Spreadsheets that write semicolons write points between thousands.
        (None, false) => first(&|point, comma| point != comma).or(point.filter(|_| table.delimiter() == Some(b';'))),
    };
    match doubtful {
        Some((column, cell)) => Err(column.refuse(table, cell, Decimal::AMBIGUOUS)),
        None => Ok(if needs_comma.is_some() { Decimal::Comma } else { Decimal::Point }),
    }
}
