//! Where a text table's rows start, and whether the first names the columns.

use csv::StringRecord;
use lazygnn_graph::column_key;

use super::cell::Cell;
use super::delimited::Block;
use super::numerals::{is_missing_feature, is_number};
use super::{Kind, TableOptions};
use crate::error::{Origin, Result};

/// How many rows are looked at.
const SAMPLE_ROWS: usize = 200;
/// A header is looked for among this many of them.
const TITLE_ROWS: usize = 20;
const NODE_NAMES: [&str; 4] = ["id", "label", "labels", "split"];
pub const END_NAMES: [[&str; 2]; 3] = [["source", "target"], ["src", "dst"], ["from", "to"]];

/// What else is known when a table is opened.
#[derive(Clone, Copy)]
pub struct Clues<'a> {
    pub kind: Kind,
    pub options: &'a TableOptions,
    /// For an edge table, once the nodes are known.
    pub is_node: Option<&'a dyn Fn(Cell) -> bool>,
}

#[derive(Default)]
pub struct Top {
    /// The columns' names, and the line that holds them.
    pub header: Option<(Vec<String>, usize)>,
    pub width: usize,
    /// Rows that start before this byte of the text are not data.
    pub body_start: usize,
    /// The first rows of data.
    pub sample: Vec<StringRecord>,
}

/// `# words` is a comment. `#word` may be a hashtag, so it is one only if it does not fit the table.
#[inline(always)]
pub fn is_comment(row: &StringRecord, width: usize) -> bool {
    let rest = row[0].strip_prefix('#');
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with([' ', '\t', '#']) || row.len() != width)
}

pub fn find(origin: &Origin, block: &Block, clues: Clues) -> Result<Top> {
    let (mut rows, mut plain_rows) = (Vec::new(), 0);
    block.records(origin, |row, offset| {
        rows.push((row.clone(), offset));
        plain_rows += usize::from(!row[0].starts_with('#'));
        Ok(plain_rows < SAMPLE_ROWS)
    })?;
    let plain = rows.iter().filter(|row| plain_rows == 0 || !row.0[0].starts_with('#'));
    let mut widths: Vec<_> = plain.map(|row| row.0.len()).collect();
    widths.sort_unstable();
    let Some(&width) = widths.get(widths.len() / 2) else { return Ok(Top::default()) };

    let data: Vec<_> = rows.iter().filter(|row| !is_comment(&row.0, width)).collect();
    let below = |offset: usize| data.iter().filter(|row| row.1 > offset).map(|row| row.0.clone()).collect::<Vec<_>>();
    let with_header = |names: Vec<String>, offset: usize| Top {
        width: names.len(),
        header: Some((names, block.line(offset))),
        body_start: offset + 1,
        sample: below(offset),
    };

    // Rows above a header are a title if each has fewer cells than the header.
    let mut fullest = 0;
    for (row, offset) in data.iter().take(TITLE_ROWS) {
        if filled(row) > fullest && 2 * row.len() > width && has_known_names(&names(row), clues) {
            return Ok(with_header(names(row), *offset));
        }
        fullest = fullest.max(filled(row));
    }
    let Some(first) = data.first() else { return Ok(Top { body_start: usize::MAX, ..Top::default() }) };
    // NumPy and SNAP write the header as the last comment.
    if let Some((comment, offset)) = rows.iter().rfind(|row| row.1 < first.1) {
        let names = names(comment);
        let names = &names[usize::from(names.len() > width && names[0].is_empty())..];
        if names.len() == width && has_known_names(names, clues) {
            return Ok(with_header(names.to_vec(), *offset));
        }
    }
    let (row, offset) = data.iter().take(TITLE_ROWS).find(|row| 2 * filled(&row.0) > width).unwrap_or(first);
    match is_header(row, &below(*offset), clues) {
        Some(true) => Ok(with_header(names(row), *offset)),
        Some(false) => {
            let rows = below(*offset);
            let titles = data.iter().take_while(|title| title.1 < *offset && is_title(&title.0, &rows)).count();
            let sample: Vec<_> = data[titles..].iter().map(|row| row.0.clone()).collect();
            // A blank last column is a delimiter at the end of each line, unless labels may yet come in it.
            let is_telling = plain_rows < SAMPLE_ROWS || matches!(clues.kind, Kind::Edges | Kind::Features);
            let ends_blank = |row: &StringRecord| row.get(width - 1).is_none_or(|cell| cell.trim().is_empty());
            let width = width - usize::from(width > 1 && is_telling && sample.iter().all(ends_blank));
            Ok(Top { header: None, width, body_start: if titles == 0 { 0 } else { data[titles].1 }, sample })
        }
        None => Err(block.invalid(
            origin,
            *offset,
            format!(
                "starts with {}, and may be a header or data; pass --header or --header=false",
                Cell::of_text(&row[0])
            ),
        )),
    }
}

/// A lone cell that is unlike any in the first column below it.
fn is_title(row: &StringRecord, below: &[StringRecord]) -> bool {
    let is_phrase = |cell: &str| cell.trim().contains([' ', '=']);
    let none_below = |test: &dyn Fn(&str) -> bool| !below.iter().any(|row| test(row[0].trim()));
    filled(row) == 1
        && is_word(row[0].trim())
        && row[0].contains(char::is_alphabetic)
        && (none_below(&is_word) || (is_phrase(&row[0]) && none_below(&is_phrase)))
}

fn is_word(cell: &str) -> bool {
    !cell.is_empty() && !is_missing_feature(cell) && !is_number(cell)
}

fn filled(row: &StringRecord) -> usize {
    row.iter().filter(|cell| !cell.trim().is_empty()).count()
}

/// Without a comment's mark, or blanks at the end.
fn names(row: &StringRecord) -> Vec<String> {
    let mut names: Vec<_> = row.iter().map(|name| name.trim().to_owned()).collect();
    names[0] = names[0].trim_start_matches(['#', ' ']).to_owned();
    names.truncate(names.iter().rposition(|name| !name.is_empty()).map_or(1, |last| last + 1));
    names
}

fn has_known_names(names: &[String], Clues { kind, options, is_node }: Clues) -> bool {
    let keys: Vec<_> = names.iter().filter(|name| !is_number(name)).map(|name| column_key(name)).collect();
    let has = |name: &str| keys.contains(&column_key(name));
    if kind == Kind::Edges {
        let is_edge = is_node.is_some_and(|is_node| names.iter().take(2).all(|name| is_node(Cell::of_text(name))));
        return !is_edge && END_NAMES.iter().any(|ends| ends.iter().all(|end| has(end)));
    }
    let chosen = options.id_column.iter().chain(&options.label_column).chain(&options.split_column);
    NODE_NAMES.into_iter().chain(chosen.map(String::as_str).filter(|name| !super::is_none(name))).any(has)
}

/// `None` if nothing shows it.
fn is_header(row: &StringRecord, below: &[StringRecord], clues: Clues) -> Option<bool> {
    let cells: Vec<_> = row.iter().map(str::trim).collect();
    if clues.kind == Kind::Edges && cells.len() == 1 {
        return Some(false);
    }
    if let Some(is_node) = clues.is_node {
        let ends = || cells.iter().take(2);
        return Some(ends().any(|end| is_word(end)) && !ends().any(|end| is_node(Cell::of_text(end))));
    }
    if clues.options.header.is_some() && (clues.kind != Kind::Edges || cells.iter().any(|cell| is_word(cell))) {
        return clues.options.header;
    }
    let column = |place: usize| below.iter().filter_map(move |row| row.get(place)).map(str::trim);
    let words: Vec<_> = (0..cells.len()).filter(|&place| is_word(cells[place])).collect();
    let heads_numbers = |&place: &usize| !column(place).any(is_word) && column(place).any(is_number);
    let recurs = |&place: &usize| below.iter().any(|row| row.iter().any(|cell| cell.trim() == cells[place]));
    // Ids may be any text, so a word above numeric ids is weak evidence.
    let id_columns = match clues.kind {
        Kind::Edges => 2,
        Kind::Nodes => 1,
        Kind::Features | Kind::Labels => 0,
    };
    let has_numbers = cells.iter().any(|cell| is_number(cell));
    let counts_up = cells.iter().zip(0..).all(|(cell, place)| cell.parse() == Ok(place));
    if words.iter().filter(|&&place| place >= id_columns).any(heads_numbers) {
        // Among numbers, a word may as well be a bad cell.
        (!has_numbers).then_some(true)
    } else if words.is_empty() {
        // Pandas numbers the columns of a frame that has no names.
        (id_columns > 0 || cells.len() < 3 || !counts_up).then_some(false)
    } else if words.iter().any(recurs) {
        Some(false)
    } else if !has_numbers {
        words.iter().any(heads_numbers).then_some(true)
    } else {
        (words.len() == 1 || !words.iter().any(heads_numbers)).then_some(false)
    }
}
