//! The command under `mpirun`. It needs the `mpi` feature, and Open MPI.

mod batches;
mod cuda;
mod failure;
mod layers;
#[path = "../support/mod.rs"]
mod support;

use support::{Run, Scratch};

const SMALL: &str = "demo --nodes 2000";

fn with_ranks(scratch: &mut Scratch, count: usize) -> &Scratch {
    scratch.launcher = match count {
        1 => String::new(),
        // Nothing but this machine's shared memory and loopback is used.
        _ => format!(
            "mpirun -n {count} --oversubscribe --allow-run-as-root --bind-to none --mca pml ob1 --mca btl self,vader --mca oob_tcp_if_include lo"
        ),
    };
    scratch
}

fn train(scratch: &mut Scratch, ranks: usize, arguments: &str) -> Run {
    let run = with_ranks(scratch, ranks).train(arguments);
    assert_eq!(run.summary["ranks"], ranks);
    run
}

#[track_caller]
fn assert_same(run: &Run, other: &Run, what: &str) {
    assert!(run.weights() == other.weights(), "{what}: the weights differ");
    assert_eq!(run.metrics("loss"), other.metrics("loss"), "{what}");
    for key in ["steps", "fresh_samples", "best_step", "val_f1", "test_f1"] {
        assert_eq!(run.summary[key], other.summary[key], "{what}: {key}");
    }
}
