//! Large copies to the device: the CPU fills one pinned chunk while the other one crosses.

use std::sync::Arc;

use bytemuck::Pod;
use half::bf16;
use lazygnn_memory::release;
use rayon::prelude::*;

use crate::memory::Pinned;
use crate::{Event, EventKind, Memory, Place, Result, Stream};

const CHUNK_BYTES: usize = 8 << 20;
/// How many values a thread takes at a time.
const GRAIN: usize = 1 << 15;

/// Its copies take their place in one stream. The values may change as soon as a call returns.
pub struct Uploader {
    stream: Arc<Stream>,
    /// Each buffer with the end of its last copy. The next to be filled is first.
    chunks: [(Pinned, Event); 2],
}

impl Uploader {
    pub fn new(stream: &Arc<Stream>) -> Result<Self> {
        let device = stream.device();
        let chunk =
            || -> Result<_> { Ok((Pinned::new(device, CHUNK_BYTES)?, Event::new(device, EventKind::Ordering)?)) };
        Ok(Self { stream: stream.clone(), chunks: [chunk()?, chunk()?] })
    }

    /// A new allocation that holds `values`.
    pub fn allocate<T: Pod + Send + Sync>(&mut self, place: Place, values: &[T]) -> Result<Memory> {
        let memory = Memory::at(place, self.stream.device(), size_of_val(values))?;
        self.copy(&memory, 0, values)?;
        Ok(memory)
    }

    /// Makes `memory` hold `values` from index `start` on.
    pub fn copy<T: Pod + Send + Sync>(&mut self, memory: &Memory, start: usize, values: &[T]) -> Result<()> {
        self.convert(memory, start, values, |value| value)
    }

    /// Makes `memory` hold `values` from index `start` on, rounded to nearest.
    pub fn copy_as_bf16(&mut self, memory: &Memory, start: usize, values: &[f32]) -> Result<()> {
        self.convert(memory, start, values, bf16::from_f32)
    }

    fn convert<S: Copy + Sync, T: Pod + Send>(
        &mut self,
        memory: &Memory,
        start: usize,
        values: &[S],
        convert: impl Fn(S) -> T + Sync,
    ) -> Result<()> {
        for (index, values) in values.chunks(CHUNK_BYTES / size_of::<T>()).enumerate() {
            let (pinned, copied) = &mut self.chunks[0];
            copied.wait()?;
            let parts = pinned.values_mut::<T>(values.len()).par_chunks_mut(GRAIN).zip(values.par_chunks(GRAIN));
            parts.for_each(|(to, from)| to.iter_mut().zip(from).for_each(|(to, from)| *to = convert(*from)));
            release(values);
            // SAFETY: this loop and `drop` wait for `copied` before they touch the buffer again.
            unsafe {
                pinned.copy_to(
                    &self.stream,
                    memory,
                    start * size_of::<T>() + index * CHUNK_BYTES,
                    values.len() * size_of::<T>(),
                )
            }?;
            self.stream.record(copied)?;
            self.chunks.swap(0, 1);
        }
        Ok(())
    }
}

impl Drop for Uploader {
    fn drop(&mut self) {
        // A wait fails only after a fault, and then nothing runs any more.
        let _ = self.chunks.iter().try_for_each(|(_, copied)| copied.wait());
    }
}
