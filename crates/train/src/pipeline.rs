//! The three stages of LazyGCN's Figure 1, joined by bounded channels.
//!
//! ```text
//! sampler pool ──▶ transfer ──▶ compute
//!      ▲                           │
//!      └────── emptied slots ──────┘
//! ```
//!
//! A stage that ends drops its channels, which ends the others; an error travels down to the compute stage.

use std::ops::Range;
use std::time::Instant;

use crossbeam_channel::{Receiver, Sender, bounded};
use lazygnn_compute::Slot;
use lazygnn_sampler::pool::{self, Promise};

use crate::timeline::{Activity, Lane, Timeline};
use crate::{Error, Result};

pub struct Batch<S, T> {
    pub index: u64,
    pub slot: S,
    pub contents: T,
}

/// The compute stage's end of the pipeline.
pub struct Feed<S, T> {
    ready: Receiver<Result<Batch<S, T>>>,
    free: Sender<S>,
}

impl<S, T> Feed<S, T> {
    pub fn next(&self) -> Result<Batch<S, T>> {
        self.ready.recv().map_err(|_| Error::PipelineStopped)?
    }

    pub fn is_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    pub fn give_back(&self, slot: S) {
        // The samplers have gone if they drew the last sample.
        let _ = self.free.send(slot);
    }
}

/// Runs `compute` on this thread, fed with the samples `indices`. Each of `threads` sampler threads makes its own
/// worker, which fills a slot with the sample of a given number.
pub fn run<S: Slot, T: Send, Worker: FnMut(u64, &mut S) -> Result<T>, R>(
    slots: Vec<S>,
    threads: usize,
    indices: Range<u64>,
    timeline: &Timeline,
    new_worker: impl Fn() -> Worker + Sync,
    compute: impl FnOnce(Feed<S, T>) -> Result<R>,
) -> Result<R> {
    let (free, emptied) = bounded(slots.len());
    let (promise, promises) = bounded(slots.len());
    let (send, ready) = bounded(slots.len());
    slots.into_iter().for_each(|slot| free.send(slot).expect("the channel has room for every slot"));
    let timed_worker = |thread| {
        let mut worker = new_worker();
        move |index, mut slot| {
            let start = Instant::now();
            let contents = worker(index, &mut slot)?;
            timeline.record(Lane::Sampler(thread), Activity::Sample, index, start..Instant::now());
            Ok(Batch { index, slot, contents })
        }
    };
    std::thread::scope(|scope| {
        let samplers = scope.spawn(|| pool::run(threads, indices, emptied, promise, timed_worker));
        scope.spawn(|| transfer(promises, send, timeline));
        let outcome = compute(Feed { ready, free });
        samplers.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        outcome
    })
}

fn transfer<S: Slot, T>(
    promises: Receiver<Promise<Batch<S, T>, Error>>,
    ready: Sender<Result<Batch<S, T>>>,
    timeline: &Timeline,
) {
    let copy = |mut batch: Batch<S, T>| {
        let start = Instant::now();
        batch.slot.send()?;
        let time = batch.slot.copy_time()?.unwrap_or_else(|| start..Instant::now());
        timeline.record(Lane::Copy, Activity::Transfer, batch.index, time);
        Ok(batch)
    };
    for promise in promises {
        let batch = promise.recv().unwrap_or(Err(Error::PipelineStopped)).and_then(copy);
        let failed = batch.is_err();
        if ready.send(batch).is_err() || failed {
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use lazygnn_compute::cpu::HostSlot;

    use super::*;

    /// Takes `wanted` of 5,000 samples through three slots on eight threads, and returns what they held.
    fn take(wanted: usize, draw: fn(u64) -> Result<u64>) -> Result<Vec<u64>> {
        let (slots, timeline) =
            ((0..3).map(|_| HostSlot::default()).collect(), Timeline::new(Instant::now(), Default::default()));
        let take_one = |feed: &Feed<_, _>| {
            let batch = feed.next()?;
            feed.give_back(batch.slot);
            Ok(batch.contents)
        };
        run(
            slots,
            8,
            0..5000,
            &timeline,
            || move |index, _: &mut _| draw(index),
            |feed| (0..wanted).map(|_| take_one(&feed)).collect(),
        )
    }

    #[test]
    fn samples_arrive_in_order_with_more_threads_than_slots() {
        assert!(take(5000, Ok).unwrap().into_iter().eq(0..5000));
    }

    #[test]
    fn stopping_early_ends_every_stage() {
        assert_eq!(take(4, Ok).unwrap(), [0, 1, 2, 3]);
    }

    #[test]
    fn a_sampler_that_fails_or_panics_ends_the_run_with_its_cause() {
        let failed = take(5000, |index| if index == 70 { Err(Error::Invalid("bad row".into())) } else { Ok(index) });
        assert_eq!(failed.unwrap_err().to_string(), "bad row");
        let panicked = take(5000, |index| if index == 70 { panic!("bad index {index}") } else { Ok(index) });
        assert_eq!(panicked.unwrap_err().to_string(), "a sampler failed: bad index 70");
    }
}
