//! A rank that dies, or is asked to stop.

use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::{Run, Scratch};
use crate::{SMALL, assert_same, train, with_ranks};

/// Starts an endless run in `run`, and gives the launcher and its ranks once there is a checkpoint.
fn start(scratch: &mut Scratch, options: &str) -> (Child, Vec<Pid>) {
    let mut command =
        with_ranks(scratch, 2).command(&format!("train {options} --steps 1000000000 --device cpu --out run"));
    let mut launcher = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    while !scratch.path("run/checkpoint.safetensors").exists() {
        assert!(launcher.try_wait().unwrap().is_none(), "the run ended early");
        std::thread::sleep(Duration::from_millis(2));
    }
    let children =
        std::process::Command::new("pgrep").args(["-P", &launcher.id().to_string()]).output().unwrap().stdout;
    let ranks: Vec<_> =
        String::from_utf8(children).unwrap().lines().map(|pid| Pid::from_raw(pid.parse().unwrap())).collect();
    assert_eq!(ranks.len(), 2);
    (launcher, ranks)
}

fn resume_and_compare(scratch: &mut Scratch, options: &str) {
    let logged = scratch.read("run/metrics.jsonl").lines().count();
    let steps = format!("--steps {}", logged + 1100);
    with_ranks(scratch, 2).succeed(&format!("train --resume run {steps}"));
    assert_same(&Run::at(scratch.path("run")), &train(scratch, 2, &format!("{options} {steps}")), options);
}

#[test]
fn when_a_rank_is_killed_the_others_end_and_the_run_resumes() {
    for (victim, method) in [(1, "--batch-size 32 --recycle 2"), (0, "--lazy-update 7")] {
        let mut scratch = Scratch::with_graph(SMALL);
        let options = format!("graph --hidden 16 {method} --eval-every 100 --checkpoint-every 30");
        let (mut launcher, ranks) = start(&mut scratch, &options);
        kill(ranks[victim], Signal::SIGKILL).unwrap();
        let killed = Instant::now();
        assert!(!launcher.wait().unwrap().success());
        let has_ended =
            |rank: &Pid| !std::fs::read_to_string(format!("/proc/{rank}/stat")).is_ok_and(|stat| !stat.contains(") Z"));
        while !ranks.iter().all(has_ended) && killed.elapsed() < Duration::from_secs(10) {
            std::thread::sleep(Duration::from_millis(10));
        }
        assert!(killed.elapsed() < Duration::from_secs(10));
        resume_and_compare(&mut scratch, &options);
    }
}

#[test]
fn a_signal_to_one_rank_stops_all_at_a_checkpoint() {
    let mut scratch = Scratch::with_graph(SMALL);
    let options = "graph --hidden 16 --batch-size 32 --recycle 2 --eval-every 100 --checkpoint-every 30";
    let (mut launcher, ranks) = start(&mut scratch, options);
    kill(ranks[1], Signal::SIGTERM).unwrap();
    assert_eq!(launcher.wait().unwrap().code(), Some(143));
    assert_eq!(Run::at(scratch.path("run")).summary["ending"], "stopped");
    resume_and_compare(&mut scratch, options);
}

#[test]
fn a_rank_that_is_told_to_stop_does_not_wait_for_one_that_never_answers() {
    let mut scratch = Scratch::with_graph(SMALL);
    let (mut launcher, ranks) = start(&mut scratch, "graph --hidden 16 --batch-size 32 --checkpoint-every 30");
    kill(ranks[0], Signal::SIGSTOP).unwrap();
    kill(ranks[1], Signal::SIGTERM).unwrap();
    assert_eq!(launcher.wait().unwrap().code(), Some(143));
}
