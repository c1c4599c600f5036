//! The client commands.

use serde_json::Value;

use crate::daemon::Daemon;
use crate::support::Scratch;
use crate::{ENDLESS, GRAPH, flags, job};

#[test]
fn jobs_are_submitted_listed_followed_and_cancelled_from_the_command_line() {
    let scratch = Scratch::with_graph(GRAPH);
    let daemon = Daemon::start(&scratch, "");
    let run = |arguments: &str, status| {
        let mut command = scratch.command(arguments);
        let output =
            command.env("LAZYGNN_SERVER", &daemon.address).env("LAZYGNN_TOKEN", &daemon.token).output().unwrap();
        let [out, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(output.status.code(), Some(status), "`{arguments}`: {errors}");
        if status == 0 { out } else { errors }
    };
    scratch.write("recipe.toml", "hidden = 12\nfanout = [3, 2]");
    let followed = run("submit graph --config recipe.toml --sampler neighbor --steps 9 --follow --json", 0);
    let followed: Value = serde_json::from_str(&followed).unwrap();
    assert!(followed["summary"]["steps"] == 9 && followed["options"]["hidden"] == 12, "{followed}");
    assert!(run("follow 1", 0).starts_with("Job 1: succeeded, validation F1 0."));

    assert_eq!(run(&format!("submit {} --name long", flags(&job(ENDLESS))), 0), "2\n");
    daemon.await_step("/v1/jobs/2", 1);
    let list = run("jobs", 0);
    let rows: Vec<Vec<_>> = list.lines().skip(1).map(|row| row.split_whitespace().collect()).collect();
    let columns = rows.iter().map(|row| [row[0], row[1], row[row.len() - 1]]);
    assert!(columns.eq([["2", "running", "long"], ["1", "succeeded", "graph"]]), "{list}");
    run("cancel 2", 0);
    assert!(run("follow 2", 1).contains("job 2 was cancelled"));
    assert!(run("cancel 3", 2).contains("there is no job 3"));
    assert!(run("submit ../graph", 2).contains("must be relative"));
}
