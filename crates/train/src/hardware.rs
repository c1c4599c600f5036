//! Choosing the device, the precision and the threads.

use lazygnn_compute::cpu::instruction_set;
use lazygnn_compute::cuda::{self, DeviceInfo};

use crate::error::require;
use crate::options::{Bytes, Device, PrecisionChoice};
use crate::{Error, Options, Result};

pub struct Hardware {
    pub device: Device,
    pub precision: PrecisionChoice,
    pub threads: usize,
    pub sampler_threads: usize,
    pub gpu: Option<Gpu>,
}

pub struct Gpu {
    pub info: DeviceInfo,
    /// The bytes that a plan may use.
    pub budget: usize,
}

impl Hardware {
    pub fn choose(options: &Options) -> Result<Self> {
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
        require!(
            info.is_some() || precision == PrecisionChoice::F32,
            "--precision {precision} needs a GPU's tensor cores; the CPU computes in f32"
        );
        // Beside a GPU, one core feeds it and one copies. On the CPU the samplers share the cores with the steps.
        let usual_samplers = if info.is_some() { threads.saturating_sub(2) } else { threads / 4 };
        Ok(Self {
            device: if info.is_some() { Device::Cuda(ordinal) } else { Device::Cpu },
            precision,
            threads,
            sampler_threads: options.sampler_threads.unwrap_or(usual_samplers.clamp(1, 32)),
            gpu: info.map(|info| {
                // The rest is for the driver's own needs and for batches above the planned size.
                let usable = info.free_bytes / 10 * 9;
                Gpu { budget: options.device_memory.map_or(usable, |limit| limit.0.min(usable)), info }
            }),
        })
    }
}
