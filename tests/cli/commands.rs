//! What the commands print and leave, and how they refuse.

use serde_json::Value;

use crate::SMALL;
use crate::support::Scratch;

#[test]
fn the_demo_learns_with_no_options() {
    let scratch = Scratch::new();
    let summary = scratch.json("train demo --device cpu");
    assert!(summary["test_f1"].as_f64().unwrap() > 0.93, "{summary}");
    let keys = "steps fresh_samples startup_seconds train_seconds eval_seconds seconds_to_target stage_seconds final_loss \
                val_f1 test_f1 test_macro_f1 test_auc device precision peak_host_mb peak_device_mb run_dir";
    keys.split_whitespace().for_each(|key| assert!(summary.get(key).is_some(), "no {key}"));
    assert_eq!(summary["run_dir"], "runs/demo-1");
    for file in ["config.toml", "model.safetensors", "metrics.jsonl", "summary.json", "checkpoint.safetensors"] {
        assert!(scratch.path("runs/demo-1").join(file).is_file(), "no {file}");
    }
    assert!(scratch.read("runs/demo-1/report.html").contains(" is the bottleneck: "));
    assert_eq!(scratch.json("train demo --device cpu --steps 1")["run_dir"], "runs/demo-2");
}

#[test]
fn a_runs_config_has_no_auto_and_repeats_it() {
    let scratch = Scratch::with_graph(SMALL);
    let first = scratch.train("graph --sampler ladies --batch-size 64 --hidden 8 --steps 30 --recycle auto");
    assert!(first.config().values().all(|value| value.as_str() != Some("auto")), "{}", first.config());
    let again = scratch.train(&format!("--config {}/config.toml", first.name()));
    assert_eq!((again.weights(), again.config()), (first.weights(), first.config()));
}

#[test]
fn flags_win_over_a_config_file_whose_values_may_be_written_naturally() {
    let scratch = Scratch::with_graph(SMALL);
    scratch.write("a.toml", "\u{feff}data = 'graph'\r\nmodel = 'GCN'\r\nhidden = 8\r\nfanout = [3, 2]\r\nrecycle = 2\r\nlr = 1\r\nepochs = 9");
    let config = scratch.train("--config a.toml --hidden 12 --steps 2").config();
    let values = ["model", "hidden", "fanout", "recycle", "lr", "steps"].map(|key| config[key].to_string());
    assert_eq!(values, ["\"gcn\"", "12", "\"3,2\"", "\"2\"", "1.0", "2"]);
    scratch.write("b.toml", "hiden = 8");
    scratch.fail("train graph --config b.toml", 2, &["b.toml", "hiden"]);
}

#[test]
fn bad_options_and_data_are_refused_with_their_cause_and_leave_nothing() {
    let scratch = Scratch::with_graph(SMALL);
    let cases: [(&str, &[&str]); 12] = [
        ("graph --layers 0", &["--layers"]),
        ("graph --dropout 1", &["--dropout"]),
        ("graph --lr nan", &["--lr"]),
        ("graph --layers 3 --fanout 5,5", &["--fanout", "3 layers"]),
        ("graph --batch-size 64 --recycle-size 32", &["--recycle-size"]),
        ("graph --target-f1 0.9 --eval-every 0", &["--eval-every"]),
        ("graph --split 0.8,0.3,0.1", &["at most 1"]),
        ("graph --precision tf32", &["tf32", "GPU"]),
        ("graph --method decoupled --sampler vrgcn", &["vrgcn", "decoupled"]),
        ("graph --method joint --lazy-update 5", &["--lazy-update"]),
        ("graph --host-memory 64KiB", &["needs", "64.0 KiB", "--host-memory"]),
        ("nowhere", &["nowhere", "no such file"]),
    ];
    for (arguments, words) in cases {
        scratch.fail(&format!("train {arguments} --device cpu --out run"), 2, words);
        assert!(!scratch.path("run").exists(), "{arguments}");
    }
    scratch.fail("train graph --device cuda:99", 2, &["cuda:99 cannot be used"]);
    scratch.write("graph/feats.npy", &std::fs::read(scratch.path("graph/feats.npy")).unwrap()[..500]);
    scratch.fail("train graph", 2, &["feats.npy"]);
}

#[test]
fn a_run_is_never_overwritten() {
    let scratch = Scratch::with_graph(SMALL);
    let run = scratch.train("graph --steps 2");
    let weights = run.weights();
    scratch.fail(&format!("train graph --seed 1 --out {}", run.name()), 2, &["never overwritten"]);
    assert_eq!(run.weights(), weights);
}

#[test]
fn training_stops_at_the_target_or_when_patience_runs_out_and_keeps_the_best_weights() {
    let scratch = Scratch::with_graph(SMALL);
    let reached = scratch.train("graph --steps 500 --eval-every 2 --target-f1 0.8");
    let scores: Vec<_> = reached.metrics("val_f1").iter().map(|line| line["val_f1"].as_f64().unwrap()).collect();
    assert_eq!(scores.iter().position(|&f1| f1 >= 0.8), Some(scores.len() - 1));
    assert_eq!(reached.summary["seconds_to_target"], reached.summary["train_seconds"]);

    let patient = scratch.train("graph --steps 5000 --eval-every 3 --patience 4");
    assert_eq!(patient.summary["ending"], "patience");
    let shorter = scratch.train(&format!("graph --steps {} --eval-every 0", patient.summary["best_step"]));
    assert_eq!(shorter.weights(), patient.weights());
    assert!(shorter.summary["test_f1"].is_null() && shorter.number("eval_seconds") == 0.0);
}

#[test]
fn a_loss_that_stops_being_finite_is_reported_and_the_last_good_model_kept() {
    let scratch = Scratch::with_graph(SMALL);
    let arguments = "train graph --device cpu --optimizer sgd --lr 1e6 --layers 4 --steps 200 --eval-every 1 --out run";
    scratch.fail(arguments, 1, &["stopped being finite", "--lr"]);
    let run = crate::support::Run::at(scratch.path("run"));
    assert_eq!(run.summary["ending"], "diverged");
    assert!(run.weights().values().flatten().all(|weight| weight.is_finite()));
}

#[test]
fn the_trace_has_a_lane_for_each_stage_and_every_batch_passes_through_them_in_order() {
    let scratch = Scratch::with_graph(SMALL);
    scratch.train("graph --batch-size 64 --recycle 2 --recycle-growth 1 --sampler-threads 3 --steps 40 --trace t.json");
    let trace: Value = serde_json::from_str(&scratch.read("t.json")).unwrap();
    let named = |name: &str| {
        trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["name"] == name).collect::<Vec<_>>()
    };
    let lanes: Vec<_> = named("thread_name").iter().map(|event| event["args"]["name"].as_str().unwrap()).collect();
    assert_eq!(lanes, ["sampler 0", "sampler 1", "sampler 2", "copy stream", "compute stream"]);
    for batch in 0..20 {
        let times = ["sample", "transfer", "aggregate", "step", "recycled"].map(|name| {
            let event = *named(name).iter().find(|event| event["args"]["batch"] == batch).unwrap();
            let start = event["ts"].as_u64().unwrap();
            [start, start + event["dur"].as_u64().unwrap()]
        });
        assert!(times.as_flattened().is_sorted(), "batch {batch}: {times:?}");
    }
}

#[test]
fn info_and_doctor_say_what_they_find() {
    let scratch = Scratch::with_graph("ppi --nodes 500 --features 7 --classes 5");
    let info = scratch.json("info graph");
    assert_eq!([&info["nodes"], &info["features"], &info["classes"]], [500, 7, 5]);
    assert_eq!(info["multi_label"], true);
    assert!(scratch.succeed("info graph").contains("in the training graph"));
    let doctor = scratch.succeed("doctor");
    assert!(doctor.contains("threads") && doctor.contains("driver") && doctor.contains("--device auto"), "{doctor}");
    let said = String::from_utf8(scratch.output("train graph --steps 1").stderr).unwrap();
    assert!(said.contains("as no GPU is usable") || said.contains("the first GPU found"), "{said}");
}

#[cfg(not(feature = "mpi"))]
#[test]
fn without_mpi_several_copies_under_a_launcher_refuse_to_start() {
    let mut scratch = Scratch::new();
    for variable in ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"] {
        scratch.launcher = format!("env {variable}=4");
        scratch.fail("train demo --out run", 2, &["4 copies", variable, "--features mpi"]);
        assert!(!scratch.path("run").exists());
    }
    scratch.launcher = "env OMPI_COMM_WORLD_SIZE=1 SLURM_NTASKS=4".into();
    assert_eq!(scratch.train("demo --steps 1 --eval-every 0").summary["ranks"], 1);
}
