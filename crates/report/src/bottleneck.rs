//! Where the compute stage's time goes. It sets a run's pace, so what it waits for is the bottleneck.

use std::collections::VecDeque;

use crate::{Activity, Interval};

/// Far more than are ever in the pipeline at once.
const MAX_IN_FLIGHT: usize = 1 << 14;
/// Other work or waiting is worth a change of options from this share of the time on.
const NOTABLE_SHARE: f64 = 0.25;

/// Times are in nanoseconds, from the compute stage's first interval on.
#[derive(Clone, Default)]
pub struct Usage {
    in_flight: VecDeque<Arrival>,
    idle_since: Option<u64>,
    steps: u64,
    validation: u64,
    awaiting_sample: u64,
    awaiting_transfer: u64,
    /// Idle with a batch at hand: checkpoints, mostly.
    paused: u64,
}

/// When a batch left each of the first two stages.
#[derive(Clone, Copy)]
struct Arrival {
    batch: u64,
    sampled: u64,
    sent: u64,
}

impl Usage {
    pub fn add(&mut self, interval: &Interval) {
        let (batch, start, end) = (interval.batch, interval.start_ns, interval.end_ns());
        let place = self.in_flight.iter().position(|arrival| arrival.batch == batch);
        match (interval.activity, place) {
            (Activity::Sample, _) => {
                // A later phase of a run numbers its batches anew.
                if let Some(stale) = place.or((self.in_flight.len() == MAX_IN_FLIGHT).then_some(0)) {
                    self.in_flight.remove(stale);
                }
                self.in_flight.push_back(Arrival { batch, sampled: end, sent: end });
            }
            (Activity::Transfer, Some(place)) => self.in_flight[place].sent = end,
            (Activity::Transfer, None) => {}
            (activity, place) => {
                let idle_since = self.idle_since.replace(end).unwrap_or(start).min(start);
                let arrival = place.and_then(|place| self.in_flight.remove(place));
                let sampled = arrival.map_or(0, |arrival| arrival.sampled).clamp(idle_since, start);
                let sent = arrival.map_or(0, |arrival| arrival.sent).clamp(sampled, start);
                self.awaiting_sample += sampled - idle_since;
                self.awaiting_transfer += sent - sampled;
                self.paused += start - sent;
                *(if activity == Activity::Validate { &mut self.validation } else { &mut self.steps }) += end - start;
            }
        }
    }

    /// One sentence that names the bottleneck and what to change. There is none before the first step.
    pub fn bottleneck(&self, on_gpu: bool) -> Option<String> {
        let transfer_advice = if on_gpu { "set --features-on device, or raise --recycle" } else { "raise --recycle" };
        let others = [
            (self.awaiting_sample, "Sampling", "waiting for samples", "raise --recycle or --sampler-threads"),
            (self.awaiting_transfer, "Transfer", "waiting for batches to arrive", transfer_advice),
            (self.validation, "Validation", "scoring", "raise --eval-every"),
            (self.paused, "Bookkeeping", "between steps", "raise --checkpoint-every or --batch-size"),
        ];
        let total = (self.steps + others.iter().map(|other| other.0).sum::<u64>()) as f64;
        let compute_advice = if on_gpu {
            "lower --hidden, --fanout or --batch-size"
        } else {
            "lower --hidden, --fanout or --batch-size, or use a GPU"
        };
        let worst = others.into_iter().max_by_key(|other| other.0);
        let (time, cause, doing, advice) = worst.filter(|worst| worst.0 as f64 >= NOTABLE_SHARE * total).unwrap_or((
            self.steps,
            "Compute",
            "on steps",
            compute_advice,
        ));
        let percent = 100.0 * time as f64 / total;
        (self.steps > 0)
            .then(|| format!("{cause} is the bottleneck: the run spends {percent:.0}% of its time {doing}; {advice}."))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of 1,000 batches whose stages take these times one after another.
    fn bottleneck([sample, transfer, pause, step, validate]: [u64; 5]) -> String {
        let (mut usage, mut now) = (Usage::default(), 0);
        for batch in 0..1000 {
            let stages = [
                (Activity::Sample, 0, sample),
                (Activity::Transfer, 0, transfer),
                (Activity::Step, pause, step),
                (Activity::Validate, 0, validate),
            ];
            for (activity, delay, duration) in stages {
                usage.add(&(activity, 0, batch, now + delay, duration).into());
                now += delay + duration;
            }
        }
        assert!(usage.in_flight.is_empty());
        usage.bottleneck(true).unwrap()
    }

    #[test]
    fn the_sentence_names_what_holds_the_steps_up() {
        for (times, start, option) in [
            ([60, 10, 0, 30, 0], "Sampling is the bottleneck: the run spends 60%", "--recycle"),
            ([10, 40, 0, 50, 0], "Transfer is the bottleneck: the run spends 40%", "--features-on"),
            ([0, 0, 70, 30, 0], "Bookkeeping is the bottleneck: the run spends 70%", "--checkpoint-every"),
            ([10, 10, 0, 80, 0], "Compute is the bottleneck: the run spends 80%", "--hidden"),
            ([0, 0, 0, 10, 90], "Validation is the bottleneck: the run spends 90%", "--eval-every"),
        ] {
            let sentence = bottleneck(times);
            assert!(sentence.starts_with(start) && sentence.contains(option), "{sentence}");
        }
    }

    #[test]
    fn sampling_that_overlaps_the_steps_is_no_bottleneck() {
        let mut usage = Usage::default();
        assert_eq!(usage.bottleneck(false), None);
        for batch in 0..10 {
            usage.add(&(Activity::Sample, 0, batch, 100 * batch, 95).into());
            usage.add(&(Activity::Step, 0, batch, 100 * (batch + 1), 100).into());
        }
        assert!(usage.bottleneck(false).unwrap().starts_with("Compute is the bottleneck: the run spends 100%"));
    }
}
