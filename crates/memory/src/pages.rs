//! Storage for large arrays that are read at random.

use std::alloc::{Layout, handle_alloc_error};
use std::borrow::Cow;
use std::fs::File;
use std::io;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, Range};
use std::sync::Arc;

use bytemuck::Pod;
use memmap2::{MmapMut, MmapOptions};

use crate::NoRoom;
use crate::disk::{Extent, spans};
use crate::limit::Charge;
use crate::mappings::Registration;

/// A page-aligned array, in memory or on disk. Pages cost nothing until touched.
pub struct Pages<T> {
    /// Ahead of `map`, so that it is dropped first.
    disk: Option<Box<(Registration, Extent)>>,
    map: MmapMut,
    _charge: Charge,
    element: PhantomData<T>,
}

impl<T: Pod> Pages<T> {
    /// In memory, on huge pages where the system has them.
    pub fn zeroed(len: usize) -> Self {
        let layout = Layout::array::<T>(len).expect("the array's size fits the address space");
        let map = MmapMut::map_anon(layout.size()).unwrap_or_else(|_| handle_alloc_error(layout));
        // Only advice: a kernel without huge pages refuses, and small ones serve.
        let _ = map.advise(memmap2::Advice::HugePage);
        Self::over(map)
    }

    /// Zeros, in memory if the limit leaves room, and else on disk.
    pub fn bulk(len: usize) -> Result<Self, NoRoom> {
        match Charge::take(len.saturating_mul(size_of::<T>())) {
            Some(_charge) => Ok(Self { _charge, ..Self::zeroed(len) }),
            None => Self::on_disk(len),
        }
    }

    /// Zeros in the scratch file.
    pub fn on_disk(len: usize) -> Result<Self, NoRoom> {
        let bytes = len.saturating_mul(size_of::<T>());
        let map = |extent: Extent| {
            // SAFETY: the file has no name, and only this array has this part of it.
            let map = unsafe { MmapOptions::new().offset(extent.start).len(bytes).map_mut(&*extent.file) }?;
            // SAFETY: the mapping is shared with the file.
            Ok(unsafe { Self::over(map).lying_in(extent) })
        };
        if len == 0 {
            Ok(Self::zeroed(0))
        } else {
            Extent::scratch(bytes).and_then(map).map_err(NoRoom::for_bytes(bytes))
        }
    }

    /// `len` values from byte `start` of `file`, which must hold them, aligned. They are copied on write:
    /// a change stays in this process.
    ///
    /// # Safety
    /// Nothing may change or shorten the file while the array lives.
    pub unsafe fn mapped(file: &File, start: u64, len: usize) -> io::Result<Self> {
        // SAFETY: the caller answers for the file.
        unsafe { MmapOptions::new().offset(start).len(len * size_of::<T>()).no_reserve_swap().map_copy(file) }
            .map(Self::over)
    }

    /// As [`Self::mapped`] if the limit leaves room. Otherwise it stays on disk, and cannot be changed.
    ///
    /// # Safety
    /// As for [`Self::mapped`].
    pub unsafe fn mapped_bulk(file: &Arc<File>, start: u64, len: usize) -> io::Result<Self> {
        // SAFETY: passed on to the caller.
        let pages = unsafe { Self::mapped(file, start, len) }?;
        let extent = Extent { file: file.clone(), start, len: pages.map.len(), is_scratch: false };
        Ok(match Charge::take(extent.len) {
            Some(_charge) => Self { _charge, ..pages },
            // SAFETY: `deref_mut` refuses an array that lies in a store.
            None => unsafe { pages.lying_in(extent) },
        })
    }

    fn over(map: MmapMut) -> Self {
        Self { disk: None, map, _charge: Charge::default(), element: PhantomData }
    }

    /// # Safety
    /// As for [`Registration::new`].
    unsafe fn lying_in(self, extent: Extent) -> Self {
        // SAFETY: passed on to the caller.
        Self { disk: Some(Box::new((unsafe { Registration::new(&self.map) }, extent))), ..self }
    }

    #[inline(always)]
    fn extent(&self) -> Option<&Extent> {
        self.disk.as_deref().map(|disk| &disk.1)
    }

    /// The bytes of the `len` values from each of `starts`.
    fn runs(starts: impl Iterator<Item = usize> + Clone, len: usize) -> impl Iterator<Item = Range<usize>> + Clone {
        starts.map(move |start| start * size_of::<T>()..(start + len) * size_of::<T>())
    }

    #[inline(always)]
    pub fn is_on_disk(&self) -> bool {
        self.disk.is_some()
    }

    /// The memory that it takes for good.
    pub fn resident_bytes(&self) -> usize {
        if self.is_on_disk() { 0 } else { self.map.len() }
    }

    /// Borrowed from memory, or copied from disk.
    #[inline(always)]
    pub fn read(&self, range: Range<usize>) -> Cow<'_, [T]> {
        match self.extent() {
            None => Cow::Borrowed(&self[range]),
            Some(extent) => Cow::Owned(Self::copy(extent, range)),
        }
    }

    #[inline(never)]
    fn copy(extent: &Extent, range: Range<usize>) -> Vec<T> {
        let mut values = bytemuck::zeroed_vec(range.len());
        extent.read(range.start * size_of::<T>(), bytemuck::cast_slice_mut(&mut values));
        values
    }

    #[inline(always)]
    pub fn read_one(&self, index: usize) -> T {
        self.read(index..index + 1)[0]
    }

    /// Fills `out` with the `len` values from each of `starts`, end to end.
    pub fn read_rows(&self, starts: impl Iterator<Item = usize> + Clone, len: usize, out: &mut [T]) {
        match self.extent() {
            None => out.chunks_mut(len).zip(starts).for_each(|(out, start)| out.copy_from_slice(&self[start..][..len])),
            Some(extent) => extent.read_runs(Self::runs(starts, len), bytemuck::cast_slice_mut(out)),
        }
    }

    /// Says that the `len` values from each of `starts` will soon be read, so that a disk can fetch them all at once.
    pub fn read_ahead(&self, starts: impl Iterator<Item = usize> + Clone, len: usize) {
        if let Some(extent) = self.extent() {
            spans(Self::runs(starts, len)).for_each(|span| extent.read_ahead(span.0));
        }
    }

    pub fn write(&mut self, start: usize, values: &[T]) {
        match self.extent() {
            None => self[start..][..values.len()].copy_from_slice(values),
            Some(extent) => extent.write(start * size_of::<T>(), bytemuck::cast_slice(values)),
        }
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
        assert!(self.extent().is_none_or(|extent| extent.is_scratch), "a store is never written");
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{release, sweep};

    #[test]
    fn an_array_on_disk_holds_what_was_written_either_way_after_it_is_released() {
        let mut pages = Pages::<u32>::on_disk(1_000_000).unwrap();
        pages.iter_mut().zip(0..).for_each(|(slot, value)| *slot = value);
        release(&pages[1000..900_000]);
        pages.write(7, &[70, 80]);
        assert_eq!((&*pages.read(6..10), pages[8], pages.resident_bytes()), (&[6, 70, 80, 9][..], 80, 0));
        assert!(sweep(&pages[10..]).eq(10..1_000_000));
        let mut rows = [0; 10];
        pages.read_rows([500, 502, 510, 20, 90_000].into_iter(), 2, &mut rows);
        assert_eq!(rows, [500, 501, 502, 503, 510, 511, 20, 21, 90_000, 90_001]);
    }

    #[test]
    fn more_than_the_disk_holds_is_refused() {
        assert!(Pages::<u64>::bulk(1 << 58).unwrap_err().to_string().contains("TMPDIR"));
    }
}
