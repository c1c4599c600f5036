//! What `/metrics` shows. No label holds a user's text, so the number of series is bounded.

use std::time::Duration;

use axum::http::StatusCode;
use lazygnn_report::Activity;
use lazygnn_train::options::Device;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::JobState;
use crate::error::{Error, Result};
use crate::store::Store;

type Labels<const N: usize> = [(&'static str, String); N];

pub struct Metrics {
    registry: Registry,
    stage_seconds: Family<Labels<2>, Histogram>,
    request_seconds: Family<Labels<2>, Histogram>,
    steps: Family<Labels<1>, Counter>,
    jobs: Family<Labels<1>, Gauge>,
    worker_starts: Family<Labels<1>, Counter>,
    warm_bytes: Family<Labels<1>, Gauge>,
}

pub struct DeviceMetrics {
    /// For each [`Activity`].
    pub stages: [Histogram; Activity::ALL.len()],
    pub steps: Counter,
}

pub struct WorkerMetrics {
    pub starts: Counter,
    pub warm_bytes: Gauge,
}

impl Metrics {
    pub fn new() -> Self {
        // From 10 µs, a step on a GPU, to 84 s, a validation on the CPU.
        let durations = || Histogram::new(exponential_buckets(1e-5, 2.0, 24));
        let mut metrics = Self {
            registry: Registry::with_prefix("lazygnn"),
            stage_seconds: Family::new_with_constructor(durations),
            request_seconds: Family::new_with_constructor(durations),
            steps: Family::default(),
            jobs: Family::default(),
            worker_starts: Family::default(),
            warm_bytes: Family::default(),
        };
        let Self { registry, stage_seconds, request_seconds, steps, jobs, worker_starts, warm_bytes } = &mut metrics;
        registry.register("stage_seconds", "How long each piece of a stage's work took", stage_seconds.clone());
        registry.register("http_request_seconds", "The time until an answer's headers", request_seconds.clone());
        registry.register("steps", "Optimiser steps", steps.clone());
        registry.register("jobs", "The jobs in each state", jobs.clone());
        registry.register("worker_starts", "Worker processes started", worker_starts.clone());
        registry.register("warm_bytes", "The data that a worker keeps loaded", warm_bytes.clone());
        metrics
    }

    pub fn device(&self, device: Device) -> DeviceMetrics {
        let device = ("device", device.to_string());
        let stage = |activity: Activity| [device.clone(), ("stage", activity.name().into())];
        let stages = Activity::ALL.map(|activity| self.stage_seconds.get_or_create_owned(&stage(activity)));
        DeviceMetrics { stages, steps: self.steps.get_or_create_owned(&[device]) }
    }

    pub fn worker(&self, name: String) -> WorkerMetrics {
        let labels = [("worker", name)];
        WorkerMetrics {
            starts: self.worker_starts.get_or_create_owned(&labels),
            warm_bytes: self.warm_bytes.get_or_create_owned(&labels),
        }
    }

    pub fn observe_request(&self, route: String, status: StatusCode, time: Duration) {
        let labels = [("route", route), ("status", status.as_str().into())];
        self.request_seconds.get_or_create(&labels).observe(time.as_secs_f64());
    }

    /// In the OpenMetrics text format.
    pub fn encode(&self, store: &Store) -> Result<String> {
        for state in JobState::ALL {
            let count = store.count(state)?;
            self.jobs.get_or_create(&[("state", state.name().into())]).set(count);
        }
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry).map_err(Error::internal)?;
        Ok(text)
    }
}
