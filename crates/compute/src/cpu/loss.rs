//! Cross-entropy losses, each with its gradient.

use rayon::prelude::*;

use super::simd::{exp_of_negative, sum_by, vectorised};
use super::storage::Scratch;
use super::view::{View, ViewMut};
use crate::LossKind;

const TASK_ROWS: usize = 256;

pub struct Targets<'a> {
    pub kind: LossKind,
    pub classes: usize,
    pub labels: &'a [u32],
    pub weights: &'a [f32],
}

pub fn weighted_loss(gradient: ViewMut, logits: View, targets: &Targets<'_>, scratch: &Scratch) -> f32 {
    let Targets { kind, classes, labels, weights } = *targets;
    scratch.with(logits.rows.div_ceil(TASK_ROWS), |partials| {
        partials.par_iter_mut().enumerate().for_each(|(task, partial)| {
            *partial = 0.0;
            vectorised(
                #[inline(always)]
                || {
                    for row in task * TASK_ROWS..logits.rows.min((task + 1) * TASK_ROWS) {
                        // SAFETY: each row goes to one task.
                        let (gradient, logits, weight) =
                            (unsafe { gradient.row_mut(row) }, logits.row(row), weights[row]);
                        *partial += match kind {
                            LossKind::Softmax => softmax(gradient, logits, classes, labels[row] as usize, weight),
                            LossKind::Sigmoid => {
                                sigmoid(gradient, &logits[..classes], &labels[row * classes.div_ceil(32)..], weight)
                            }
                        };
                    }
                },
            );
        });
        partials.iter().map(|&partial| f64::from(partial)).sum::<f64>() as f32
    })
}

/// It works on whole padded rows, eight values at a time, so that no loop has a scalar tail.
#[inline(always)]
fn softmax(gradient: &mut [f32], logits: &[f32], classes: usize, class: usize, weight: f32) -> f32 {
    let (octets, logit_octets) = (gradient.as_chunks_mut::<8>().0, logits.as_chunks::<8>().0);
    let mut largest = [f32::NEG_INFINITY; 8];
    for (index, (octet, logits)) in octets.iter_mut().zip(logit_octets).enumerate() {
        for lane in 0..8 {
            octet[lane] =
                if 8 * index as u32 + (lane as u32) < classes as u32 { logits[lane] } else { f32::NEG_INFINITY };
            largest[lane] = if octet[lane] > largest[lane] { octet[lane] } else { largest[lane] };
        }
    }
    let largest = largest.into_iter().fold(f32::NEG_INFINITY, |a, b| if b > a { b } else { a });
    for octet in octets.iter_mut() {
        for value in octet {
            *value = exp_of_negative(*value - largest);
        }
    }
    let total = sum_by(gradient.len(), |index| gradient[index]);
    for octet in gradient.as_chunks_mut::<8>().0 {
        for value in octet {
            *value *= weight / total;
        }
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
            let (label, tail) = ((bits >> class & 1) as f32, exp_of_negative(-logit.abs()));
            *out = weight * (if logit >= 0.0 { 1.0 } else { tail } / (1.0 + tail) - label);
            (linear[class], factors[class]) = (if logit > 0.0 { logit } else { 0.0 } - logit * label, 1.0 + tail);
        }
        // Each factor is from 1 to 2, so one logarithm of their product serves for all.
        total += sum_by(32, |class| linear[class]) + factors.iter().product::<f32>().ln();
    }
    weight * total
}
