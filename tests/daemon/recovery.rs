//! Failures of jobs, of workers and of the daemon itself.

use nix::sys::signal::{Signal, kill};

use crate::daemon::Daemon;
use crate::support::{Run, Scratch};
use crate::{ENDLESS, GRAPH, flags, job, with};

#[test]
fn after_a_kill_or_a_stop_no_job_is_lost_and_the_running_one_resumes_to_the_same_weights() {
    let scratch = Scratch::with_graph(GRAPH);
    let long = with(with(job(6000), "checkpoint_every", 100), "recycle", "auto");
    let mut daemon = Daemon::start(&scratch, "");
    let jobs = [long.clone(), job(5), job(5)].map(|job| daemon.submit(job));
    for (signal, status, step) in [(Signal::SIGKILL, None, 200), (Signal::SIGTERM, Some(0), 1000)] {
        daemon.await_step(&jobs[0], step);
        assert_eq!(daemon.process.stop(signal), status);
        daemon = Daemon::start(&scratch, "");
        let resumed = crate::eventually("the resumption", || daemon.logged("Resuming after step").pop());
        assert_ne!(resumed["message"], "Resuming after step 6000", "the job ended before {signal}");
    }
    for job in &jobs {
        daemon.await_end(job, "succeeded");
    }
    let (resumed, unbroken) = (Run::at(scratch.path("state/jobs/1/run")), scratch.train(&flags(&long)));
    assert!(resumed.weights() == unbroken.weights() && resumed.losses() == unbroken.losses());
    let curve = &daemon.get(&format!("{}/view", jobs[0])).json(200)["curves"]["val_f1"];
    assert_eq!(curve["steps"], serde_json::json!((1..=300).map(|validation| 20 * validation).collect::<Vec<_>>()));
}

#[test]
fn a_job_that_fails_or_loses_its_worker_names_the_cause_and_the_next_one_runs() {
    let scratch = Scratch::with_graph(GRAPH);
    scratch.write("broken/adj_full.npz", "not an archive");
    let daemon = Daemon::start(&scratch, "");
    let assert_fails = |job: &str, words: &str| {
        let error = daemon.await_end(job, "failed")["error"].take();
        assert!(error.as_str().unwrap().contains(words), "{error}");
        daemon.run(crate::job(2));
    };
    assert_fails(&daemon.submit(with(job(2), "data", "broken")), "broken");
    assert_fails(&daemon.submit(with(with(job(200), "lr", 1e12), "optimizer", "sgd")), "stopped being finite");
    assert_eq!(daemon.logged("Started a worker").len(), 1, "bad input should not cost the warm data");

    let doomed = daemon.submit(job(ENDLESS));
    daemon.await_step(&doomed, 1);
    kill(daemon.latest_worker(), Signal::SIGKILL).unwrap();
    assert_fails(&doomed, "SIGKILL");

    // The worker itself reports this one, as it would a CUDA fault.
    scratch.write("state/jobs/7", "in the way of the job's folder");
    assert_fails(&daemon.submit(job(2)), "jobs/7");
    assert_eq!(daemon.logged("Started a worker").len(), 3);
}

#[test]
fn a_second_daemon_cannot_take_the_same_state() {
    let scratch = Scratch::new();
    let _first = Daemon::start(&scratch, "");
    scratch.fail("serve --listen 127.0.0.1:0 --state state --devices cpu", 2, &["another daemon"]);
}
