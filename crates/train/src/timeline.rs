//! When each stage was busy with which batch.

use std::collections::VecDeque;
use std::io::Write;
use std::ops::Range;
use std::sync::Mutex;
use std::time::Instant;

use serde::Serialize;
use serde_json::json;

use crate::StageSeconds;

/// A long run keeps this many intervals from its start, and as many from its end.
const KEPT: usize = 50_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Activity {
    Sample,
    Transfer,
    /// The work that a sample's steps share.
    Aggregate,
    Step,
    /// A step on a sample that has had one.
    Recycled,
    Validate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    Sampler(usize),
    Copy,
    Compute,
}

#[derive(Clone, Copy, Debug)]
struct Interval {
    lane: Lane,
    activity: Activity,
    batch: u64,
    /// Microseconds since the run began.
    start: f64,
    duration: f64,
}

pub struct Timeline {
    origin: Instant,
    log: Mutex<Log>,
}

#[derive(Default)]
struct Log {
    first: Vec<Interval>,
    latest: VecDeque<Interval>,
    busy: StageSeconds,
}

impl Timeline {
    /// `busy` is what a resumed run has behind it.
    pub fn new(origin: Instant, busy: StageSeconds) -> Self {
        Self { origin, log: Mutex::new(Log { busy, ..Log::default() }) }
    }

    /// Times on a GPU are known only afterwards, so every stage reports a finished interval rather than a live span.
    pub fn record(&self, lane: Lane, activity: Activity, batch: u64, time: Range<Instant>) {
        let seconds = time.end.saturating_duration_since(time.start).as_secs_f64();
        let (start, duration) = (1e6 * time.start.saturating_duration_since(self.origin).as_secs_f64(), 1e6 * seconds);
        tracing::trace!(target: "lazygnn::stage", ?lane, ?activity, batch, start_us = start, duration_us = duration);
        let mut log = self.log();
        match activity {
            Activity::Sample => log.busy.sample += seconds,
            Activity::Transfer => log.busy.transfer += seconds,
            Activity::Aggregate | Activity::Step | Activity::Recycled => log.busy.compute += seconds,
            Activity::Validate => {}
        }
        let interval = Interval { lane, activity, batch, start, duration };
        if log.first.len() < KEPT {
            return log.first.push(interval);
        }
        if log.latest.len() == KEPT {
            log.latest.pop_front();
        }
        log.latest.push_back(interval);
    }

    pub fn busy(&self) -> StageSeconds {
        self.log().busy
    }

    fn log(&self) -> std::sync::MutexGuard<'_, Log> {
        self.log.lock().expect("nothing panics under this lock")
    }

    /// The Trace Event Format, which Perfetto opens.
    pub fn write_chrome_trace(&self, samplers: usize, out: &mut dyn Write) -> std::io::Result<()> {
        let thread = |lane| match lane {
            Lane::Sampler(index) => index + 1,
            Lane::Copy => samplers + 1,
            Lane::Compute => samplers + 2,
        };
        let process = json!({"ph": "M", "pid": 1, "name": "process_name", "args": {"name": "lazygnn"}});
        write!(out, "{{\"traceEvents\":[\n{process}")?;
        let names = (0..samplers).map(|index| (Lane::Sampler(index), format!("sampler {index}")));
        for (lane, name) in names.chain([(Lane::Copy, "copy stream".into()), (Lane::Compute, "compute stream".into())])
        {
            let event =
                json!({"ph": "M", "pid": 1, "tid": thread(lane), "name": "thread_name", "args": {"name": name}});
            write!(out, ",\n{event}")?;
        }
        let log = self.log();
        for &Interval { lane, activity, batch, start, duration } in log.first.iter().chain(&log.latest) {
            // Whole microseconds, so that an interval never overlaps the next by a rounding error.
            let (start, end) = (start.round() as u64, (start + duration).round() as u64);
            let event = json!({
                "ph": "X", "pid": 1, "tid": thread(lane), "name": activity, "ts": start, "dur": end - start,
                "args": {"batch": batch},
            });
            write!(out, ",\n{event}")?;
        }
        writeln!(out, "\n]}}")
    }
}
