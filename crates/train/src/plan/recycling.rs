//! `--recycle auto`: recycling as far as the time saved on each step outweighs the steps added.

use super::{Phase, Plan};
use crate::cost::{BatchCost, Machine};
use crate::options::{Recycle, defaults};
use crate::schedule::Recycling;
use crate::{Options, Result};

/// What each further use of a seed and its fixed neighbours is worth, as a share of a fresh one: when the same batch
/// comes again at once, and when the other batches of a larger sample come between.
const WORTH_AT_ONCE: f64 = 0.33;
const WORTH_AFTER_OTHERS: f64 = 0.5;
/// Further uses only overfit the sample.
const MOST_USES: u64 = 4;
/// Recycling has to promise this much, since the model is rough and `off` is safe.
const WORTHWHILE_SPEED_UP: f64 = 1.3;

impl Plan<'_> {
    /// `fresh` is the plan without recycling.
    pub(super) fn choose_recycling(&mut self, options: &Options, fresh: &Phase<'_>) -> Result<Recycling> {
        let (off, hardware, batch_size) = (self.config.recycling, self.hardware, self.config.batch_size);
        let cost_of = |phase: &Phase<'_>| {
            phase.training.cost(Machine::of(hardware)).per_group(phase.training.probe.contents.groups.len())
        };
        // The time to learn as much as one fresh step does, with the number of uses that makes it least.
        let best = |cost: BatchCost, worth: f64| {
            let time = |uses: f64| cost.step_time(uses, hardware) * uses / (1.0 + worth * (uses - 1.0));
            (1..=MOST_USES)
                .map(|uses| (time(uses as f64), uses))
                .fold((f64::MAX, 1), |a, b| if b.0 < a.0 { b } else { a })
        };
        let fresh_cost = cost_of(fresh);
        let time_to_beat = fresh_cost.step_time(1.0, hardware) / WORTHWHILE_SPEED_UP;
        if best(fresh_cost, WORTH_AFTER_OTHERS).0 > time_to_beat {
            return Ok(off);
        }

        // In a larger sample, a layer-wise or subgraph sampler finds more neighbours for each seed. Only a probe shows
        // how much longer that makes a step.
        let population = defaults::population(self.config.sampler, self.data);
        let mut larger = Recycling::asked(Recycle::Period(1), options, &self.config, population);
        let larger_cost = loop {
            self.config.recycling = larger;
            let phase = self.phase(fresh.number)?;
            if options.recycle_size.is_some() || larger.size == batch_size || hardware.has_room(self.peak_needs(&phase))
            {
                break cost_of(&phase);
            }
            larger.size = (larger.size.div_ceil(batch_size) * 3 / 4).max(1) * batch_size;
        };
        let worth = if larger.size > batch_size { WORTH_AFTER_OTHERS } else { WORTH_AT_ONCE };
        let mut choice = (best(larger_cost, worth), larger.size);
        if options.recycle_size.is_none() && best(fresh_cost, WORTH_AT_ONCE).0 < choice.0.0 {
            choice = (best(fresh_cost, WORTH_AT_ONCE), batch_size);
        }
        let ((time, uses), size) = choice;
        if time > time_to_beat {
            return Ok(off);
        }
        let cap = options.recycle_max.unwrap_or(uses * size.div_ceil(batch_size) as u64);
        // Early steps move the weights furthest, so they start at half the period.
        Ok(Recycling { mode: Recycle::Period((cap / 2).clamp(1, u32::MAX.into()) as u32), cap, size, ..larger })
    }
}
