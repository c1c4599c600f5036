//! The compute stage: it takes steps on each sample, validates, and decides when to stop.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use lazygnn_compute::model::Model;
use lazygnn_compute::{Backend, Frame, Matrix, ProgramId};
use lazygnn_sampler::Layout;

use crate::batches::Contents;
use crate::options::{Config, Recycle};
use crate::pipeline::Batch;
use crate::programs::{LOSS_HISTORY, Programs};
use crate::random::Stream;
use crate::run_folder::{Metric, RunFolder};
use crate::scorer::Scorer;
use crate::timeline::{Activity, Lane, Timeline};
use crate::{Ending, Progress, Result};

/// Reading the losses waits for the device, so it is done no more often than a person can read them.
const REPORT_EVERY: Duration = Duration::from_millis(100);
/// How often the weights are copied in case the loss diverges, until validation has chosen some.
const SNAPSHOT_EVERY: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Snapshot {
    pub step: u64,
    pub weights: Vec<f32>,
}

/// How far a run has come.
pub struct State {
    pub step: u64,
    /// Steps that had training nodes. The others leave the optimiser alone.
    pub updates: u64,
    pub samples: u64,
    pub loss: Option<f32>,
    /// The weights with the best validation score or, before there is one, the latest known to give a finite loss.
    pub kept: Snapshot,
    pub best_f1: Option<f64>,
    pub validations_since_best: u64,
    pub train_seconds: f64,
    pub eval_seconds: f64,
    pub seconds_to_target: Option<f64>,
    pub ending: Option<Ending>,
}

pub struct Context<'a, B: Backend> {
    pub backend: &'a mut B,
    pub config: &'a Config,
    pub model: &'a Model,
    pub validation: Option<Scorer<'a, B>>,
    pub folder: &'a mut RunFolder,
    pub timeline: &'a Timeline,
    pub on_progress: &'a mut dyn FnMut(Progress),
}

pub struct Trainer<'a, B: Backend> {
    run: Context<'a, B>,
    aggregate: Option<ProgramId>,
    step: ProgramId,
    losses: Matrix,
    state: State,
    latest_f1: Option<f64>,
    /// Each step since the last report: its sample, and its place in the loss history if it had a loss.
    unreported: Vec<(u64, Option<usize>)>,
    /// Weights that become `kept` once a step has had a finite loss with them.
    candidate: Option<Snapshot>,
    /// Queued work whose time is not yet known. Each mark ends what it names, and starts the next.
    marks: VecDeque<(B::Mark, Option<(Activity, u64)>)>,
    last_mark: Instant,
    clock: Instant,
    last_report: Instant,
    last_snapshot: Instant,
}

impl<'a, B: Backend> Trainer<'a, B> {
    pub fn new(run: Context<'a, B>, programs: Programs) -> Result<Self> {
        let Programs { aggregate, step, losses, capacity } = programs;
        let weights = run.model.initial_weights(Stream::Weights.key(run.config.seed));
        run.model.set_weights(run.backend, &weights)?;
        let aggregate = (!aggregate.is_empty()).then(|| run.backend.load(aggregate, &capacity)).transpose()?;
        let step = run.backend.load(step, &capacity)?;
        let state = State {
            step: 0,
            updates: 0,
            samples: 0,
            loss: None,
            kept: Snapshot { step: 0, weights },
            best_f1: None,
            validations_since_best: 0,
            train_seconds: 0.0,
            eval_seconds: 0.0,
            seconds_to_target: None,
            ending: None,
        };
        let now = Instant::now();
        Ok(Self {
            run,
            aggregate,
            step,
            losses,
            state,
            latest_f1: None,
            unreported: Vec::with_capacity(LOSS_HISTORY),
            candidate: None,
            marks: VecDeque::with_capacity(3 * LOSS_HISTORY),
            last_mark: now,
            clock: now,
            last_report: now,
            last_snapshot: now,
        })
    }

    pub fn has_ended(&self) -> bool {
        self.state.ending.is_some()
    }

    /// Takes `period[0]` steps on `batch`, and then more up to `period[1]` for as long as the next is not ready.
    pub fn recycle(
        &mut self,
        batch: &mut Batch<B::Slot, Contents>,
        period: [u64; 2],
        next_is_ready: impl Fn() -> bool,
    ) -> Result<()> {
        let Batch { index, ref mut slot, contents: Contents { ref groups, outer_key, .. } } = *batch;
        self.state.samples += 1;
        self.mark(None)?;
        if let Some(aggregate) = self.aggregate {
            self.run.backend.run(aggregate, slot, Frame { spans: &groups[0].0, key: outer_key, step: 0 })?;
            self.mark(Some((Activity::Aggregate, index)))?;
        }
        for (taken, table) in (0..period[1]).zip(groups.iter().cycle()) {
            if self.run.config.recycling.mode == Recycle::Adaptive && taken >= period[0] {
                // The queue runs far ahead of a GPU. Whether the next sample is late shows only when it runs dry.
                self.resolve_marks(1)?;
                if next_is_ready() {
                    break;
                }
            }
            let has_seeds = table.len_of(Layout::LOSS_WEIGHTS) > 0;
            self.unreported.push((index, has_seeds.then_some(self.state.updates as usize % LOSS_HISTORY)));
            if has_seeds {
                let key = Stream::Dropout.key(self.run.config.seed).with(self.state.step);
                self.run.backend.run(self.step, slot, Frame { spans: &table.0, key, step: self.state.updates })?;
                self.mark(Some((if taken == 0 { Activity::Step } else { Activity::Recycled }, index)))?;
                self.state.updates += 1;
            }
            self.state.step += 1;
            self.after_step(index)?;
            if self.has_ended() {
                break;
            }
        }
        Ok(())
    }

    /// Frees the training programs, and leaves the back end with the weights that were kept.
    pub fn finish(self) -> Result<State> {
        let Context { backend, model, validation, .. } = self.run;
        validation.map_or(Ok(()), |scorer| scorer.unload(backend))?;
        self.aggregate.into_iter().chain([self.step]).try_for_each(|program| backend.unload(program))?;
        model.set_weights(backend, &self.state.kept.weights)?;
        Ok(self.state)
    }

    fn after_step(&mut self, sample: u64) -> Result<()> {
        let (step, config) = (self.state.step, self.run.config);
        let is_last = step == config.steps;
        let validates = self.run.validation.is_some() && (is_last || step.is_multiple_of(config.eval_every));
        if !(validates
            || is_last
            || self.unreported.len() == LOSS_HISTORY
            || self.last_report.elapsed() >= REPORT_EVERY)
        {
            return Ok(());
        }
        self.read_losses()?;
        self.state.train_seconds += self.clock.elapsed().as_secs_f64();
        self.clock = Instant::now();
        if validates && !self.has_ended() {
            self.validate(sample)?;
            self.clock = Instant::now();
        } else if self.state.best_f1.is_none()
            && !self.has_ended()
            && (is_last || self.last_snapshot.elapsed() >= SNAPSHOT_EVERY)
        {
            let snapshot = self.snapshot()?;
            self.last_snapshot = Instant::now();
            if !snapshot.weights.iter().all(|weight| weight.is_finite()) {
                self.state.ending = Some(Ending::Diverged);
            } else if is_last {
                self.state.kept = snapshot;
            } else {
                self.candidate = Some(snapshot);
            }
        }
        if is_last {
            self.state.ending.get_or_insert(Ending::AllSteps);
        }
        let seconds = self.state.train_seconds + self.state.eval_seconds;
        (self.run.on_progress)(Progress {
            step,
            steps: config.steps,
            seconds,
            loss: self.state.loss,
            val_f1: self.latest_f1,
        });
        self.last_report = Instant::now();
        self.mark(None)
    }

    fn read_losses(&mut self) -> Result<()> {
        let history = self.run.backend.read(self.losses)?;
        self.resolve_marks(0)?;
        let first = self.state.step + 1 - self.unreported.len() as u64;
        let mut lines = Vec::with_capacity(self.unreported.len());
        for (step, (sample, place)) in (first..).zip(self.unreported.drain(..)) {
            let loss = place.map(|place| history[place]);
            if loss.is_some_and(|loss| !loss.is_finite()) {
                (self.state.step, self.state.ending) = (step, Some(Ending::Diverged));
                break;
            }
            if loss.is_some() {
                self.state.loss = loss;
                if let Some(proven) = self.candidate.take() {
                    self.state.kept = proven;
                }
            }
            lines.push(Metric::Step { step, sample, loss });
        }
        self.run.folder.log(lines)
    }

    fn validate(&mut self, sample: u64) -> Result<()> {
        let (start, config) = (Instant::now(), self.run.config);
        let Some(scorer) = &mut self.run.validation else { return Ok(()) };
        let logits = scorer.logits(self.run.backend)?;
        if !logits.are_finite() {
            self.state.ending = Some(Ending::Diverged);
            return Ok(());
        }
        let val_f1 = logits.f1();
        self.latest_f1 = Some(val_f1);
        self.state.validations_since_best += 1;
        if self.state.best_f1.is_none_or(|best| val_f1 > best) {
            self.state.validations_since_best = 0;
        }
        // Of equal scores the later wins: it has had longer to move away from the decision boundary.
        if self.state.best_f1.is_none_or(|best| val_f1 >= best) {
            (self.state.kept, self.state.best_f1, self.candidate) = (self.snapshot()?, Some(val_f1), None);
        }
        let state = &mut self.state;
        if config.target_f1.is_some_and(|target| val_f1 >= target) {
            (state.ending, state.seconds_to_target) = (Some(Ending::TargetReached), Some(state.train_seconds));
        } else if config.patience > 0 && state.validations_since_best >= config.patience {
            state.ending = Some(Ending::Patience);
        }
        self.run.folder.log([Metric::Validation { step: state.step, train_seconds: state.train_seconds, val_f1 }])?;
        state.eval_seconds += start.elapsed().as_secs_f64();
        self.run.timeline.record(Lane::Compute, Activity::Validate, sample, start..Instant::now());
        Ok(())
    }

    fn snapshot(&mut self) -> Result<Snapshot> {
        Ok(Snapshot { step: self.state.step, weights: self.run.model.weights(self.run.backend)? })
    }

    fn mark(&mut self, ends: Option<(Activity, u64)>) -> Result<()> {
        self.marks.push_back((self.run.backend.mark()?, ends));
        Ok(())
    }

    /// Waits for all but the last `left` marks, and puts their work on the timeline.
    fn resolve_marks(&mut self, left: usize) -> Result<()> {
        for (mark, ends) in self.marks.drain(..self.marks.len().saturating_sub(left)) {
            let time = self.run.backend.wait(mark)?;
            if let Some((activity, batch)) = ends {
                self.run.timeline.record(Lane::Compute, activity, batch, self.last_mark..time);
            }
            self.last_mark = time;
        }
        Ok(())
    }
}
