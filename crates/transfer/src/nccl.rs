//! Sums between GPUs, by NCCL. The types are cudarc's, but the library is loaded here: cudarc does not look for
//! `libnccl.so.2`, which is the only name that NVIDIA's run-time packages give it.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::Arc;

use cudarc::nccl::sys::{cudaStream_t, ncclComm_t, ncclDataType_t, ncclRedOp_t, ncclUniqueId};
use libloading::Library;

use crate::device::{Handle, capture_lock};
use crate::{Error, Memory, Result, Stream};

/// What one rank makes, and all need in order to find each other.
pub type NcclId = [u8; size_of::<ncclUniqueId>()];

type AllReduce = unsafe extern "C" fn(
    *const c_void,
    *mut c_void,
    usize,
    ncclDataType_t,
    ncclRedOp_t,
    ncclComm_t,
    cudaStream_t,
) -> c_int;

#[derive(Clone, Copy)]
pub struct Nccl {
    unique_id: unsafe extern "C" fn(*mut ncclUniqueId) -> c_int,
    join: unsafe extern "C" fn(*mut ncclComm_t, c_int, ncclUniqueId, c_int) -> c_int,
    all_reduce: AllReduce,
    abort: unsafe extern "C" fn(ncclComm_t) -> c_int,
}

fn check(action: &'static str, status: c_int) -> Result<()> {
    if status == 0 { Ok(()) } else { Err(Error::Nccl { action, status }) }
}

impl Nccl {
    /// `None` if it is not on the library path.
    pub fn load() -> Option<Self> {
        // SAFETY: the library is NVIDIA's by name, and the signatures are those of nccl.h. It is never unloaded.
        unsafe {
            let library: &Library = Box::leak(Box::new(Library::new("libnccl.so.2").ok()?));
            Some(Self {
                unique_id: *library.get("ncclGetUniqueId").ok()?,
                join: *library.get("ncclCommInitRank").ok()?,
                all_reduce: *library.get("ncclAllReduce").ok()?,
                abort: *library.get("ncclCommAbort").ok()?,
            })
        }
    }

    pub fn unique_id(self) -> Result<NcclId> {
        let mut id = ncclUniqueId { internal: [0; _] };
        // SAFETY: it writes one id.
        check("make an id", unsafe { (self.unique_id)(&mut id) })?;
        Ok(bytemuck::cast(id.internal))
    }

    /// Waits until all `ranks` have joined, each with a GPU of its own. The sums are queued on `stream`.
    pub fn join(self, stream: &Arc<Stream>, id: NcclId, rank: usize, ranks: usize) -> Result<NcclGroup> {
        let (mut handle, id, _no_capture) = (null_mut(), ncclUniqueId { internal: bytemuck::cast(id) }, capture_lock());
        stream.device().make_current()?;
        // SAFETY: it writes one handle.
        check("join the ranks", unsafe { (self.join)(&mut handle, ranks as c_int, id, rank as c_int) })?;
        Ok(NcclGroup { library: self, stream: stream.clone(), handle: Handle(handle.cast()) })
    }
}

pub struct NcclGroup {
    library: Nccl,
    stream: Arc<Stream>,
    handle: Handle<c_void>,
}

impl NcclGroup {
    /// Queues the sum over all ranks of `len` f32 values from index `start`, in place.
    ///
    /// # Safety
    /// `memory` lives until the stream has got past this.
    pub unsafe fn sum(&self, memory: &Memory, start: usize, len: usize) -> Result<()> {
        let (values, stream) = (memory.address_of(4 * start, 4 * len) as *mut c_void, self.stream.raw().cast());
        let (kind, sum) = (ncclDataType_t::ncclFloat32, ncclRedOp_t::ncclSum);
        self.stream.device().make_current()?;
        // SAFETY: the range was checked, both handles are live, and the caller keeps the memory.
        check("sum the gradients", unsafe {
            (self.library.all_reduce)(values, values, len, kind, sum, self.handle.0.cast(), stream)
        })
    }
}

impl Drop for NcclGroup {
    fn drop(&mut self) {
        // SAFETY: the handle is this value's own. Unlike destroying it, this does not wait for ranks that have died.
        unsafe { (self.library.abort)(self.handle.0.cast()) };
    }
}
