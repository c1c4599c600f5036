//! Turning a table's columns into features. All that is learnt about them comes from the training nodes.

use std::collections::HashMap;

use lazygnn_graph::memory::release;
use lazygnn_graph::{Cells, Column, DenseFeatures, Names, NodeId, column_key, listed, read_number};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::error::require;
use crate::{Error, Result};

/// A column's commonest categories get an indicator each.
const MOST_CATEGORIES: usize = 256;
/// A text column is left out if its indicators would cover less than this share of its training values.
const LEAST_COVERAGE: f64 = 0.25;
/// A column that is non-zero more often than this is a measurement, not the count of a word.
const MOST_FILLED_COUNT: f64 = 0.9;
/// Standardised values are held to this many deviations, so that an outlier cannot overflow.
const MOST_DEVIATIONS: f64 = 1e6;
const BLOCK_ROWS: usize = 256;

/// How one column becomes features.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ColumnEncoder {
    pub name: String,
    pub rule: Rule,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rule {
    /// The value as it is, and `mean` where it is missing.
    Number {
        mean: f64,
    },
    /// `(x - mean) / deviation`, and 0 where it is missing.
    Standardised {
        mean: f64,
        deviation: f64,
    },
    /// An indicator for each of these. A missing or other value sets none.
    Categories(Vec<String>),
    LeftOut,
}

impl Rule {
    fn width(&self) -> usize {
        match self {
            Self::Number { .. } | Self::Standardised { .. } => 1,
            Self::Categories(categories) => categories.len(),
            Self::LeftOut => 0,
        }
    }
}

pub fn width(encoders: &[ColumnEncoder]) -> usize {
    encoders.iter().map(|encoder| encoder.rule.width()).sum()
}

/// Whether the columns could be a bag of words, all in one unit.
pub fn may_be_counts(columns: &[Column], train: &[NodeId]) -> bool {
    columns.par_iter().all(|column| {
        let Cells::Numbers(values) = &column.cells else { return false };
        let filled = train.iter().filter(|node| values[node.index()] != 0.0).count();
        release(values);
        filled as f64 <= MOST_FILLED_COUNT * train.len() as f64
    })
}

pub fn fit(columns: &[Column], train: &[NodeId], standardise: bool) -> Vec<ColumnEncoder> {
    let rule = |cells: &Cells| match cells {
        Cells::Numbers(values) => fit_numbers(&values.read(0..values.len()), train, standardise),
        Cells::Categories { codes, names } => fit_categories(&codes.read(0..codes.len()), names, train),
    };
    columns.par_iter().map(|column| ColumnEncoder { name: column.name.clone(), rule: rule(&column.cells) }).collect()
}

fn fit_numbers(values: &[f64], train: &[NodeId], standardise: bool) -> Rule {
    let present = || train.iter().map(|node| values[node.index()]).filter(|value| !value.is_nan());
    // Taken about the first value, the spread of a constant column is exactly 0.
    let Some(first) = present().next() else { return Rule::LeftOut };
    let count = present().count() as f64;
    let mean = first + present().map(|value| value - first).sum::<f64>() / count;
    let deviation = (present().map(|value| (value - mean).powi(2)).sum::<f64>() / count).sqrt();
    match standardise {
        false => Rule::Number { mean },
        true if deviation.is_normal() => Rule::Standardised { mean, deviation },
        true => Rule::LeftOut,
    }
}

fn fit_categories(codes: &[u32], names: &Names, train: &[NodeId]) -> Rule {
    let mut counts = vec![0usize; names.len()];
    let present = train.iter().map(|node| codes[node.index()]).filter(|&code| code != Cells::MISSING);
    present.for_each(|code| counts[code as usize] += 1);
    let mut kept: Vec<_> = counts.iter().copied().zip(names.iter()).filter(|&(count, _)| count > 1).collect();
    kept.sort_unstable_by_key(|&(count, name)| (std::cmp::Reverse(count), name));
    kept.truncate(MOST_CATEGORIES);
    let covered: usize = kept.iter().map(|category| category.0).sum();
    if kept.is_empty() || (covered as f64) < LEAST_COVERAGE * counts.iter().sum::<usize>() as f64 {
        return Rule::LeftOut;
    }
    Rule::Categories(kept.into_iter().map(|category| category.1.to_owned()).collect())
}

/// Says which of the columns that `encoders` were fitted on are left out, and why.
pub fn describe(encoders: &[ColumnEncoder], columns: &[Column]) -> impl Iterator<Item = String> {
    let reasons = [(true, "their text rarely repeats"), (false, "they do not vary")];
    reasons.into_iter().filter_map(move |(text, reason)| {
        let left_out = columns.iter().zip(encoders).filter(|(column, encoder)| {
            encoder.rule == Rule::LeftOut && matches!(column.cells, Cells::Categories { .. }) == text
        });
        let names = listed(left_out.map(|(column, _)| &column.name))?;
        Some(format!("Columns left out because {reason} among the training nodes: {names}."))
    })
}

/// The features of `rows` nodes, from the columns that have the encoders' names.
pub fn encode(encoders: &[ColumnEncoder], columns: &[Column], rows: usize) -> Result<DenseFeatures> {
    let by_name: HashMap<_, _> = columns.iter().map(|column| (column_key(&column.name), &column.cells)).collect();
    let unnamed = |name: &&String| name.ends_with(']');
    let given = columns.iter().map(|column| &column.name).filter(unnamed).count();
    let expected = encoders.iter().map(|encoder| &encoder.name).filter(unnamed).count();
    require!(
        expected == 0 || given == expected,
        "the model was trained on {expected} feature columns without names, but this data has {given}"
    );
    let used = || encoders.iter().filter(|encoder| encoder.rule != Rule::LeftOut);
    let absent = used().map(|encoder| &encoder.name).filter(|name| !by_name.contains_key(&column_key(name)));
    if let Some(names) = listed(absent) {
        return Err(Error::Invalid(format!("the data lacks feature columns that the model was trained on: {names}")));
    }
    let readers = used().map(|encoder| Reader::new(encoder, by_name[&column_key(&encoder.name)]));
    let readers = readers.collect::<Result<Vec<_>>>()?;

    let mut features = DenseFeatures::zeroed(rows, width(encoders))?;
    let stride = features.stride();
    features.each_piece(|first, values| {
        for (values, first) in values.chunks_mut(BLOCK_ROWS * stride).zip((first..).step_by(BLOCK_ROWS)) {
            let mut start = 0;
            for reader in &readers {
                reader.write(first, values.chunks_mut(stride).map(|row| &mut row[start..]));
                start += reader.rule.width();
            }
        }
    });
    Ok(features)
}

/// A rule, bound to the cells of one table.
struct Reader<'a> {
    rule: &'a Rule,
    cells: &'a Cells,
    /// The indicator for each of the table's category codes, or for each number's bits.
    indicators: HashMap<u64, usize>,
}

impl<'a> Reader<'a> {
    fn new(ColumnEncoder { name, rule }: &'a ColumnEncoder, cells: &'a Cells) -> Result<Self> {
        let indicators = match (rule, cells) {
            (Rule::Categories(known), Cells::Categories { names, .. }) => {
                let known: HashMap<_, _> = known.iter().map(String::as_str).zip(0..).collect();
                names.iter().zip(0..).filter_map(|(name, code)| Some((code, *known.get(name)?))).collect()
            }
            // A new table may happen to hold only those categories that look like numbers.
            (Rule::Categories(known), Cells::Numbers(_)) => {
                known.iter().zip(0..).filter_map(|(name, place)| Some((read_number(name)?.to_bits(), place))).collect()
            }
            (_, Cells::Categories { names, .. }) => {
                let example = names.iter().find(|name| read_number(name).is_none()).unwrap_or_default();
                let cause = format!("column `{name}` held numbers in training, but now holds text such as `{example}`");
                return Err(Error::Invalid(cause));
            }
            (_, Cells::Numbers(_)) => HashMap::new(),
        };
        Ok(Self { rule, cells, indicators })
    }

    /// Writes at the start of `rows`, which are those of the nodes from `first` on.
    fn write<'r>(&self, first: usize, rows: impl ExactSizeIterator<Item = &'r mut [f32]>) {
        let nodes = first..first + rows.len();
        match self.cells {
            Cells::Numbers(values) => {
                rows.zip(&*values.read(nodes)).for_each(|(out, &value)| self.write_number(value, out))
            }
            Cells::Categories { codes, .. } => {
                rows.zip(&*codes.read(nodes)).for_each(|(out, &code)| self.indicate(code.into(), out))
            }
        }
    }

    fn write_number(&self, value: f64, out: &mut [f32]) {
        match *self.rule {
            Rule::Number { mean } => out[0] = if value.is_nan() { mean } else { value } as f32,
            Rule::Standardised { mean, deviation } => {
                let score = ((value - mean) / deviation).clamp(-MOST_DEVIATIONS, MOST_DEVIATIONS);
                out[0] = if score.is_nan() { 0.0 } else { score as f32 };
            }
            _ => self.indicate(value.to_bits(), out),
        }
    }

    fn indicate(&self, key: u64, out: &mut [f32]) {
        if let Some(&place) = self.indicators.get(&key) {
            out[place] = 1.0;
        }
    }
}
