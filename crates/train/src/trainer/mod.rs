//! The compute stage: it takes steps on each batch. What happens between steps is in [`review`].

mod marks;
mod reference;
mod review;
mod together;

use std::time::Instant;

use lazygnn_compute::model::Model;
use lazygnn_compute::{Backend, Frame, ProgramId, Slot};
use lazygnn_sampler::{Layout, Table};

use self::marks::Marks;
use self::reference::Reference;
use crate::batches::Contents;
use crate::checkpoint::{Checkpoint, State};
use crate::data::FeatureRows;
use crate::options::Config;
use crate::pipeline::{self, Batch};
use crate::plan::{Phase, Plan, Share, Training};
use crate::programs::{LOSS_HISTORY, Programs};
use crate::random::Stream;
use crate::ranks::Purpose;
use crate::run_folder::{CHECKPOINT, Metric, RunFolder};
use crate::scorer::Scorer;
use crate::timeline::{Activity, Timeline};
use crate::traffic::Traffic;
use crate::{Ending, Error, Observer, Ranks, Result};
use lazygnn_graph::Key;

/// What outlasts a phase.
pub struct Context<'a, B> {
    pub backend: B,
    /// Only the first rank has it.
    pub folder: Option<RunFolder>,
    pub traffic: &'a Traffic,
    pub timeline: &'a Timeline,
    pub observer: Observer<'a>,
    /// When the first step could start.
    pub ready: Option<Instant>,
}

impl<B> Context<'_, B> {
    fn log(&mut self, lines: impl IntoIterator<Item = Metric>) -> Result<()> {
        self.folder.as_mut().map_or(Ok(()), |folder| folder.log(lines))
    }
}

/// A slot with this rank's batches for one step, and for those that recycle them.
type Batches<B> = Batch<<B as Backend>::Slot, Vec<Contents>>;

struct Trainer<'a, 'b, B: Backend> {
    run: &'a mut Context<'b, B>,
    config: &'a Config,
    model: &'a Model,
    ranks: &'a Ranks,
    share: &'a Share,
    /// `None` stands for a program with nothing to do.
    programs: Programs<Option<ProgramId>>,
    validation: Option<Scorer<'a, B>>,
    reference: Option<Reference<B>>,
    state: State,
    kept: Vec<f32>,
    ending: Option<Ending>,
    review: review::Clocks,
    marks: Marks<B>,
    /// Each step since the last review: its batch, and its place in the loss history if it had a loss.
    unreviewed: Vec<(u64, Option<usize>)>,
}

/// Trains from `start` to the end of `phase`. The back end is left with the weights that were kept.
pub fn train_phase<B: Backend>(
    run: &mut Context<'_, B>,
    plan: &Plan<'_>,
    phase: Phase<'_>,
    start: Checkpoint,
) -> Result<(Checkpoint, Ending)> {
    let (Phase { model, mut training, reference, validation, .. }, config) = (phase, &plan.config);
    let (backend, timeline, traffic) = (&mut run.backend, run.timeline, run.traffic);
    model.set_weights(backend, &start.weights)?;
    let (programs, mut ring) = load(backend, &mut training)?;
    if let (Some(hot), FeatureRows::Dense(features)) = (&training.recipe.hot, &plan.data.features) {
        hot.upload(backend, features)?;
    }
    for (index, matrix) in programs.carried.iter().enumerate() {
        let zeros = || vec![0.0; matrix.end(&[])];
        let values =
            if start.carried.is_empty() { &zeros() } else { start.carried.get(index).map_or(&[][..], Vec::as_slice) };
        if values.len() != matrix.end(&[]) {
            return Err(Error::reading(CHECKPOINT.as_ref())("does not hold the state that this method needs"));
        }
        backend.write(matrix.buffer, values)?;
    }
    let mut trainer = Trainer {
        config,
        model: &model,
        ranks: plan.hardware.ranks,
        share: &plan.share,
        programs,
        validation: validation.map(|plan| plan.load(backend)).transpose()?,
        reference: reference.map(|training| Reference::load(backend, training)).transpose()?,
        state: start.state,
        kept: start.kept,
        ending: None,
        review: review::Clocks::start(),
        marks: Marks::new(),
        unreviewed: Vec::with_capacity(LOSS_HISTORY),
        run,
    };
    trainer.run.ready.get_or_insert_with(Instant::now);
    trainer.begin()?;

    let samplers = training.samplers(config.sampler_threads);
    let Training { recipe, probe, .. } = training;
    let schedule = recipe.schedule;
    if schedule.is_fixed {
        trainer.recycle(
            &mut Batch { index: 0, slot: ring.remove(0), contents: vec![probe.contents] },
            schedule.steps_on(0),
            || false,
        )?;
    } else if trainer.ending.is_none() {
        let new_worker = || {
            let mut maker = recipe.maker(plan.data);
            move |index, slot: &mut B::Slot| {
                let contents = maker.make(index)?;
                traffic.add_batch(size_of_val(&maker.words[..]));
                slot.fill(&mut maker.words)?;
                Ok(contents)
            }
        };
        let batches = trainer.state.batch..schedule.batches_for(config.steps);
        pipeline::run(ring, samplers, batches, timeline, new_worker, |feed| {
            while trainer.ending.is_none() {
                let mut batch = feed.next()?;
                let steps = schedule.steps_on(batch.index);
                trainer.recycle(&mut batch, steps, || feed.is_ready())?;
                feed.give_back(batch.slot);
            }
            Ok(())
        })?;
    }
    trainer.finish()
}

/// A method's programs on a back end, and its ring of slots.
type Loaded<B> = (Programs<Option<ProgramId>>, Vec<<B as Backend>::Slot>);

/// Gives the programs and the slots their memory. A fixed batch is no sample, and simply stays in its slot.
fn load<B: Backend>(backend: &mut B, training: &mut Training) -> Result<Loaded<B>> {
    let (slot_words, mut words) = (training.slot_words(), std::mem::take(&mut training.probe.words));
    let mut ring = Vec::new();
    for _ in 0..training.slots {
        let mut slot = backend.new_slot()?;
        words.resize(slot_words, 0);
        slot.fill(&mut words)?;
        slot.send()?;
        slot.copy_time()?;
        ring.push(slot);
    }
    let load = |ops: &[_], capacity: &[_]| (!ops.is_empty()).then(|| backend.load(ops.to_vec(), capacity)).transpose();
    Ok((training.programs.map(&training.capacity, load)?, ring))
}

fn has_seeds(table: &Table) -> bool {
    table.len_of(Layout::LOSS_WEIGHTS) > 0
}

impl<B: Backend> Trainer<'_, '_, B> {
    /// Takes `steps[0]` steps on `batch`, and then more up to `steps[1]` for as long as the next is not ready.
    fn recycle(&mut self, batch: &mut Batches<B>, steps: [u64; 2], next_is_ready: impl Fn() -> bool) -> Result<()> {
        if batch.index != self.state.batch {
            (self.state.batch, self.state.taken) = (batch.index, 0);
        }
        self.marks.add(&mut self.run.backend, None)?;
        let (mut aggregated, mut stores_are_fresh) = (false, false);
        while self.ending.is_none() && self.state.taken < steps[1] {
            if self.state.taken >= steps[0] && self.state.taken.is_multiple_of(steps[0]) {
                // The queue runs far ahead of a GPU. Whether the next batch is late shows only when it runs dry.
                self.marks.resolve(&mut self.run.backend, self.run.timeline, 1)?;
                if self.ranks.all(next_is_ready()) {
                    break;
                }
            }
            if !std::mem::replace(&mut aggregated, true) && batch.contents.len() == 1 {
                self.run_on_whole(self.programs.aggregate, batch, 0)?;
            }
            if self.state.taken.is_multiple_of(self.programs.refresh_every) {
                if self.state.step > 0 {
                    self.share_weights(Purpose::Training)?;
                }
                self.run_on_whole(self.programs.freeze, batch, 0)?;
                stores_are_fresh = false;
            }
            let reference = self.reference_gradient()?;
            match self.programs.pooling {
                Some(pooling) => self.take_pooled_step(pooling, batch, stores_are_fresh)?,
                None => self.take_steps(batch, self.steps_in_a_row(steps[1]), stores_are_fresh)?,
            }
            stores_are_fresh = self.programs.turns.len() == 1;
            self.after_steps(reference)?;
        }
        Ok(())
    }

    /// Layers that take turns go on for as long as nothing needs all of them.
    fn steps_in_a_row(&self, steps_on_batch: u64) -> u64 {
        let State { step, taken, .. } = self.state;
        let until = |done: u64, every: u64| every - done % every;
        let limits = [
            if self.programs.turns.len() == 1 { 1 } else { until(taken, self.programs.refresh_every) },
            steps_on_batch - taken,
            self.config.steps - step,
            (self.most_unreviewed() - self.unreviewed.len()) as u64,
            self.validation.as_ref().map_or(u64::MAX, |_| until(step, self.config.eval_every)),
            self.config.checkpoint_every.map_or(u64::MAX, |every| until(step, every)),
        ];
        limits.into_iter().fold(u64::MAX, u64::min)
    }

    /// Each of a step's batches takes a place in the loss history.
    fn most_unreviewed(&self) -> usize {
        LOSS_HISTORY / self.share.batches.len()
    }

    fn dropout_key(&self) -> Key {
        Stream::Dropout.key(self.config.seed).with(self.state.phase as u64)
    }

    fn take_steps(&mut self, batch: &mut Batches<B>, count: u64, stores_are_fresh: bool) -> Result<()> {
        let State { step, taken, updates, .. } = self.state;
        let dropout = self.dropout_key();
        let group_count = batch.contents[0].groups.len() as u64;
        let groups = (taken..taken + count).map(move |taken| (taken % group_count) as usize);
        for turn in 0..self.programs.turns.len() {
            if !stores_are_fresh {
                self.run_on_whole(self.programs.turns[turn].setup, batch, 0)?;
            }
            let with_seeds =
                (0..).zip(groups.clone()).filter(|&(_, group)| has_seeds(&batch.contents[0].groups[group]));
            for (update, (offset, group)) in (updates..).zip(with_seeds) {
                let frame =
                    Frame { spans: &batch.contents[0].groups[group].0, key: dropout.with(step + offset), step: update };
                let activity = if taken + offset == 0 { Activity::Step } else { Activity::Recycled };
                self.run_timed(self.programs.turns[turn].step, &mut batch.slot, frame, activity)?;
            }
        }
        for group in groups {
            let had_loss = has_seeds(&batch.contents[0].groups[group]);
            self.unreviewed.push((batch.index, had_loss.then_some(self.state.updates as usize % LOSS_HISTORY)));
            self.state.updates += u64::from(had_loss);
        }
        (self.state.step, self.state.taken) = (step + count, taken + count);
        Ok(())
    }

    fn run_on_whole(&mut self, program: Option<ProgramId>, batch: &mut Batches<B>, place: usize) -> Result<()> {
        self.run_timed(program, &mut batch.slot, whole_frame(&batch.contents[place]), Activity::Aggregate)
    }

    fn run_timed(
        &mut self,
        program: Option<ProgramId>,
        slot: &mut B::Slot,
        frame: Frame<'_>,
        activity: Activity,
    ) -> Result<()> {
        let Some(program) = program else { return Ok(()) };
        self.run.backend.run(program, slot, frame)?;
        self.marks.add(&mut self.run.backend, Some((activity, self.state.batch)))
    }
}

fn whole_frame(contents: &Contents) -> Frame<'_> {
    Frame { spans: &contents.whole.0, key: contents.outer_key, step: 0 }
}
