//! Layer normalisation.

use super::epilogue::Sink;
use super::simd::sum_by;
use super::view::{View, ViewMut, for_each_row};

const EPSILON: f32 = 1e-5;
const STRIP: usize = 128;

/// The mean, and one over the standard deviation.
#[inline(always)]
fn moments(values: &[f32]) -> (f32, f32) {
    let count = values.len() as f32;
    let mean = sum_by(values.len(), |index| values[index]) / count;
    let variance = sum_by(values.len(), |index| (values[index] - mean).powi(2)) / count;
    (mean, (variance + EPSILON).sqrt().recip())
}

pub fn forward(sink: &Sink, source: View, width: usize, scale: &[f32]) {
    for_each_row(
        &source,
        #[inline(always)]
        |row| {
            let values = &source.row(row)[..width];
            let (mean, inverse_deviation) = moments(values);
            for column in (0..source.columns).step_by(STRIP) {
                let mut strip = [0.0; STRIP];
                for ((out, value), scale) in strip.iter_mut().zip(&values[column.min(width)..]).zip(&scale[column..]) {
                    *out = (value - mean) * inverse_deviation * scale;
                }
                // SAFETY: each row goes to one task.
                unsafe { sink.store(row, column, &mut strip[..STRIP.min(source.columns - column)]) };
            }
        },
    );
}

pub fn backward(gradient: ViewMut, source: ViewMut, width: usize, scale: &[f32]) {
    for_each_row(
        &gradient,
        #[inline(always)]
        |row| {
            // SAFETY: each row goes to one task, and the two matrices do not overlap.
            let (gradient, values) = unsafe { (gradient.row_mut(row), source.row_mut(row)) };
            gradient[width..].fill(0.0);
            values[width..].fill(0.0);
            let (gradient, values, scale) = (&mut gradient[..width], &mut values[..width], &scale[..width]);
            let (mean, inverse_deviation) = moments(values);
            for value in values.iter_mut() {
                *value = (*value - mean) * inverse_deviation;
            }
            let shift = sum_by(width, |index| gradient[index] * scale[index]) / width as f32;
            let tilt = sum_by(width, |index| gradient[index] * scale[index] * values[index]) / width as f32;
            for ((gradient, value), scale) in gradient.iter_mut().zip(values).zip(scale) {
                (*gradient, *value) =
                    ((*gradient * scale - shift - *value * tilt) * inverse_deviation, *gradient * *value);
            }
        },
    );
}
