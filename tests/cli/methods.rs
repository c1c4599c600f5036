//! The layer-wise methods, the ablations, and that every combination learns.

use crate::support::{Scratch, assert_close};
use crate::{SAMPLERS, SMALL};

#[test]
fn every_model_method_and_sampler_learns_with_and_without_recycling() {
    let scratch = Scratch::with_graph(SMALL);
    let mut models = ["gcn", "sage", "gin", "sage --residual --norm layer"].into_iter().cycle();
    for sampler in SAMPLERS {
        for method in ["joint", "layerwise", "decoupled --lazy-update 3"] {
            for recycle in ["off", "2"].into_iter().filter(|_| sampler != "vrgcn" || method == "joint") {
                let model = models.next().unwrap();
                let options = format!("--sampler {sampler} --method {method} --recycle {recycle} --model {model}");
                let run = scratch
                    .train(&format!("graph {options} --hidden 32 --batch-size 400 --lr 0.02 --dropout 0.1 --steps 60"));
                assert!(run.number("test_f1") > 0.85, "{options}: {}", run.summary["test_f1"]);
            }
        }
        models.next();
    }
}

#[test]
fn no_gradient_crosses_layers() {
    // If none does, what a layer learns cannot depend on whether there are layers above it.
    let scratch = Scratch::with_graph(SMALL);
    for method in ["decoupled --lazy-update 4", "layerwise"] {
        let common = format!("graph --method {method} --inductive --hidden 16 --steps 12 --eval-every 0");
        let [shallow, deep] = [2, 4].map(|layers| scratch.train(&format!("{common} --layers {layers}")).weights());
        let untrained = scratch.train(&format!("{common} --layers 2 --lr 0")).weights();
        for (name, weights) in &shallow {
            assert!(*weights == deep[name] && *weights != untrained[name], "{method}: {name}");
        }
    }
}

#[test]
fn layers_give_the_same_weights_in_parallel_and_in_turns() {
    let scratch = Scratch::with_graph("demo --nodes 16000 --edges 60000 --features 12");
    let cases = [
        "--model gcn",
        "--model sage --norm layer",
        "--model gin --residual",
        "--model sage --feature-layout sparse",
        "--model gcn --sampler ladies --batch-size 2000 --recycle 2 --recycle-size 8000 --sampler-threads 1",
    ];
    for case in cases {
        let common = format!(
            "graph {case} --lazy-update 4 --layers 4 --hidden 48 --steps 11 --checkpoint-every 3 --eval-every 0"
        );
        let together = scratch.train(&common);
        let budget = format!(
            "--host-memory {}KiB",
            ((together.number("planned_host_mb") - 0.2 * together.number("working_mb")) * 1024.0) as u64
        );
        let in_turns = scratch.train(&format!("{common} {budget}"));
        assert!(in_turns.number("working_mb") < 0.8 * together.number("working_mb"), "{case}");
        assert!(in_turns.weights() == together.weights() && in_turns.losses() == together.losses(), "{case}");
    }
}

#[test]
fn multi_label_training_beats_the_same_model_without_edges() {
    let (scratch, shape) = (Scratch::new(), "ppi --nodes 16000 --classes 20 --features 12");
    let [with_edges, without] = [("edges", "--edges 100000"), ("none", "--edges 0")].map(|(name, edges)| {
        scratch.succeed(&format!("generate {shape} {edges} --out {name}"));
        scratch.train(&format!("{name} --hidden 64 --steps 150"))
    });
    // Predicting no class at all has an F1 of zero.
    assert!(
        with_edges.number("test_f1") > without.number("test_f1") + 0.1,
        "{} {}",
        with_edges.summary,
        without.summary
    );
    assert!(with_edges.number("test_auc") > 0.9);
}

#[test]
fn the_gradient_error_is_zero_for_the_full_batch_and_falls_as_batches_grow() {
    let scratch = Scratch::with_graph(SMALL);
    let error = |options: &str| {
        let run = scratch
            .train(&format!("graph --hidden 16 --dropout 0 --lr 0 --steps 12 --gradient-error-every 2 {options}"));
        let errors = run.metrics("gradient_mse");
        assert_eq!(errors.len(), 6);
        errors.iter().map(|line| line["gradient_mse"].as_f64().unwrap()).sum::<f64>()
    };
    assert_eq!(error("--sampler full"), 0.0);
    assert!(error("--batch-size 16 --recycle off") > 4.0 * error("--batch-size 512 --recycle off"));
}

#[test]
fn resampling_the_inner_layers_keeps_the_seeds() {
    let scratch = Scratch::with_graph("demo --nodes 500 --edges 3000");
    let losses = |options: &str| {
        let common = "graph --hidden 16 --dropout 0 --lr 0 --batch-size 50 --recycle 4 --recycle-size 100 --steps 4";
        scratch.train(&format!("{common} {options}")).losses()
    };
    let (fixed, resampled) = (losses("--fanout 2"), losses("--fanout 2 --resample-inner"));
    assert!(fixed[0] == fixed[2] && fixed[1] == fixed[3] && resampled[0] != resampled[2]);
    assert_eq!(losses("--fanout 500 --resample-inner"), losses("--fanout 500"));
}

#[test]
fn the_partition_is_cached() {
    let scratch = Scratch::with_graph(SMALL);
    let partitions = || {
        String::from_utf8(scratch.output("train graph --device cpu --parts 20 --steps 2").stderr)
            .unwrap()
            .contains("Partitioning")
    };
    assert_eq!([partitions(), partitions()], [true, false]);
}

#[test]
fn accumulating_batches_takes_the_step_of_their_union() {
    // With whole neighbourhoods, two batches of 50 are the same seeds and the same gradient as one of 100.
    let scratch = Scratch::with_graph("demo --nodes 500 --edges 1500");
    let common = "graph --hidden 16 --dropout 0 --fanout 500 --recycle off --steps 9 --eval-every 0";
    let [apart, whole] =
        ["50 --accumulate 2", "100"].map(|size| scratch.train(&format!("{common} --batch-size {size}")));
    assert_close(&apart.losses(), &whole.losses(), 1e-5, "the losses");
    apart.assert_weights_near(&whole, 1e-4);
}
