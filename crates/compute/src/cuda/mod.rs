//! The CUDA back end: it captures each program as one graph, and replays that for every frame.

mod arguments;
mod capture;
mod frame;
mod library;
mod plan;
mod storage;

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use lazygnn_graph::DenseFeatures;
use lazygnn_graph::packed::Span;
use lazygnn_transfer::{Clock, Device, Event, EventKind, NcclGroup, Stream};
pub use lazygnn_transfer::{
    DeviceInfo, Error as CudaError, Finding, Nccl, NcclId, PinnedSlot, Unavailable, count, diagnose, probe,
};

use self::capture::Captured;
use self::frame::FrameTable;
use self::library::Library;
use self::plan::Planner;
use self::storage::Storage;
use crate::footprint::Capacity;
use crate::{Backend, Buffer, Footprint, Frame, Matrix, Op, Precision, ProgramId, Result, Slot};

pub struct Cuda {
    precision: Precision,
    /// The ranks, if NCCL joins them.
    group: Option<NcclGroup>,
    programs: Vec<Option<Program>>,
    storage: Storage,
    frame: FrameTable,
    library: Library,
    spare_events: Vec<Event>,
    clock: Arc<Clock>,
    copy_stream: Arc<Stream>,
    stream: Arc<Stream>,
}

struct Program {
    ops: Vec<Op>,
    capacity: Capacity,
    footprint: Footprint,
    /// `None` from when the capacity or a buffer's address changes until the next run.
    captured: Option<Captured>,
}

/// A point in the compute stream.
pub struct Mark(Event);

impl Cuda {
    pub fn new(ordinal: usize, precision: Precision) -> Result<Self> {
        assert_ne!(precision, Precision::Bf16Products, "a GPU stores bf16 too");
        let device = &Device::open(ordinal).map_err(CudaError::from)?;
        let (stream, mut library) = (Arc::new(Stream::new(device)?), Library::new(device));
        Ok(Self {
            precision,
            group: None,
            programs: Vec::new(),
            storage: Storage::new(&stream)?,
            frame: FrameTable::new(&stream, &mut library)?,
            library,
            spare_events: Vec::new(),
            clock: Arc::new(Clock::new(device)?),
            copy_stream: Arc::new(Stream::new(device)?),
            stream,
        })
    }

    /// From here on, sums over the ranks stay on their GPUs. All `ranks` must call this with the same `id`.
    pub fn join(&mut self, nccl: Nccl, id: NcclId, rank: usize, ranks: usize) -> Result<()> {
        self.group = Some(nccl.join(&self.stream, id, rank, ranks)?);
        Ok(())
    }

    pub fn info(&self) -> &DeviceInfo {
        self.stream.device().info()
    }

    /// Runs `change`, and forgets the graphs that hold the old address of a buffer that it lists as moved.
    fn change_storage(
        &mut self,
        change: impl FnOnce(&mut Storage, &mut Vec<Buffer>) -> lazygnn_transfer::Result<()>,
    ) -> Result<()> {
        let mut moved = Vec::new();
        let outcome = change(&mut self.storage, &mut moved);
        for program in self.programs.iter_mut().flatten() {
            if moved.iter().any(|buffer| program.footprint.buffers.contains_key(buffer)) {
                // Moving a buffer waited for every queued replay.
                program.captured = None;
            }
        }
        Ok(outcome?)
    }

    fn program(&mut self, id: ProgramId) -> &mut Program {
        self.programs[id.0].as_mut().expect("the program is loaded")
    }

    fn capture(&mut self, id: ProgramId) -> Result<()> {
        let program = self.program(id);
        program.footprint = Footprint::of(&program.ops, program.capacity.spans());
        let footprint = program.footprint.clone();
        self.change_storage(|storage, moved| storage.reserve(&footprint, moved))?;

        let (precision, multiprocessors) = (self.precision, self.info().multiprocessors);
        let program = self.programs[id.0].as_mut().expect("the program is loaded");
        let planner =
            Planner { storage: &self.storage, capacity: program.capacity.spans(), precision, multiprocessors };
        program.captured = Some(Captured::new(&program.ops, &planner, &mut self.library, &self.frame, &self.stream)?);
        Ok(())
    }
}

impl Slot for PinnedSlot {
    fn fill(&mut self, words: &mut Vec<u32>) -> Result<()> {
        Ok(PinnedSlot::fill(self, words)?)
    }

    fn send(&mut self) -> Result<()> {
        Ok(PinnedSlot::send(self)?)
    }

    fn copy_time(&mut self) -> Result<Option<Range<Instant>>> {
        Ok(PinnedSlot::copy_time(self)?)
    }
}

impl Backend for Cuda {
    type Slot = PinnedSlot;
    type Mark = Mark;

    fn precision(&self) -> Precision {
        self.precision
    }

    fn new_slot(&mut self) -> Result<PinnedSlot> {
        Ok(PinnedSlot::new(&self.copy_stream, &self.clock)?)
    }

    fn share(&mut self, buffer: Buffer, features: &Arc<DenseFeatures>) -> Result<()> {
        self.storage.keep(buffer);
        self.change_storage(|storage, moved| {
            storage.reserve_buffer(buffer, features.rows() * features.stride(), moved)?;
            if let Some(values) = features.in_memory() {
                return storage.write(buffer, 0, values, moved);
            }
            let write = |rows: Range<usize>| {
                storage.write(buffer, rows.start * features.stride(), &features.read_range(rows), moved)
            };
            features.pieces().try_for_each(write)
        })
    }

    fn write(&mut self, buffer: Buffer, values: &[f32]) -> Result<()> {
        self.storage.keep(buffer);
        self.write_part(buffer, 0, values)
    }

    fn write_part(&mut self, buffer: Buffer, start: usize, values: &[f32]) -> Result<()> {
        self.change_storage(|storage, moved| storage.write(buffer, start, values, moved))
    }

    fn sum_over_ranks(&mut self, values: Matrix, on_host: &dyn Fn(&mut [f32])) -> Result<()> {
        if let Some(group) = &self.group {
            // SAFETY: no buffer is freed or moved before the stream is idle.
            return Ok(unsafe { group.sum(self.storage.memory(values.buffer), values.offset, values.columns) }?);
        }
        let mut sums = self.read(values)?;
        on_host(&mut sums);
        self.write_part(values.buffer, values.offset, &sums)
    }

    fn read(&mut self, matrix: Matrix) -> Result<Vec<f32>> {
        Ok(self.storage.read(matrix)?)
    }

    fn load(&mut self, ops: Vec<Op>, capacity: &[Span]) -> Result<ProgramId> {
        let (id, capacity) = (ProgramId(self.programs.len()), Capacity::new(&ops, capacity));
        self.programs.push(Some(Program { ops, capacity, footprint: Footprint::default(), captured: None }));
        if let Err(error) = self.capture(id) {
            // The caller may try a smaller program, so what this one did get is given back.
            self.unload(id)?;
            return Err(error);
        }
        Ok(id)
    }

    fn unload(&mut self, program: ProgramId) -> Result<()> {
        self.stream.synchronise()?;
        self.programs[program.0] = None;
        let mut in_use = Footprint::default();
        self.programs.iter().flatten().for_each(|program| in_use.add(&program.ops, program.capacity.spans()));
        self.storage.keep_only(&in_use);
        Ok(())
    }

    fn run(&mut self, id: ProgramId, slot: &mut PinnedSlot, frame: Frame<'_>) -> Result<()> {
        if self.program(id).capacity.grow_to(frame.spans) {
            let outgrown = self.program(id).captured.take();
            self.stream.synchronise()?;
            drop(outgrown);
        }
        if self.program(id).captured.is_none() {
            self.capture(id)?;
        }
        let captured = self.programs[id.0].as_ref().and_then(|program| program.captured.as_ref());
        let graph = &captured.expect("the program was just captured").graph;
        Ok(slot.read_on(&self.stream, |words| {
            self.frame.set(&self.stream, frame, words)?;
            // SAFETY: no buffer has moved since the capture, each has room for this frame, and none is freed before
            // the stream is idle. That the batch's indices lie within their matrices is the contract of `Op`.
            unsafe { self.stream.replay(graph) }
        })?)
    }

    fn mark(&mut self) -> Result<Mark> {
        let event = self.spare_events.pop().map_or_else(|| Event::new(self.stream.device(), EventKind::Timed), Ok)?;
        self.stream.record(&event)?;
        Ok(Mark(event))
    }

    fn wait(&mut self, Mark(event): Mark) -> Result<Instant> {
        let [time] = self.clock.times([&event])?;
        self.spare_events.push(event);
        Ok(time)
    }

    fn peak_device_bytes(&self) -> usize {
        self.stream.device().peak_bytes()
    }
}

impl Drop for Cuda {
    fn drop(&mut self) {
        // Queued work uses what the fields own. Waiting fails only after a fault, and then nothing runs any more.
        let _ = self.stream.synchronise();
    }
}
