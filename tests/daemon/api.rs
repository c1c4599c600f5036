//! A job's life.

use serde_json::{Value, json};

use crate::daemon::Daemon;
use crate::support::{Scratch, assert_close, has_cuda};
use crate::{ENDLESS, GRAPH, flags, job, with};

/// Checks the daemon's answer for `ids` against the rows of `lazygnn predict`.
fn assert_predicts_as_the_command(scratch: &Scratch, daemon: &Daemon<'_>, job: &str, run: &str, ids: Value) {
    scratch.succeed(&format!("predict {run} --device cpu --out predictions.csv"));
    let table = scratch.read("predictions.csv");
    let answer = daemon.post(&format!("{job}/predict"), json!({"ids": ids})).json(200);
    for (place, id) in ids.as_array().unwrap().iter().enumerate() {
        let id = id.as_str().map_or_else(|| id.to_string(), str::to_owned);
        let row: Vec<_> = table.lines().find(|row| row.starts_with(&format!("{id},"))).unwrap().split(',').collect();
        let label = &answer["labels"][place];
        let classes: Vec<_> = label.as_array().map_or(std::slice::from_ref(label), Vec::as_slice).iter().collect();
        assert_eq!(classes, row[1].split_terminator('|').collect::<Vec<_>>());
        assert_eq!(answer["ids"][place], id);
        let got: Vec<f64> = serde_json::from_value(answer["probabilities"][place].clone()).unwrap();
        assert_close(&got, &row[2..].iter().map(|cell| cell.parse().unwrap()).collect::<Vec<_>>(), 1e-6, &id);
    }
}

#[test]
fn a_job_gives_the_events_trace_model_and_predictions_of_the_same_command() {
    let scratch = Scratch::with_graph(GRAPH);
    let daemon = Daemon::start(&scratch, "");
    let blocker = daemon.submit(job(ENDLESS));
    let path = daemon.submit(job(1000));
    let events = std::thread::scope(|scope| {
        let follower = scope.spawn(|| daemon.follow(&path));
        crate::eventually("the follower", || daemon.get("/metrics").text().contains("/events").then_some(()));
        daemon.post(&format!("{blocker}/cancel"), "").json(200);
        follower.join().unwrap()
    });
    let mut states: Vec<_> = events.iter().map(|event| event["state"].as_str().unwrap()).collect();
    states.dedup();
    assert_eq!(states, ["queued", "running", "succeeded"]);
    assert!(events.iter().map(|event| event["progress"]["step"].as_u64()).is_sorted());

    let (run, last) = (scratch.train(&flags(&job(1000))), events.last().unwrap());
    assert_eq!((&last["progress"]["step"], &last["summary"]["test_f1"]), (&json!(1000), &run.summary["test_f1"]));
    assert!(daemon.get(&format!("{path}/model")).body == std::fs::read(run.folder.join("model.safetensors")).unwrap());
    assert!(daemon.get(&format!("{path}/report")).text().starts_with("<!doctype html>"));

    let trace = daemon.get(&format!("{path}/trace")).json(200);
    let count = |name| trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["name"] == name).count();
    assert_eq!(["sample", "transfer", "step", "recycled", "validate"].map(count), [500, 500, 500, 500, 50]);
    assert_predicts_as_the_command(&scratch, &daemon, &path, run.name(), json!([1999, 3, "70", 3]));
    daemon.post(&format!("{path}/predict"), json!({"ids": [2000]})).refuses(400, "no node `2000`");
    daemon.post(&format!("{path}/predict"), json!({"ids": []})).refuses(400, "no nodes");
    daemon.post(&format!("{path}/cancel"), "").refuses(409, "already succeeded");
}

#[test]
fn predictions_take_the_users_ids_and_do_not_wait_for_a_running_job() {
    let scratch = Scratch::with_graph(GRAPH);
    let nodes = (0..60).map(|node| format!("n{},{},{}\n", 59 - node, ["a", "b", "a|b"][node % 3], node % 3));
    scratch.write("tables/nodes.csv", format!("id,label,x\n{}", nodes.collect::<String>()));
    let edges = (3..60).map(|node| format!("n{node},n{}\n", node - 3));
    scratch.write("tables/edges.csv", format!("source,target\n{}", edges.collect::<String>()));
    let daemon = Daemon::start(&scratch, "");
    let path = daemon.run(json!({"data": "tables", "steps": 40}));
    let running = daemon.submit(job(ENDLESS));
    daemon.await_step(&running, 1);
    assert_predicts_as_the_command(&scratch, &daemon, &path, "state/jobs/1/run", json!(["n7", "n59", "n0"]));
    daemon.post(&format!("{running}/predict"), json!({"ids": [0]})).refuses(409, "still running");
}

#[test]
fn a_waiting_job_is_cancelled_at_once_and_a_running_one_at_a_checkpoint() {
    let scratch = Scratch::with_graph(GRAPH);
    let daemon = Daemon::start(&scratch, "");
    let [running, waiting, next] = [ENDLESS, 5, 5].map(|steps| daemon.submit(job(steps)));
    daemon.await_step(&running, 50);
    assert!(daemon.get(&format!("{running}/trace")).json(200)["traceEvents"].as_array().unwrap().len() > 50);
    assert_eq!(daemon.get("/v1/jobs?state=queued").json(200).as_array().unwrap().len(), 2);
    assert_eq!(daemon.post(&format!("{waiting}/cancel"), "").json(200)["state"], "cancelled");
    daemon.post(&format!("{running}/cancel"), "").json(200);
    let step = daemon.await_end(&running, "cancelled")["summary"]["steps"].as_u64().unwrap();
    daemon.await_end(&next, "succeeded");
    daemon.get(&format!("{waiting}/model")).refuses(404, "no model");
    assert_eq!(scratch.json(&format!("train --resume state/jobs/1/run --steps {}", step + 1))["steps"], step + 1);
}

#[test]
fn data_stays_warm_until_its_files_change_and_only_within_the_budget() {
    let scratch = Scratch::with_graph(GRAPH);
    for (flags, expected) in [("", [1, 1, 2]), ("--warm-memory 1KiB", [1, 2, 3])] {
        let daemon = Daemon::start(&scratch, flags);
        let loads = [0, 1, 2].map(|turn| {
            if turn == 2 {
                scratch.write("graph/role.json", scratch.read("graph/role.json") + " ");
            }
            daemon.run(with(job(2), "hidden", 8 + turn));
            daemon.logged("Loading the data").len()
        });
        assert_eq!(loads, expected, "{flags}");
    }
}

#[test]
fn old_traces_are_pruned_and_their_models_stay() {
    let scratch = Scratch::with_graph(GRAPH);
    let daemon = Daemon::start(&scratch, "--keep-traces 2");
    let jobs = [(); 3].map(|()| daemon.run(job(2)));
    let statuses = |file| jobs.each_ref().map(|job| daemon.get(&format!("{job}/{file}")).status);
    crate::eventually("the pruning", || (statuses("trace") == [404, 200, 200]).then_some(()));
    assert_eq!([statuses("model"), statuses("view")], [[200; 3]; 2]);
}

#[test]
fn the_description_has_the_options_and_only_routes_that_exist() {
    let scratch = Scratch::with_graph(GRAPH);
    let daemon = Daemon::start(&scratch, "");
    let api = daemon.get("/openapi.json").json(200);
    let fields = &api["components"]["schemas"]["Submission"]["properties"];
    assert!(
        fields["batch_size"]["type"] == "integer" && fields["model"]["enum"][0] == "gcn" && fields["out"].is_null()
    );
    daemon.run(job(2));
    for (path, methods) in api["paths"].as_object().unwrap() {
        let path = path.replace("{id}", "1");
        let replies =
            [methods.get("get").map(|_| daemon.get(&path)), methods.get("post").map(|_| daemon.post(&path, "{}"))];
        for (method, reply) in
            ["get", "post"].into_iter().zip(replies).filter_map(|(method, reply)| Some((method, reply?)))
        {
            assert!(
                methods[method]["responses"].get(reply.status.to_string()).is_some(),
                "{method} {path}: {}",
                reply.text()
            );
        }
    }
}

#[test]
fn cuda_takes_the_jobs_that_name_no_device_and_gets_a_new_worker_when_one_dies() {
    if !has_cuda() {
        return;
    }
    let scratch = Scratch::with_graph("demo --nodes 300");
    let daemon = Daemon::start(&scratch, "--devices cuda:0,cpu");
    let device = |job: &str| daemon.get(job).json(200)["summary"]["device"].take();
    assert_eq!(device(&daemon.run(job(2))), "cuda:0");
    nix::sys::signal::kill(daemon.latest_worker(), nix::sys::signal::Signal::SIGKILL).unwrap();
    assert_eq!(device(&daemon.run(with(job(2), "device", "cpu"))), "cpu");
    assert_eq!(device(&daemon.run(job(2))), "cuda:0");
}
