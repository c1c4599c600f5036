//! One GPU, and its context.

use std::ptr::null_mut;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cudarc::driver::sys;

use crate::discovery::Driver;
use crate::error::Status;
use crate::nvrtc::Nvrtc;
use crate::{Result, Unavailable};

#[derive(Clone, Debug)]
pub struct DeviceInfo {
    pub name: String,
    /// Tells cards apart, whatever number each process knows them by.
    pub uuid: [u8; 16],
    pub compute_capability: (u32, u32),
    pub multiprocessors: usize,
    pub total_bytes: usize,
    /// When the device was opened.
    pub free_bytes: usize,
    /// The newest CUDA version that the driver supports.
    pub driver_version: String,
    pub nvrtc_version: String,
}

/// Describes GPU `ordinal` if everything needed to use it is there.
pub fn probe(ordinal: usize) -> std::result::Result<DeviceInfo, Unavailable> {
    Ok(Device::open(ordinal)?.info.clone())
}

/// How many GPUs the driver sees.
pub fn count() -> std::result::Result<usize, Unavailable> {
    Driver::load()?.card_count()
}

/// A driver object, which any thread may name.
pub(crate) struct Handle<T>(pub *mut T);

// SAFETY: the pointer is opaque, and the driver's functions are thread-safe for the objects that are wrapped.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as for `Send`.
unsafe impl<T> Sync for Handle<T> {}

pub struct Device {
    /// The primary context. It is never released, as making it again takes a good part of a second.
    context: Handle<sys::CUctx_st>,
    info: DeviceInfo,
    pub(crate) nvrtc: Nvrtc,
    held_bytes: AtomicUsize,
    peak_bytes: AtomicUsize,
}

impl Device {
    pub fn open(ordinal: usize) -> std::result::Result<Arc<Self>, Unavailable> {
        let driver = Driver::load()?;
        let card = driver.card(ordinal)?;
        let nvrtc = Nvrtc::find(driver.version, card.capability)?;
        let (mut context, mut free_bytes, mut total_bytes) = (null_mut(), 0, 0);
        let mut uuid = sys::CUuuid { bytes: [0; _] };
        // SAFETY: the card is the driver's own, and each pointer has room for the one value written to it.
        unsafe {
            sys::cuDevicePrimaryCtxRetain(&mut context, card.handle).to_probe("open the GPU")?;
            sys::cuCtxSetCurrent(context).to_probe("open the GPU")?;
            sys::cuDeviceGetUuid_v2(&mut uuid, card.handle).to_probe("identify the GPU")?;
            sys::cuMemGetInfo_v2(&mut free_bytes, &mut total_bytes).to_probe("measure the GPU's memory")?;
        }
        let info = DeviceInfo {
            name: card.name,
            uuid: bytemuck::cast(uuid.bytes),
            compute_capability: (card.capability.0, card.capability.1),
            multiprocessors: card.multiprocessors,
            total_bytes,
            free_bytes,
            driver_version: driver.version.to_string(),
            nvrtc_version: nvrtc.version.to_string(),
        };
        let (held_bytes, peak_bytes) = Default::default();
        Ok(Arc::new(Self { context: Handle(context), info, nvrtc, held_bytes, peak_bytes }))
    }

    pub fn info(&self) -> &DeviceInfo {
        &self.info
    }

    /// The most [`crate::Memory`] held at once.
    pub fn peak_bytes(&self) -> usize {
        self.peak_bytes.load(Ordering::Relaxed)
    }

    pub(crate) fn held_bytes(&self) -> usize {
        self.held_bytes.load(Ordering::Relaxed)
    }

    pub(crate) fn count_allocation(&self, bytes: usize) {
        self.peak_bytes.fetch_max(self.held_bytes.fetch_add(bytes, Ordering::Relaxed) + bytes, Ordering::Relaxed);
    }

    pub(crate) fn count_release(&self, bytes: usize) {
        self.held_bytes.fetch_sub(bytes, Ordering::Relaxed);
    }

    /// Makes a driver call with this device's context current, whichever thread this is.
    pub(crate) fn call(&self, action: &'static str, call: impl FnOnce() -> sys::CUresult) -> Result<()> {
        // SAFETY: the context lives as long as the process.
        unsafe { sys::cuCtxSetCurrent(self.context.0) }.to(action)?;
        call().to(action)
    }

    pub(crate) fn make_current(&self) -> Result<()> {
        self.call("use the GPU", || sys::CUresult::CUDA_SUCCESS)
    }

    /// As [`Self::call`], in a destructor. That fails only after a fault, which the next call reports as well.
    pub(crate) fn release(&self, call: impl FnOnce() -> sys::CUresult) {
        let _ = self.call("release a resource", call);
    }
}

/// Held while capturing, and around calls that may synchronise a whole context, which would break a capture.
/// There is one for the process, as every [`Device`] on a card has the same context.
pub(crate) fn capture_lock() -> MutexGuard<'static, ()> {
    static LOCK: Mutex<()> = Mutex::new(());
    LOCK.lock().unwrap_or_else(PoisonError::into_inner)
}
