//! Choosing the device, the precision and the threads.

use lazygnn_compute::cpu::{Cpu, has_bf16, instruction_set};
use lazygnn_compute::cuda::{self, Cuda, DeviceInfo, Nccl};
use lazygnn_compute::{Backend, Element, Precision};
use lazygnn_graph::memory;

use crate::data::Data;
use crate::error::require;
use crate::needs::Needs;
use crate::options::{Bytes, Device, FeaturesOn, HardwareOptions, PrecisionChoice};
use crate::ranks::Purpose;
use crate::{Error, Ranks, Result};

pub struct Hardware {
    pub device: Device,
    pub precision: PrecisionChoice,
    pub threads: usize,
    pub sampler_threads: usize,
    pub gpu: Option<DeviceInfo>,
    /// This rank's GPU. The ranks of a machine take the one in `device` and those after it.
    ordinal: usize,
    /// The bytes that a plan may use.
    pub budget: Needs,
    pub ranks: &'static Ranks,
}

/// Work that runs on either back end.
pub trait OnBackend {
    type Output;

    fn on<B: Backend>(self, backend: B) -> Result<Self::Output>;
}

impl Hardware {
    pub fn run<W: OnBackend>(&self, work: W) -> Result<W::Output> {
        match self.device {
            Device::Cuda(_) => work.on(self.open_gpu()?),
            _ if self.precision == PrecisionChoice::F32 => work.on(Cpu::new(self.threads)?),
            _ => work.on(Cpu::with_bf16_products(self.threads)?.expect("the choice of precision was checked")),
        }
    }

    fn open_gpu(&self) -> Result<Cuda> {
        let (mut cuda, ranks) = (Cuda::new(self.ordinal, self.arithmetic())?, self.ranks);
        if ranks.count == 1 {
            return Ok(cuda);
        }
        // NCCL refuses ranks that share a GPU.
        let nccl = Nccl::load();
        let [lacks_nccl, shares_gpu] =
            ranks.any([nccl.is_none(), ranks.count_of(self.gpu.as_ref().map(|gpu| gpu.uuid)) > 1]);
        let Some(nccl) = nccl.filter(|_| !lacks_nccl && !shares_gpu) else {
            let why = if shares_gpu { "some ranks share a GPU" } else { "libnccl.so.2 was not found" };
            tracing::info!("Gradients are summed through the host, as {why}");
            return Ok(cuda);
        };
        let mut id = if ranks.is_first() { nccl.unique_id().map_err(lazygnn_compute::Error::from)? } else { [0; _] };
        ranks.broadcast(&mut id, 0, Purpose::Training);
        cuda.join(nccl, id, ranks.rank, ranks.count)?;
        Ok(cuda)
    }

    /// The size of the back end's own memory.
    pub fn near_budget(&self) -> usize {
        if self.gpu.is_some() { self.budget.device } else { self.budget.host }
    }

    pub fn arithmetic(&self) -> Precision {
        match self.precision {
            PrecisionChoice::Bf16 if self.gpu.is_some() => Precision::Bf16,
            PrecisionChoice::Bf16 => Precision::Bf16Products,
            PrecisionChoice::Tf32 => Precision::Tf32,
            PrecisionChoice::F32 | PrecisionChoice::Auto => Precision::F32,
        }
    }

    pub fn element(&self) -> Element {
        self.arithmetic().element()
    }

    /// Where the features may live, the faster place first. Sparse rows always travel with their batch.
    pub fn places_for(&self, data: &Data, asked: Option<FeaturesOn>) -> &'static [FeaturesOn] {
        match asked.unwrap_or(FeaturesOn::Auto) {
            _ if self.gpu.is_none() || data.features.sparse().is_some() => &[FeaturesOn::Host],
            FeaturesOn::Auto => &[FeaturesOn::Device, FeaturesOn::Host],
            FeaturesOn::Device => &[FeaturesOn::Device],
            FeaturesOn::Host => &[FeaturesOn::Host],
        }
    }

    pub fn choose(options: &HardwareOptions) -> Result<Self> {
        // All ranks plan for the least that any has, so that they come to the same plan.
        let ranks = Ranks::get();
        let threads = ranks.least(options.threads());
        let on_cpu = format!("the CPU ({threads} threads, {})", instruction_set());
        let asked = options.device.unwrap_or(Device::Auto);
        let first = if let Device::Cuda(ordinal) = asked { ordinal } else { 0 };
        let gpus = (asked != Device::Cpu && ranks.local_rank > 0).then(|| cuda::count().ok()).flatten();
        let ordinal = gpus.filter(|&gpus| first < gpus).map_or(first, |gpus| (first + ranks.local_rank) % gpus);
        let mut info = match (asked != Device::Cpu).then(|| cuda::probe(ordinal)) {
            None => {
                tracing::info!("Using {on_cpu}");
                None
            }
            Some(Ok(info)) => {
                let why = if asked == Device::Auto { ", the first GPU found" } else { "" };
                tracing::info!("Using cuda:{ordinal} ({}, {} free){why}", info.name, Bytes(info.free_bytes).readable());
                Some(info)
            }
            Some(Err(missing)) if asked == Device::Auto => {
                tracing::info!("Using {on_cpu}, as no GPU is usable: {missing}");
                None
            }
            Some(Err(missing)) => {
                return Err(Error::Invalid(format!("--device {asked} cannot be used: {missing}. {}", missing.fix())));
            }
        };

        ranks.check_same(|| info.is_some(), "kind of device: one has a usable GPU, and the other has not")?;
        let mut budget = Needs::on_host(ranks.least(memory::limit()));
        if let Some(info) = &mut info {
            info.multiprocessors = ranks.least(info.multiprocessors);
            // The rest is for the driver's own needs and for batches above the planned size.
            let free = info.free_bytes / 10 * 9 / ranks.count_of(info.uuid);
            budget.device = ranks.least(options.device_memory.map_or(free, |limit| limit.0.min(free)));
        }

        let precision = match options.precision.unwrap_or(PrecisionChoice::Auto) {
            PrecisionChoice::Auto if info.is_some() => PrecisionChoice::Bf16,
            PrecisionChoice::Auto => PrecisionChoice::F32,
            chosen => chosen,
        };
        require!(info.is_some() || precision != PrecisionChoice::Tf32, "--precision tf32 needs a GPU's tensor cores");
        require!(
            info.is_some() || precision != PrecisionChoice::Bf16 || has_bf16(),
            "--precision bf16 needs a GPU, or a CPU with AVX-512 BF16"
        );
        // Beside a GPU, one core feeds it and one copies. On the CPU the samplers share the cores with the steps.
        let usual_samplers = if info.is_some() { threads.saturating_sub(2) } else { threads / 4 };
        Ok(Self {
            device: if info.is_some() { Device::Cuda(first) } else { Device::Cpu },
            precision,
            threads,
            sampler_threads: options.sampler_threads.unwrap_or(usual_samplers.clamp(1, 32)),
            ordinal,
            budget,
            ranks,
            gpu: info,
        })
    }
}
