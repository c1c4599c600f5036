//! One run, from a data set to its run folder.

use std::sync::Arc;
use std::time::Instant;

use lazygnn_compute::Backend;
use lazygnn_files::write_atomically;

use crate::checkpoint::{Checkpoint, fingerprint};
use crate::hardware::{Hardware, OnBackend};
use crate::options::{Config, Source};
use crate::plan::{Phase, Plan};
use crate::random::Stream;
use crate::report::write_report;
use crate::run_folder::{CHECKPOINT, FORMAT_VERSION, MODEL, RunFolder, check_unused};
use crate::summary::peak_host_mb;
use crate::timeline::Timeline;
use crate::traffic::{Traffic, in_mb};
use crate::trainer::{Context, train_phase};
use crate::{Ending, Error, Observer, Options, Prepared, Ranks, Result, Scores, Summary, TrainedModel};

/// Trains on the data that `load` gives, scores the best model and writes a run folder.
///
/// `load` gets the options once they have been checked and completed from a resumed run's. Its time counts as start-up.
/// If the process has joined other [`Ranks`], all must call this alike, and only the first writes.
pub fn train<E: From<Error>>(
    options: &Options,
    load: impl FnOnce(&Options) -> std::result::Result<Arc<Prepared>, E>,
    observer: Observer<'_>,
) -> std::result::Result<Summary, E> {
    let began = Instant::now();
    let options = &options.clone().with_resumed()?;
    options.check()?;
    if Ranks::get().is_first() {
        check_unused(options)?;
    }
    let _limit = options.hardware.limit_memory();
    let hardware = Hardware::choose(&options.hardware)?;
    let data = load(options)?;
    hardware.ranks.check_same(|| fingerprint(&data.0), "data")?;
    let (plan, last_phase) = Plan::new(options, &data.0, &hardware)?;
    Ok(hardware.run(Run { options, plan, last_phase, began, observer })?)
}

struct Run<'a> {
    options: &'a Options,
    plan: Plan<'a>,
    last_phase: Phase<'a>,
    began: Instant,
    observer: Observer<'a>,
}

impl OnBackend for Run<'_> {
    type Output = Summary;

    fn on<B: Backend>(self, mut backend: B) -> Result<Summary> {
        let Self { options, plan, last_phase, began, observer } = self;
        let (config, data, ranks) = (&plan.config, plan.data, plan.hardware.ranks);
        plan.scoring.share_features(&mut backend)?;
        let mut folder = ranks.is_first().then(|| RunFolder::open(options)).transpose()?;
        let mut position = Checkpoint::start(plan.model.initial_weights(Stream::Weights.key(config.seed)), data);
        if let Some(checkpoint) = options.resume.as_ref().map(|run| run.join(CHECKPOINT)).filter(|path| path.exists()) {
            position = Checkpoint::read(&checkpoint, &position)?;
            tracing::info!("Resuming after step {}", position.state.earlier_steps + position.state.step);
        }
        ranks.check_same(|| (position.state.phase, position.state.step), "checkpoint; all must see the run folder")?;
        ranks.check_same(|| format!("{:?}", Config { source: Source::default(), ..config.clone() }), "options")?;
        folder.as_mut().map_or(Ok(()), |folder| folder.begin(config, position.state.metrics_bytes))?;
        let (timeline, traffic) = (&Timeline::new(began, position.state.stage_seconds), &Traffic::start());
        let [sample_work, step_work] = last_phase.training.work;
        let [working_mb, planned_host_mb] =
            [last_phase.training.working_bytes(), plan.peak_needs(&last_phase).host].map(|bytes| in_mb(bytes as u64));

        let mut run = Context { backend, folder, timeline, traffic, observer, ready: None };
        let mut last_phase = Some(last_phase);
        let (Checkpoint { state, kept, .. }, ending) = loop {
            let planned = last_phase.take_if(|last| last.number <= position.state.phase);
            let phase = planned.map_or_else(|| plan.phase(position.state.phase), Ok)?;
            let (end, ending) = train_phase(&mut run, &plan, phase, position)?;
            if last_phase.is_none() || matches!(ending, Ending::Stopped | Ending::Diverged) {
                break (end, ending);
            }
            position = end.next_phase();
        };
        let Context { mut backend, folder, ready, .. } = run;
        if let Some(folder) = folder.as_ref().filter(|_| last_phase.is_none()) {
            TrainedModel::new(config, data, plan.model.to_tensors(&kept)).save(&folder.path().join(MODEL))?;
        }

        let scoring_began = Instant::now();
        let test = if matches!(ending, Ending::Stopped | Ending::Diverged) {
            None
        } else {
            traffic.scoring(|| test(&plan, &mut backend))?
        };
        let work = step_work + sample_work.times((state.batch + 1) as f64 / state.step.max(1) as f64);
        let summary = Summary {
            format_version: FORMAT_VERSION,
            steps: state.earlier_steps + state.step,
            fresh_samples: (state.earlier_samples + state.batch + u64::from(state.step > 0)) * config.accumulate as u64,
            ending,
            best_step: state.earlier_steps + state.kept_step,
            startup_seconds: ready.map_or(0.0, |ready| (ready - began).as_secs_f64()),
            train_seconds: state.train_seconds,
            eval_seconds: state.eval_seconds + test.as_ref().map_or(0.0, |_| scoring_began.elapsed().as_secs_f64()),
            seconds_to_target: state.seconds_to_target,
            stage_seconds: timeline.busy(),
            step_flops: work.flops,
            step_bytes: work.bytes,
            final_loss: state.loss,
            val_f1: state.best_f1,
            test_f1: test.as_ref().map(|test| test.f1),
            test_macro_f1: test.as_ref().map(|test| test.macro_f1),
            test_auc: test.as_ref().and_then(|test| test.auc),
            test_classes: test.map(|test| test.classes),
            device: config.device,
            precision: config.precision,
            working_mb,
            planned_host_mb,
            peak_host_mb: peak_host_mb(),
            peak_device_mb: in_mb(backend.peak_device_bytes() as u64),
            traffic: traffic.summary(),
            run_dir: folder.as_ref().map(|folder| folder.path().to_owned()).unwrap_or_default(),
        };
        folder.map_or(Ok(()), |folder| write_results(&folder, options, &plan, &summary, timeline))?;
        // A rank that ends with an error ends them all.
        ranks.wait_for_all();
        if ending == Ending::Diverged {
            let kept_step = last_phase.is_none().then_some(summary.best_step);
            return Err(Error::Diverged { step: summary.steps, kept_step, run_dir: summary.run_dir });
        }
        Ok(summary)
    }
}

fn write_results(
    folder: &RunFolder,
    options: &Options,
    plan: &Plan<'_>,
    summary: &Summary,
    timeline: &Timeline,
) -> Result<()> {
    folder.write_summary(summary)?;
    write_report(folder, &plan.config, summary, plan.data.class_names(), timeline)?;
    let Some(path) = &options.trace else { return Ok(()) };
    write_atomically(path, |out| timeline.with_trace(|all| all.write_chrome_trace(plan.config.sampler_threads, out)))
        .map_err(Error::writing(path))
}

fn test(plan: &Plan<'_>, backend: &mut impl Backend) -> Result<Option<Scores>> {
    let nodes = &plan.data.split.test;
    if plan.config.eval_every == 0 || nodes.is_empty() {
        return Ok(None);
    }
    Ok(Some(plan.scoring.plan_alone(&plan.model, nodes)?.0.load(backend)?.logits(backend)?.all().scores()))
}
