//! Logs, Prometheus metrics and OTLP spans. The stages' `tracing` events come here from the workers as intervals.

mod metrics;
mod otlp;

use std::time::SystemTime;

use lazygnn_report::Interval;
use lazygnn_train::options::Device;
use tracing::Subscriber;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::{Layer, fmt};

pub use self::metrics::WorkerMetrics;
use self::metrics::{DeviceMetrics, Metrics};
use self::otlp::{Exporter, JobSpan};
use crate::error::{Error, Result};
use crate::{Job, JobState};

/// A line of JSON on standard error for each event that `LAZYGNN_LOG` lets through.
pub fn json_logs() -> Result<impl Subscriber + for<'a> LookupSpan<'a> + Send + Sync> {
    let filter = std::env::var("LAZYGNN_LOG").ok().filter(|filter| !filter.is_empty()).unwrap_or("info".into());
    let filter: Targets = filter.parse().map_err(|cause| Error::invalid(format!("LAZYGNN_LOG={filter}: {cause}")))?;
    let log = fmt::layer().json().flatten_event(true).with_span_list(false).with_writer(std::io::stderr);
    Ok(tracing_subscriber::registry().with(log.with_filter(filter)))
}

pub struct Telemetry {
    pub metrics: Metrics,
    exporter: Option<Exporter>,
}

/// Reports one job's turn on a device.
pub struct JobTelemetry {
    metrics: DeviceMetrics,
    span: Option<JobSpan>,
    run_began: SystemTime,
}

impl Telemetry {
    pub fn new() -> Result<Self> {
        Ok(Self { metrics: Metrics::new(), exporter: Exporter::from_environment()? })
    }

    pub fn job(&self, job: &Job, device: Device) -> JobTelemetry {
        JobTelemetry {
            metrics: self.metrics.device(device),
            span: self.exporter.as_ref().map(|exporter| exporter.begin(job)),
            run_began: SystemTime::now(),
        }
    }

    pub fn flush(&self) {
        self.exporter.iter().for_each(Exporter::shut_down);
    }
}

impl JobTelemetry {
    pub fn run_began(&mut self, time: SystemTime) {
        self.run_began = time;
    }

    pub fn observe(&mut self, intervals: &[Interval], steps: u64) {
        for interval in intervals {
            self.metrics.stages[interval.activity as usize].observe(interval.duration_ns as f64 / 1e9);
            self.span.iter_mut().for_each(|span| span.add_stage(interval, self.run_began));
        }
        self.metrics.steps.inc_by(steps);
    }

    pub fn end(self, state: JobState, error: Option<String>) {
        if let Some(span) = self.span {
            span.end(state, error);
        }
    }
}
