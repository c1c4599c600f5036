//! Storage for large arrays that are read at random.

use std::alloc::{Layout, handle_alloc_error};
use std::fs::File;
use std::io;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use bytemuck::Pod;
use memmap2::{MmapMut, MmapOptions};

/// A page-aligned array, on huge pages where the system has them. Pages cost nothing until touched.
pub struct Pages<T> {
    map: MmapMut,
    element: PhantomData<T>,
}

impl<T: Pod> Pages<T> {
    pub fn zeroed(len: usize) -> Self {
        let layout = Layout::array::<T>(len).expect("the array's size fits the address space");
        let map = MmapMut::map_anon(layout.size()).unwrap_or_else(|_| handle_alloc_error(layout));
        // Only advice: a kernel without huge pages refuses, and small ones serve.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        Self { map, element: PhantomData }
    }

    /// `len` values from byte `start` of `file`, which must hold them, aligned. They are copied on write:
    /// a change stays in this process.
    ///
    /// # Safety
    /// Nothing may change or shorten the file while the array lives.
    pub unsafe fn mapped(file: &File, start: u64, len: usize) -> io::Result<Self> {
        // SAFETY: the caller answers for the file.
        let map =
            unsafe { MmapOptions::new().offset(start).len(len * size_of::<T>()).no_reserve_swap().map_copy(file) }?;
        Ok(Self { map, element: PhantomData })
    }
}

impl<T: Pod> From<&[T]> for Pages<T> {
    fn from(values: &[T]) -> Self {
        let mut pages = Self::zeroed(values.len());
        pages.copy_from_slice(values);
        pages
    }
}

impl<T: Pod> Clone for Pages<T> {
    fn clone(&self) -> Self {
        Self::from(&self[..])
    }
}

impl<T: Pod> Deref for Pages<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.map)
    }
}

impl<T: Pod> DerefMut for Pages<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.map)
    }
}

impl<T: Pod> std::fmt::Debug for Pages<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Pages({} values)", self.len())
    }
}

/// Asks for the cache line at `address` ahead of its use.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch reads nothing and never faults, whatever the address.
    unsafe {
        std::arch::x86_64::_mm_prefetch(address.cast(), std::arch::x86_64::_MM_HINT_T0);
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
