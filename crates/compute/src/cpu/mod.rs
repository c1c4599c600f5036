//! The CPU back end: it interprets a program on a pool of threads, with the widest vectors the processor has.

mod epilogue;
mod execute;
mod far;
mod gemm;
mod loss;
mod normalise;
mod rows;
mod simd;
mod spmm;
mod storage;
mod update;
mod view;

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use lazygnn_graph::DenseFeatures;
use lazygnn_graph::packed::Span;
use rayon::{ThreadPool, ThreadPoolBuilder};

use self::execute::Executor;
pub use self::far::stage_bytes;
pub use self::gemm::bf16::is_available as has_bf16;
pub(crate) use self::gemm::bf16::round as round_to_bf16;
pub use self::simd::instruction_set;
use self::storage::{Scratch, Storage};
use crate::footprint::Capacity;
use crate::{Backend, Buffer, Element, Footprint, Frame, Matrix, Op, Precision, ProgramId, Result, Slot};

pub struct Cpu {
    /// `None` runs on the caller's pool.
    pool: Option<ThreadPool>,
    storage: Storage,
    scratch: Scratch,
    programs: Vec<Option<Program>>,
    precision: Precision,
    sparse_sources: Element,
}

struct Program {
    ops: Vec<Op>,
    capacity: Capacity,
}

impl Program {
    fn footprint(&self) -> Footprint {
        Footprint::of(&self.ops, self.capacity.spans())
    }
}

impl Cpu {
    pub fn new(threads: usize) -> Result<Self> {
        let pool = ThreadPoolBuilder::new().num_threads(threads).thread_name(|index| format!("compute {index}"));
        Ok(Self { pool: Some(pool.build()?), ..Self::on_current_pool(Element::F32) })
    }

    /// One that computes in [`Precision::Bf16Products`], if the processor has instructions for that.
    pub fn with_bf16_products(threads: usize) -> Result<Option<Self>> {
        let cpu = has_bf16().then(|| Self::new(threads)).transpose()?;
        Ok(cpu.map(|cpu| Self { precision: Precision::Bf16Products, ..cpu }))
    }

    /// A back end with no threads of its own. Its sparse products round the rows that they read to `sparse_sources`,
    /// so that they can give what a GPU that stores that element would.
    pub fn on_current_pool(sparse_sources: Element) -> Self {
        Self {
            pool: None,
            storage: Storage::default(),
            scratch: Scratch::default(),
            programs: Vec::new(),
            precision: Precision::F32,
            sparse_sources,
        }
    }
}

/// A batch stays where the sampler wrote it: the slot only swaps buffers.
#[derive(Default)]
pub struct HostSlot {
    words: Vec<u32>,
}

impl Slot for HostSlot {
    fn fill(&mut self, words: &mut Vec<u32>) -> Result<()> {
        std::mem::swap(&mut self.words, words);
        Ok(())
    }

    fn send(&mut self) -> Result<()> {
        Ok(())
    }

    fn copy_time(&mut self) -> Result<Option<Range<Instant>>> {
        Ok(None)
    }
}

impl Backend for Cpu {
    type Slot = HostSlot;
    type Mark = Instant;

    fn precision(&self) -> Precision {
        self.precision
    }

    fn new_slot(&mut self) -> Result<HostSlot> {
        Ok(HostSlot::default())
    }

    fn share(&mut self, buffer: Buffer, features: &Arc<DenseFeatures>) -> Result<()> {
        self.storage.share(buffer, features.clone());
        Ok(())
    }

    fn write(&mut self, buffer: Buffer, values: &[f32]) -> Result<()> {
        self.write_part(buffer, 0, values)?;
        self.storage.keep(buffer);
        Ok(())
    }

    fn write_part(&mut self, buffer: Buffer, start: usize, values: &[f32]) -> Result<()> {
        Ok(self.storage.write(buffer, start, values)?)
    }

    fn sum_over_ranks(&mut self, values: Matrix, on_host: &dyn Fn(&mut [f32])) -> Result<()> {
        let values = self.storage.view_mut(values, &[]);
        // SAFETY: no program is running.
        on_host(unsafe { values.row_mut(0) });
        Ok(())
    }

    fn read(&mut self, matrix: Matrix) -> Result<Vec<f32>> {
        let view = self.storage.view(matrix, &[]);
        let mut values = Vec::with_capacity(view.rows * view.columns);
        (0..view.rows).for_each(|row| values.extend_from_slice(view.row(row)));
        view.release();
        Ok(values)
    }

    fn load(&mut self, ops: Vec<Op>, capacity: &[Span]) -> Result<ProgramId> {
        let program = Program { capacity: Capacity::new(&ops, capacity), ops };
        self.storage.reserve(&program.footprint())?;
        self.programs.push(Some(program));
        Ok(ProgramId(self.programs.len() - 1))
    }

    fn unload(&mut self, program: ProgramId) -> Result<()> {
        self.programs[program.0] = None;
        let mut in_use = Footprint::default();
        self.programs.iter().flatten().for_each(|program| in_use.add(&program.ops, program.capacity.spans()));
        self.storage.keep_only(&in_use);
        Ok(())
    }

    fn run(&mut self, program: ProgramId, slot: &mut HostSlot, frame: Frame<'_>) -> Result<()> {
        let program = self.programs[program.0].as_mut().expect("the program is loaded");
        if program.capacity.grow_to(frame.spans) {
            self.storage.reserve(&program.footprint())?;
        }
        let executor = Executor {
            storage: &self.storage,
            scratch: &self.scratch,
            words: &slot.words,
            frame,
            precision: self.precision,
            sparse_sources: self.sparse_sources,
        };
        match &self.pool {
            Some(pool) => pool.install(|| executor.run(&program.ops)),
            None => executor.run(&program.ops),
        }
        Ok(())
    }

    fn mark(&mut self) -> Result<Instant> {
        Ok(Instant::now())
    }

    fn wait(&mut self, mark: Instant) -> Result<Instant> {
        Ok(mark)
    }

    fn peak_device_bytes(&self) -> usize {
        0
    }
}
