//! Choosing the device, the precision and the threads.

use lazygnn_compute::cpu::{Cpu, has_bf16, instruction_set};
use lazygnn_compute::cuda::{self, Cuda, DeviceInfo};
use lazygnn_compute::{Backend, Element, Precision};

use crate::data::Data;
use crate::error::require;
use crate::options::{Bytes, Device, FeaturesOn, HardwareOptions, PrecisionChoice};
use crate::{Error, HostMemory, Result};

pub struct Hardware {
    pub device: Device,
    pub precision: PrecisionChoice,
    pub threads: usize,
    pub sampler_threads: usize,
    pub gpu: Option<DeviceInfo>,
    /// The bytes that a plan may use, on the GPU if there is one.
    pub budget: Option<usize>,
}

/// Work that runs on either back end.
pub trait OnBackend {
    type Output;

    fn on<B: Backend>(self, backend: B) -> Result<Self::Output>;
}

impl Hardware {
    pub fn run<W: OnBackend>(&self, work: W) -> Result<W::Output> {
        match self.device {
            Device::Cuda(ordinal) => work.on(Cuda::new(ordinal, self.arithmetic())?),
            _ if self.precision == PrecisionChoice::F32 => work.on(Cpu::new(self.threads)?),
            _ => work.on(Cpu::with_bf16_products(self.threads)?.expect("the choice of precision was checked")),
        }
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
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let threads = options.threads.unwrap_or(cores);
        let on_cpu = format!("the CPU ({threads} threads, {})", instruction_set());
        let asked = options.device.unwrap_or(Device::Auto);
        let ordinal = if let Device::Cuda(ordinal) = asked { ordinal } else { 0 };
        let info = match (asked != Device::Cpu).then(|| cuda::probe(ordinal)) {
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
            device: if info.is_some() { Device::Cuda(ordinal) } else { Device::Cpu },
            precision,
            threads,
            sampler_threads: options.sampler_threads.unwrap_or(usual_samplers.clamp(1, 32)),
            budget: match &info {
                // The rest is for the driver's own needs and for batches above the planned size.
                Some(info) => {
                    Some(options.device_memory.map_or(usize::MAX, |limit| limit.0).min(info.free_bytes / 10 * 9))
                }
                None => options.host_memory.map(|limit| limit.0).or_else(|| HostMemory::get()?.limit),
            },
            gpu: info,
        })
    }
}
