//! Between steps: reading losses, validating, writing checkpoints, and deciding when to stop.

use std::time::{Duration, Instant};

use lazygnn_compute::Backend;

use super::Trainer;
use crate::checkpoint::Checkpoint;
use crate::programs::LOSS_HISTORY;
use crate::ranks::Purpose;
use crate::run_folder::{CHECKPOINT, Metric};
use crate::timeline::{Activity, Lane};
use crate::{Ending, Progress, Result};

/// Reading the losses waits for the device, so it is done no more often than a person can read them.
const REVIEW_EVERY: Duration = Duration::from_millis(100);
/// How often the weights are copied in case the loss diverges, until validation has chosen some.
const SNAPSHOT_EVERY: Duration = Duration::from_secs(2);
const CHECKPOINT_EVERY: Duration = Duration::from_secs(60);

pub struct Clocks {
    /// Training time runs from here.
    resumed: Instant,
    snapshot: Instant,
    checkpoint: Instant,
    latest_f1: Option<f64>,
    /// A step and its weights, which are kept once another step has had a finite loss with them.
    candidate: Option<(u64, Vec<f32>)>,
}

impl Clocks {
    pub fn start() -> Self {
        let now = Instant::now();
        Self { resumed: now, snapshot: now, checkpoint: now, latest_f1: None, candidate: None }
    }
}

impl<B: Backend> Trainer<'_, '_, B> {
    /// A resumed run may have nothing left to do.
    pub(super) fn begin(&mut self) -> Result<()> {
        self.ending = self.reason_to_end();
        self.report();
        self.review.resumed = Instant::now();
        Ok(())
    }

    /// The full batch's gradient, if the next step's is to be compared with it. Its time counts as scoring.
    pub(super) fn reference_gradient(&mut self) -> Result<Option<Vec<f32>>> {
        if !self.config.gradient_error_every.is_some_and(|every| (self.state.step + 1).is_multiple_of(every)) {
            return Ok(None);
        }
        self.pause()?;
        let gradient = self.reference.as_mut().map(|reference| reference.gradient(&mut self.run.backend, self.model));
        self.state.eval_seconds += self.review.resumed.elapsed().as_secs_f64();
        self.resume()?;
        gradient.transpose()
    }

    pub(super) fn after_steps(&mut self, reference: Option<Vec<f32>>) -> Result<()> {
        let (step, config) = (self.state.step, self.config);
        let validates = self.validation.is_some() && step.is_multiple_of(config.eval_every);
        let [clock_saves, clock_reviews, snapshots] = self.times_come();
        let saves = config.checkpoint_every.map_or(clock_saves, |every| step.is_multiple_of(every));
        let is_due = self.unreviewed.len() == self.most_unreviewed() || clock_reviews;
        if !(validates || saves || is_due || step == config.steps || reference.is_some()) {
            return Ok(());
        }
        let had_loss = self.unreviewed.last().is_some_and(|step| step.1.is_some());
        self.pause()?;
        if self.ending.is_some() {
            return Ok(());
        }
        if let Some(reference) = reference.filter(|_| had_loss) {
            let gradient =
                self.run.backend.read(self.programs.pooling.map_or(self.model.gradients(), |pooling| pooling.sum))?;
            let squares: f64 = gradient.iter().zip(reference).map(|(got, want)| f64::from(got - want).powi(2)).sum();
            self.run
                .log([Metric::GradientError { step, gradient_mse: squares / self.model.parameter_count() as f64 }])?;
        }
        if validates {
            self.validate()?;
        } else if self.state.best_f1.is_none() && snapshots && !self.share.has_layers() {
            let weights = self.model.weights(&mut self.run.backend)?;
            self.snapshot(weights);
        }
        self.ending = self.ending.or(self.reason_to_end());
        self.report();
        if saves && self.ending.is_none() {
            self.save()?;
        }
        self.resume()
    }

    /// Whether it is time for a checkpoint, a review and a snapshot, on any rank's clock. Ranks that own layers hear
    /// from each other only at a refresh.
    fn times_come(&self) -> [bool; 3] {
        if self.share.has_layers() && !self.state.taken.is_multiple_of(self.programs.refresh_every) {
            return [false; 3];
        }
        let Clocks { checkpoint, resumed, snapshot, .. } = self.review;
        let times = [(checkpoint, CHECKPOINT_EVERY), (resumed, REVIEW_EVERY), (snapshot, SNAPSHOT_EVERY)];
        self.ranks.any(times.map(|(last, every)| last.elapsed() >= every))
    }

    /// Frees the phase's programs, and leaves the back end with the weights that were kept.
    pub(super) fn finish(mut self) -> Result<(Checkpoint, Ending)> {
        // The checkpoint comes first: a longer run would not have stopped here to validate.
        if self.ending != Some(Ending::Diverged) {
            self.save()?;
        }
        let is_validated = self.state.step.is_multiple_of(self.config.eval_every);
        if self.ending == Some(Ending::AllSteps) && self.validation.is_some() && !is_validated {
            self.validate()?;
            self.ending = self.ending.filter(|&ending| ending == Ending::Diverged).or(self.reason_to_end());
        }
        if self.ending != Some(Ending::Diverged) && self.state.best_f1.is_none() {
            self.keep_current()?;
        }
        let backend = &mut self.run.backend;
        self.validation.map_or(Ok(()), |scorer| scorer.unload(backend))?;
        let reference = self.reference.into_iter().flat_map(|reference| reference.programs.into_all());
        self.programs.into_all().chain(reference).flatten().try_for_each(|program| backend.unload(program))?;
        self.model.set_weights(backend, &self.kept)?;
        let end = Checkpoint { state: self.state, weights: Vec::new(), kept: self.kept, carried: Vec::new() };
        Ok((end, self.ending.unwrap_or(Ending::AllSteps)))
    }

    fn reason_to_end(&self) -> Option<Ending> {
        let (state, config) = (&self.state, self.config);
        if self.has_reached_target() {
            Some(Ending::TargetReached)
        } else if state.step >= config.steps {
            Some(Ending::AllSteps)
        } else {
            (config.patience > 0 && state.validations_since_best >= config.patience).then_some(Ending::Patience)
        }
    }

    /// Only the last phase has the whole model.
    fn has_reached_target(&self) -> bool {
        let reached = self.config.target_f1.zip(self.state.best_f1).is_some_and(|(target, best)| best >= target);
        reached && self.state.phase + 1 == self.config.phases()
    }

    fn report(&mut self) {
        let (state, config) = (&self.state, self.config);
        let progress = Progress {
            step: state.earlier_steps + state.step,
            steps: state.earlier_steps + state.step.max(config.steps * (config.phases() - state.phase) as u64),
            seconds: state.train_seconds + state.eval_seconds,
            loss: state.loss,
            val_f1: self.review.latest_f1.or(state.best_f1),
        };
        let is_over =
            self.ending == Some(Ending::Diverged) || (self.ending.is_some() && state.phase + 1 == config.phases());
        if self.ranks.any([(self.run.observer)(progress).is_break()]) == [true] && !is_over {
            self.ending = Some(Ending::Stopped);
        }
    }

    /// Waits for the steps so far, logs their losses, and stops the training clock.
    fn pause(&mut self) -> Result<()> {
        let history = self.run.backend.read(self.programs.losses)?;
        self.marks.resolve(&mut self.run.backend, self.run.timeline, 0)?;
        let loss_at = |place: usize| history[place % LOSS_HISTORY..].iter().step_by(LOSS_HISTORY).sum::<f32>();
        let own_batches = if self.share.has_last_layer() { self.share.batches.len() } else { 0 };
        let own_loss = |place: usize| (place..place + own_batches).map(loss_at).sum();
        let mut losses: Vec<f32> = self.unreviewed.iter().map(|step| step.1.map_or(0.0, own_loss)).collect();
        self.ranks.sum(&mut losses);
        let state = &mut self.state;
        let first = state.step + 1 - self.unreviewed.len() as u64;
        let mut lines = Vec::with_capacity(self.unreviewed.len());
        for (step, ((batch, place), loss)) in (first..).zip(self.unreviewed.drain(..).zip(losses)) {
            let loss = place.map(|_| loss);
            if loss.is_some_and(|loss| !loss.is_finite()) {
                (state.step, self.ending) = (step, Some(Ending::Diverged));
                break;
            }
            if loss.is_some() {
                state.loss = loss;
                if let Some(proven) = self.review.candidate.take() {
                    (state.kept_step, self.kept) = proven;
                }
            }
            lines.push(Metric::Step { step: state.earlier_steps + step, sample: state.earlier_samples + batch, loss });
        }
        self.run.log(lines)?;
        state.train_seconds += std::mem::replace(&mut self.review.resumed, Instant::now()).elapsed().as_secs_f64();
        Ok(())
    }

    fn resume(&mut self) -> Result<()> {
        self.review.resumed = Instant::now();
        self.marks.add(&mut self.run.backend, None)
    }

    fn validate(&mut self) -> Result<()> {
        let start = Instant::now();
        self.share_weights(Purpose::Scoring)?;
        let Some(scorer) = &mut self.validation else { return Ok(()) };
        let logits = self.run.traffic.scoring(|| scorer.logits(&mut self.run.backend))?;
        if !logits.are_finite() {
            self.ending = Some(Ending::Diverged);
            return Ok(());
        }
        let val_f1 = logits.all().f1();
        self.review.latest_f1 = Some(val_f1);
        let best = self.state.best_f1.unwrap_or(f64::NEG_INFINITY);
        self.state.validations_since_best = if val_f1 > best { 0 } else { self.state.validations_since_best + 1 };
        // Of equal scores the later wins: it has had longer to move away from the decision boundary.
        if val_f1 >= best {
            self.keep_current()?;
            self.state.best_f1 = Some(val_f1);
        }
        if self.has_reached_target() {
            self.state.seconds_to_target = Some(self.state.train_seconds);
        }
        let state = &mut self.state;
        let step = state.earlier_steps + state.step;
        self.run.log([Metric::Validation { step, train_seconds: state.train_seconds, val_f1 }])?;
        state.eval_seconds += start.elapsed().as_secs_f64();
        self.run.timeline.record(Lane::Compute, Activity::Validate, state.batch, start..Instant::now());
        Ok(())
    }

    /// The weights now, or `None` if they are no longer finite, which ends the run.
    fn finite_weights(&mut self) -> Result<Option<Vec<f32>>> {
        let weights = self.model.weights(&mut self.run.backend)?;
        if weights.iter().fold(true, |finite, weight| finite & weight.is_finite()) {
            return Ok(Some(weights));
        }
        self.ending = Some(Ending::Diverged);
        Ok(None)
    }

    fn snapshot(&mut self, weights: Vec<f32>) {
        (self.review.candidate, self.review.snapshot) = (Some((self.state.step, weights)), Instant::now());
    }

    fn keep_current(&mut self) -> Result<()> {
        if let Some(weights) = self.finite_weights()? {
            (self.state.kept_step, self.kept, self.review.candidate) = (self.state.step, weights, None);
        }
        Ok(())
    }

    fn save(&mut self) -> Result<()> {
        self.share_weights(Purpose::Scoring)?;
        let Some(weights) = self.finite_weights()? else { return Ok(()) };
        self.ranks.check_same(|| bytemuck::cast_slice::<_, u32>(&weights), "weights any more")?;
        // Ranks that own layers have all the weights only now.
        if self.share.has_layers() && self.state.best_f1.is_none() {
            self.snapshot(weights.clone());
        }
        let carried = self.carried()?;
        if let Some(folder) = &mut self.run.folder {
            (self.state.metrics_bytes, self.state.stage_seconds) = (folder.metrics_bytes()?, self.run.timeline.busy());
            Checkpoint { state: self.state.clone(), weights, kept: self.kept.clone(), carried }
                .write(&folder.path().join(CHECKPOINT))?;
        }
        self.review.checkpoint = Instant::now();
        Ok(())
    }
}
