//! Adding up the memory of a plan, on the device and on the host.

use std::ops::Add;

use lazygnn_compute::cpu::stage_bytes;
use lazygnn_compute::cuda::PinnedSlot;
use lazygnn_compute::{Footprint, Place};
use lazygnn_graph::memory;

use crate::Ranks;
use crate::data::Data;
use crate::hardware::Hardware;
use crate::options::{Bytes, HardwareOptions};

const MIB: usize = 1 << 20;
/// The program itself, and what its allocator keeps; and beside a GPU the driver and NVRTC.
const PROCESS_BYTES: usize = 16 * MIB;
const DRIVER_BYTES: usize = 512 * MIB;
/// A thread's stack, packed operands and partial sums, and the pages of an array on disk that it has mapped.
const THREAD_BYTES: usize = 6 * MIB;
/// The split, the operators' scales, and the lists from which inference is planned.
const NODE_BYTES: usize = 32;

#[derive(Clone, Copy, Debug, Default)]
pub struct Needs {
    pub device: usize,
    pub host: usize,
}

impl Add for Needs {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { device: self.device + other.device, host: self.host + other.host }
    }
}

impl Needs {
    pub fn on_host(host: usize) -> Self {
        Self { device: 0, host }
    }
}

impl HardwareOptions {
    /// As many as were asked for, or else this rank's cores, as far as a quarter of the memory limit allows.
    pub fn threads(&self) -> usize {
        let limit = self.host_memory.map_or(usize::MAX, |bytes| bytes.0).min(memory::limit());
        self.threads.unwrap_or_else(|| Ranks::get().cores().min(limit.div_ceil(4 * THREAD_BYTES)).max(1))
    }
}

impl Hardware {
    /// What the process holds whatever the plan.
    pub fn base_needs(&self, data: &Data) -> Needs {
        let driver = if self.gpu.is_some() { DRIVER_BYTES } else { 0 };
        let by_node = NODE_BYTES * data.graph.nodes();
        Needs::on_host(PROCESS_BYTES + driver + THREAD_BYTES * self.threads + by_node + data.bytes())
    }

    /// `bytes` in the back end's own memory.
    pub fn near_needs(&self, bytes: usize) -> Needs {
        if self.gpu.is_some() { Needs { device: bytes, host: 0 } } else { Needs::on_host(bytes) }
    }

    pub fn needs_of(&self, footprint: &Footprint, data: &Data) -> Needs {
        let all = |place| footprint.buffer_bytes(place) + footprint.graph_bytes(place);
        let stage =
            |reads_disk: bool| if reads_disk || data.features.to_be_read().is_some() { stage_bytes() } else { 0 };
        match self.gpu {
            Some(_) => Needs { device: all(Place::Near), host: all(Place::Far) + stage(false) },
            None => Needs::on_host(footprint.buffer_bytes(Place::Near) + stage(footprint.buffer_bytes(Place::Far) > 0)),
        }
    }

    pub fn slot_needs(&self, slots: usize, words: usize) -> Needs {
        match self.gpu {
            Some(_) => {
                let bytes = slots * PinnedSlot::bytes_for(words);
                Needs { device: bytes, host: bytes }
            }
            None => Needs::on_host(slots * size_of::<u32>() * words),
        }
    }

    /// Whether every rank has room for what it needs.
    pub fn has_room(&self, needs: Needs) -> bool {
        self.ranks.all(needs.device <= self.budget.device && needs.host <= self.budget.host)
    }

    /// Which memory is too small, and the option that limits it.
    pub fn shortage(&self, needs: Needs) -> (String, &'static str) {
        let (memory, needed, budget, option) = if needs.device > self.budget.device {
            ("GPU memory", needs.device, self.budget.device, "--device-memory")
        } else {
            ("memory", needs.host, self.budget.host, "--host-memory")
        };
        let [needed, budget] = [needed, budget].map(|bytes| Bytes(bytes).readable());
        (format!("needs {needed} of {memory}, and may use {budget}"), option)
    }
}
