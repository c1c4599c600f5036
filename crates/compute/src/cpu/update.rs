//! The optimisers.

use rayon::prelude::*;

use super::epilogue::add;
use super::simd::vectorised;
use super::view::{View, ViewMut, pieces};
use crate::{Optimiser, Update};

const TASK: usize = 8192;

/// `moments` are Adam's mean and variance. Without them this is SGD.
pub fn step(update: &Update, weights: ViewMut, gradients: View, moments: Option<[ViewMut; 2]>, step: u64) {
    let Update { learning_rate, weight_decay, .. } = *update;
    let [mean_correction, deviation_correction] = Optimiser::corrections(step);
    pieces(weights.columns, TASK).for_each(|range| {
        let mut gradient_sums = [0.0; TASK];
        let parts = gradients.window(0..gradients.rows, range.clone());
        let gradients = if parts.rows == 1 {
            parts.row(0)
        } else {
            (0..parts.rows).for_each(|part| add(&mut gradient_sums, parts.row(part)));
            &gradient_sums
        };
        // SAFETY: each range goes to one task, and the matrices do not overlap.
        let (weights, moments) = unsafe {
            let moments = moments.as_ref().map(|both| both.each_ref().map(|moment| moment.segment(0, range.clone())));
            (weights.segment(0, range), moments)
        };
        vectorised(
            #[inline(always)]
            || match moments {
                None => {
                    for (weight, gradient) in weights.iter_mut().zip(gradients) {
                        *weight = flushed(*weight - learning_rate * (gradient + weight_decay * *weight));
                    }
                }
                Some([means, variances]) => {
                    for (((weight, gradient), mean), variance) in
                        weights.iter_mut().zip(gradients).zip(means).zip(variances)
                    {
                        let gradient = gradient + weight_decay * *weight;
                        *mean = flushed(Optimiser::BETA1 * *mean + (1.0 - Optimiser::BETA1) * gradient);
                        *variance =
                            flushed(Optimiser::BETA2 * *variance + (1.0 - Optimiser::BETA2) * gradient * gradient);
                        let deviation = variance.sqrt() * deviation_correction + Optimiser::EPSILON;
                        *weight = flushed(*weight - learning_rate * mean_correction * *mean / deviation);
                    }
                }
            },
        );
    });
}

/// A dead unit's weights and moments decay towards subnormal numbers, on which many processors crawl.
#[inline(always)]
fn flushed(value: f32) -> f32 {
    if value.abs() < 1e-25 { 0.0 } else { value }
}
