//! `predict` and `evaluate`.

use crate::SMALL;
use crate::support::{Scratch, assert_close};

/// The numbers of a CSV file's rows, from column `first` on.
fn numbers(scratch: &Scratch, name: &str, first: usize) -> Vec<Vec<f64>> {
    let row = |line: &str| line.split(',').skip(first).map(|cell| cell.parse().unwrap()).collect();
    scratch.read(name).lines().skip(1).map(row).collect()
}

#[test]
fn evaluate_repeats_the_runs_scores_for_every_method() {
    let scratch = Scratch::with_graph(SMALL);
    for options in ["--model gin", "--method decoupled", "--method layerwise --split 0.5,0.2,0.3 --seed 4"] {
        let run = scratch.train(&format!("graph --hidden 16 --steps 20 {options}"));
        for data in ["", "graph"] {
            let scores = scratch.json(&format!("evaluate {} {data} --device cpu", run.name()));
            ["val_f1", "test_f1", "test_macro_f1"]
                .iter()
                .for_each(|key| assert_eq!(scores[key], run.summary[key], "{options}"));
            let rows = scores["test"]["confusion"].as_array().unwrap();
            let right: f64 = rows.iter().enumerate().map(|(class, row)| row[class].as_f64().unwrap()).sum();
            assert_eq!(right / scores["test"]["nodes"].as_f64().unwrap(), run.number("test_f1"));
        }
        assert!(scratch.succeed(&format!("evaluate {}", run.name())).contains("precision"));
    }
}

#[test]
fn predictions_are_probabilities_whose_largest_is_the_label() {
    let scratch = Scratch::with_graph(SMALL);
    let run = scratch.train("graph --hidden 20 --steps 20");
    scratch.succeed(&format!("generate {SMALL}0 --out larger"));
    for (data, nodes) in [("", 2000), ("larger", 20000)] {
        scratch.succeed(&format!("predict {} {data} --device cpu --out p.csv", run.name()));
        assert!(scratch.read("p.csv").starts_with("id,label,"));
        let rows = numbers(&scratch, "p.csv", 0);
        assert_eq!(rows.len(), nodes);
        for (node, row) in rows.iter().enumerate() {
            assert_close(&[row[2..].iter().sum::<f64>()], &[1.0], 1e-4, "the sum");
            assert!(
                row[0] == node as f64 && row[2..].iter().all(|&other| other <= row[2 + row[1] as usize]),
                "{row:?}"
            );
        }
    }
    scratch.succeed(&format!("predict {} --embeddings --device cpu --out e.csv", run.name()));
    assert!(numbers(&scratch, "e.csv", 1).iter().all(|row| row.len() == 20 && row.iter().all(|&value| value >= 0.0)));
}

#[test]
fn what_cannot_be_predicted_is_refused() {
    let scratch = Scratch::with_graph(SMALL);
    let run = scratch.train("graph --layers 1 --steps 2");
    let run = run.name();
    scratch.succeed("generate demo --nodes 100 --features 5 --out narrow");
    scratch.fail(&format!("predict {run} narrow --out p.csv"), 2, &["64 features", "5"]);
    scratch.fail(&format!("predict {run} --out p.txt"), 2, &[".csv"]);
    scratch.fail(&format!("predict {run} --out graph/feats.npy"), 2, &["would be overwritten"]);
    scratch.fail(&format!("predict {run} --embeddings --out p.csv"), 2, &["no hidden layer"]);
    scratch.fail("predict graph --out p.csv", 2, &["model.safetensors"]);
}
