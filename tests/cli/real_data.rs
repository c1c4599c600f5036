//! Accuracy on public data sets.

use crate::support::{Run, Scratch, real_data};

/// The paper's Pubmed set-up.
pub const PUBMED: &str = "--split full --inductive --model gcn --layers 3 --hidden 512 --lr 0.001";

fn five_seeds(arguments: &str) -> Vec<Run> {
    let scratch = Scratch::new();
    (0..5).map(|seed| scratch.train(&format!("{arguments} --seed {seed}"))).collect()
}

fn mean(runs: &[Run], key: &str) -> f64 {
    runs.iter().map(|run| run.number(key)).sum::<f64>() / runs.len() as f64
}

fn check_planetoid(options: &str, bounds: [f64; 3]) {
    for (name, bound) in ["cora", "citeseer", "pubmed"].into_iter().zip(bounds) {
        let Some(data) = real_data(name) else { return };
        let f1 = mean(&five_seeds(&format!("{data} {options}")), "test_f1");
        assert!(f1 >= bound, "{name}: {f1}");
    }
}

#[test]
fn the_defaults_do_well_on_planetoid() {
    check_planetoid("", [0.805, 0.69, 0.775]);
}

#[test]
fn decoupled_training_does_well_on_planetoid() {
    check_planetoid("--method decoupled --lazy-update 50", [0.80, 0.68, 0.765]);
}

#[test]
fn the_defaults_do_well_with_many_labels() {
    for (name, bound) in [("amazon-photo.npz", 0.945), ("coauthor-cs.npz", 0.94)] {
        let Some(data) = real_data(name) else { return };
        let f1 = Scratch::new().train(&format!("{data} --split 0.6,0.2,0.2")).number("test_f1");
        assert!(f1 >= bound, "{name}: {f1}");
    }
}

#[test]
fn recycling_keeps_pubmeds_score_on_under_a_quarter_of_the_samples() {
    let Some(data) = real_data("pubmed") else { return };
    for sampler in ["neighbor --fanout 5", "ladies", "induced"] {
        let common = format!("{data} {PUBMED} --sampler {sampler} --steps 200");
        let [fresh, recycled] =
            ["off", "2 --recycle-growth 1.1"].map(|recycle| five_seeds(&format!("{common} --recycle {recycle}")));
        let (fresh_f1, f1) = (mean(&fresh, "test_f1"), mean(&recycled, "test_f1"));
        assert!(f1 >= 0.85 && f1 >= fresh_f1 - 0.01, "{sampler}: {f1} against {fresh_f1}");
        assert!(4.0 * mean(&recycled, "fresh_samples") < mean(&fresh, "fresh_samples"));
    }
}

#[test]
fn every_sampler_learns_pubmed_with_and_without_recycling() {
    let Some(data) = real_data("pubmed") else { return };
    for sampler in crate::SAMPLERS {
        for recycle in ["off", "2"] {
            let options = format!(
                "{data} --split full --inductive --hidden 64 --steps 200 --sampler {sampler} --recycle {recycle}"
            );
            let f1 = Scratch::new().train(&options).number("test_f1");
            assert!(f1 >= 0.85, "{sampler}, recycling {recycle}: {f1}");
        }
    }
}

#[test]
fn data_in_every_format_trains_as_it_stands() {
    for name in ["linqs-cora", "pcg", "circuit-ogb", "circuits-graphsaint", "squirrel-filtered.npz"] {
        let Some(data) = real_data(name) else { return };
        let losses = Scratch::new().train(&format!("{data} --steps 30")).losses();
        assert!(losses[29] < 0.9 * losses[0], "{name}: {losses:?}");
    }
}
