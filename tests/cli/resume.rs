//! A run that is broken off and resumed ends as an unbroken one does.

use std::process::{Child, Stdio};
use std::time::Duration;

use lazygnn::graph::Key;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::SMALL;
use crate::support::{Run, Scratch};

const LONG: &str = "graph --hidden 32 --batch-size 128 --recycle 2 --steps 2500 --eval-every 100 --threads 1";

fn spawn(scratch: &Scratch, arguments: &str) -> Child {
    scratch.command(arguments).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
}

/// Until the run has logged more than `bytes`, or has ended.
fn wait_for_metrics(scratch: &Scratch, child: &mut Child, bytes: u64) {
    let logged = || std::fs::metadata(scratch.path("run/metrics.jsonl")).map_or(0, |file| file.len());
    while logged() <= bytes && child.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_micros(200));
    }
}

#[track_caller]
fn assert_same(resumed: &Run, unbroken: &Run, what: &str) {
    assert!(resumed.weights() == unbroken.weights(), "{what}: the weights differ");
    assert_eq!(resumed.metrics("loss"), unbroken.metrics("loss"), "{what}");
    for key in ["steps", "fresh_samples", "best_step", "val_f1", "test_f1"] {
        assert_eq!(resumed.summary[key], unbroken.summary[key], "{what}: {key}");
    }
}

#[test]
fn seven_steps_and_then_thirteen_equal_twenty() {
    let scratch = Scratch::with_graph(SMALL);
    let cases = [
        "--batch-size 64 --recycle 2 --recycle-growth 1.1",
        "--batch-size 64 --recycle 2 --recycle-growth 1.1 --lazy-update 5",
        "--lazy-update 5 --layers 3 --eval-every 0",
        "--sampler vrgcn --batch-size 64 --layers 3 --optimizer sgd",
        "--sampler saint-walk --batch-size 300 --recycle 3 --eval-every 2",
    ];
    for case in cases {
        let unbroken = scratch.train(&format!("graph --hidden 16 {case} --steps 20"));
        let start = scratch.train(&format!("graph --hidden 16 {case} --steps 7"));
        scratch.succeed(&format!("train --resume {} --steps 20", start.name()));
        assert_same(&Run::at(start.folder), &unbroken, case);
    }
}

#[test]
fn killed_at_twenty_random_moments_a_run_ends_with_the_same_weights() {
    for method in ["joint", "layerwise", "decoupled --lazy-update 7"] {
        let scratch = Scratch::with_graph(SMALL);
        let options = format!("{LONG} --method {method} --checkpoint-every 30");
        let unbroken = scratch.train(&options);
        let length = std::fs::metadata(unbroken.folder.join("metrics.jsonl")).unwrap().len();
        for kill in 0..20 {
            let fresh = format!("train {options} --device cpu --out run");
            let mut child = spawn(&scratch, if kill == 0 { &fresh } else { "train --resume run" });
            wait_for_metrics(&scratch, &mut child, kill * length / 25);
            std::thread::sleep(Duration::from_micros(Key::new(kill).below(10_000)));
            child.kill().unwrap();
            child.wait().unwrap();
        }
        scratch.succeed("train --resume run");
        assert_same(&Run::at(scratch.path("run")), &unbroken, method);
    }
}

#[test]
fn a_signal_writes_a_checkpoint_and_stops() {
    for (signal, status) in [(Signal::SIGINT, 130), (Signal::SIGTERM, 143)] {
        let scratch = Scratch::with_graph(SMALL);
        let endless = LONG.replace("2500", "1000000000");
        let mut child = spawn(&scratch, &format!("train {endless} --device cpu --sampler-threads 8 --out run"));
        wait_for_metrics(&scratch, &mut child, 0);
        scratch.fail("train --resume run", 2, &["another process"]);
        kill(Pid::from_raw(child.id() as i32), signal).unwrap();
        assert_eq!(child.wait().unwrap().code(), Some(status));
        let stopped = Run::at(scratch.path("run"));
        assert_eq!(stopped.summary["ending"], "stopped");
        let steps = (stopped.number("steps") + 50.0).to_string();
        scratch.succeed(&format!("train --resume run --steps {steps}"));
        assert_same(&Run::at(stopped.folder), &scratch.train(&LONG.replace("2500", &steps)), signal.as_str());
    }
}

#[test]
fn a_write_that_fails_leaves_the_last_checkpoint_whole() {
    let scratch = Scratch::with_graph(SMALL);
    let run = scratch.train("graph --steps 5 --eval-every 0");
    let checkpoint = || std::fs::read(run.folder.join("checkpoint.safetensors")).unwrap();
    let before = checkpoint();
    // A limit on file size fails a write part of the way through, as a full disk does.
    let script = format!("trap '' XFSZ; ulimit -f 64; exec \"$0\" train --resume {} --steps 9", run.folder.display());
    let output =
        std::process::Command::new("sh").args(["-c", &script, env!("CARGO_BIN_EXE_lazygnn")]).output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.code() == Some(1) && message.contains("cannot write") && message.contains("checkpoint"),
        "{message}"
    );
    assert!(checkpoint() == before);
    scratch.succeed(&format!("train --resume {}", run.name()));
    assert_same(&Run::at(run.folder), &scratch.train("graph --steps 9 --eval-every 0"), "after the failure");
}

#[test]
fn a_damaged_checkpoint_other_data_or_other_options_are_refused() {
    let scratch = Scratch::with_graph(SMALL);
    let run = scratch.train("graph --steps 5");
    let resume = format!("train --resume {} --steps 9", run.name());
    scratch.fail(&format!("{resume} --hidden 7 --seed 3"), 2, &["--hidden, --seed cannot change"]);
    scratch.succeed(&format!("generate {SMALL} --seed 1 --out other"));
    scratch.fail(&format!("{resume} other"), 2, &["other data"]);
    let path = run.folder.join("checkpoint.safetensors");
    let whole = std::fs::read(&path).unwrap();
    for damaged in [&whole[..whole.len() - 1], &whole[..4], &[0xff; 64]] {
        std::fs::write(&path, damaged).unwrap();
        scratch.fail(&resume, 2, &["checkpoint.safetensors", "damaged"]);
    }
    assert_eq!((run.losses().len(), run.config()["steps"].as_integer()), (5, Some(5)));
}
