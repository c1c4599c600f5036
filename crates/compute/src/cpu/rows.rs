//! Copying rows, and summing them.

use std::ops::Range;

use lazygnn_graph::{Key, prefetch};
use rayon::prelude::*;

use super::epilogue::{RowMask, add};
use super::simd::vectorised;
use super::storage::Scratch;
use super::view::{TASK_VALUES, View, ViewMut, for_each_row};
use crate::Dropout;

/// The most partial sums of a column. It fixes their order, whatever the thread count.
const SUM_PARTS: usize = 64;

pub fn gather(out: ViewMut, source: View, rows: Option<&[u32]>, dropout: Option<(Dropout, Key)>) {
    let rows_ahead = 1024usize.div_ceil(out.columns);
    for_each_row(
        &out,
        #[inline(always)]
        |row| {
            let from = rows.map_or(row, |rows| rows[row] as usize);
            let later = rows.map_or(Some(row + rows_ahead), |rows| rows.get(row + rows_ahead).map(|&row| row as usize));
            for column in (0..source.columns).step_by(16) {
                prefetch(source.address(later.unwrap_or(from), column));
            }
            // SAFETY: each row goes to one task.
            let values = unsafe { out.row_mut(row) };
            let Some((dropout, key)) = dropout else { return values.copy_from_slice(source.row(from)) };
            RowMask::new(dropout, key, row).copy(values, source.row(from));
        },
    );
}

/// A copy with dropout, which the product that reads it makes a block of rows at a time.
#[derive(Clone, Copy)]
pub struct Dropping {
    pub out: ViewMut,
    pub source: View,
    pub dropout: Dropout,
    pub key: Key,
}

impl Dropping {
    /// No other thread may have these rows.
    pub fn fill(&self, rows: Range<usize>) {
        vectorised(
            #[inline(always)]
            || {
                for row in rows {
                    // SAFETY: each row goes to one task.
                    RowMask::new(self.dropout, self.key, row)
                        .copy(unsafe { self.out.row_mut(row) }, self.source.row(row));
                }
            },
        );
    }
}

pub fn copy(out: ViewMut, source: View, to_rows: Option<&[u32]>) {
    for_each_row(&source, |row| {
        // SAFETY: each row goes to one task, and no two to the same place.
        unsafe { out.row_mut(to_rows.map_or(row, |rows| rows[row] as usize)) }.copy_from_slice(source.row(row));
    });
}

pub fn column_sums(out: ViewMut, source: View, scratch: &Scratch) {
    let parts = (source.rows * source.columns / (4 * TASK_VALUES)).clamp(1, SUM_PARTS);
    let sum = |sums: &mut [f32], rows: View| {
        sums.fill(0.0);
        vectorised(
            #[inline(always)]
            || {
                for row in 0..rows.rows {
                    add(sums, rows.row(row));
                }
            },
        );
    };
    scratch.with(parts * source.columns, |partials| {
        partials.par_chunks_mut(source.columns).enumerate().for_each(|(part, sums)| {
            sum(sums, source.window(source.rows * part / parts..source.rows * (part + 1) / parts, 0..source.columns));
        });
        // SAFETY: only this thread writes the output.
        sum(unsafe { out.row_mut(0) }, View::over(partials, parts, source.columns));
    });
}
