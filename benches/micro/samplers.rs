//! Drawing and packing one three-layer batch on one thread.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result};
use lazygnn_graph::{Dataset, Key, Normalisation, Operator};
use lazygnn_sampler::{Kind, Order, OuterHop, Packer, Sampler, Settings, Step, Weighting};
use serde_json::json;

use crate::median_seconds;

pub fn run(Dataset { graph, train_graph, labels, split, .. }: Dataset) -> Result<()> {
    let (inductive, train) = (train_graph.is_some(), split.context("the graph needs a split")?.train);
    let operator = Arc::new(Operator::new(Arc::new(train_graph.unwrap_or(graph)), Normalisation::Row));
    let subgraph = (train.len() / 2).min(8192);
    let cases = [
        ("neighbor", Kind::Neighbor { fanout: vec![5; 3] }, 512),
        ("labor", Kind::Labor { fanout: vec![5; 3] }, 512),
        ("vrgcn", Kind::Vrgcn { fanout: vec![2; 3] }, 512),
        ("ladies", Kind::Ladies { layer_size: 512 }, 512),
        ("fastgcn", Kind::FastGcn { layer_size: 512 }, 512),
        ("induced", Kind::Induced, subgraph),
        ("saint-node", Kind::SaintNode, subgraph),
        ("saint-edge", Kind::SaintEdge, subgraph),
        ("saint-walk", Kind::SaintWalk { length: 3 }, subgraph),
    ];
    for (name, kind, size) in cases {
        let start = Instant::now();
        let settings = Settings {
            kind,
            weighting: Weighting::Rescaled,
            depth: 3,
            size,
            key: Key::new(0),
            train: train.clone(),
            inductive,
        };
        let sampler = Sampler::new(operator.clone(), settings);
        let setup = start.elapsed().as_secs_f64();
        let outer_hop = sampler.deferrable().unwrap_or(OuterHop::Listed);
        let (mut workspace, mut packer, mut words, mut index) = (sampler.workspace(), Packer::default(), Vec::new(), 0);
        let mut modelled = 0.0;
        let seconds = median_seconds(|| {
            let start = Instant::now();
            index += 1;
            let sample =
                sampler.draw(Order { seeds: index, neighbours: index, used_seeds: size, outer_hop }, &mut workspace);
            words.clear();
            let mut shared = packer.begin(sample, &mut words);
            packer.outer_block(sample, &mut shared, &mut words)?;
            let step = Step {
                sample,
                seeds: None,
                hops: 0..2,
                labels: &labels,
                loss_share: 1.0,
                features: None,
                history: name == "vrgcn",
            };
            packer.step(step, &shared, &mut words)?;
            modelled = sample.effort();
            Ok(start.elapsed().as_secs_f64())
        })?;
        let (part, bytes) = ("samplers", 4 * words.len());
        println!(
            "{}",
            json!({"part": part, "sampler": name, "size": size, "seconds": seconds, "modelled": modelled, "setup": setup, "bytes": bytes})
        );
    }
    Ok(())
}
