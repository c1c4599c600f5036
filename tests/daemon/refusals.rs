//! What the daemon does not accept.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::symlink;

use serde_json::json;

use crate::daemon::{Daemon, http};
use crate::support::Scratch;
use crate::{ENDLESS, GRAPH, job, with};

#[test]
fn all_but_the_health_check_needs_the_token() {
    let scratch = Scratch::new();
    let daemon = Daemon::start(&scratch, "");
    let paths = daemon.get("/openapi.json").json(200)["paths"].take();
    for path in paths.as_object().unwrap().keys().filter(|path| *path != "/healthz").chain([&"/unknown".into()]) {
        let url = daemon.url(&path.replace("{id}", "1"));
        for method in ["GET", "POST"] {
            http(method, &url, None, "").unwrap().refuses(401, "a token is needed");
            http(method, &url, Some(&daemon.token[1..]), "").unwrap().refuses(401, "wrong");
        }
    }
    let status = |path: &str| http("GET", &daemon.url(path), None, "").unwrap().status;
    let query = format!("?token={}", daemon.token);
    let paths = ["/healthz", &format!("/{query}"), &format!("/v1/jobs{query}"), "/?token="];
    assert_eq!(paths.map(status), [200, 200, 401, 401]);
}

#[test]
fn a_given_token_is_used_and_never_printed() {
    let scratch = Scratch::new();
    let daemon = Daemon::with_environment(&scratch, "", &[("LAZYGNN_TOKEN", "a+secret/==\n")]);
    assert_eq!(http("GET", &daemon.url("/v1/jobs"), Some("a+secret/=="), "").unwrap().json(200), json!([]));
    assert_eq!(http("GET", &daemon.url("/?token=a+secret/=="), None, "").unwrap().status, 200);
    assert!(daemon.token == "$LAZYGNN_TOKEN" && !scratch.read("log").contains("a+secret"));
    let without = scratch.command("serve --listen 127.0.0.1:0").env("LAZYGNN_TOKEN", "").output().unwrap();
    assert_eq!(without.status.code(), Some(2));
}

#[test]
fn a_bad_request_is_refused_with_its_cause() {
    let (scratch, outside) = (Scratch::with_graph(GRAPH), Scratch::with_graph(GRAPH));
    symlink(outside.path("graph"), scratch.path("link")).unwrap();
    let daemon = Daemon::start(&scratch, "");
    for (key, value, words) in [
        ("hiden", json!(8), "`hiden`"),
        ("threads", json!("many"), "`threads`"),
        ("layers", json!(0), "--layers must be"),
        ("device", json!("cuda:3"), "no device cuda:3"),
        ("name", json!("a\u{1b}[2J"), "`name`"),
        ("out", json!("graph"), "`out` is not for jobs"),
        ("data", json!(null), "no data was named"),
        ("data", json!("absent"), "no such file"),
        ("data", json!(outside.path("graph")), "must be relative"),
        ("data", json!("link"), "outside the data root"),
        ("nodes", json!("link/role.json"), "outside the data root"),
    ] {
        daemon.post("/v1/jobs", with(job(1), key, value)).refuses(400, words);
    }
    daemon.post("/v1/jobs", "{").refuses(400, "JSON");
    daemon.get("/v1/jobs?state=asleep").refuses(400, "asleep");
    daemon.get("/v1/jobs/1").refuses(404, "no job 1");
    daemon.get("/v1/jobs/one/events").refuses(404, "whole number");
    daemon.get("/v2").refuses(404, "/v2");
    daemon.post("/metrics", "").refuses(405, "POST");
    assert_eq!(daemon.get("/v1/jobs").json(200), json!([]));
}

#[test]
fn a_link_that_is_made_while_a_job_waits_is_not_followed() {
    let (scratch, outside) = (Scratch::with_graph(GRAPH), Scratch::with_graph(GRAPH));
    std::fs::create_dir(scratch.path("later")).unwrap();
    let daemon = Daemon::start(&scratch, "");
    let [blocker, waiting] = [job(ENDLESS), with(job(1), "data", "later")].map(|job| daemon.submit(job));
    std::fs::remove_dir(scratch.path("later")).unwrap();
    symlink(outside.path("graph"), scratch.path("later")).unwrap();
    daemon.post(&format!("{blocker}/cancel"), "").json(200);
    assert!(daemon.await_end(&waiting, "failed")["error"].as_str().unwrap().contains("outside the data root"));
}

#[test]
fn a_full_queue_and_a_large_body_are_refused_at_once() {
    let scratch = Scratch::with_graph(GRAPH);
    let daemon = Daemon::start(&scratch, "--max-queued 2");
    daemon.await_step(&daemon.submit(job(ENDLESS)), 1);
    let waiting = [(); 2].map(|()| daemon.submit(job(1)));
    daemon.post("/v1/jobs", job(1)).refuses(429, "the queue is full");
    daemon.post(&format!("{}/cancel", waiting[0]), "").json(200);
    daemon.submit(job(1));

    // The answer comes although none of the body is sent.
    let (mut connection, mut answer) = (TcpStream::connect(&daemon.address).unwrap(), String::new());
    connection.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
    let headers = format!("authorization: Bearer {}\r\ncontent-length: 1048577\r\nconnection: close", daemon.token);
    write!(connection, "POST /v1/jobs HTTP/1.1\r\nhost: localhost\r\n{headers}\r\n\r\n").unwrap();
    connection.read_to_string(&mut answer).unwrap();
    assert!(answer.starts_with("HTTP/1.1 413") && answer.ends_with("at most 1048576 bytes\"}"), "{answer}");
}
