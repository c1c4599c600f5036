//! What the CPU and CUDA back ends both offer.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use lazygnn_graph::packed::Span;
use lazygnn_graph::{DenseFeatures, Key};

use crate::{Buffer, Element, Matrix, Op};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot start the compute threads: {0}")]
    Threads(#[from] rayon::ThreadPoolBuildError),
    #[error(transparent)]
    Cuda(#[from] lazygnn_transfer::Error),
    #[error(transparent)]
    NoRoom(#[from] lazygnn_graph::memory::NoRoom),
}

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    F32,
    /// f32 storage; matrix products round their operands to 10 bits of mantissa.
    Tf32,
    /// f32 storage; dense products round their operands to bf16. Only the CPU has it.
    Bf16Products,
    /// bf16 storage; sums and master weights stay in f32.
    Bf16,
}

impl Precision {
    /// The working element: that of features, activations and the weights that products read.
    pub fn element(self) -> Element {
        if self == Self::Bf16 { Element::Bf16 } else { Element::F32 }
    }
}

/// Everything that differs between two runs of a program.
#[derive(Clone, Copy, Debug)]
pub struct Frame<'a> {
    /// Where each field lies among the slot's words.
    pub spans: &'a [Span],
    /// Seeds dropout masks and neighbour draws.
    pub key: Key,
    /// How many optimiser steps came before.
    pub step: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ProgramId(pub(crate) usize);

/// One place in the ring that carries batches to a back end. It goes from a sampler (`fill`) to the transfer stage
/// (`send`) to [`Backend::run`], and round again as soon as the last run is queued.
pub trait Slot: Send + 'static {
    /// Takes a batch. `words` is left holding anything, to be used again.
    fn fill(&mut self, words: &mut Vec<u32>) -> Result<()>;

    /// Queues the copy to the device, behind the runs that still read this slot.
    fn send(&mut self) -> Result<()>;

    /// Waits for the last copy to end, and says when it ran. `None` where nothing is copied.
    fn copy_time(&mut self) -> Result<Option<Range<Instant>>>;
}

/// Runs programs in the order given. Only `read`, `wait` and a change in memory may wait for the device.
pub trait Backend {
    type Slot: Slot;
    /// A point in the queue of work.
    type Mark;

    fn precision(&self) -> Precision;

    fn new_slot(&mut self) -> Result<Self::Slot>;

    /// Makes the read-only `buffer` hold `features`, padding included, for as long as the back end lives.
    /// On the CPU it must be far unless they are in memory.
    fn share(&mut self, buffer: Buffer, features: &Arc<DenseFeatures>) -> Result<()>;

    /// Makes `buffer` start with `values`, rounded to its element. It then lives as long as the back end.
    fn write(&mut self, buffer: Buffer, values: &[f32]) -> Result<()>;

    /// As [`Self::write`], from index `start` on, in a buffer that lives only as long as the programs that use it.
    fn write_part(&mut self, buffer: Buffer, start: usize, values: &[f32]) -> Result<()>;

    /// Makes the f32 row `values` its sum over the ranks of a run. `on_host` does that for values in the host's memory.
    fn sum_over_ranks(&mut self, values: Matrix, on_host: &dyn Fn(&mut [f32])) -> Result<()>;

    /// The rows of `matrix`, which are fixed, end to end, once all queued work is done.
    fn read(&mut self, matrix: Matrix) -> Result<Vec<f32>>;

    /// Allocates what `ops` need for frames whose fields are no longer than those of `capacity`.
    /// A buffer that has to grow keeps its contents.
    fn load(&mut self, ops: Vec<Op>, capacity: &[Span]) -> Result<ProgramId>;

    /// Frees the program, and the buffers and graphs that only it kept alive.
    fn unload(&mut self, program: ProgramId) -> Result<()>;

    /// Queues the program on the batch that `slot` sent. A frame past the program's capacity grows its buffers.
    fn run(&mut self, program: ProgramId, slot: &mut Self::Slot, frame: Frame<'_>) -> Result<()>;

    fn mark(&mut self) -> Result<Self::Mark>;

    /// Waits for the work before `mark`, and says when it ended.
    fn wait(&mut self, mark: Self::Mark) -> Result<Instant>;

    /// The most device memory held at once. Zero on the CPU.
    fn peak_device_bytes(&self) -> usize;
}
