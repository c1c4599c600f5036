//! Whole runs on a GPU, against the same runs on the CPU. They are small enough for a simulated one.

use crate::real_data::PUBMED;
use crate::support::{Run, Scratch, assert_close, has_cuda, real_data};

const TINY: &str = "demo --nodes 400 --edges 2400 --features 20";
const TOLERANCES: [(&str, f64); 3] = [("f32", 1e-4), ("tf32", 3e-3), ("bf16", 2e-2)];

/// A step on any other sample would have quite another loss, so this also shows that both draw the same.
fn check_against_cpu(scratch: &Scratch, options: &str, (precision, tolerance): (&str, f64)) -> Run {
    let cpu = scratch.train(options);
    let cuda = scratch.train(&format!("{options} --device cuda --precision {precision}"));
    assert_eq!([&cuda.summary["device"], &cuda.summary["precision"]], ["cuda:0", precision]);
    assert_close(&cuda.losses(), &cpu.losses(), tolerance, &format!("{options} in {precision}"));
    cuda
}

#[test]
fn cuda_losses_follow_the_cpus_for_fifty_steps_in_each_precision() {
    if !has_cuda() {
        return;
    }
    let scratch = Scratch::with_graph(TINY);
    for tolerance in TOLERANCES {
        let options = "graph --model sage --hidden 24 --fanout 3,2 --batch-size 24 --recycle 2 --dropout 0.2 --lr 0.002 --steps 50 --eval-every 25";
        let run = check_against_cpu(&scratch, options, tolerance);
        assert!(run.number("peak_device_mb") > 0.0);
        let on_cpu = scratch.json(&format!("evaluate {} --device cpu", run.name()));
        assert_close(&[run.number("test_f1")], &[on_cpu["test_f1"].as_f64().unwrap()], tolerance.1, "the test score");
    }
}

#[test]
fn cuda_runs_every_model_method_and_kind_of_sampler() {
    if !has_cuda() {
        return;
    }
    let scratch = Scratch::with_graph(TINY);
    scratch.succeed("generate ppi --nodes 300 --edges 1500 --features 9 --classes 35 --out multi");
    let cases = [
        "graph --model gcn --sampler full --norm layer --residual",
        "graph --model gin --sampler ladies --layer-size 40 --batch-size 30 --recycle off --norm layer",
        "graph --model sage --sampler saint-node --batch-size 90 --recycle 2 --feature-layout sparse",
        "graph --model gcn --sampler vrgcn --batch-size 30 --recycle off",
        "graph --model sage --fanout 40 --batch-size 10 --recycle off --optimizer sgd",
        "graph --model sage --lazy-update 2",
        "graph --model gcn --method layerwise --fanout 3 --batch-size 30 --recycle 2",
        "multi --model sage --batch-size 30 --recycle off",
    ];
    for (case, tolerance) in cases.into_iter().zip([TOLERANCES[2], TOLERANCES[1]].into_iter().cycle()) {
        check_against_cpu(
            &scratch,
            &format!("{case} --layers 3 --hidden 16 --dropout 0.2 --lr 0.002 --steps 5"),
            tolerance,
        );
    }
}

#[test]
fn cuda_gives_the_same_model_with_features_on_the_host_and_after_a_resume() {
    if !has_cuda() {
        return;
    }
    let scratch = Scratch::with_graph(TINY);
    for (precision, sampler) in [("bf16", "neighbor"), ("tf32", "ladies")] {
        let options = format!(
            "graph --device cuda --precision {precision} --sampler {sampler} --hidden 16 --batch-size 24 --recycle 2 --eval-every 4"
        );
        let on_device = scratch.train(&format!("{options} --steps 8"));
        let on_host = scratch.train(&format!("{options} --steps 3 --features-on host"));
        scratch.succeed(&format!("train --resume {} --steps 8 --device cuda", on_host.name()));
        let on_host = Run::at(on_host.folder);
        assert_eq!(
            [&on_device, &on_host].map(|run| run.config()["features_on"].to_string()),
            ["\"device\"", "\"host\""]
        );
        assert_eq!(on_host.losses(), on_device.losses(), "{precision}");
        assert!(on_host.weights() == on_device.weights() && on_host.summary["test_f1"] == on_device.summary["test_f1"]);
    }
}

#[test]
fn cuda_takes_the_papers_pubmed_steps_on_tensor_cores() {
    let Some(data) = real_data("pubmed").filter(|_| has_cuda()) else { return };
    for (sampler, tolerance) in
        [("neighbor --fanout 5", TOLERANCES[2]), ("ladies", TOLERANCES[1]), ("induced", TOLERANCES[2])]
    {
        let short = "--batch-size 16 --layer-size 16 --recycle 2 --recycle-growth 1.1 --steps 3 --eval-every 0 --feature-layout dense";
        check_against_cpu(&Scratch::new(), &format!("{data} {PUBMED} --sampler {sampler} {short}"), tolerance);
    }
}

/// 4 MiB of features in bf16.
const WIDE: &str = "demo --nodes 8192 --edges 24000 --features 256";

#[test]
fn cuda_with_room_for_a_quarter_of_the_features_keeps_the_hottest_and_gives_the_same_losses() {
    if !has_cuda() {
        return;
    }
    let scratch = Scratch::with_graph(WIDE);
    let common = "graph --device cuda --hidden 8 --batch-size 8 --steps 4 --eval-every 0 --sampler-threads 1";
    // The first sends sums, and the second, whose targets share few sources, the rows themselves.
    for case in [
        "--model sage --fanout 3,3 --recycle 2 --recycle-size 16",
        "--model gcn --sampler ladies --layer-size 8 --recycle off",
    ] {
        let [roomy, tight, all_hot, none_hot] =
            ["", "--device-memory 1MiB", "--features-on host --device-memory 1GiB", "--features-on host"]
                .map(|limit| scratch.train(&format!("{common} {case} {limit}")));
        assert_eq!([&roomy, &tight].map(|run| run.config()["features_on"].to_string()), ["\"device\"", "\"host\""]);
        assert!([&tight, &none_hot].iter().all(|run| run.number("peak_device_mb") <= 1.0), "{}", tight.summary);
        assert!([&tight, &all_hot, &none_hot].iter().all(|run| run.losses() == roomy.losses()), "{case}");
        let [all, some, none] = [all_hot, tight, none_hot].map(|run| run.number("batches_mb"));
        assert!(2.0 * all < some && some < none, "{case}: {all}, {some} and {none} MiB");
    }
    scratch.fail(
        &format!("train {common} --device-memory 1MiB --features-on device"),
        2,
        &["1.0 MiB", "--features-on host"],
    );
    scratch.fail(&format!("train {common} --device-memory 9KiB"), 2, &["GPU memory", "9.0 KiB", "--device-memory"]);
}

#[test]
fn cuda_takes_inference_and_the_layers_stores_in_chunks_when_they_do_not_fit() {
    if !has_cuda() {
        return;
    }
    let scratch = Scratch::with_graph("demo --nodes 3000 --edges 9000 --features 64");
    let common = "graph --device cuda --precision tf32 --model sage --hidden 32 --steps 3 --eval-every 3";
    for case in ["--fanout 2,2 --batch-size 8 --recycle off --sampler-threads 1", "--lazy-update 2"] {
        let [roomy, tight] =
            ["", "--device-memory 1MiB"].map(|limit| scratch.train(&format!("{common} {case} {limit}")));
        assert!(tight.number("peak_device_mb") <= 1.0 && roomy.number("peak_device_mb") > 2.0, "{}", tight.summary);
        assert_close(&tight.losses(), &roomy.losses(), 1e-4, case);
        assert_close(&[tight.number("test_f1")], &[roomy.number("test_f1")], 2e-3, case);
    }
}
