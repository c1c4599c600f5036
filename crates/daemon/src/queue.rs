//! The jobs, stored and running: what the HTTP edge and the supervisors share.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, File};
use std::io::ErrorKind;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use axum::http::StatusCode;
use lazygnn_graph::memory::HostMemory;
use lazygnn_report::{Curves, Trace, View};
use lazygnn_train::Progress;
use lazygnn_train::options::Device;
use tokio::sync::watch;

use crate::data_root::DataRoot;
use crate::devices::Devices;
use crate::error::{Error, Result};
use crate::job::{Job, JobId, JobState, Submission};
use crate::store::{Outcome, Store};
use crate::{Settings, lock};

/// Beside a job's run folder.
pub const TRACE: &str = "trace.json";
pub const VIEW: &str = "view.json";

pub struct Queue {
    pub store: Store,
    pub data_root: DataRoot,
    pub devices: Devices,
    /// For each worker process.
    pub warm_bytes: usize,
    state: PathBuf,
    max_queued: u32,
    keep_traces: u32,
    running: Mutex<HashMap<JobId, Arc<Running>>>,
    /// Held while a job changes hands, so that a cancellation finds it either waiting or running.
    dispatch: Mutex<()>,
    has_work: Condvar,
    is_closing: AtomicBool,
    changes: watch::Sender<()>,
    _state_lock: File,
}

/// A job while it has a device.
#[derive(Default)]
pub struct Running {
    pub is_cancelled: AtomicBool,
    pub progress: Mutex<Option<Progress>>,
    pub curves: Mutex<Curves>,
    pub trace: Mutex<Trace>,
}

impl Running {
    pub fn view(&self, device: Device) -> View {
        View::new(&lock(&self.curves), &lock(&self.trace), device != Device::Cpu)
    }
}

impl Queue {
    pub fn open(settings: &Settings) -> Result<Self> {
        let unusable = |cause| Error::invalid(format!("cannot use --state {}: {cause}", settings.state.display()));
        let state = std::path::absolute(&settings.state).map_err(unusable)?;
        let make_private =
            |path: &PathBuf| DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(unusable);
        make_private(&state)?;
        let state_lock = File::create(state.join("lock")).map_err(unusable)?;
        state_lock.try_lock().map_err(|cause| match cause {
            fs::TryLockError::WouldBlock => unusable(std::io::Error::other("another daemon is using it")),
            fs::TryLockError::Error(cause) => unusable(cause),
        })?;
        let own_data = state.join("data");
        if settings.data_root.is_none() {
            make_private(&own_data)?;
        }
        let devices = Devices::choose(&settings.devices)?;
        let usual_warm_bytes = HostMemory::get().map_or(1 << 30, |memory| memory.usable() / 4);
        let warm_bytes = settings.warm_memory.map_or(usual_warm_bytes, |bytes| bytes.0);
        let queue = Self {
            data_root: DataRoot::open(settings.data_root.as_ref().unwrap_or(&own_data))?,
            store: Store::open(&state.join("jobs.sqlite"))?,
            // One more worker makes the predictions.
            warm_bytes: warm_bytes / (devices.all().len() + 1),
            devices,
            state,
            max_queued: settings.max_queued,
            keep_traces: settings.keep_traces,
            running: Mutex::default(),
            dispatch: Mutex::default(),
            has_work: Condvar::new(),
            is_closing: AtomicBool::new(false),
            changes: watch::Sender::new(()),
            _state_lock: state_lock,
        };
        queue.store.recover()?;
        queue.warn_of_stranded_jobs()?;
        Ok(queue)
    }

    /// They stay queued: a GPU that is missing at one start may be back at the next.
    fn warn_of_stranded_jobs(&self) -> Result<()> {
        for job in self.store.list(Some(JobState::Queued), JobId::MAX, u32::MAX)? {
            let asked = job.training_options().map_or(None, |options| options.hardware.device);
            if let Err(missing) = self.devices.check(asked.unwrap_or(Device::Auto)) {
                tracing::warn!(job = job.id, "The job cannot start: {missing}");
            }
        }
        Ok(())
    }

    pub fn job_folder(&self, id: JobId) -> PathBuf {
        self.state.join("jobs").join(id.to_string())
    }

    pub fn run_folder(&self, id: JobId) -> PathBuf {
        self.job_folder(id).join("run")
    }

    pub fn submit(&self, job: &Submission) -> Result<JobId> {
        let device = job.options.hardware.device.unwrap_or(Device::Auto);
        self.devices.check(device)?;
        self.data_root.check(&job.options.source)?;
        let id = self.store.insert(job, device, self.max_queued)?.ok_or_else(|| {
            let message = format!("the queue is full, with {} jobs waiting; try again later", self.max_queued);
            Error::new(StatusCode::TOO_MANY_REQUESTS, message)
        })?;
        tracing::info!(job = id, name = job.name, "Queued");
        self.wake_supervisors();
        Ok(id)
    }

    pub fn cancel(&self, id: JobId) -> Result<Job> {
        let dispatch = lock(&self.dispatch);
        self.store.request_cancel(id)?;
        self.running(id).inspect(|running| running.is_cancelled.store(true, Ordering::Relaxed));
        drop(dispatch);
        self.announce_change();
        let job = self.get(id)?;
        if !job.cancel_requested {
            return Err(Error::new(StatusCode::CONFLICT, format!("job {id} has already {}", job.state)));
        }
        Ok(job)
    }

    pub fn get(&self, id: JobId) -> Result<Job> {
        let job = self.store.get(id)?.ok_or_else(|| Error::new(StatusCode::NOT_FOUND, format!("there is no job {id}")));
        Ok(self.with_progress(job?))
    }

    pub fn with_progress(&self, job: Job) -> Job {
        let latest = self.running(job.id).and_then(|running| *lock(&running.progress));
        Job { progress: latest.or(job.progress), ..job }
    }

    pub fn running(&self, id: JobId) -> Option<Arc<Running>> {
        lock(&self.running).get(&id).cloned()
    }

    /// Waits for a job that `device` may take. `None` once the daemon is closing.
    pub fn next_job(&self, device: Device) -> Result<Option<(Job, Arc<Running>)>> {
        let mut dispatch = lock(&self.dispatch);
        while !self.is_closing() {
            if let Some(job) = self.store.claim(device, self.devices.takes_auto(device))? {
                let running = lock(&self.running).entry(job.id).or_default().clone();
                self.announce_change();
                return Ok(Some((job, running)));
            }
            dispatch = self.has_work.wait(dispatch).unwrap_or_else(PoisonError::into_inner);
        }
        Ok(None)
    }

    /// A job that was stopped goes back to the queue, unless it was cancelled. Returns the state that it is left in.
    pub fn release(&self, id: JobId, running: &Running, outcome: &mut Outcome) -> Result<JobState> {
        let _dispatch = lock(&self.dispatch);
        if outcome.state == JobState::Queued {
            if running.is_cancelled.load(Ordering::Relaxed) {
                outcome.state = JobState::Cancelled;
            } else {
                outcome.summary = None;
            }
        }
        self.store.record(id, outcome)?;
        lock(&self.running).remove(&id);
        self.announce_change();
        Ok(outcome.state)
    }

    pub fn prune_traces(&self) -> Result<()> {
        self.store.prune_traces(self.keep_traces, |id| match fs::remove_file(self.job_folder(id).join(TRACE)) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error.into()),
            _ => Ok(()),
        })
    }

    /// Running jobs stop at a checkpoint, and no more start.
    pub fn close(&self) {
        self.is_closing.store(true, Ordering::Relaxed);
        self.wake_supervisors();
    }

    pub fn is_closing(&self) -> bool {
        self.is_closing.load(Ordering::Relaxed)
    }

    pub fn announce_change(&self) {
        self.changes.send_replace(());
    }

    /// Wakes whenever any job has changed.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    fn wake_supervisors(&self) {
        let _dispatch = lock(&self.dispatch);
        self.has_work.notify_all();
    }
}
