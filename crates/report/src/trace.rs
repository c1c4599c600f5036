//! When each stage was busy with which batch.

use std::collections::VecDeque;
use std::io::{self, Write};

use serde::{Deserialize, Serialize};

use crate::bottleneck::Usage;

/// A long run keeps this many intervals from its start, and as many from its end.
const KEPT: usize = 50_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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

impl Activity {
    /// In the order of their discriminants.
    pub const ALL: [Self; 6] =
        [Self::Sample, Self::Transfer, Self::Aggregate, Self::Step, Self::Recycled, Self::Validate];

    pub fn name(self) -> &'static str {
        ["sample", "transfer", "aggregate", "step", "recycled", "validate"][self as usize]
    }
}

/// In JSON it is an array of its fields, in order.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "Fields", into = "Fields")]
pub struct Interval {
    pub activity: Activity,
    /// Which thread drew the sample; 0 for the other activities.
    pub sampler: u32,
    pub batch: u64,
    /// Since the run began.
    pub start_ns: u64,
    pub duration_ns: u64,
}

type Fields = (Activity, u32, u64, u64, u64);

impl From<Fields> for Interval {
    fn from((activity, sampler, batch, start_ns, duration_ns): Fields) -> Self {
        Self { activity, sampler, batch, start_ns, duration_ns }
    }
}

impl From<Interval> for Fields {
    fn from(Interval { activity, sampler, batch, start_ns, duration_ns }: Interval) -> Self {
        (activity, sampler, batch, start_ns, duration_ns)
    }
}

impl Interval {
    pub fn end_ns(&self) -> u64 {
        self.start_ns + self.duration_ns
    }
}

#[derive(Clone, Default)]
pub struct Trace {
    first: Vec<Interval>,
    latest: VecDeque<Interval>,
    /// These two cover the intervals that were dropped too.
    pub(crate) count: u64,
    pub(crate) usage: Usage,
    samplers: usize,
}

impl Trace {
    /// A batch's intervals come in the order of its stages.
    pub fn push(&mut self, interval: Interval) {
        self.count += 1;
        self.usage.add(&interval);
        if interval.activity == Activity::Sample {
            self.samplers = self.samplers.max(interval.sampler as usize + 1);
        }
        if self.first.len() < KEPT {
            return self.first.push(interval);
        }
        if self.latest.len() == KEPT {
            self.latest.pop_front();
        }
        self.latest.push_back(interval);
    }

    pub(crate) fn intervals(&self) -> impl DoubleEndedIterator<Item = &Interval> {
        self.first.iter().chain(&self.latest)
    }

    /// The Trace Event Format, which Perfetto opens. There are lanes for at least `samplers` threads, busy or not.
    pub fn write_chrome_trace(&self, samplers: usize, out: &mut dyn Write) -> io::Result<()> {
        let samplers = samplers.max(self.samplers);
        out.write_all(br#"{"traceEvents":[{"ph":"M","pid":1,"name":"process_name","args":{"name":"lazygnn"}}"#)?;
        let lanes = (0..samplers).map(|index| format!("sampler {index}"));
        for (thread, name) in (1..).zip(lanes.chain(["copy stream".into(), "compute stream".into()])) {
            writeln!(out, r#",{{"ph":"M","pid":1,"tid":{thread},"name":"thread_name","args":{{"name":"{name}"}}}}"#)?;
        }
        for interval in self.intervals() {
            let thread = match interval.activity {
                Activity::Sample => interval.sampler as usize + 1,
                Activity::Transfer => samplers + 1,
                _ => samplers + 2,
            };
            // Whole microseconds, so that an interval never overlaps the next by a rounding error.
            let (start, end) = (interval.start_ns / 1000, interval.end_ns() / 1000);
            let (name, batch, duration) = (interval.activity.name(), interval.batch, end - start);
            write!(out, r#",{{"ph":"X","pid":1,"tid":{thread},"name":"{name}","ts":{start},"dur":{duration},"#)?;
            writeln!(out, r#""args":{{"batch":{batch}}}}}"#)?;
        }
        writeln!(out, "]}}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_trace_keeps_its_start_and_its_end() {
        let (mut trace, kept) = (Trace::default(), KEPT as u64);
        (0..5 * kept).for_each(|batch| trace.push((Activity::Step, 0, batch, batch, 1).into()));
        assert!(trace.intervals().map(|interval| interval.batch).eq((0..kept).chain(4 * kept..5 * kept)));
    }

    #[test]
    fn activities_have_the_same_names_in_json() {
        Activity::ALL.into_iter().for_each(|activity| assert_eq!(serde_json::json!(activity), activity.name()));
    }
}
