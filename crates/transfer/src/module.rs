//! From CUDA source to kernels that can be launched.

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;
use std::sync::Arc;

use cudarc::driver::sys;

use crate::device::{Handle, capture_lock};
use crate::{Device, Result, Stream};
use lazygnn_files::Cache;

#[derive(Clone, Copy, Debug)]
pub struct Source<'a> {
    pub name: &'a str,
    pub text: &'a str,
    /// The name and text of each file that it may include.
    pub headers: &'a [(&'a str, &'a str)],
    pub macros: &'a [(&'a str, usize)],
}

/// Machine code, loaded on a device.
pub struct Module {
    device: Arc<Device>,
    handle: Handle<sys::CUmod_st>,
}

impl Module {
    /// Compiles `source` for this very card, unless the user's cache has it.
    pub fn compile(device: &Arc<Device>, source: &Source<'_>) -> Result<Arc<Self>> {
        let info = device.info();
        let (major, minor) = info.compute_capability;
        let mut options = vec![format!("--gpu-architecture=sm_{major}{minor}"), "--std=c++17".into()];
        options.extend(source.macros.iter().map(|(name, value)| format!("-D{name}={value}")));
        let compiler = device.nvrtc.path.to_string_lossy();
        let mut key = vec![&info.name, &info.nvrtc_version, &*compiler, source.text];
        key.extend(source.headers.iter().flat_map(|header| [header.0, header.1]));
        key.extend(options.iter().map(String::as_str));
        let image = Cache::of_user("kernels").get_or(&key, || device.nvrtc.cubin(source, &options))?;

        let mut handle = null_mut();
        let _no_capture = capture_lock();
        // SAFETY: the image is whole, as NVRTC made it or its checksum shows.
        device.call("load a kernel", || unsafe { sys::cuModuleLoadData(&mut handle, image.as_ptr().cast()) })?;
        Ok(Arc::new(Self { device: device.clone(), handle: Handle(handle) }))
    }

    /// The kernel `name`, to be launched with `shared_bytes` of dynamic shared memory.
    pub fn kernel(self: &Arc<Self>, name: &CStr, shared_bytes: usize) -> Result<Kernel> {
        let mut handle = null_mut();
        // SAFETY: the module is live, and it writes one handle.
        let find = || unsafe { sys::cuModuleGetFunction(&mut handle, self.handle.0, name.as_ptr()) };
        self.device.call("find a kernel", find)?;
        let limit = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        // SAFETY: the function is live.
        let reserve = || unsafe { sys::cuFuncSetAttribute(handle, limit, shared_bytes as i32) };
        self.device.call("give a kernel its shared memory", reserve)?;
        Ok(Kernel { _module: self.clone(), handle: Handle(handle), shared_bytes: shared_bytes as u32 })
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        let _no_capture = capture_lock();
        // SAFETY: the module is this value's own, and those who launch its kernels keep them until they have run.
        self.device.release(|| unsafe { sys::cuModuleUnload(self.handle.0) });
    }
}

pub struct Kernel {
    _module: Arc<Module>,
    handle: Handle<sys::CUfunc_st>,
    shared_bytes: u32,
}

impl Stream {
    /// Queues `kernel` on a grid of `blocks`, each of `threads`.
    ///
    /// # Safety
    /// `parameters` are the bytes of the kernel's parameters, one for one. The kernel stays within the allocations
    /// that they name, and those and the kernel live until it has run.
    pub unsafe fn launch<const N: usize>(
        &self,
        kernel: &Kernel,
        blocks: [u32; 2],
        threads: u32,
        parameters: [&[u8]; N],
    ) -> Result<()> {
        let mut pointers = parameters.map(|bytes| bytes.as_ptr().cast_mut().cast::<c_void>());
        let (function, shared, [x, y]) = (kernel.handle.0, kernel.shared_bytes, blocks);
        // SAFETY: the driver only reads the parameters, before it returns. The caller answers for the rest.
        self.device().call("launch a kernel", || unsafe {
            sys::cuLaunchKernel(function, x, y, 1, threads, 1, 1, shared, self.raw(), pointers.as_mut_ptr(), null_mut())
        })
    }
}
