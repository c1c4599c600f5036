//! Cross-entropy losses, each with its gradient.

use rayon::prelude::*;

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
    let row_loss = |row: usize| {
        // SAFETY: each row goes to one task.
        let (gradient, padding) = unsafe { gradient.row_mut(row) }.split_at_mut(classes);
        padding.fill(0.0);
        let logits = &logits.row(row)[..classes];
        match kind {
            LossKind::Softmax => softmax(gradient, logits, labels[row] as usize, weights[row]),
            LossKind::Sigmoid => sigmoid(gradient, logits, &labels[row * classes.div_ceil(32)..], weights[row]),
        }
    };
    scratch.with(logits.rows.div_ceil(TASK_ROWS), |partials| {
        partials.par_iter_mut().enumerate().for_each(|(task, partial)| {
            *partial = (task * TASK_ROWS..logits.rows.min((task + 1) * TASK_ROWS)).map(row_loss).sum();
        });
        partials.iter().map(|&partial| f64::from(partial)).sum::<f64>() as f32
    })
}

fn softmax(gradient: &mut [f32], logits: &[f32], class: usize, weight: f32) -> f32 {
    let largest = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    gradient.iter_mut().zip(logits).for_each(|(out, logit)| *out = (logit - largest).exp());
    let total: f32 = gradient.iter().sum();
    let scale = weight / total;
    gradient.iter_mut().for_each(|value| *value *= scale);
    gradient[class] -= weight;
    weight * (total.ln() + (largest - logits[class]))
}

fn sigmoid(gradient: &mut [f32], logits: &[f32], bits: &[u32], weight: f32) -> f32 {
    let weight = weight / logits.len() as f32;
    let mut total = 0.0;
    for (class, (out, &logit)) in gradient.iter_mut().zip(logits).enumerate() {
        let label = (bits[class / 32] >> (class % 32) & 1) as f32;
        let tail = (-logit.abs()).exp();
        *out = weight * (if logit >= 0.0 { 1.0 } else { tail } / (1.0 + tail) - label);
        total += logit.max(0.0) - logit * label + (1.0 + tail).ln();
    }
    weight * total
}
