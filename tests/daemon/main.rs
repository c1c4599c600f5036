//! `lazygnn serve` from end to end, on loopback.

mod api;
mod browser;
mod commands;
mod container;
mod daemon;
mod pages;
mod recovery;
mod refusals;
#[path = "../support/mod.rs"]
mod support;
mod telemetry;

use std::time::{Duration, Instant};

use serde_json::{Value, json};

const GRAPH: &str = "demo --nodes 2000";
const ENDLESS: u64 = 1 << 30;

/// A job on the scratch folder's `graph` whose steps are quick.
fn job(steps: u64) -> Value {
    json!({"data": "graph", "sampler": "neighbor", "batch_size": 64, "hidden": 8, "recycle": 2, "recycle_growth": 1,
           "steps": steps, "eval_every": 20, "patience": 0})
}

fn with(mut job: Value, key: &str, value: impl Into<Value>) -> Value {
    job[key] = value.into();
    job
}

/// The same as flags of `lazygnn train`.
fn flags(job: &Value) -> String {
    let flag = |(key, value): (&String, &Value)| {
        let value = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        if key == "data" { format!("{value} ") } else { format!("--{} {value} ", key.replace('_', "-")) }
    };
    job.as_object().unwrap().iter().map(flag).collect()
}

#[track_caller]
fn eventually<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(120);
    loop {
        if let Some(found) = check() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
