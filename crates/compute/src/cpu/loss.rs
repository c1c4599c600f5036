//! Cross-entropy losses, each with its gradient.

use std::ops::Range;

use pulp::{Scalar, Simd, WithSimd};
use rayon::prelude::*;

use super::simd::{dispatch, exp_of_negatives, sum_by};
use super::storage::Scratch;
use super::view::{View, ViewMut};
use crate::LossKind;

const TASK_ROWS: usize = 256;
const LANE_NUMBERS: [u32; 16] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];

#[derive(Clone, Copy)]
pub struct Targets<'a> {
    pub kind: LossKind,
    pub classes: usize,
    pub labels: &'a [u32],
    pub weights: &'a [f32],
}

pub fn weighted_loss(gradient: ViewMut, logits: View, targets: &Targets<'_>, scratch: &Scratch) -> f32 {
    scratch.with(logits.rows.div_ceil(TASK_ROWS), |partials| {
        partials.par_iter_mut().enumerate().for_each(|(task, partial)| {
            let rows = task * TASK_ROWS..logits.rows.min((task + 1) * TASK_ROWS);
            *partial = dispatch(logits.columns, Task { gradient, logits, targets, rows });
        });
        partials.iter().map(|&partial| f64::from(partial)).sum::<f64>() as f32
    })
}

/// Some rows, which no other task has.
struct Task<'a> {
    gradient: ViewMut,
    logits: View,
    targets: &'a Targets<'a>,
    rows: Range<usize>,
}

impl WithSimd for Task<'_> {
    type Output = f32;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> f32 {
        let (Targets { kind, classes, labels, weights }, mut total) = (*self.targets, 0.0);
        for row in self.rows {
            // SAFETY: each row goes to one task.
            let (gradient, logits, weight) =
                (unsafe { self.gradient.row_mut(row) }, self.logits.row(row), weights[row]);
            total += match kind {
                LossKind::Softmax => softmax(simd, gradient, logits, classes, labels[row] as usize, weight),
                LossKind::Sigmoid => {
                    sigmoid(gradient, &logits[..classes], &labels[row * classes.div_ceil(32)..], weight)
                }
            };
        }
        total
    }
}

/// It works on whole padded rows, so that no loop has a scalar tail.
#[inline(always)]
fn softmax<S: Simd>(simd: S, gradient: &mut [f32], logits: &[f32], classes: usize, class: usize, weight: f32) -> f32 {
    let (vectors, lowest) = (S::as_mut_simd_f32s(gradient).0, simd.splat_f32s(f32::NEG_INFINITY));
    let (lanes, mut largest) = (S::as_simd_u32s(&LANE_NUMBERS).0[0], lowest);
    for (index, (vector, &logits)) in vectors.iter_mut().zip(S::as_simd_f32s(logits).0).enumerate() {
        let left = simd.splat_u32s(classes.saturating_sub(index * S::F32_LANES) as u32);
        *vector = simd.select_f32s(simd.less_than_u32s(lanes, left), logits, lowest);
        largest = simd.max_f32s(*vector, largest);
    }
    let (largest, mut totals) = (simd.reduce_max_f32s(largest), simd.splat_f32s(0.0));
    for vector in vectors.iter_mut() {
        *vector = exp_of_negatives(simd, simd.sub_f32s(*vector, simd.splat_f32s(largest)));
        totals = simd.add_f32s(totals, *vector);
    }
    let total = simd.reduce_sum_f32s(totals);
    for vector in vectors {
        *vector = simd.mul_f32s(*vector, simd.splat_f32s(weight / total));
    }
    gradient[class] -= weight;
    weight * (total.ln() + (largest - logits[class]))
}

#[inline(always)]
fn sigmoid(gradient: &mut [f32], logits: &[f32], bits: &[u32], weight: f32) -> f32 {
    let (weight, mut total) = (weight / logits.len() as f32, 0.0);
    gradient[logits.len()..].fill(0.0);
    for ((gradient, logits), &bits) in gradient.chunks_mut(32).zip(logits.chunks(32)).zip(bits) {
        let (mut linear, mut factors) = ([0.0f32; 32], [1.0f32; 32]);
        for (class, (out, &logit)) in gradient.iter_mut().zip(logits).enumerate() {
            let (label, tail) = ((bits >> class & 1) as f32, exp_of_negatives(Scalar, -logit.abs()));
            *out = weight * (if logit >= 0.0 { 1.0 } else { tail } / (1.0 + tail) - label);
            (linear[class], factors[class]) = (if logit > 0.0 { logit } else { 0.0 } - logit * label, 1.0 + tail);
        }
        // Each factor is from 1 to 2, so one logarithm of their product serves for all.
        total += sum_by(32, |class| linear[class]) + factors.iter().product::<f32>().ln();
    }
    weight * total
}
