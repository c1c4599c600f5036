//! A span for each job, with a child for each interval of its stages, sent as OTLP over HTTP.

use std::time::{Duration, SystemTime};

use lazygnn_report::{Activity, Interval};
use opentelemetry::trace::{Span, Status, TraceContextExt, Tracer, TracerProvider};
use opentelemetry::{Context, KeyValue};
use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use opentelemetry_otlp::{SpanExporter, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider};

use crate::error::{Error, Result};
use crate::{Job, JobState};

const ENDPOINT_VARIABLES: [&str; 2] = ["OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"];
const TIMEOUT: Duration = Duration::from_secs(10);
/// A GPU makes tens of thousands of intervals a second, and tracing back ends cap the size of a trace. So a job gets a
/// span for each of its first intervals, and then for a stretch of [`SAMPLED_SPANS`] in every [`SAMPLED_EVERY`].
const FIRST_SPANS: u32 = 200;
const SAMPLED_SPANS: u32 = 100;
const SAMPLED_EVERY: Duration = Duration::from_secs(10);

pub struct Exporter(SdkTracerProvider);

pub struct JobSpan {
    tracer: SdkTracer,
    context: Context,
    spans_left: u32,
    /// Of the run's time, in units of [`SAMPLED_EVERY`].
    period: u64,
}

impl Exporter {
    /// `None` unless one of the standard variables names a receiver.
    pub fn from_environment() -> Result<Option<Self>> {
        if ENDPOINT_VARIABLES.iter().all(|name| std::env::var_os(name).is_none_or(|value| value.is_empty())) {
            return Ok(None);
        }
        let client = BlockingClient(crate::client::agent(Some(TIMEOUT)));
        let exporter = SpanExporter::builder().with_http().with_http_client(client).build();
        let exporter = exporter.map_err(|cause| Error::invalid(format!("cannot export OTLP: {cause}")))?;
        let service = std::env::var("OTEL_SERVICE_NAME").unwrap_or("lazygnn".into());
        let resource = Resource::builder().with_service_name(service).build();
        Ok(Some(Self(SdkTracerProvider::builder().with_resource(resource).with_batch_exporter(exporter).build())))
    }

    pub fn begin(&self, job: &Job) -> JobSpan {
        let tracer = self.0.tracer("lazygnn");
        let attributes = [
            KeyValue::new("lazygnn.job.id", job.id),
            KeyValue::new("lazygnn.job.name", job.name.clone()),
            KeyValue::new("lazygnn.device", job.device.to_string()),
        ];
        let context = Context::new().with_span(tracer.span_builder("job").with_attributes(attributes).start(&tracer));
        JobSpan { tracer, context, spans_left: FIRST_SPANS, period: 0 }
    }

    pub fn shut_down(&self) {
        if let Err(error) = self.0.shutdown() {
            tracing::warn!("Cannot export the last spans: {error}");
        }
    }
}

impl JobSpan {
    pub fn add_stage(&mut self, interval: &Interval, run_began: SystemTime) {
        let period = interval.start_ns / SAMPLED_EVERY.as_nanos() as u64;
        if period > self.period {
            (self.period, self.spans_left) = (period, self.spans_left.max(SAMPLED_SPANS));
        }
        let Some(spans_left) = self.spans_left.checked_sub(1) else { return };
        self.spans_left = spans_left;

        let time = |nanoseconds| run_began + Duration::from_nanos(nanoseconds);
        let batch = KeyValue::new("lazygnn.batch", interval.batch as i64);
        let is_sample = interval.activity == Activity::Sample;
        let sampler = is_sample.then(|| KeyValue::new("lazygnn.sampler", i64::from(interval.sampler)));
        let span = self.tracer.span_builder(interval.activity.name()).with_start_time(time(interval.start_ns));
        span.with_attributes([batch].into_iter().chain(sampler))
            .start_with_context(&self.tracer, &self.context)
            .end_with_timestamp(time(interval.end_ns()));
    }

    pub fn end(self, state: JobState, error: Option<String>) {
        let span = self.context.span();
        span.set_attribute(KeyValue::new("lazygnn.job.state", state.name()));
        span.set_status(error.map_or(Status::Unset, Status::error));
        span.end();
    }
}

/// The exporter has a thread of its own, which may block.
#[derive(Debug)]
struct BlockingClient(ureq::Agent);

#[async_trait::async_trait]
impl HttpClient for BlockingClient {
    async fn send_bytes(&self, request: Request<Bytes>) -> std::result::Result<Response<Bytes>, HttpError> {
        let (head, mut body) = self.0.run(request.map(Vec::from))?.into_parts();
        Ok(Response::from_parts(head, body.read_to_vec()?.into()))
    }
}
