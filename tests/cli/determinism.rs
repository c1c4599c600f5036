//! The weights follow from the seed and the configuration alone.

use crate::support::{Scratch, assert_close};
use crate::{SAMPLERS, SMALL};

#[test]
fn every_sampler_gives_the_same_weights_on_any_thread_count_and_others_with_another_seed() {
    let scratch = Scratch::with_graph("demo --nodes 6000");
    for sampler in SAMPLERS {
        let train = |more: &str| {
            let options =
                "--layers 3 --hidden 72 --norm layer --residual --batch-size 700 --recycle 3 --steps 8 --eval-every 4";
            scratch.train(&format!("graph --sampler {sampler} {options} {more}")).weights()
        };
        let weights = [1, 2, 8].map(|threads| train(&format!("--threads {threads} --sampler-threads {threads}")));
        assert!(weights[0] == weights[1] && weights[0] == weights[2], "{sampler}");
        assert!(weights[0] != train("--seed 1"), "{sampler}");
    }
}

#[test]
fn a_sampler_whose_budget_covers_everything_takes_the_exact_steps() {
    let scratch = Scratch::with_graph("demo --nodes 300 --edges 1500");
    for model in ["gcn", "sage", "gin"] {
        let common =
            format!("graph --model {model} --inductive --layers 3 --hidden 16 --dropout 0 --steps 6 --eval-every 0");
        let exact = scratch.train(&format!("{common} --sampler full")).losses();
        for sampler in SAMPLERS {
            for weighting in ["", "--unbiased"] {
                let budget = "--batch-size 100000 --fanout 300 --layer-size 300 --recycle off";
                let losses = scratch.train(&format!("{common} --sampler {sampler} {budget} {weighting}")).losses();
                assert_close(&losses, &exact, 1e-4, &format!("{model} {sampler} {weighting}"));
            }
        }
    }
}

#[test]
fn a_recycled_step_equals_a_fresh_batch_of_the_same_seeds_and_neighbours() {
    // With every neighbour kept, the groups of one sample are the batches of one epoch.
    let scratch = Scratch::with_graph("demo --nodes 500 --edges 1200");
    for layout in ["dense", "sparse"] {
        let common = format!(
            "graph --layers 3 --hidden 16 --dropout 0 --fanout 500 --batch-size 30 --steps 5 --feature-layout {layout}"
        );
        let fresh = scratch.train(&format!("{common} --recycle off"));
        let recycled = scratch.train(&format!("{common} --recycle 5 --recycle-size 150"));
        assert_eq!([fresh.number("fresh_samples"), recycled.number("fresh_samples")], [5.0, 1.0]);
        assert_close(&recycled.losses(), &fresh.losses(), 1e-5, layout);
    }
}

#[test]
fn samples_are_kept_for_the_papers_periods() {
    let scratch = Scratch::with_graph(SMALL);
    let periods = |options: &str| {
        let steps =
            scratch.train(&format!("graph --hidden 8 --batch-size 32 --eval-every 0 {options}")).metrics("sample");
        steps.chunk_by(|a, b| a["sample"] == b["sample"]).map(<[_]>::len).collect::<Vec<_>>()
    };
    let paper = [2, 2, 2, 2, 2, 3, 3, 3, 4, 4, 5, 5, 6, 6, 7, 8, 9, 10, 11, 12, 13, 14, 16, 17, 19, 15];
    assert_eq!(periods("--recycle 2 --recycle-growth 1.1 --steps 200"), paper);
    assert_eq!(periods("--recycle 2 --recycle-growth 2 --recycle-max 5 --steps 18"), [2, 4, 5, 5, 2]);
    let adaptive = periods("--recycle adaptive --recycle-max 3 --steps 60");
    assert!(adaptive.iter().sum::<usize>() == 60 && adaptive.iter().all(|&period| period <= 3), "{adaptive:?}");
}

#[test]
fn bf16_products_on_the_cpu_follow_f32_on_any_thread_count() {
    if !lazygnn_compute::cpu::has_bf16() {
        return crate::support::say_not_run("the processor has no bf16");
    }
    let scratch = Scratch::with_graph("demo --nodes 6000");
    let train = |more: &str| scratch.train(&format!("graph --layers 3 --hidden 72 --lr 0.002 --steps 50 {more}"));
    let [exact, one, eight] = ["", "--precision bf16 --threads 1", "--precision bf16 --threads 8"].map(train);
    assert!(one.weights() == eight.weights() && one.weights() != exact.weights());
    assert_close(&one.losses(), &exact.losses(), 5e-3, "the losses");
}

#[test]
fn auto_recycles_only_where_sampling_holds_the_steps_up() {
    let scratch = Scratch::with_graph("demo --nodes 20000 --edges 2000000 --features 8");
    let chosen = |options: &str| {
        let run =
            scratch.train(&format!("graph --sampler ladies --sampler-threads 1 --steps 40 --eval-every 0 {options}"));
        (run.config()["recycle"].as_str() != Some("off"), run.number("fresh_samples") < 40.0)
    };
    assert_eq!(
        [chosen("--hidden 16 --threads 8"), chosen("--hidden 512 --layers 3 --threads 2")],
        [(true, true), (false, false)]
    );
}
