//! The bytes that cross each boundary while a process trains.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use lazygnn_graph::memory::store_bytes_read;

use crate::ranks::Purpose;
use crate::{Ranks, TrafficSummary};

/// Counts from when it is made.
pub struct Traffic {
    batch_bytes: AtomicU64,
    store_before: u64,
    store_for_scoring: AtomicU64,
    sent_before: [u64; 2],
}

impl Traffic {
    pub fn start() -> Self {
        let sent_before = [Purpose::Training, Purpose::Scoring].map(|purpose| Ranks::get().sent_bytes(purpose));
        Self {
            batch_bytes: AtomicU64::new(0),
            store_before: store_bytes_read(),
            store_for_scoring: AtomicU64::new(0),
            sent_before,
        }
    }

    pub fn add_batch(&self, bytes: usize) {
        self.batch_bytes.fetch_add(bytes as u64, Relaxed);
    }

    pub fn scoring<T>(&self, score: impl FnOnce() -> T) -> T {
        let (before, outcome) = (store_bytes_read(), score());
        self.store_for_scoring.fetch_add(store_bytes_read() - before, Relaxed);
        outcome
    }

    pub fn summary(&self) -> TrafficSummary {
        let (ranks, for_scoring) = (Ranks::get(), self.store_for_scoring.load(Relaxed));
        let sent = |purpose| ranks.sent_bytes(purpose) - self.sent_before[purpose as usize];
        TrafficSummary {
            batches_mb: in_mb(self.batch_bytes.load(Relaxed)),
            store_read_mb: in_mb(store_bytes_read() - self.store_before - for_scoring),
            eval_store_read_mb: in_mb(for_scoring),
            ranks: ranks.count,
            sent_mb: in_mb(sent(Purpose::Training)),
            eval_sent_mb: in_mb(sent(Purpose::Scoring)),
        }
    }
}

pub fn in_mb(bytes: u64) -> f64 {
    bytes as f64 / f64::from(1 << 20)
}
