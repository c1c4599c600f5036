//! Device memory, and the page-locked host memory that feeds it.

use std::ptr::null_mut;
use std::sync::Arc;

use bytemuck::Pod;
use cudarc::driver::sys;

use crate::device::{Handle, capture_lock};
use crate::{Device, Error, Result, Stream};

/// Where a back end keeps an array.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    /// In its own memory.
    Near,
    /// One tier out, where it counts against no budget: in the host's memory for a GPU, and on disk for the CPU.
    Far,
}

/// An allocation that kernels can address. Its owner keeps it until the queued work that uses it has run.
pub struct Memory {
    device: Arc<Device>,
    address: u64,
    bytes: usize,
    /// What holds it, if it is far.
    host: Option<Pinned>,
}

impl Memory {
    /// Its contents are unspecified.
    pub fn at(place: Place, device: &Arc<Device>, bytes: usize) -> Result<Self> {
        if place == Place::Near {
            return Self::new(device, bytes);
        }
        let (host, mut address) = (Pinned::new(device, bytes)?, 0);
        // SAFETY: it writes one address, for memory that is pinned and mapped.
        let map = || unsafe { sys::cuMemHostGetDevicePointer_v2(&mut address, host.start.0.cast(), 0) };
        device.call("map host memory", map)?;
        Ok(Self { device: device.clone(), address, bytes, host: Some(host) })
    }

    /// On the device. Its contents are unspecified.
    pub fn new(device: &Arc<Device>, bytes: usize) -> Result<Self> {
        let _no_capture = capture_lock();
        let (mut address, mut status) = (0, sys::CUresult::CUDA_SUCCESS);
        let outcome = device.call("allocate GPU memory", || {
            // SAFETY: it writes one address. The driver refuses a size of zero.
            status = unsafe { sys::cuMemAlloc_v2(&mut address, bytes.max(1)) };
            status
        });
        if status == sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY {
            let (mut free, mut total) = (0, 0);
            // SAFETY: it writes two integers.
            device.call("measure the GPU's memory", || unsafe { sys::cuMemGetInfo_v2(&mut free, &mut total) })?;
            return Err(Error::OutOfMemory { wanted: bytes, held: device.held_bytes(), free, total });
        }
        outcome?;
        device.count_allocation(bytes);
        Ok(Self { device: device.clone(), address, bytes, host: None })
    }

    /// Zero for the work that `stream` runs from here on.
    pub fn zeroed(place: Place, stream: &Stream, bytes: usize) -> Result<Self> {
        let memory = Self::at(place, stream.device(), bytes)?;
        // Pinned memory starts as zeros.
        if place == Place::Far {
            return Ok(memory);
        }
        // SAFETY: the range is the allocation.
        let clear = || unsafe { sys::cuMemsetD8Async(memory.address, 0, bytes.max(1), stream.raw()) };
        memory.device.call("clear GPU memory", clear)?;
        Ok(memory)
    }

    pub fn address(&self) -> u64 {
        self.address
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Becomes `bytes` long, with zeros after the old contents, and moves to a new address.
    pub fn grow(&mut self, stream: &Stream, bytes: usize) -> Result<()> {
        let grown = Self::zeroed(if self.host.is_some() { Place::Far } else { Place::Near }, stream, bytes)?;
        let to = grown.address_of(0, self.bytes);
        // SAFETY: both ranges lie in their allocations, which live until the copy has ended.
        let copy = || unsafe { sys::cuMemcpyAsync(to, self.address, self.bytes, stream.raw()) };
        self.device.call("copy GPU memory", copy)?;
        stream.synchronise()?;
        *self = grown;
        Ok(())
    }

    /// `len` values from index `start`, as they are after the work queued on `stream`.
    pub fn download<T: Pod>(&self, stream: &Stream, start: usize, len: usize) -> Result<Vec<T>> {
        let mut values = bytemuck::zeroed_vec::<T>(len);
        let bytes = size_of_val(&values[..]);
        let from = self.address_of(start * size_of::<T>(), bytes);
        // SAFETY: both ranges are `bytes` long, and the vector is left alone until the copy has ended.
        let copy = || unsafe { sys::cuMemcpyAsync(values.as_mut_ptr() as u64, from, bytes, stream.raw()) };
        self.device.call("copy from the GPU", copy)?;
        stream.synchronise()?;
        Ok(values)
    }

    pub(crate) fn address_of(&self, start: usize, bytes: usize) -> u64 {
        assert!(start + bytes <= self.bytes, "{bytes} bytes at {start} overrun an allocation of {}", self.bytes);
        self.address + start as u64
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if self.host.is_some() {
            return;
        }
        let _no_capture = capture_lock();
        // SAFETY: the allocation is this value's own.
        self.device.release(|| unsafe { sys::cuMemFree_v2(self.address) });
        self.device.count_release(self.bytes);
    }
}

/// Host memory that the device copies from without the CPU's help.
pub(crate) struct Pinned {
    device: Arc<Device>,
    start: Handle<u8>,
    bytes: usize,
}

impl Pinned {
    pub fn new(device: &Arc<Device>, bytes: usize) -> Result<Self> {
        let mut start = null_mut();
        {
            let _no_capture = capture_lock();
            // SAFETY: it writes one pointer.
            device.call("pin host memory", || unsafe {
                sys::cuMemHostAlloc(&mut start, bytes.max(1), sys::CU_MEMHOSTALLOC_DEVICEMAP)
            })?;
        }
        // SAFETY: the allocation has that many bytes. Slices of it must not be uninitialised.
        unsafe { start.cast::<u8>().write_bytes(0, bytes) };
        Ok(Self { device: device.clone(), start: Handle(start.cast()), bytes })
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn values_mut<T: Pod>(&mut self, len: usize) -> &mut [T] {
        // SAFETY: the memory is initialised and this value's own, and no copy reads it: see `copy_to`.
        let bytes = unsafe { std::slice::from_raw_parts_mut(self.start.0, self.bytes) };
        bytemuck::cast_slice_mut(&mut bytes[..len * size_of::<T>()])
    }

    /// Queues a copy of the first `bytes` to byte `start` of `memory`.
    ///
    /// # Safety
    /// Until the copy has ended, this buffer is neither written nor dropped.
    pub unsafe fn copy_to(&self, stream: &Stream, memory: &Memory, start: usize, bytes: usize) -> Result<()> {
        assert!(bytes <= self.bytes, "{bytes} bytes from a pinned buffer of {}", self.bytes);
        let to = memory.address_of(start, bytes);
        // SAFETY: both ranges were checked, and the caller keeps the source as it is.
        let copy = || unsafe { sys::cuMemcpyAsync(to, self.start.0 as u64, bytes, stream.raw()) };
        self.device.call("copy to the GPU", copy)
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        let _no_capture = capture_lock();
        // SAFETY: the allocation is this value's own, and no copy reads it.
        self.device.release(|| unsafe { sys::cuMemFreeHost(self.start.0.cast()) });
    }
}
