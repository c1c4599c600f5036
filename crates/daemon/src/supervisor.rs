//! Runs one device's jobs in its worker process, and replaces that process when it fails.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use lazygnn_files::write_atomically;
use lazygnn_train::options::Device;
use lazygnn_train::{Ending, METRICS, Summary};

use crate::error::{Error, Result};
use crate::job::{Job, JobState};
use crate::lock;
use crate::queue::{Queue, Running, TRACE, VIEW};
use crate::store::Outcome;
use crate::telemetry::{JobTelemetry, Telemetry};
use crate::worker::{Message, Order, Update, Worker};

/// A job that is still loading has nothing to save. This long after it was told to stop, its worker is ended.
const LOADING_GRACE: Duration = Duration::from_secs(2);
/// How long to wait when the database cannot be written, as on a full disk.
const RETRY_AFTER: Duration = Duration::from_secs(2);

pub fn supervise(queue: &Queue, telemetry: &Telemetry, device: Device) {
    let mut supervisor = Supervisor { queue, device, worker: Worker::new(queue, telemetry, device.to_string()) };
    while let Some((job, running)) = persist(queue, || queue.next_job(device)).flatten() {
        let _span = tracing::info_span!("job", id = job.id, %device).entered();
        tracing::info!("Started");
        let mut report = telemetry.job(&job, device);
        let mut outcome = outcome(supervisor.train(&job, &running, &mut report), &running);
        if let Err(error) = supervisor.save_timeline(&job, &running) {
            tracing::error!("Cannot save the trace: {error}");
        }
        let Some(state) = persist(queue, || queue.release(job.id, &running, &mut outcome)) else { return };
        tracing::info!(state = state.name(), error = outcome.error, "Ended");
        report.end(state, outcome.error);
        if let Err(error) = queue.prune_traces() {
            tracing::error!("Cannot prune the traces: {error}");
        }
    }
}

/// Tries until it works, or the daemon closes.
fn persist<T>(queue: &Queue, mut attempt: impl FnMut() -> Result<T>) -> Option<T> {
    loop {
        match attempt() {
            Ok(value) => return Some(value),
            Err(error) => tracing::error!("{error}"),
        }
        if queue.is_closing() {
            return None;
        }
        std::thread::sleep(RETRY_AFTER);
    }
}

fn outcome(result: Result<Option<Box<Summary>>>, running: &Running) -> Outcome {
    let state = match &result {
        Ok(Some(summary)) if summary.ending != Ending::Stopped => JobState::Succeeded,
        Ok(_) => JobState::Queued,
        Err(_) => JobState::Failed,
    };
    let error = result.as_ref().err().map(Error::to_string);
    let summary = result.ok().flatten().map(|summary| serde_json::json!(summary));
    Outcome { state, progress: *lock(&running.progress), summary, error }
}

struct Supervisor<'a> {
    queue: &'a Queue,
    device: Device,
    worker: Worker<'a>,
}

impl Supervisor<'_> {
    /// `None` if the job was stopped before it had begun to train.
    fn train(&mut self, job: &Job, running: &Running, report: &mut JobTelemetry) -> Result<Option<Box<Summary>>> {
        let (mut options, run) = (job.training_options()?, self.queue.run_folder(job.id));
        options.hardware.device = Some(self.device);
        self.worker.send(&Order::Train { job: job.id, options: options.into(), run: run.clone() })?;
        let (mut told_to_stop, mut is_training) = (None, false);
        loop {
            match self.worker.receive()? {
                Message::Began(time) => report.run_began(time),
                Message::Update(Update { progress, steps, intervals }) => {
                    report.observe(&intervals, steps);
                    let mut trace = lock(&running.trace);
                    intervals.into_iter().for_each(|interval| trace.push(interval));
                    drop(trace);
                    // A resumed run has cut its log back to the checkpoint by the time that it reports progress.
                    if progress.is_some() {
                        is_training = true;
                        if let Err(error) = lock(&running.curves).catch_up(&run.join(METRICS)) {
                            tracing::warn!("Cannot read the learning curves: {error}");
                        }
                        *lock(&running.progress) = progress;
                        self.queue.announce_change();
                    }
                }
                Message::Trained(summary) => return Ok(Some(summary)),
                _ => return Err(self.worker.misbehaved()),
            }
            if told_to_stop.is_none() && (running.is_cancelled.load(Ordering::Relaxed) || self.queue.is_closing()) {
                self.worker.send(&Order::Stop { job: job.id })?;
                told_to_stop = Some(Instant::now());
            }
            if !is_training && told_to_stop.is_some_and(|told| told.elapsed() > LOADING_GRACE) {
                self.worker.end();
                return Ok(None);
            }
        }
    }

    fn save_timeline(&self, job: &Job, running: &Running) -> Result<()> {
        let folder = self.queue.job_folder(job.id);
        if lock(&running.progress).is_none() {
            return Ok(());
        }
        // The last validation comes after the last report of progress.
        lock(&running.curves).catch_up(&self.queue.run_folder(job.id).join(METRICS))?;
        write_atomically(&folder.join(VIEW), |out| Ok(serde_json::to_writer(out, &running.view(self.device))?))?;
        Ok(write_atomically(&folder.join(TRACE), |out| lock(&running.trace).write_chrome_trace(0, out))?)
    }
}
