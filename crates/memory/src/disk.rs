//! Parts of files that hold arrays: of a store, or of the process's one scratch file.

use std::fs::File;
use std::io::{self, ErrorKind, IoSliceMut};
use std::num::NonZeroU64;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

use rustix::fs::{Advice, FallocateFlags, fadvise, fallocate, fstatvfs};
use rustix::io::{Errno, ReadWriteFlags, preadv2};

/// The largest page that a system has, so that no two scratch extents share one.
const ALIGNMENT: u64 = 1 << 16;
/// Reading across a gap this wide is quicker than another call, and costs a disk no more, as it reads whole pages.
const MOST_GAP: usize = 2 << 10;
const MOST_SPAN: usize = 128 << 10;

static STORE_BYTES_READ: AtomicU64 = AtomicU64::new(0);

/// How much this process has copied from arrays that stay in their store, whether the system had cached it or not.
pub fn store_bytes_read() -> u64 {
    STORE_BYTES_READ.load(Relaxed)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{} does not fit in memory, and cannot go to {} either: {cause}; raise --host-memory, or set TMPDIR to a larger disk",
    bytesize::ByteSize(*.bytes as u64).display().iec(),
    std::env::temp_dir().display()
)]
pub struct NoRoom {
    bytes: usize,
    cause: ErrorKind,
}

impl NoRoom {
    pub(crate) fn for_bytes(bytes: usize) -> impl Fn(io::Error) -> Self {
        move |cause| Self { bytes, cause: cause.kind() }
    }
}

pub(crate) struct Extent {
    pub file: Arc<File>,
    pub start: u64,
    pub len: usize,
    pub is_scratch: bool,
}

impl Extent {
    /// Zeros, whose room on the disk is taken now, so that no later write can fail for want of it.
    pub fn scratch(len: usize) -> io::Result<Self> {
        // One file serves all, as a table may have more columns than a process may have files. It has no name, and
        // goes with its last extent.
        static SCRATCH: Mutex<(Weak<File>, u64)> = Mutex::new((Weak::new(), 0));
        let mut scratch = SCRATCH.lock().expect("nothing panics under this lock");
        let (file, start) = match scratch.0.upgrade() {
            Some(file) => (file, scratch.1),
            None => (Arc::new(tempfile::tempfile()?), 0),
        };
        let disk = fstatvfs(&file)?;
        if len as u64 > disk.f_bavail.saturating_mul(disk.f_frsize) {
            return Err(ErrorKind::StorageFull.into());
        }
        let end = start + (len as u64).next_multiple_of(ALIGNMENT);
        *scratch = (Arc::downgrade(&file), end);
        let extent = Self { file, start, len, is_scratch: true };
        match fallocate(&extent.file, FallocateFlags::empty(), start, len as u64) {
            Err(Errno::OPNOTSUPP) => extent.file.set_len(end)?,
            outcome => outcome?,
        }
        Ok(extent)
    }

    fn place(&self, bytes: &Range<usize>) -> u64 {
        assert!(bytes.end <= self.len, "bytes {bytes:?} of an array of {}", self.len);
        self.start + bytes.start as u64
    }

    fn count(&self, bytes: usize) {
        if !self.is_scratch {
            STORE_BYTES_READ.fetch_add(bytes as u64, Relaxed);
        }
    }

    /// A disk that fails is like memory that does, so it panics.
    pub fn read(&self, start: usize, out: &mut [u8]) {
        let outcome = self.file.read_exact_at(out, self.place(&(start..start + out.len())));
        outcome.unwrap_or_else(|cause| panic!("cannot read data that lies on disk: {cause}"));
        self.count(out.len());
    }

    /// Fills `out` with `runs`, end to end. Once one has to wait for the disk, all the rest are asked for together.
    pub fn read_runs(&self, runs: impl Iterator<Item = Range<usize>> + Clone, mut out: &mut [u8]) {
        let (mut spans, mut runs) = (spans(runs.clone()), runs);
        let (mut is_cached, mut buffer) = (true, Vec::new());
        while let Some((span, count)) = spans.next() {
            let mut take = |len: usize| out.split_off_mut(..len).expect("there is room for every run");
            buffer.resize(if count > 1 { span.len().max(buffer.len()) } else { buffer.len() }, 0);
            let whole = if count > 1 { &mut buffer[..span.len()] } else { take(span.len()) };
            if is_cached && !self.read_cached(&span, whole) {
                is_cached = false;
                spans.clone().for_each(|later| self.read_ahead(later.0));
            }
            if !is_cached {
                self.read(span.start, whole);
            }
            for run in runs.by_ref().take(count).filter(|_| count > 1) {
                take(run.len()).copy_from_slice(&buffer[run.start - span.start..run.end - span.start]);
            }
        }
    }

    /// Whether the system had all of `bytes` at hand.
    fn read_cached(&self, bytes: &Range<usize>, out: &mut [u8]) -> bool {
        let read = preadv2(&self.file, &mut [IoSliceMut::new(out)], self.place(bytes), ReadWriteFlags::NOWAIT);
        (read == Ok(bytes.len())).then(|| self.count(bytes.len())).is_some()
    }

    /// Has the system start to fetch `bytes` into its cache.
    pub fn read_ahead(&self, bytes: Range<usize>) {
        if let Some(len) = NonZeroU64::new(bytes.len() as u64) {
            // Only advice.
            let _ = fadvise(&self.file, self.place(&bytes), Some(len), Advice::WillNeed);
        }
    }

    pub fn write(&self, start: usize, bytes: &[u8]) {
        assert!(self.is_scratch, "a store is never written");
        let outcome = self.file.write_all_at(bytes, self.place(&(start..start + bytes.len())));
        outcome.unwrap_or_else(|cause| panic!("cannot write to the scratch file: {cause}"));
    }
}

/// Joins runs that lie close together, and says how many each span has.
pub(crate) fn spans(
    runs: impl Iterator<Item = Range<usize>> + Clone,
) -> impl Iterator<Item = (Range<usize>, usize)> + Clone {
    let mut runs = runs.peekable();
    std::iter::from_fn(move || {
        let (mut span, mut count) = (runs.next()?, 1);
        let is_close = |span: &Range<usize>, run: &Range<usize>| {
            (span.end..=span.end + MOST_GAP).contains(&run.start) && run.end - span.start <= MOST_SPAN
        };
        while let Some(run) = runs.next_if(|run| is_close(&span, run)) {
            (span.end, count) = (run.end, count + 1);
        }
        Some((span, count))
    })
}

impl Drop for Extent {
    fn drop(&mut self) {
        if self.is_scratch {
            // Where the file system cannot do this, the room comes back with the whole file.
            let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            let _ = fallocate(&self.file, hole, self.start, (self.len as u64).next_multiple_of(ALIGNMENT));
        }
    }
}
