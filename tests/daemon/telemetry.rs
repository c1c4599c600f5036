//! Metrics and spans, as the programs that collect them see them.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;
use serde_json::Value;

use crate::daemon::{Daemon, Process, http};
use crate::support::Scratch;
use crate::{GRAPH, eventually, job};

#[test]
fn the_metrics_count_every_interval_and_the_logs_name_the_job() {
    let scratch = Scratch::with_graph(GRAPH);
    let daemon = Daemon::start(&scratch, "");
    daemon.run(job(40));
    let metrics = daemon.get("/metrics");
    let stages = [("sample", 20), ("transfer", 20), ("step", 20), ("recycled", 20), ("validate", 2)];
    let stages = stages.map(|(stage, count)| format!(r#"stage_seconds_count{{device="cpu",stage="{stage}"}} {count}"#));
    let others = [r#"steps_total{device="cpu"} 40"#, r#"jobs{state="succeeded"} 1"#];
    for expected in stages.iter().map(String::as_str).chain(others) {
        assert!(metrics.text().contains(&format!("\nlazygnn_{expected}\n")), "{expected}: {}", metrics.text());
    }
    assert_eq!(daemon.logged("Loading the data")[0]["span"]["id"], 1);
}

#[test]
fn prometheus_scrapes_the_metrics_and_answers_every_query_of_the_grafana_dashboard() {
    let scratch = Scratch::with_graph(GRAPH);
    let daemon = Daemon::start(&scratch, "");
    daemon.run(job(40));
    let Daemon { address, token, .. } = &daemon;
    let target = format!("authorization: {{credentials: '{token}'}}, static_configs: [{{targets: ['{address}']}}]");
    scratch.write("prometheus.yml", format!("scrape_configs: [{{job_name: lazygnn, scrape_interval: 1s, {target}}}]"));
    let own_address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut command = Command::new("prometheus");
    command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=tsdb"]).current_dir(scratch.path(""));
    command.arg(format!("--web.listen-address={own_address}")).stderr(Stdio::null());
    let Some(_prometheus) = Process::if_installed(&mut command) else { return };

    let first_value = |query: &str| {
        let query: String =
            query.replace("$__rate_interval", "1m").bytes().map(|byte| format!("%{byte:02x}")).collect();
        let reply = http("GET", &format!("http://{own_address}/api/v1/query?query={query}"), None, "").ok()?;
        // It answers 503 while it starts.
        (reply.status != 503).then(|| reply.json(200)["data"]["result"][0]["value"][1].as_str().map(str::to_owned))?
    };
    assert_eq!(eventually("a scrape", || first_value(r#"lazygnn_stage_seconds_count{stage="recycled"}"#)), "20");
    let dashboard: Value = serde_json::from_str(include_str!("../../config/grafana-dashboard.json")).unwrap();
    for target in dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap())
    {
        let query = target["expr"].as_str().unwrap();
        eventually(query, || first_value(query));
    }
}

fn receive_spans(mut connection: TcpStream, spans: &mpsc::Sender<Span>) {
    let mut reader = BufReader::new(&connection);
    let head: Vec<_> = reader.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    assert_eq!(head[0], "POST /v1/traces HTTP/1.1");
    let mut body = vec![0; head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).unwrap()];
    reader.read_exact(&mut body).unwrap();
    connection.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\nconnection: close\r\n\r\n").unwrap();
    let resources = ExportTraceServiceRequest::decode(&body[..]).unwrap().resource_spans;
    let scopes = resources.into_iter().flat_map(|resource| resource.scope_spans);
    scopes.flat_map(|scope| scope.spans).for_each(|span| spans.send(span).unwrap());
}

#[test]
fn an_otlp_receiver_gets_the_stage_spans_within_their_jobs_span() {
    let receiver = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", receiver.local_addr().unwrap());
    let (sender, received) = mpsc::channel();
    std::thread::spawn(move || receiver.incoming().for_each(|connection| receive_spans(connection.unwrap(), &sender)));
    let scratch = Scratch::with_graph(GRAPH);
    let mut daemon = Daemon::with_environment(&scratch, "", &[("OTEL_EXPORTER_OTLP_ENDPOINT", &endpoint)]);
    daemon.run(job(40));
    assert_eq!(daemon.process.stop(nix::sys::signal::Signal::SIGTERM), Some(0));

    let mut stages = Vec::new();
    let job = loop {
        match received.recv_timeout(Duration::from_secs(60)).unwrap() {
            span if span.name == "job" => break span,
            span => stages.push(span),
        }
    };
    let count = |name| stages.iter().filter(|span| span.name == name).count();
    assert_eq!(["sample", "transfer", "step", "recycled", "validate"].map(count), [20, 20, 20, 20, 2]);
    for span in &stages {
        assert!(span.trace_id == job.trace_id && span.parent_span_id == job.span_id);
        let times =
            [job.start_time_unix_nano, span.start_time_unix_nano, span.end_time_unix_nano, job.end_time_unix_nano];
        assert!(times.is_sorted(), "{span:?}");
    }
}
