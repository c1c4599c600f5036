//! Timing work that is only queued.

use std::collections::VecDeque;
use std::time::Instant;

use lazygnn_compute::Backend;

use crate::Result;
use crate::timeline::{Activity, Lane, Timeline};

/// An activity, and the batch that it is on.
type Work = (Activity, u64);

/// Points in the queue whose time is not yet known. Each ends the work that it names, and starts the next.
pub struct Marks<B: Backend> {
    pending: VecDeque<(B::Mark, Option<Work>)>,
    last: Instant,
}

impl<B: Backend> Marks<B> {
    pub fn new() -> Self {
        Self { pending: VecDeque::new(), last: Instant::now() }
    }

    pub fn add(&mut self, backend: &mut B, ends: Option<Work>) -> Result<()> {
        self.pending.push_back((backend.mark()?, ends));
        Ok(())
    }

    /// Waits for all but the last `left` marks, and puts their work on the timeline.
    pub fn resolve(&mut self, backend: &mut B, timeline: &Timeline, left: usize) -> Result<()> {
        for (mark, ends) in self.pending.drain(..self.pending.len().saturating_sub(left)) {
            let time = backend.wait(mark)?;
            if let Some((activity, batch)) = ends {
                timeline.record(Lane::Compute, activity, batch, self.last..time);
            }
            self.last = time;
        }
        Ok(())
    }
}
