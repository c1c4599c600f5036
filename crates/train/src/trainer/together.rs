//! What ranks do together in training: sum the gradients of their batches, or pass on the weights of their layers.

use std::ops::Range;

use lazygnn_compute::{Backend, Frame, Matrix, ProgramId};

use super::{Batches, Trainer};
use crate::Result;
use crate::programs::{LOSS_HISTORY, Pooling};
use crate::ranks::Purpose;
use crate::timeline::Activity;

impl<B: Backend> Trainer<'_, '_, B> {
    /// One step on the mean gradient of every rank's batches.
    pub(super) fn take_pooled_step(
        &mut self,
        pooling: Pooling<Option<ProgramId>>,
        batch: &mut Batches<B>,
        stores_are_fresh: bool,
    ) -> Result<()> {
        let Pooling { start, add, sum, update } = pooling;
        let (own, step, updates) = (self.share.batches.clone(), self.state.step, self.state.updates);
        let activity = if self.state.taken == 0 { Activity::Step } else { Activity::Recycled };
        for (place, number) in own.clone().enumerate() {
            // Batches take turns in the same memory, so with several each is aggregated again.
            if own.len() > 1 {
                self.run_on_whole(self.programs.aggregate, batch, place)?;
            }
            if own.len() > 1 || !stores_are_fresh {
                self.run_on_whole(self.programs.turns[0].setup, batch, place)?;
            }
            let groups = &batch.contents[place].groups;
            let frame = Frame {
                spans: &groups[(self.state.taken % groups.len() as u64) as usize].0,
                key: self.dropout_key().with(step * self.config.accumulate as u64 + number as u64),
                step: updates * own.len() as u64 + place as u64,
            };
            self.run_timed(self.programs.turns[0].step, &mut batch.slot, frame, activity)?;
            self.run_timed(if place == 0 { start } else { add }, &mut batch.slot, frame, activity)?;
        }
        self.ranks.sum_on(&mut self.run.backend, sum)?;
        let frame = Frame { spans: &batch.contents[0].groups[0].0, key: self.dropout_key(), step: updates };
        self.run_timed(update, &mut batch.slot, frame, activity)?;
        self.unreviewed.push((batch.index, Some(updates as usize * own.len() % LOSS_HISTORY)));
        (self.state.step, self.state.taken, self.state.updates) = (step + 1, self.state.taken + 1, updates + 1);
        Ok(())
    }

    /// If the ranks own layers, gives each the others' weights. Training needs only those that have a rank above them.
    pub(super) fn share_weights(&mut self, purpose: Purpose) -> Result<()> {
        if self.share.has_layers() {
            let senders = 0..self.ranks.count - usize::from(purpose == Purpose::Training);
            let weights = self.with_parts_of(senders, self.model.weight_copies()[0], purpose)?;
            self.model.set_weights(&mut self.run.backend, &weights)?;
        }
        Ok(())
    }

    /// What a checkpoint holds beside the weights. It is whole on the first rank.
    pub(super) fn carried(&mut self) -> Result<Vec<Vec<f32>>> {
        let senders = if self.share.has_layers() { 1..self.ranks.count } else { 0..0 };
        let all = self.programs.carried.clone();
        all.into_iter().map(|matrix| self.with_parts_of(senders.clone(), matrix, Purpose::Scoring)).collect()
    }

    /// The values of `matrix`. If there are `senders` it is laid out as the weights are, and their layers' parts come
    /// from them.
    fn with_parts_of(&mut self, senders: Range<usize>, matrix: Matrix, purpose: Purpose) -> Result<Vec<f32>> {
        let mut values = self.run.backend.read(matrix)?;
        for rank in senders {
            self.ranks.broadcast(&mut values[self.model.parameters_of(self.share.layers_of(rank))], rank, purpose);
        }
        Ok(values)
    }
}
