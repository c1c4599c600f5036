//! Giving back the memory that reading or writing an array on disk has taken.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::RwLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rustix::mm::{Advice, madvise};

/// A fault may map any page that shares a page table with its own.
const REACH: usize = 2 << 20;
const SWEEP_BYTES: usize = 1 << 20;

/// The start and end of each array on disk.
static MAPPINGS: RwLock<BTreeMap<usize, usize>> = RwLock::new(BTreeMap::new());
/// How many there are. Usually none, and then kernels on many threads need not share the lock.
static COUNT: AtomicUsize = AtomicUsize::new(0);
const POISONED: &str = "nothing panics under this lock";

/// Lets [`release`] act on a mapping. It must be dropped before that is.
pub(crate) struct Registration(usize);

impl Registration {
    /// # Safety
    /// `bytes` is a whole mapping that is shared with its file, or is never written.
    pub unsafe fn new(bytes: &[u8]) -> Self {
        let span = bytes.as_ptr_range();
        let start = span.start as usize / rustix::param::page_size() * rustix::param::page_size();
        MAPPINGS.write().expect(POISONED).insert(start, span.end as usize);
        COUNT.fetch_add(1, Relaxed);
        Self(start)
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        MAPPINGS.write().expect(POISONED).remove(&self.0);
        COUNT.fetch_sub(1, Relaxed);
    }
}

/// Says that `values` are done with for now. If they lie on disk, they stop taking this process's memory.
pub fn release<T>(values: &[T]) {
    release_span(values.as_ptr_range());
}

/// As [`release`], for values that other threads may be writing.
pub fn release_span<T>(span: Range<*const T>) {
    if COUNT.load(Relaxed) == 0 {
        return;
    }
    let mappings = MAPPINGS.read().expect(POISONED);
    let (first, last) = (span.start as usize, span.end as usize);
    if let Some((&start, &end)) = mappings.range(..=first).next_back().filter(|&(_, &end)| first < last && last <= end)
    {
        let (from, to) = (start.max(first / REACH * REACH), end.min(last.next_multiple_of(REACH)));
        // SAFETY: the range lies in a mapping that the lock keeps alive, and whose pages come back from its file as
        // they were. So nobody who holds a reference can tell.
        let _ = unsafe { madvise(from as *mut _, to - from, Advice::LinuxDontNeed) };
    }
}

/// The values in order, released as they are passed.
pub fn sweep<T: Copy>(values: &[T]) -> impl Iterator<Item = T> + Clone {
    let chunks = values.chunks(SWEEP_BYTES / size_of::<T>()).chain([&[][..]]);
    chunks
        .scan(&values[..0], |behind, chunk| {
            release(std::mem::replace(behind, chunk));
            Some(chunk)
        })
        .flatten()
        .copied()
}
