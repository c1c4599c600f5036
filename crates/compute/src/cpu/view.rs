//! Matrices as kernels see them, and the back end's one layer of raw pointers.
//!
//! A view is checked against its allocation when it is made, and lives only for the operation at hand. The borrow
//! checker cannot see that threads write disjoint parts of it, so writing is `unsafe` and each kernel says why they do.

use std::ops::{Deref, Range};

use lazygnn_graph::packed::Span;
use rayon::prelude::*;

use super::simd::vectorised;
use crate::Matrix;

#[derive(Clone, Copy, Debug)]
pub struct View {
    start: *const f32,
    pub rows: usize,
    pub columns: usize,
    pub stride: usize,
}

// SAFETY: a view stands for a shared slice of f32. Writes go through `ViewMut`, whose callers rule out races.
unsafe impl Send for View {}
// SAFETY: as for `Send`.
unsafe impl Sync for View {}

impl View {
    pub fn over(values: &[f32], rows: usize, columns: usize) -> Self {
        assert!(rows * columns <= values.len(), "{rows} x {columns} over {} values", values.len());
        Self { start: values.as_ptr(), rows, columns, stride: columns }
    }

    /// The part of a whole buffer, seen as one row, that `matrix` names.
    pub fn part(self, matrix: Matrix, spans: &[Span]) -> Self {
        assert!(self.rows == 1 && matrix.end(spans) <= self.columns, "{matrix:?} overruns {} values", self.columns);
        let Matrix { offset, rows, columns, stride, .. } = matrix;
        Self { start: self.start.wrapping_add(offset), rows: rows.count(spans), columns, stride }
    }

    pub fn window(self, rows: Range<usize>, columns: Range<usize>) -> Self {
        assert!(rows.end <= self.rows && columns.end <= self.columns, "{rows:?} x {columns:?} of {self:?}");
        Self { start: self.address(rows.start, columns.start), rows: rows.len(), columns: columns.len(), ..self }
    }

    /// If the rows lie on disk, they stop taking memory.
    pub fn release(self) {
        let end = self.rows.checked_sub(1).map_or(self.start, |last| self.address(last, self.columns));
        lazygnn_graph::memory::release_span(self.start..end);
    }

    /// Where an element would be. Nothing is checked or read.
    #[inline(always)]
    pub fn address(&self, row: usize, column: usize) -> *const f32 {
        self.start.wrapping_add(row * self.stride + column)
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> &[f32] {
        assert!(row < self.rows, "row out of range");
        // SAFETY: every row of a view lies inside its allocation.
        unsafe { std::slice::from_raw_parts(self.address(row, 0), self.columns) }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct ViewMut(View);

impl Deref for ViewMut {
    type Target = View;

    #[inline(always)]
    fn deref(&self) -> &View {
        &self.0
    }
}

impl ViewMut {
    pub fn over(values: &mut [f32], rows: usize, columns: usize) -> Self {
        Self(View { start: values.as_mut_ptr(), ..View::over(values, rows, columns) })
    }

    pub fn part(self, matrix: Matrix, spans: &[Span]) -> Self {
        Self(self.0.part(matrix, spans))
    }

    pub fn window(self, rows: Range<usize>, columns: Range<usize>) -> Self {
        Self(self.0.window(rows, columns))
    }

    /// # Safety
    /// Nothing else may touch these elements while the slice lives.
    #[inline(always)]
    #[allow(clippy::mut_from_ref)]
    pub unsafe fn segment(&self, row: usize, columns: Range<usize>) -> &mut [f32] {
        assert!(row < self.rows && columns.end <= self.columns, "segment out of range");
        // SAFETY: the range was just checked, the pointer came from a mutable slice, and the caller has sole use.
        unsafe { std::slice::from_raw_parts_mut(self.address(row, columns.start).cast_mut(), columns.len()) }
    }

    /// # Safety
    /// As for [`Self::segment`].
    #[inline(always)]
    #[allow(clippy::mut_from_ref)]
    pub unsafe fn row_mut(&self, row: usize) -> &mut [f32] {
        // SAFETY: passed on to the caller.
        unsafe { self.segment(row, 0..self.columns) }
    }
}

/// Below this many values, a task costs less than handing it to another thread.
pub const TASK_VALUES: usize = 1 << 15;

/// `0..len` in pieces of `size`, for the pool to share out one at a time.
pub fn pieces(len: usize, size: usize) -> impl IndexedParallelIterator<Item = Range<usize>> {
    let piece = move |index: usize| index * size..len.min((index + 1) * size);
    (0..len.div_ceil(size)).into_par_iter().with_max_len(1).map(piece)
}

/// Calls `work` once for each row of `like`, on the pool, compiled for the processor's vectors. Rows on disk
/// are released as they are done.
#[inline(always)]
pub fn for_each_row(like: &View, work: impl Fn(usize) + Sync) {
    pieces(like.rows, TASK_VALUES.div_ceil(like.columns)).for_each(|rows| {
        vectorised(
            #[inline(always)]
            || {
                for row in rows.clone() {
                    work(row);
                }
            },
        );
        like.window(rows, 0..like.columns).release();
    });
}
