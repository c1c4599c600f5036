//! The image's entry point for batch jobs, run directly.

use std::path::Path;
use std::process::{Command, Stdio};

use nix::sys::signal::Signal;

use crate::daemon::Process;
use crate::support::{Run, Scratch};
use crate::{GRAPH, eventually, flags, job, with};

#[test]
fn the_same_command_carries_on_after_a_pre_emption() {
    let scratch = Scratch::with_graph(GRAPH);
    let options = flags(&with(with(job(3000), "device", "cpu"), "recycle", "auto"));
    let start = || {
        let programs = Path::new(env!("CARGO_BIN_EXE_lazygnn")).parent().unwrap();
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docker/train-or-resume"));
        command.arg("run").args(options.split_whitespace()).current_dir(scratch.path("")).env("PATH", programs);
        Process(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
    };
    let mut first = start();
    eventually("a step", || scratch.path("run/metrics.jsonl").metadata().ok().filter(|log| log.len() > 0));
    assert_eq!(first.stop(Signal::SIGTERM), Some(143));
    assert!(start().0.wait().unwrap().success());
    assert!(Run::at(scratch.path("run")).weights() == scratch.train(&options).weights());
}
