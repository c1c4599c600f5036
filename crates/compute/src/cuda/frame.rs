//! The table in device memory from which a captured graph learns what differs between its replays.

use bytemuck::bytes_of;
use lazygnn_graph::packed::MAX_FIELDS;
use lazygnn_transfer::{Kernel, Memory, Place, Result, Stream};

use super::arguments::{FrameHeader, narrow};
use super::library::{Library, Variant};
use crate::{Frame, Optimiser};

const HEADER_WORDS: usize = size_of::<FrameHeader>() / 4;
const TABLE_WORDS: usize = HEADER_WORDS + 2 * MAX_FIELDS;
/// A launch costs more the more parameters it has, so short tables have a kernel of their own.
const FIELD_COUNTS: [usize; 2] = [48, MAX_FIELDS];

pub struct FrameTable {
    memory: Memory,
    /// One for each of [`FIELD_COUNTS`].
    setters: [Kernel; 2],
}

impl FrameTable {
    pub fn new(stream: &Stream, library: &mut Library) -> Result<Self> {
        let variants =
            FIELD_COUNTS.map(|fields| Variant { family: lazygnn_kernels::FRAME, macros: vec![("FIELDS", fields)] });
        library.prepare(&variants)?;
        let [short, long] = variants.map(|variant| library.kernel(&variant, c"set_frame", 0));
        Ok(Self { memory: Memory::zeroed(Place::Near, stream, 4 * TABLE_WORDS)?, setters: [short?, long?] })
    }

    pub fn address(&self) -> u64 {
        self.memory.address()
    }

    /// Queues the change to `frame`, whose batch lies at `words`.
    pub fn set(&self, stream: &Stream, frame: Frame<'_>, words: u64) -> Result<()> {
        let Frame { spans, key, step } = frame;
        let size = FIELD_COUNTS.iter().position(|&fields| spans.len() <= fields).expect("at most MAX_FIELDS spans");
        let header = FrameHeader { words, key: key.0, step, corrections: Optimiser::corrections(step) };
        let mut table = [0u32; TABLE_WORDS];
        table[..HEADER_WORDS].copy_from_slice(bytemuck::cast_slice(&[header]));
        for (entry, span) in table[HEADER_WORDS..].chunks_exact_mut(2).zip(spans) {
            entry.copy_from_slice(&[narrow(span.start), narrow(span.len)]);
        }
        let table = bytemuck::cast_slice(&table[..HEADER_WORDS + 2 * FIELD_COUNTS[size]]);
        // SAFETY: the kernel takes an address and a table of this size, and the memory there holds the largest table.
        unsafe { stream.launch(&self.setters[size], [1, 1], 64, [bytes_of(&self.address()), table]) }
    }
}
