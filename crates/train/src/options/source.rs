//! Where the data is, and how to read it.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Deserializer, Serialize};

/// The options that every command which reads data shares. A column is given by its name, or by its position: 1 is the
/// first, and -1 the last.
#[derive(Clone, Debug, Default, PartialEq, clap::Args, Serialize, Deserialize)]
#[serde(default)]
#[command(allow_negative_numbers = true)]
pub struct Source {
    /// `demo`, a public data set (`cora`, `citeseer`, `pubmed`), a folder of tables, a store, or a benchmark's files
    pub data: Option<PathBuf>,
    /// Send messages only from an edge's first node to its second
    #[arg(long, help_heading = "Data", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub directed: Option<bool>,

    /// A table whose first two columns are the ends of each edge
    #[arg(long, help_heading = "Tables", value_name = "FILE")]
    pub edges: Option<PathBuf>,
    /// A table with each node's id, label, features and, optionally, split
    #[arg(long, help_heading = "Tables", value_name = "FILE")]
    pub nodes: Option<PathBuf>,
    /// A table or .npy file of features, whose rows are nodes 0, 1, … unless it has an id column
    #[arg(long, help_heading = "Tables", value_name = "FILE")]
    pub features: Option<PathBuf>,
    /// A table or .npy file of labels, whose rows are nodes 0, 1, … unless it has an id column
    #[arg(long, help_heading = "Tables", value_name = "FILE")]
    pub labels: Option<PathBuf>,
    /// The node ids, by name or by position from 1 [default: `id`, or else the first]
    #[arg(long, help_heading = "Tables", value_name = "COLUMN")]
    #[serde(deserialize_with = "column")]
    pub id_column: Option<String>,
    /// The labels, or `none`; several columns of 0s and 1s are multi-label [default: `label`; with no header, the last]
    #[arg(long, help_heading = "Tables", value_name = "COLUMNS", value_delimiter = ',')]
    #[serde(deserialize_with = "texts", skip_serializing_if = "Vec::is_empty")]
    pub label_column: Vec<String>,
    /// The column that holds `train`, `val` or `test` [default: `split`]
    #[arg(long, help_heading = "Tables", value_name = "COLUMN")]
    #[serde(deserialize_with = "column")]
    pub split_column: Option<String>,
    /// The edge table's weights, or `none` [default: `weight`]
    #[arg(long, help_heading = "Tables", value_name = "COLUMN")]
    #[serde(deserialize_with = "column")]
    pub weight_column: Option<String>,
    /// Columns that are not features
    #[arg(long, help_heading = "Tables", value_name = "COLUMNS", value_delimiter = ',')]
    #[serde(deserialize_with = "texts", skip_serializing_if = "Vec::is_empty")]
    pub ignore_column: Vec<String>,
    /// Columns that hold categories, although they look like numbers
    #[arg(long, help_heading = "Tables", value_name = "COLUMNS", value_delimiter = ',')]
    #[serde(deserialize_with = "texts", skip_serializing_if = "Vec::is_empty")]
    pub categorical_column: Vec<String>,
    /// What stands between the classes of a multi-label cell, or `none` [default: |]
    #[arg(long, help_heading = "Tables", value_name = "TEXT")]
    pub label_separator: Option<String>,
    /// What marks an unlabelled node, besides a blank [default: NaN, NA, N/A, #N/A, <NA>, null, \N and ?]
    #[arg(long, help_heading = "Tables", value_name = "TEXTS", value_delimiter = ',')]
    #[serde(deserialize_with = "texts", skip_serializing_if = "Vec::is_empty")]
    pub missing_label: Vec<String>,
    /// Whether a table's first row names its columns, where the contents do not show it
    #[arg(long, help_heading = "Tables", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub header: Option<bool>,
    /// What stands between the cells of every text table: one character, `tab` or `space` [default: detected]
    #[arg(long, help_heading = "Tables", value_name = "CHARACTER")]
    pub delimiter: Option<String>,
    /// Whether 1,234 is a little over 1; with `=false` it is over a thousand [default: detected]
    #[arg(long, help_heading = "Tables", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub decimal_comma: Option<bool>,

    /// Set by [`Self::following`]: the options were chosen for other data, so what they name may be absent.
    #[arg(skip)]
    #[serde(skip)]
    pub inherited: bool,
}

impl Source {
    /// The data at `path`, read in the usual way.
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self { data: Some(path.into()), ..Self::default() }
    }

    /// Whether it says where any data is.
    pub fn names_data(&self) -> bool {
        [&self.data, &self.edges, &self.nodes, &self.features, &self.labels].iter().any(|path| path.is_some())
    }

    /// The same data from any working directory. The name of a data set stays a name.
    pub fn absolute(&self) -> Self {
        let mut source = self.clone();
        for path in source.paths().into_iter().flatten().filter(|path| path.exists()) {
            *path = std::path::absolute(&path).unwrap_or_else(|_| path.clone());
        }
        source
    }

    /// How to read the data, without where it is.
    pub fn without_paths(mut self) -> Self {
        self.paths().into_iter().for_each(|path| *path = None);
        self
    }

    /// The source of a prediction. If it names no data, that is the run's own. Other data is read as the run's was,
    /// wherever this is silent, and may lack the label, split and ignored columns.
    pub fn following(self, run: &Self) -> Self {
        let inherited = self.names_data();
        let run = if inherited { run.clone().without_paths() } else { run.clone() };
        let or = |own: Vec<String>, run| if own.is_empty() { run } else { own };
        Self {
            data: self.data.or(run.data),
            directed: self.directed.or(run.directed),
            edges: self.edges.or(run.edges),
            nodes: self.nodes.or(run.nodes),
            features: self.features.or(run.features),
            labels: self.labels.or(run.labels),
            id_column: self.id_column.or(run.id_column),
            label_column: or(self.label_column, run.label_column),
            split_column: self.split_column.or(run.split_column),
            weight_column: self.weight_column.or(run.weight_column),
            ignore_column: or(self.ignore_column, run.ignore_column),
            categorical_column: or(self.categorical_column, run.categorical_column),
            label_separator: self.label_separator.or(run.label_separator),
            missing_label: or(self.missing_label, run.missing_label),
            header: self.header.or(run.header),
            // These two describe how one set of files was saved, and would misread another silently.
            delimiter: self.delimiter.or(run.delimiter.filter(|_| !inherited)),
            decimal_comma: self.decimal_comma.or(run.decimal_comma.filter(|_| !inherited)),
            inherited,
        }
    }

    /// The path that best stands for the data, in the name of a run.
    pub fn main_path(&self) -> Option<&Path> {
        self.data.as_deref().or(self.edges.as_deref())
    }

    fn paths(&mut self) -> [&mut Option<PathBuf>; 5] {
        [&mut self.data, &mut self.edges, &mut self.nodes, &mut self.features, &mut self.labels]
    }
}

/// What a file may hold where a flag takes text: `"label"` or `3`.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a column's name or position")]
enum Text {
    Words(String),
    Number(i64),
}

impl From<Text> for String {
    fn from(text: Text) -> Self {
        match text {
            Text::Words(words) => words,
            Text::Number(number) => number.to_string(),
        }
    }
}

fn column<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    Ok(Option::<Text>::deserialize(deserializer)?.map(String::from))
}

fn texts<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a text, a whole number, or a list of those")]
    enum Texts {
        One(Option<Text>),
        Several(Vec<Text>),
    }
    Ok(match Texts::deserialize(deserializer)? {
        Texts::One(text) => text.into_iter().map(String::from).collect(),
        Texts::Several(texts) => texts.into_iter().map(String::from).collect(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Options;

    #[test]
    fn a_file_gives_columns_by_name_or_position_and_no_unknown_key() {
        let text = "id_column = 2\nlabel_column = 'kind'\nignore_column = ['a', -1]";
        let Source { id_column, label_column, ignore_column, .. } = toml::from_str::<Options>(text).unwrap().source;
        assert_eq!([id_column.unwrap(), label_column.join("+"), ignore_column.join("+")], ["2", "kind", "a+-1"]);
        assert!(toml::from_str::<Options>("id_colum = 2").unwrap_err().to_string().contains("id_colum"));
    }

    #[test]
    fn a_prediction_reads_new_data_as_the_run_did_but_from_its_own_files() {
        let run = Source { nodes: Some("old.csv".into()), id_column: Some("key".into()), ..Source::at("old") };
        assert_eq!(Source::default().following(&run), run);
        let expected = Source { id_column: Some("key".into()), inherited: true, ..Source::at("new") };
        assert_eq!(Source::at("new").following(&run), expected);
    }
}
