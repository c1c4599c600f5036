//! How long each sample is kept: LazyGCN's growing recycling periods.

use serde::Serialize;

use crate::Options;
use crate::options::Recycle;

/// Without `--recycle-size`, a sample holds this many batches.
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
}

impl Recycling {
    pub fn off(batch_size: usize) -> Self {
        Self { mode: Recycle::Off, growth: 1.0, cap: 1, size: batch_size }
    }

    /// Recycling in `mode` as the options ask. A sample has at most `population` seeds, unless a batch has more.
    pub fn asked(mode: Recycle, options: &Options, batch_size: usize, population: usize) -> Self {
        let size = options.recycle_size.unwrap_or(USUAL_GROUPS * batch_size).min(population).max(batch_size);
        let first = if let Recycle::Period(period) = mode { period.into() } else { 1 };
        let usual_cap = (USUAL_REUSES * size.div_ceil(batch_size).max(USUAL_GROUPS / 2) as u64).max(first);
        let growth = if mode == Recycle::Adaptive { 1.0 } else { options.recycle_growth.unwrap_or(1.1) };
        Self { mode, growth, cap: options.recycle_max.unwrap_or(usual_cap), size }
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

    /// The most samples that `steps` can take.
    pub fn samples_for(&self, mut steps: u64) -> u64 {
        for index in 0.. {
            let [period, _] = self.period(index);
            if steps <= period || self.growth == 1.0 || period == self.cap {
                return index + steps.div_ceil(period);
            }
            steps -= period;
        }
        unreachable!("every period takes at least one step")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAPER: Recycling = Recycling { mode: Recycle::Period(2), growth: 1.1, cap: 1000, size: 4096 };

    #[test]
    fn periods_grow_as_in_the_paper() {
        let periods: Vec<_> = (0..25).map(|index| PAPER.period(index)[0]).collect();
        assert_eq!(periods, [2, 2, 2, 2, 2, 3, 3, 3, 4, 4, 5, 5, 6, 6, 7, 8, 9, 10, 11, 12, 13, 14, 16, 17, 19]);
        assert_eq!([185, 186, 200].map(|steps| PAPER.samples_for(steps)), [25, 26, 26]);
    }

    #[test]
    fn the_cap_holds_for_ever() {
        let capped = Recycling { cap: 4, ..PAPER };
        assert_eq!([7, 8, 100, 1 << 40].map(|index| capped.period(index)[1]), [3, 4, 4, 4]);
        assert_eq!(capped.samples_for(19 + 4_000_000), 8 + 1_000_000);
        assert_eq!(Recycling::off(64).samples_for(77), 77);
    }
}
