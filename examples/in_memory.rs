//! Builds a graph in memory, trains on it, and labels the nodes that have no label.
//!
//!     cargo run --release --example in_memory

use std::ops::ControlFlow;

use lazygnn::graph::{Csr, Dataset, DenseFeatures, Direction, Features, Key, Labels, NodeId, RawFeatures};
use lazygnn::{Options, TrainedModel};

const NODES: u32 = 3000;
const CLASSES: u32 = 3;

fn class_of(node: u32) -> usize {
    (node % CLASSES) as usize
}

/// Edges join nodes of one class, features hint at it through much noise, and the first half of the nodes has labels.
fn dataset() -> Dataset {
    let edges = (0..NODES).flat_map(|node| (1..=5).map(move |hop| (node, (node + hop * CLASSES) % NODES)));
    let graph = Csr::undirected(NODES as usize, edges);
    let features = DenseFeatures::from_fn(NODES as usize, CLASSES as usize, |node, column| {
        let noise = Key::new(0).with(node as u64).with(column as u64).below(1000) as f32 / 400.0;
        f32::from(column == class_of(node as u32)) + noise
    })
    .expect("so few features fit anywhere");
    let mut labels = Labels::single(NODES as usize, CLASSES as usize);
    (0..NODES / 2).for_each(|node| labels.set(NodeId(node), [class_of(node)]));
    Dataset::new(graph, Direction::Undirected, RawFeatures::Matrix(Features::Dense(features)), labels)
}

/// The share of the unlabelled nodes whose class the model finds.
fn train_and_predict() -> Result<f64, Box<dyn std::error::Error>> {
    let run = tempfile::tempdir()?;
    let options = Options { hidden: Some(32), steps: Some(100), out: Some(run.path().into()), ..Options::default() };
    let summary = lazygnn::train_on(dataset(), &options, &mut |_progress| ControlFlow::Continue(()))?;

    let model = TrainedModel::open(&summary.run_dir)?;
    let unlabelled: Vec<_> = (NODES / 2..NODES).map(NodeId).collect();
    let rows = model.probabilities(&model.prepare(dataset())?, Some(&unlabelled), &options.hardware)?;
    let predictions = unlabelled.iter().zip(rows.values.chunks(rows.stride));
    let right = predictions.filter(|(node, probabilities)| probabilities[class_of(node.0)] > 0.5).count();
    Ok(right as f64 / unlabelled.len() as f64)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("{:.1}% of the unlabelled nodes get their own class", 100.0 * train_and_predict()?);
    Ok(())
}

#[test]
fn the_unlabelled_nodes_get_their_classes() {
    assert!(train_and_predict().unwrap() > 0.95);
}
