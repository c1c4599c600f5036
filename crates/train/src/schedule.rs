//! How long each sample is kept: LazyGCN's growing recycling periods.

use std::ops::Range;

use serde::Serialize;

use crate::Options;
use crate::options::defaults::has_no_inner_draw;
use crate::options::{Config, Recycle};

/// Without `--recycle-size`, a sample holds up to this many batches.
const USUAL_GROUPS: usize = 8;
/// Without `--recycle-max`, a seed is trained on at most this many times before it is drawn again.
const USUAL_REUSES: u64 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Recycling {
    /// Never `Auto`.
    #[serde(rename = "recycle")]
    pub mode: Recycle,
    #[serde(rename = "recycle_growth")]
    pub growth: f64,
    #[serde(rename = "recycle_max")]
    pub cap: u64,
    /// S
    #[serde(rename = "recycle_size")]
    pub size: usize,
    pub resample_inner: bool,
}

impl Recycling {
    pub fn off(batch_size: usize) -> Self {
        Self { mode: Recycle::Off, growth: 1.0, cap: 1, size: batch_size, resample_inner: false }
    }

    /// Recycling in `mode` as the options ask. A sample has at most `population` seeds, unless a batch has more.
    pub fn asked(mode: Recycle, options: &Options, config: &Config, population: usize) -> Self {
        let batch_size = config.batch_size;
        // A subgraph on most of the nodes has nearly all the edges, and each step on it costs as much as a full batch.
        let groups = if has_no_inner_draw(config.sampler) { population / 4 / batch_size } else { USUAL_GROUPS };
        let size =
            options.recycle_size.unwrap_or(groups.clamp(2, USUAL_GROUPS) * batch_size).min(population).max(batch_size);
        let first = if let Recycle::Period(period) = mode { period.into() } else { 1 };
        let usual_cap = (USUAL_REUSES * size.div_ceil(batch_size).max(USUAL_GROUPS / 2) as u64).max(first);
        let growth = if mode == Recycle::Adaptive { 1.0 } else { options.recycle_growth.unwrap_or(1.1) };
        Self {
            mode,
            growth,
            cap: options.recycle_max.unwrap_or(usual_cap),
            size,
            resample_inner: options.resample_inner.unwrap_or(false),
        }
    }

    /// The fewest and the most steps on sample number `index`. They differ only for `adaptive`.
    pub fn period(&self, index: u64) -> [u64; 2] {
        match self.mode {
            Recycle::Period(first) => {
                // The margin keeps a product that is whole on paper from rounding down.
                let steps = f64::from(first) * self.growth.powf(index as f64) + 1e-9;
                [(steps as u64).clamp(1, self.cap); 2]
            }
            _ => [1, self.cap],
        }
    }

    /// The sample that step number `step` uses if every period is its shortest, and how many steps on it came before.
    pub fn locate(&self, mut step: u64) -> (u64, u64) {
        for index in 0.. {
            let [period, _] = self.period(index);
            let last_period = if self.growth > 1.0 { self.cap } else { 1 };
            if step < period || self.growth == 1.0 || period == last_period {
                return (index + step / period, step % period);
            }
            step -= period;
        }
        unreachable!("every period takes at least one step")
    }
}

/// What each batch holds, and how many steps it gets.
#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    pub recycling: Recycling,
    /// A lazy update keeps a sample for this many steps at a time, and recycling counts those.
    pub unit: u64,
    /// Whether every sample would be the same one, so that the first serves for ever.
    pub is_fixed: bool,
}

impl Schedule {
    /// The fewest and the most steps on batch number `index`.
    pub fn steps_on(&self, index: u64) -> [u64; 2] {
        match self.recycling {
            _ if self.is_fixed => [u64::MAX; 2],
            recycling if recycling.resample_inner => [1, 1],
            recycling => recycling.period(index).map(|periods| periods.saturating_mul(self.unit)),
        }
    }

    /// The most batches that `steps` can take.
    pub fn batches_for(&self, steps: u64) -> u64 {
        if self.recycling.resample_inner { steps } else { self.recycling.locate((steps - 1) / self.unit).0 + 1 }
    }

    /// The number of the draw of seeds in batch number `index`, and which of their `groups` its steps take in turn.
    pub fn seeds_of(&self, index: u64, groups: usize) -> (u64, Range<usize>) {
        if !self.recycling.resample_inner {
            return (index, 0..self.steps_on(index)[1].min(groups as u64) as usize);
        }
        let (seeds, taken) = self.recycling.locate(index);
        let group = (taken % groups as u64) as usize;
        (seeds, group..group + 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAPER: Recycling =
        Recycling { mode: Recycle::Period(2), growth: 1.1, cap: 1000, size: 4096, resample_inner: false };

    #[test]
    fn periods_grow_as_in_the_paper() {
        let periods: Vec<_> = (0..25).map(|index| PAPER.period(index)[0]).collect();
        assert_eq!(periods, [2, 2, 2, 2, 2, 3, 3, 3, 4, 4, 5, 5, 6, 6, 7, 8, 9, 10, 11, 12, 13, 14, 16, 17, 19]);
        assert_eq!([184, 185, 199].map(|step| PAPER.locate(step)), [(24, 18), (25, 0), (25, 14)]);
    }

    #[test]
    fn the_cap_holds_for_ever() {
        let capped = Recycling { cap: 4, ..PAPER };
        assert_eq!([7, 8, 100, 1 << 40].map(|index| capped.period(index)[1]), [3, 4, 4, 4]);
        assert_eq!(capped.locate(19 + 4_000_001), (8 + 1_000_000, 1));
    }

    #[test]
    fn shrinking_periods_end_at_one_step() {
        let shrinking = Recycling { mode: Recycle::Period(8), growth: 0.5, cap: 8, ..PAPER };
        assert_eq!([7, 8, 14, 100].map(|step| shrinking.locate(step)), [(0, 7), (1, 0), (3, 0), (89, 0)]);
    }

    #[test]
    fn a_lazy_update_stretches_the_periods_and_resampling_keeps_only_the_seeds() {
        let lazy = Schedule { recycling: PAPER, unit: 5, is_fixed: false };
        assert_eq!((lazy.steps_on(5), lazy.batches_for(10), lazy.batches_for(11)), ([15, 15], 1, 2));
        assert_eq!(lazy.seeds_of(0, 16), (0, 0..10));
        let resampled = Schedule { recycling: Recycling { resample_inner: true, ..PAPER }, unit: 1, is_fixed: false };
        assert_eq!(
            [0, 1, 2, 12].map(|batch| resampled.seeds_of(batch, 2)),
            [(0, 0..1), (0, 1..2), (1, 0..1), (5, 0..1)]
        );
    }
}
