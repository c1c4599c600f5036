//! Ranks on GPUs. With only one, they share it and sum through the host.

use std::process::Command;

use crate::support::{Run, Scratch, has_cuda, say_not_run};
use crate::{assert_same, train, with_ranks};

const TINY: &str = "demo --nodes 400 --edges 2400 --features 20";
const BATCHES: &str =
    "graph --device cuda --hidden 16 --fanout 3,2 --batch-size 24 --recycle 2 --steps 6 --eval-every 3";

#[test]
fn cuda_ranks_match_one_process() {
    if !has_cuda() {
        return;
    }
    let mut scratch = Scratch::with_graph(TINY);
    for options in
        [format!("{BATCHES} --accumulate 2"), "graph --device cuda --hidden 16 --lazy-update 2 --steps 5".into()]
    {
        assert_same(&train(&mut scratch, 1, &options), &train(&mut scratch, 2, &options), &options);
    }
}

/// The stand-in checks how the library is called, and says nothing of NVIDIA's own.
#[test]
fn cuda_ranks_sum_their_gradients_through_nccls_interface() {
    if !has_cuda() || lazygnn_compute::cuda::count().unwrap() < 2 {
        return say_not_run("it takes two GPUs");
    }
    let mut scratch = Scratch::with_graph(TINY);
    scratch.write("nccl.c", include_str!("nccl.c"));
    let mut compiler = Command::new("mpicc");
    let built =
        compiler.args(["-shared", "-fPIC", "nccl.c", "-o", "libnccl.so.2"]).current_dir(scratch.path("")).status();
    assert!(built.unwrap().success());
    let path = format!("{}:{}", scratch.path("").display(), std::env::var("LD_LIBRARY_PATH").unwrap_or_default());
    let mut command = with_ranks(&mut scratch, 2).command(&format!("train {BATCHES} --out run"));
    let output = command.env("LD_LIBRARY_PATH", path).output().unwrap();
    let messages = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && messages.matches("NCCL summed 6 times").count() == 2, "{messages}");
    assert_same(&Run::at(scratch.path("run")), &train(&mut scratch, 1, &format!("{BATCHES} --accumulate 2")), "NCCL");
}
