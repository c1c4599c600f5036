//! `lazygnn generate`

use std::io::Write;
use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use lazygnn::Shape;

#[derive(clap::Args)]
pub struct Arguments {
    /// The graph whose dimensions to start from
    #[arg(ignore_case = true, value_parser = PossibleValuesParser::new(Shape::NAMES).try_map(|name| Shape::named(&name).ok_or("no such shape")))]
    shape: Shape,
    /// A new or empty folder, written in GraphSAINT's layout
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Multiplies the nodes and the edges
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    /// Nodes; the edges keep the same mean degree unless they are given too
    #[arg(long, value_name = "N", conflicts_with = "scale")]
    nodes: Option<usize>,
    /// Edges to draw, before repeats are merged
    #[arg(long, value_name = "N")]
    edges: Option<usize>,
    /// Features of each node
    #[arg(long, value_name = "N")]
    features: Option<usize>,
    /// Classes
    #[arg(long, value_name = "N")]
    classes: Option<usize>,
    /// The same seed gives the same graph
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    limits: crate::limits::Limits,
}

pub fn run(arguments: &Arguments, out: &mut impl Write) -> anyhow::Result<()> {
    let Arguments { shape, scale, nodes, edges, features, classes, seed, .. } = *arguments;
    let scaled = shape.scaled(nodes.map_or(scale, |nodes| nodes as f64 / shape.nodes as f64));
    let shape = Shape {
        nodes: nodes.unwrap_or(scaled.nodes),
        edges: edges.unwrap_or(scaled.edges),
        features: features.unwrap_or(shape.features),
        classes: classes.unwrap_or(shape.classes),
        ..shape
    };
    let dataset = arguments.limits.within(|| {
        let dataset = lazygnn::generate(&shape, seed)?;
        lazygnn::write_graphsaint(&dataset, &arguments.out)?;
        Ok(dataset)
    })?;
    writeln!(
        out,
        "Wrote {} nodes and {} edges to {}",
        shape.nodes,
        dataset.graph.entries() / 2,
        arguments.out.display()
    )?;
    Ok(())
}
