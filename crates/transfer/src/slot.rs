//! One place in the ring that carries batches to the device.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use crate::memory::Pinned;
use crate::{Clock, Event, EventKind, Memory, Result, Stream};

/// A pinned buffer and its twin on the device. Each method may be called on a different thread.
pub struct PinnedSlot {
    copy_stream: Arc<Stream>,
    clock: Arc<Clock>,
    host: Pinned,
    filled_words: usize,
    device: Memory,
    has_sent: bool,
    copy_started: Event,
    copy_ended: Event,
    /// After the last work that reads the device's buffer.
    released: Event,
}

impl PinnedSlot {
    pub fn new(copy_stream: &Arc<Stream>, clock: &Arc<Clock>) -> Result<Self> {
        let device = copy_stream.device();
        Ok(Self {
            copy_stream: copy_stream.clone(),
            clock: clock.clone(),
            host: Pinned::new(device, with_headroom(0))?,
            filled_words: 0,
            device: Memory::new(device, with_headroom(0))?,
            has_sent: false,
            copy_started: Event::new(device, EventKind::Timed)?,
            copy_ended: Event::new(device, EventKind::TimedSleeping)?,
            released: Event::new(device, EventKind::Ordering)?,
        })
    }

    /// What a slot takes on each side, for batches of `words`.
    pub fn bytes_for(words: usize) -> usize {
        with_headroom(size_of::<u32>() * words)
    }

    /// Copies `words` to the pinned buffer, once the last batch has left it.
    pub fn fill(&mut self, words: &[u32]) -> Result<()> {
        self.copy_ended.wait()?;
        if size_of_val(words) > self.host.bytes() {
            self.host = Pinned::new(self.copy_stream.device(), with_headroom(size_of_val(words)))?;
        }
        self.host.values_mut(words.len()).copy_from_slice(words);
        self.filled_words = words.len();
        Ok(())
    }

    /// Queues the copy to the device, behind the work that still reads the last batch.
    pub fn send(&mut self) -> Result<()> {
        let stream = &self.copy_stream;
        if self.device.bytes() < self.host.bytes() {
            self.released.wait()?;
            // The old buffer goes first, so that both are never held.
            self.device = Memory::new(stream.device(), 0)?;
            self.device = Memory::new(stream.device(), self.host.bytes())?;
        }
        stream.follow(&self.released)?;
        stream.record(&self.copy_started)?;
        // SAFETY: `fill` and `drop` wait for `copy_ended` before they touch the pinned buffer.
        unsafe { self.host.copy_to(stream, &self.device, 0, self.filled_words * size_of::<u32>()) }?;
        self.has_sent = true;
        stream.record(&self.copy_ended)
    }

    /// Waits for the last copy, if there was one, and says when it ran.
    pub fn copy_time(&self) -> Result<Option<Range<Instant>>> {
        if !self.has_sent {
            return Ok(None);
        }
        let [end, start] = self.clock.times([&self.copy_ended, &self.copy_started])?;
        Ok(Some(start..end))
    }

    /// Lets `queue` put work on `stream` that reads the batch, given its address.
    pub fn read_on(&mut self, stream: &Stream, queue: impl FnOnce(u64) -> Result<()>) -> Result<()> {
        stream.follow(&self.copy_ended)?;
        queue(self.device.address())?;
        stream.record(&self.released)
    }
}

impl Drop for PinnedSlot {
    fn drop(&mut self) {
        // A wait fails only after a fault, and then nothing runs any more.
        let _ = self.copy_ended.wait().and(self.released.wait());
    }
}

/// Growing stalls the device, so a slot leaves room for batches that are a little larger.
fn with_headroom(bytes: usize) -> usize {
    (bytes + bytes / 4).max(1 << 16)
}
