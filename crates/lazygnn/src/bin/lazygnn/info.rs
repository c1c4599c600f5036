//! `lazygnn info`

use std::io::Write;
use std::path::PathBuf;

use lazygnn::ReadOptions;
use lazygnn::graph::{Csr, Dataset, Features};
use serde::Serialize;

/// More classes than this are summarised rather than listed.
const LISTED_CLASSES: usize = 20;

#[derive(clap::Args)]
pub struct Arguments {
    /// `demo`, a public data set (`cora`, `citeseer`, `pubmed`), or a folder or file of data
    data: PathBuf,
    /// Keep each edge's direction
    #[arg(long)]
    directed: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Info {
    nodes: usize,
    edges: usize,
    directed: bool,
    training_edges: Option<usize>,
    /// Minimum, median and maximum.
    degrees: [usize; 3],
    isolated_nodes: usize,
    features: usize,
    feature_density: f64,
    classes: usize,
    multi_label: bool,
    labelled_nodes: usize,
    class_sizes: Vec<usize>,
    /// Training, validation and test.
    split: Option<[usize; 3]>,
    notes: Vec<String>,
}

impl Info {
    fn of(Dataset { graph, train_graph, directed, features, labels, split, notes }: Dataset) -> Self {
        let edges = |graph: &Csr| graph.entries() / if directed { 1 } else { 2 };
        let mut degrees: Vec<_> = graph.node_ids().map(|node| graph.degree(node)).collect();
        degrees.sort_unstable();
        let values = match &features {
            Features::Dense(dense) => dense.values(),
            Features::Sparse(sparse) => &sparse.values,
        };
        let filled = values.iter().filter(|&&value| value != 0.0).count();
        let mut class_sizes = vec![0; labels.classes()];
        graph.node_ids().flat_map(|node| labels.classes_of(node)).for_each(|class| class_sizes[class] += 1);
        let at = |place: usize| degrees.get(place).copied().unwrap_or(0);
        Self {
            nodes: graph.nodes(),
            edges: edges(&graph),
            directed,
            training_edges: train_graph.as_ref().map(edges),
            degrees: [at(0), at(degrees.len() / 2), at(degrees.len().saturating_sub(1))],
            isolated_nodes: degrees.partition_point(|&degree| degree == 0),
            features: features.width(),
            feature_density: filled as f64 / (features.rows() * features.width()).max(1) as f64,
            classes: labels.classes(),
            multi_label: labels.is_multi_label(),
            labelled_nodes: graph.node_ids().filter(|&node| labels.is_known(node)).count(),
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
        writeln!(out, "Edges     {edges} {}{training}", if self.directed { "directed" } else { "undirected" })?;
        writeln!(out, "Degrees   {least} to {most}, median {median}; {isolated_nodes} nodes have no neighbour")?;
        writeln!(out, "Features  {features}, {:.1}% non-zero", 100.0 * self.feature_density)?;
        let sizes = match (self.class_sizes.iter().min(), self.class_sizes.iter().max()) {
            (Some(least), Some(most)) if *classes > LISTED_CLASSES => format!("{least} to {most}"),
            _ => self.class_sizes.iter().map(usize::to_string).collect::<Vec<_>>().join(", "),
        };
        writeln!(
            out,
            "Classes   {classes}{}, with {sizes} nodes",
            if self.multi_label { " (multi-label)" } else { "" }
        )?;
        match self.split {
            Some([train, val, test]) => writeln!(out, "Split     {train} training, {val} validation, {test} test")?,
            None => writeln!(out, "Split     none; training makes a stratified one")?,
        }
        self.notes.iter().try_for_each(|note| writeln!(out, "Note      {note}"))
    }
}

pub fn run(arguments: &Arguments, out: &mut impl Write) -> anyhow::Result<()> {
    let options = ReadOptions { directed: arguments.directed };
    let info = Info::of(lazygnn::open(&arguments.data, &options).map_err(lazygnn::Error::from)?);
    if arguments.json {
        writeln!(out, "{}", serde_json::to_string(&info)?)?;
    } else {
        info.write(out)?;
    }
    Ok(())
}
