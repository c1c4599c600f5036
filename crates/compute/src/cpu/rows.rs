//! Copying rows, and summing them.

use lazygnn_graph::{Key, prefetch};
use rayon::prelude::*;

use super::epilogue::{add, drop_values};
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
            if let Some(&later) = rows.and_then(|rows| rows.get(row + rows_ahead)) {
                for column in (0..source.columns).step_by(16) {
                    prefetch(source.address(later as usize, column));
                }
            }
            // SAFETY: each row goes to one task.
            let values = unsafe { out.row_mut(row) };
            values.copy_from_slice(source.row(rows.map_or(row, |rows| rows[row] as usize)));
            if let Some((dropout, key)) = dropout {
                drop_values(values, dropout, dropout.row_key(key, row), 0);
            }
        },
    );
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
