//! One run, from a data set to its run folder.

use std::time::Instant;

use lazygnn_compute::cpu::Cpu;
use lazygnn_compute::cuda::Cuda;
use lazygnn_compute::{Backend, Slot};
use lazygnn_graph::Dataset;

use crate::data::Data;
use crate::hardware::Hardware;
use crate::options::Device;
use crate::pipeline::{self, Batch};
use crate::plan::{Plan, TrainingPlan};
use crate::run_folder::{FORMAT_VERSION, RunFolder, check_unused, write_atomically};
use crate::scorer::{ScorerPlan, Scoring};
use crate::summary::peak_host_mb;
use crate::timeline::Timeline;
use crate::trainer::{Context, Trainer};
use crate::{Ending, Error, Options, Progress, Result, Summary};

/// Trains on the data that `load` gives, scores the best model and writes a run folder.
///
/// `load` is called once the options have been checked, and its time counts as start-up.
pub fn train<E: From<Error>>(
    options: &Options,
    load: impl FnOnce() -> std::result::Result<Dataset, E>,
    on_progress: &mut dyn FnMut(Progress),
) -> std::result::Result<Summary, E> {
    let began = Instant::now();
    options.check()?;
    check_unused(options)?;
    let hardware = Hardware::choose(options)?;
    let data = Data::new(load()?, options)?;
    let plan = Plan::new(options, &data, &hardware)?;
    let run = Run { options, data: &data, began, on_progress };
    let summary = match hardware.device {
        Device::Cuda(ordinal) => Cuda::new(ordinal, plan.config.arithmetic()).map(|cuda| run.on(cuda, plan)),
        _ => Cpu::new(hardware.threads).map(|cpu| run.on(cpu, plan)),
    };
    Ok(summary.map_err(Error::from)??)
}

struct Run<'a> {
    options: &'a Options,
    data: &'a Data,
    began: Instant,
    on_progress: &'a mut dyn FnMut(Progress),
}

impl Run<'_> {
    fn on<B: Backend>(self, mut backend: B, plan: Plan<'_>) -> Result<Summary> {
        let Self { options, data, began, on_progress } = self;
        let Plan { config, model, operator, chunk_bytes, training, validation } = plan;
        let (slot_words, feature_matrix) = (training.slot_words(), training.feature_matrix());
        let TrainingPlan { recipe, features, programs, mut probe, slots } = training;
        if let Some((matrix, features)) = &features {
            backend.share(matrix.buffer, features)?;
        }
        // Each slot gets its memory now. A fixed batch is no sample, and simply stays in its slot.
        let mut ring = Vec::new();
        for _ in 0..slots {
            let mut slot = backend.new_slot()?;
            probe.words.resize(slot_words, 0);
            slot.fill(&mut probe.words)?;
            slot.send()?;
            slot.copy_time()?;
            ring.push(slot);
        }
        drop(probe.words);
        let validation = validation.map(|plan| plan.load(&mut backend)).transpose()?;
        let (mut folder, timeline) = (RunFolder::create(options, &config)?, Timeline::new(began));
        let (backend, config, model, timeline) = (&mut backend, &config, &model, &timeline);
        let context = Context { backend, config, model, validation, folder: &mut folder, timeline, on_progress };
        let mut trainer = Trainer::new(context, programs)?;
        let startup_seconds = began.elapsed().as_secs_f64();

        if recipe.is_fixed {
            let mut batch = Batch { index: 0, slot: ring.remove(0), contents: probe.contents };
            trainer.recycle(&mut batch, [config.steps; 2], || false)?;
        } else {
            let recycling = config.recycling;
            let new_worker = || {
                let mut maker = recipe.maker(data);
                move |index, slot: &mut B::Slot| {
                    let contents = maker.make(index, recycling.period(index)[1])?;
                    slot.fill(&mut maker.words)?;
                    Ok(contents)
                }
            };
            let samples = 0..recycling.samples_for(config.steps);
            pipeline::run(ring, config.sampler_threads, samples, timeline, new_worker, |feed| {
                while !trainer.has_ended() {
                    let mut batch = feed.next()?;
                    let period = recycling.period(batch.index);
                    trainer.recycle(&mut batch, period, || feed.is_ready())?;
                    feed.give_back(batch.slot);
                }
                Ok(())
            })?;
        }
        let state = trainer.finish()?;
        let ending = state.ending.unwrap_or(Ending::AllSteps);
        folder.write_model(&[model.to_tensors(&state.kept.weights), data.scaling.tensors()].concat())?;

        let scoring_began = Instant::now();
        let mut test = None;
        if config.eval_every > 0 && !data.split.test.is_empty() && ending != Ending::Diverged {
            let scoring = Scoring { model, operator: &operator, features: feature_matrix, chunk_bytes };
            test = Some(ScorerPlan::new(scoring, data, &data.split.test, 0)?.load(backend)?.logits(backend)?.scores());
        }
        let summary = Summary {
            format_version: FORMAT_VERSION,
            steps: state.step,
            fresh_samples: state.samples,
            ending,
            best_step: state.kept.step,
            startup_seconds,
            train_seconds: state.train_seconds,
            eval_seconds: state.eval_seconds + test.as_ref().map_or(0.0, |_| scoring_began.elapsed().as_secs_f64()),
            seconds_to_target: state.seconds_to_target,
            stage_seconds: timeline.busy(),
            final_loss: state.loss,
            val_f1: state.best_f1,
            test_f1: test.as_ref().map(|test| test.f1),
            test_macro_f1: test.as_ref().map(|test| test.macro_f1),
            test_auc: test.as_ref().and_then(|test| test.auc),
            test_classes: test.map(|test| test.classes),
            device: config.device,
            precision: config.precision,
            peak_host_mb: peak_host_mb(),
            peak_device_mb: backend.peak_device_bytes() as f64 / f64::from(1 << 20),
            run_dir: folder.path().to_owned(),
        };
        folder.write_summary(&summary)?;
        if let Some(path) = &options.trace {
            write_atomically(path, |out| timeline.write_chrome_trace(config.sampler_threads, out))?;
        }
        if ending == Ending::Diverged {
            return Err(Error::Diverged {
                step: summary.steps,
                kept_step: summary.best_step,
                run_dir: summary.run_dir,
            });
        }
        Ok(summary)
    }
}
