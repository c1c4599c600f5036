//! Where the stages report what they were busy with.

use std::ops::Range;
use std::sync::{Mutex, MutexGuard};
use std::time::Instant;

pub use lazygnn_report::Activity;
use lazygnn_report::{Interval, Trace};
use tracing::field::{Field, Visit};

use crate::StageSeconds;

/// The target of the `tracing` event that each interval is. [`stage_interval`] reads one.
pub const STAGE_TARGET: &str = "lazygnn::stage";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    Sampler(usize),
    Copy,
    Compute,
}

pub struct Timeline {
    origin: Instant,
    log: Mutex<Log>,
}

struct Log {
    trace: Trace,
    busy: StageSeconds,
}

impl Timeline {
    /// `busy` is what a resumed run has behind it.
    pub fn new(origin: Instant, busy: StageSeconds) -> Self {
        Self { origin, log: Mutex::new(Log { trace: Trace::default(), busy }) }
    }

    /// Times on a GPU are known only afterwards, so every stage reports a finished interval rather than a live span.
    pub fn record(&self, lane: Lane, activity: Activity, batch: u64, time: Range<Instant>) {
        let duration = time.end.saturating_duration_since(time.start);
        let start_ns = time.start.saturating_duration_since(self.origin).as_nanos() as u64;
        let duration_ns = duration.as_nanos() as u64;
        let sampler = if let Lane::Sampler(index) = lane { index as u32 } else { 0 };
        tracing::trace!(target: STAGE_TARGET, activity = activity.name(), sampler, batch, start_ns, duration_ns);
        let (mut log, seconds) = (self.log(), duration.as_secs_f64());
        match activity {
            Activity::Sample => log.busy.sample += seconds,
            Activity::Transfer => log.busy.transfer += seconds,
            Activity::Aggregate | Activity::Step | Activity::Recycled => log.busy.compute += seconds,
            Activity::Validate => {}
        }
        log.trace.push(Interval { activity, sampler, batch, start_ns, duration_ns });
    }

    pub fn busy(&self) -> StageSeconds {
        self.log().busy
    }

    pub fn with_trace<T>(&self, read: impl FnOnce(&Trace) -> T) -> T {
        read(&self.log().trace)
    }

    fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock().expect("nothing panics under this lock")
    }
}

/// The interval that an event with the target [`STAGE_TARGET`] reports.
pub fn stage_interval(event: &tracing::Event<'_>) -> Interval {
    let mut reader = Reader(Interval { activity: Activity::Step, sampler: 0, batch: 0, start_ns: 0, duration_ns: 0 });
    event.record(&mut reader);
    reader.0
}

struct Reader(Interval);

impl Visit for Reader {
    fn record_u64(&mut self, field: &Field, value: u64) {
        match field.name() {
            "sampler" => self.0.sampler = value as u32,
            "batch" => self.0.batch = value,
            "start_ns" => self.0.start_ns = value,
            "duration_ns" => self.0.duration_ns = value,
            _ => {}
        }
    }

    fn record_str(&mut self, _: &Field, name: &str) {
        self.0.activity = Activity::ALL.into_iter().find(|known| known.name() == name).unwrap_or(self.0.activity);
    }

    fn record_debug(&mut self, _: &Field, _: &dyn std::fmt::Debug) {}
}
