//! Labels as tables hold them: a class, a list of classes, or a 0 or 1 for each class.

use std::collections::{BTreeSet, HashMap, HashSet};

use lazygnn_graph::{Labels, listed, plain_id, read_number};

use super::cell::{Cell, Texts};
use super::chunk::{Row, refusal};
use super::nodes::Placement;
use super::numerals::MISSING;
use super::table::Table;
use super::{TableOptions, is_none};
use crate::error::Result;
use crate::labels::{check_classes, empty_multi};

/// Starts each item where a list, or a row of flags, is held as one text.
const ITEM: char = '\u{1f}';
/// Stands for a list without items.
const EMPTY_LIST: &str = "[]";

pub struct LabelColumns<'a> {
    pub table: &'a Table,
    pub columns: &'a [usize],
    pub options: &'a TableOptions,
}

impl LabelColumns<'_> {
    /// Adds the row's label as one text, which is empty if it has none.
    pub fn gather(&self, row: &Row, out: &mut Texts) -> Result<()> {
        let item = |cell: Cell| format!("{ITEM}{}", cell.text());
        match *self.columns {
            [] => return Ok(()),
            [column] => match row.cell(column) {
                cell if self.is_missing(cell) => out.push(""),
                Cell::List(list) if list.cells().len() == 0 => out.push(EMPTY_LIST),
                Cell::List(list) => out.push(&list.cells().map(item).collect::<String>()),
                cell => out.push(&cell.text()),
            },
            _ if self.columns.iter().all(|&column| self.is_missing(row.cell(column))) => out.push(""),
            _ => {
                let mut flags = String::new();
                for &column in self.columns {
                    let reason = "is not 0 or 1, as each of several label columns must be; see --label-column";
                    let flag = flag(&row.cell(column).text()).ok_or_else(|| row.refuse(column, reason))?;
                    flags.extend([ITEM, if flag { '1' } else { '0' }]);
                }
                out.push(&flags)
            }
        };
        Ok(())
    }

    fn is_missing(&self, cell: Cell) -> bool {
        let chosen = &self.options.missing_label;
        match cell {
            Cell::Blank => true,
            Cell::List(_) => false,
            _ if !chosen.is_empty() => chosen.iter().any(|word| plain_id(word.trim()) == plain_id(&cell.text())),
            Cell::Text(text) => MISSING.iter().any(|word| text.eq_ignore_ascii_case(word)),
            Cell::Float(value) => value < 0.0 && self.table.array().is_some(),
            Cell::Int(_) => false,
        }
    }

    /// The labels and the classes' names, which are in order: by value if all are numbers.
    pub fn finish(
        &self,
        cells: &Texts,
        placement: &Placement,
        notes: &mut Vec<String>,
    ) -> Result<(Labels, Vec<String>)> {
        let distinct: BTreeSet<_> =
            cells.iter().collect::<HashSet<_>>().into_iter().filter(|cell| !cell.is_empty()).collect();
        if distinct.is_empty() {
            return Ok((Labels::single(placement.nodes, 0), Vec::new()));
        }
        self.check_separators(cells, &distinct)?;
        let lists: Vec<_> = distinct.iter().map(|cell| self.items(cell)).collect();
        let multi_label = lists.iter().any(Option::is_some);
        let lists: Vec<_> = lists.into_iter().zip(&distinct).map(|(list, &cell)| list.unwrap_or(vec![cell])).collect();

        let width = lists[0].len();
        let are_flags =
            width > 1 && lists.iter().all(|list| list.len() == width && list.iter().all(|item| flag(item).is_some()));
        let (names, classes): (Vec<String>, Vec<Vec<usize>>) = if are_flags {
            let header = self.table.names.as_ref().filter(|_| self.columns.len() == width);
            let name =
                |class: usize| header.map_or_else(|| class.to_string(), |names| names[self.columns[class]].clone());
            let set = |list: &Vec<&str>| (0..width).filter(|&class| flag(list[class]) == Some(true)).collect();
            ((0..width).map(name).collect(), lists.iter().map(set).collect())
        } else {
            let names = ordered(lists.iter().flatten().map(|item| class_name(item)).collect());
            let numbers: HashMap<_, _> = names.iter().map(String::as_str).zip(0..).collect();
            let classes =
                lists.iter().map(|list| list.iter().map(|item| numbers[&*class_name(item)]).collect()).collect();
            (names, classes)
        };

        let origin = &self.table.origin;
        check_classes(origin, names.len())?;
        let mut labels = match multi_label {
            true => empty_multi(origin, placement.nodes, names.len())?,
            false => Labels::single(placement.nodes, names.len()),
        };
        let classes: HashMap<_, _> = distinct.into_iter().zip(classes).collect();
        for (row, classes) in cells.iter().enumerate().filter_map(|(row, cell)| Some((row, classes.get(cell)?))) {
            labels.set(placement.node(row), classes.iter().copied());
        }
        notes.extend(doubts(&names, &labels));
        Ok((labels, names))
    }

    /// The classes in a cell that lists them. Pandas writes a list as `['a', 'b']`.
    fn items<'c>(&self, cell: &'c str) -> Option<Vec<&'c str>> {
        let separator = self.options.label_separator.as_deref().unwrap_or("|");
        let bracketed = cell.strip_prefix('[').and_then(|cell| cell.strip_suffix(']'));
        let items: Vec<_> = match bracketed {
            _ if cell.starts_with(ITEM) || cell == EMPTY_LIST => cell.split(ITEM).skip(1).collect(),
            _ if separator.is_empty() || is_none(separator) => return None,
            Some(list) => list.split(',').map(|item| item.trim().trim_matches(['\'', '"'])).collect(),
            None if cell.contains(separator) || self.options.label_separator.is_some() => {
                cell.split(separator).collect()
            }
            None => return None,
        };
        Some(items.into_iter().map(str::trim).filter(|item| !item.is_empty()).collect())
    }

    /// `a;b` beside `a` and `b` is probably both, but may be a class of its own.
    fn check_separators(&self, cells: &Texts, distinct: &BTreeSet<&str>) -> Result<()> {
        let is_compound = |cell: &&str| {
            let plain = plain_id(cell);
            plain.contains([';', ',']) && plain.split([';', ',']).all(|piece| distinct.contains(piece.trim()))
        };
        let compound = distinct.iter().copied().find(is_compound).filter(|_| self.options.label_separator.is_none());
        let Some(compound) = compound else { return Ok(()) };
        let reason = "may be one class or several; pass --label-separator with what divides them, or with `none`";
        let row = cells.iter().position(|cell| cell == compound).unwrap_or(0);
        Err(self.table.invalid_row(row, refusal(self.table, self.columns[0], Cell::Text(compound), reason)))
    }
}

pub fn flag(text: &str) -> Option<bool> {
    let word = ["no", "yes"].iter().position(|word| text.eq_ignore_ascii_case(word));
    let value = word.map(|value| value as f64).or_else(|| read_number(&plain_id(text)))?;
    (value == 0.0 || value == 1.0).then_some(value == 1.0)
}

/// Python, R and spreadsheets each spell booleans in their own case.
fn class_name(item: &str) -> String {
    let is_boolean = ["true", "false"].iter().any(|word| item.eq_ignore_ascii_case(word));
    if is_boolean { item.to_ascii_lowercase() } else { plain_id(item).into_owned() }
}

fn ordered(names: BTreeSet<String>) -> Vec<String> {
    let mut names: Vec<_> = names.into_iter().collect();
    if names.iter().all(|name| name.parse::<i64>().is_ok()) {
        names.sort_by_key(|name| name.parse::<i64>().ok());
    }
    names
}

/// Classes that were probably not meant.
fn doubts(names: &[String], labels: &Labels) -> impl Iterator<Item = String> + use<> {
    let has = |name: &str| names.iter().any(|own| own == name);
    let minus_one = "`-1` is a class. If it marks unlabelled nodes, pass --missing-label=-1.";
    let mut seen = HashSet::new();
    let twins = listed(names.iter().filter(|name| !seen.insert(name.to_lowercase())));
    let twins = twins.map(|names| format!("Classes that differ from another only in letter case: {names}."));
    let mut sizes = vec![0usize; names.len()];
    labels.known_nodes().flat_map(|node| labels.classes_of(node)).for_each(|class| sizes[class] += 1);
    let lone = listed(names.iter().zip(sizes).filter(|class| class.1 == 1).map(|class| class.0));
    let lone = lone.map(|names| format!("Classes of one node only, which may be slips: {names}."));
    (has("-1") && has("0")).then(|| minus_one.to_owned()).into_iter().chain(twins).chain(lone)
}
