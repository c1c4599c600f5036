//! Ten steps of every model and method against PyTorch's, as `tests/parity/record.py` recorded them.

use std::collections::BTreeMap;

use crate::support::{Scratch, assert_close, has_cuda};

#[derive(serde::Deserialize)]
struct Recorded {
    options: String,
    losses: Vec<f64>,
    weights: BTreeMap<String, Vec<f64>>,
}

fn check(hardware: &str) {
    let scratch = Scratch::new();
    scratch.write("graph/edges.csv", include_str!("../parity/edges.csv"));
    scratch.write("graph/nodes.csv", include_str!("../parity/nodes.csv"));
    for line in include_str!("../parity/pytorch.jsonl").lines() {
        let Recorded { options, losses, weights } = serde_json::from_str(line).unwrap();
        let run = scratch.train(&format!("graph {options} {hardware}"));
        assert_close(&run.losses(), &losses, 1e-5, &options);
        assert!(run.weights().keys().eq(weights.keys()), "{options}");
        for (name, got) in run.weights() {
            assert_close(&got, &weights[&name], 1e-4, &format!("{options}: {name}"));
        }
    }
}

#[test]
fn ten_steps_agree_with_pytorch() {
    check("--device cpu");
}

#[test]
fn ten_steps_agree_with_pytorch_on_cuda() {
    if has_cuda() {
        check("--device cuda --precision f32");
    }
}
