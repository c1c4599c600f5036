//! How much memory the process may use, and how much of that its large arrays have taken.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};

use crate::HostMemory;

static CHARGED: AtomicUsize = AtomicUsize::new(0);

fn limits() -> MutexGuard<'static, Vec<usize>> {
    static LIMITS: Mutex<Vec<usize>> = Mutex::new(Vec::new());
    LIMITS.lock().expect("nothing panics under this lock")
}

/// Lowers [`limit`] for as long as it lives. Resident memory belongs to the whole process, and so does this.
#[must_use]
pub struct Limit(usize);

impl Limit {
    pub fn new(bytes: usize) -> Self {
        limits().push(bytes);
        Self(bytes)
    }
}

impl Drop for Limit {
    fn drop(&mut self) {
        let mut limits = limits();
        let own = limits.iter().position(|&bytes| bytes == self.0).expect("it was added");
        limits.swap_remove(own);
    }
}

/// The lowest of the machine's memory, the cgroup's limit and each [`Limit`].
pub fn limit() -> usize {
    limits().iter().copied().fold(HostMemory::get().map_or(usize::MAX, HostMemory::usable), usize::min)
}

/// How much one thread may take at a time from an array on disk.
pub fn piece_bytes() -> usize {
    (limit() / 128).clamp(1 << 16, 16 << 20)
}

/// What large arrays may take. The rest is for the steps, and for what grows with the nodes alone.
fn allowance() -> usize {
    let limit = limit();
    (limit / 8).max(limit.saturating_sub(128 << 20) / 2).max((limit / 4 * 3).saturating_sub(1 << 30))
}

/// Whether one more large array of this size would stay in memory.
pub fn has_room(bytes: usize) -> bool {
    CHARGED.load(Relaxed).saturating_add(bytes) <= allowance()
}

/// A share of the allowance, which is given back with it.
#[derive(Default)]
pub(crate) struct Charge(usize);

impl Charge {
    pub fn take(bytes: usize) -> Option<Self> {
        let mut charge = Self::default();
        charge.grow_to(bytes).then_some(charge)
    }

    pub fn grow_to(&mut self, bytes: usize) -> bool {
        let more @ 1.. = bytes.saturating_sub(self.0) else { return true };
        let allowance = allowance();
        let add = |charged: usize| charged.checked_add(more).filter(|&total| total <= allowance);
        CHARGED.fetch_update(Relaxed, Relaxed, add).map(|_| self.0 += more).is_ok()
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        CHARGED.fetch_sub(self.0, Relaxed);
    }
}
