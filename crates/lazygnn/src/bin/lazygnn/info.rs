//! `lazygnn info`

use std::io::Write;

use lazygnn::Source;
use lazygnn::graph::{Cells, Csr, Dataset, Features, RawFeatures};
use serde::Serialize;

/// More classes than this are summarised rather than listed.
const LISTED_CLASSES: usize = 20;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    source: Source,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Info {
    nodes: usize,
    edges: usize,
    directed: bool,
    weighted: bool,
    training_edges: Option<usize>,
    /// Minimum, median and maximum.
    degrees: [usize; 3],
    isolated_nodes: usize,
    features: usize,
    /// The share of a matrix's values that are not zero.
    feature_density: Option<f64>,
    categorical_columns: usize,
    classes: usize,
    multi_label: bool,
    labelled_nodes: usize,
    class_names: Vec<String>,
    class_sizes: Vec<usize>,
    /// Training, validation and test.
    split: Option<[usize; 3]>,
    notes: Vec<String>,
}

impl Info {
    fn of(dataset: Dataset) -> Self {
        let class_names = dataset.named_classes();
        let Dataset { graph, train_graph, directed, features, labels, split, notes, .. } = dataset;
        let edges = |graph: &Csr| graph.entries() / if directed { 1 } else { 2 };
        let mut degrees: Vec<_> = graph.node_ids().map(|node| graph.degree(node)).collect();
        degrees.sort_unstable();
        let non_zero = |values: &[f32]| values.iter().filter(|&&value| value != 0.0).count();
        let (filled, columns) = match &features {
            RawFeatures::Matrix(Features::Dense(dense)) => {
                (Some(dense.pieces().map(|rows| non_zero(&dense.read_range(rows))).sum()), &[][..])
            }
            RawFeatures::Matrix(Features::Sparse(sparse)) => (Some(non_zero(&sparse.values)), &[][..]),
            RawFeatures::Columns(columns) => (None, &columns[..]),
            RawFeatures::Absent => (None, &[][..]),
        };
        let mut class_sizes = vec![0; labels.classes()];
        graph.node_ids().flat_map(|node| labels.classes_of(node)).for_each(|class| class_sizes[class] += 1);
        let at = |place: usize| degrees.get(place).copied().unwrap_or(0);
        Self {
            nodes: graph.nodes(),
            edges: edges(&graph),
            directed,
            weighted: graph.weights().is_some(),
            training_edges: train_graph.as_ref().map(edges),
            degrees: [at(0), at(degrees.len() / 2), at(degrees.len().saturating_sub(1))],
            isolated_nodes: degrees.partition_point(|&degree| degree == 0),
            features: features.width(),
            feature_density: filled.map(|filled| filled as f64 / (graph.nodes() * features.width()) as f64),
            categorical_columns: columns.iter().filter(|column| !matches!(column.cells, Cells::Numbers(_))).count(),
            classes: labels.classes(),
            multi_label: labels.is_multi_label(),
            labelled_nodes: labels.known_nodes().count(),
            class_names,
            class_sizes,
            split: split.map(|split| [split.train.len(), split.val.len(), split.test.len()]),
            notes,
        }
    }

    fn write(&self, out: &mut impl Write) -> std::io::Result<()> {
        let Self {
            nodes,
            edges,
            degrees: [least, median, most],
            isolated_nodes,
            features,
            classes,
            labelled_nodes,
            ..
        } = self;
        writeln!(out, "Nodes     {nodes}, {labelled_nodes} labelled")?;
        let training = self.training_edges.map_or_else(String::new, |edges| format!(", {edges} in the training graph"));
        let direction = if self.directed { "directed" } else { "undirected" };
        writeln!(out, "Edges     {edges} {direction}{}{training}", if self.weighted { ", weighted" } else { "" })?;
        writeln!(out, "Degrees   {least} to {most}, median {median}; {isolated_nodes} nodes have no neighbour")?;
        match self.feature_density {
            Some(density) => writeln!(out, "Features  {features}, {:.1}% non-zero", 100.0 * density)?,
            None if *features == 0 => {
                writeln!(out, "Features  none; training derives them from the graph's structure")?
            }
            None => writeln!(out, "Features  {features} columns, {} of them categorical", self.categorical_columns)?,
        }
        let kind = if self.multi_label { " (multi-label)" } else { "" };
        match (self.class_sizes.iter().min(), self.class_sizes.iter().max()) {
            (Some(least), Some(most)) if *classes > LISTED_CLASSES => {
                writeln!(out, "Classes   {classes}{kind}, with {least} to {most} nodes")?;
            }
            (Some(_), _) => {
                let sizes =
                    self.class_names.iter().zip(&self.class_sizes).map(|(name, size)| format!("{name} ({size})"));
                writeln!(out, "Classes   {classes}{kind}: {}", sizes.collect::<Vec<_>>().join(", "))?;
            }
            (None, _) => writeln!(out, "Classes   none")?,
        }
        match self.split {
            Some([train, val, test]) => writeln!(out, "Split     {train} training, {val} validation, {test} test")?,
            None => writeln!(out, "Split     none; training makes a stratified one")?,
        }
        self.notes.iter().try_for_each(|note| writeln!(out, "Note      {note}"))
    }
}

pub fn run(arguments: &Arguments, out: &mut impl Write) -> anyhow::Result<()> {
    let info = Info::of(lazygnn::open(&arguments.source)?);
    if arguments.json {
        writeln!(out, "{}", serde_json::to_string(&info)?)?;
    } else {
        info.write(out)?;
    }
    Ok(())
}
