//! Refusing options that cannot work, before any data is read.

use std::fmt::Display;
use std::ops::RangeInclusive;

use lazygnn_sampler::Layout;

use super::{HardwareOptions, Method, Options, Recycle, SamplerKind};
use crate::Result;
use crate::error::require;
use crate::programs::LOSS_HISTORY;

const MAX_HIDDEN: usize = 1 << 14;
const MAX_COUNT: usize = u32::MAX as usize;
const MAX_PARTS: usize = 1 << 24;
const MAX_STEPS: u64 = 1 << 40;
const MAX_THREADS: usize = 4096;

fn within<T: PartialOrd + Display>(flag: &str, value: Option<T>, range: RangeInclusive<T>) -> Result<()> {
    let Some(value) = value else { return Ok(()) };
    require!(range.contains(&value), "--{flag} must be from {} to {}, not {value}", range.start(), range.end());
    Ok(())
}

impl HardwareOptions {
    pub fn check(&self) -> Result<()> {
        within("threads", self.threads, 1..=MAX_THREADS)?;
        within("sampler-threads", self.sampler_threads, 1..=MAX_THREADS)
    }
}

impl Options {
    pub fn check(&self) -> Result<()> {
        within("layers", self.layers, 1..=Layout::MAX_HOPS)?;
        within("hidden", self.hidden, 1..=MAX_HIDDEN)?;
        within("dropout", self.dropout, 0.0..=0.99)?;
        within("batch-size", self.batch_size, 1..=MAX_COUNT)?;
        within("layer-size", self.layer_size, 1..=MAX_COUNT)?;
        within("walk-length", self.walk_length, 1..=1000)?;
        within("recycle-growth", self.recycle_growth, 0.01..=100.0)?;
        within("recycle-max", self.recycle_max, 1..=MAX_STEPS)?;
        let least_sample = self.batch_size.filter(|_| self.recycle != Some(Recycle::Off)).unwrap_or(1);
        within("recycle-size", self.recycle_size, least_sample..=MAX_COUNT)?;
        within("parts", self.parts, 1..=MAX_PARTS)?;
        within("lazy-update", self.lazy_update, 1..=MAX_STEPS)?;
        within("checkpoint-every", self.checkpoint_every, 1..=MAX_STEPS)?;
        within("gradient-error-every", self.gradient_error_every, 1..=MAX_STEPS)?;
        within("steps", self.steps, 1..=MAX_STEPS)?;
        within("epochs", self.epochs, 0.000001..=1e9)?;
        within("patience", self.patience, 0..=MAX_STEPS)?;
        within("target-f1", self.target_f1, 0.0..=1.0)?;
        within("eval-every", self.eval_every, 0..=MAX_STEPS)?;
        within("lr", self.lr, 0.0..=1e12)?;
        within("weight-decay", self.weight_decay, 0.0..=1e6)?;
        within("accumulate", self.accumulate, 1..=LOSS_HISTORY)?;
        self.hardware.check()?;

        require!(self.steps.is_none() || self.epochs.is_none(), "give steps or epochs, not both");
        if let Some(hops) = self.fanout.as_ref().map(|fanout| fanout.0.len()).filter(|&hops| hops > 1) {
            require!(
                hops <= Layout::MAX_HOPS,
                "--fanout has {hops} counts, but a model has at most {} layers",
                Layout::MAX_HOPS
            );
            let layers = self.layers.unwrap_or(hops);
            require!(
                hops == layers,
                "--fanout has {hops} counts for {layers} layers; give one for each, or one for all"
            );
        }
        let needs_scores = self.target_f1.is_some() || self.patience.is_some_and(|patience| patience > 0);
        require!(
            !needs_scores || self.eval_every != Some(0),
            "--target-f1 and --patience need validation, which --eval-every 0 turns off"
        );
        if let (Some(Recycle::Period(period)), Some(cap)) = (self.recycle, self.recycle_max) {
            require!(u64::from(period) <= cap, "--recycle {period} is above --recycle-max {cap}");
        }
        self.check_method()
    }

    fn check_method(&self) -> Result<()> {
        let method = super::defaults::method(self);
        require!(
            self.lazy_update.is_none() || method == Method::Decoupled,
            "--lazy-update belongs to --method decoupled, not {method}"
        );
        let resamples = self.resample_inner == Some(true);
        require!(
            method == Method::Joint || self.sampler != Some(SamplerKind::Vrgcn),
            "--sampler vrgcn keeps a history of activations, which --method {method} replaces with its stores; \
             use --sampler neighbor"
        );
        require!(
            method == Method::Joint || (!resamples && self.gradient_error_every.is_none()),
            "--resample-inner and --gradient-error-every measure back-propagation, and need --method joint"
        );
        require!(
            !resamples || matches!(self.recycle, Some(Recycle::Period(_))),
            "--resample-inner needs a number for --recycle, to say how long the seeds are kept"
        );
        require!(
            !resamples || !self.sampler.is_some_and(super::defaults::has_no_inner_draw),
            "--resample-inner needs a node-wise or layer-wise sampler: the others draw nothing but the batch's nodes"
        );
        Ok(())
    }
}
