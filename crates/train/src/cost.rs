//! A model of how long work takes. Choices come from it and not from the clock, so that they repeat.

use lazygnn_compute::{Precision, Work};

use crate::hardware::Hardware;

/// Validation is spaced to take this share of the steps' time, which leaves room for the final scoring in a fifth.
const VALIDATION_SHARE: f64 = 0.125;
/// The pinned copy rate of PCIe 4.
const COPY_BYTES_A_SECOND: f64 = 22e9;
/// How fast one sampler thread writes a batch's words.
const PACKED_BYTES_A_SECOND: f64 = 1.5e9;
#[derive(Clone, Copy, Debug)]
pub struct Machine {
    flops: f64,
    bytes_a_second: f64,
    /// From a solid-state disk for a core, and over PCIe for a GPU.
    far_bytes_a_second: f64,
    seconds_an_operation: f64,
}

impl Machine {
    /// One core with wide vectors.
    pub const CORE: Self =
        Self { flops: 200e9, bytes_a_second: 30e9, far_bytes_a_second: 0.5e9, seconds_an_operation: 5e-6 };

    /// What runs the steps: the GPU, or one of the CPU's cores.
    pub fn of(hardware: &Hardware) -> Self {
        let Some(gpu) = &hardware.gpu else {
            let pairs = if hardware.arithmetic() == Precision::F32 { 1.0 } else { 2.0 };
            return Self { flops: pairs * Self::CORE.flops, ..Self::CORE };
        };
        let multiprocessors = gpu.multiprocessors as f64;
        let flops_each = match hardware.arithmetic() {
            Precision::F32 => 0.2e12,
            Precision::Tf32 => 1e12,
            Precision::Bf16 | Precision::Bf16Products => 2e12,
        };
        Self {
            flops: multiprocessors * flops_each,
            bytes_a_second: multiprocessors * 15e9,
            far_bytes_a_second: COPY_BYTES_A_SECOND,
            seconds_an_operation: 3e-6,
        }
    }

    pub fn seconds(self, work: Work) -> f64 {
        work.flops / self.flops
            + work.bytes / self.bytes_a_second
            + work.far_bytes / self.far_bytes_a_second
            + work.operations * self.seconds_an_operation
    }
}

/// The seconds that one batch costs each stage, on one thread or on the GPU.
#[derive(Clone, Copy, Debug)]
pub struct BatchCost {
    pub sampling: f64,
    pub copying: f64,
    /// The first layer's aggregation, which recycled steps share.
    pub aggregating: f64,
    pub step: f64,
}

impl BatchCost {
    pub fn new(sampling: f64, batch_bytes: usize, aggregating: f64, step: f64) -> Self {
        let bytes = batch_bytes as f64;
        Self {
            sampling: sampling + bytes / PACKED_BYTES_A_SECOND,
            copying: bytes / COPY_BYTES_A_SECOND,
            aggregating,
            step,
        }
    }

    /// The share of each of the `groups` batches in a sample that costs this much.
    pub fn per_group(self, groups: usize) -> Self {
        let [sampling, copying, aggregating] =
            [self.sampling, self.copying, self.aggregating].map(|seconds| seconds / groups as f64);
        Self { sampling, copying, aggregating, ..self }
    }

    /// The wall time of a step when each batch is used `uses` times: that of the slowest stage.
    pub fn step_time(self, uses: f64, hardware: &Hardware) -> f64 {
        let (sampling, computing) = (self.sampling / uses, self.aggregating / uses + self.step);
        let samplers = sampling / hardware.sampler_threads as f64;
        match hardware.gpu {
            Some(_) => samplers.max(self.copying / uses).max(computing),
            None => samplers.max((sampling + computing) / hardware.threads as f64),
        }
    }
}

/// Steps of `batches` between validations that take `validation` seconds, on the machine for which `cost` was worked out.
pub fn validation_interval(validation: f64, cost: BatchCost, steps_a_sample: u64, batches: usize) -> u64 {
    let step = batches as f64 * (cost.step + cost.aggregating / steps_a_sample as f64);
    ((validation / (VALIDATION_SHARE * step)).ceil() as u64).max(1)
}
