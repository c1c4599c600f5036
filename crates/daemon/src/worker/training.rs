//! A worker's side of a job.

use std::fs::{self, File};
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use lazygnn_train::options::{Device, HardwareOptions};
use lazygnn_train::{CONFIG, Options, Prepared, STAGE_TARGET, Summary, stage_interval};
use tracing::{Level, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::registry::LookupSpan;

use super::warm::Warm;
use super::{Message, Open, Update, send};
use crate::data_root::{DataRoot, Fingerprint};
use crate::error::{Error, Result};
use crate::lock;

const UPDATE_EVERY: Duration = Duration::from_millis(100);
/// If the daemon falls this far behind, intervals are dropped: training never waits for it.
const MAX_UNSENT: usize = 100_000;

pub struct Trainer {
    data: Warm<Arc<WarmData>>,
    unsent: Arc<Mutex<Update>>,
    /// Holding it keeps the CUDA context, which is slow to make, from one job to the next.
    gpu: Option<Arc<lazygnn_transfer::Device>>,
}

struct WarmData {
    prepared: Arc<Prepared>,
    options: Options,
    files: Fingerprint,
}

struct StageLayer(Arc<Mutex<Update>>);

impl<S: Subscriber> Layer<S> for StageLayer {
    fn on_event(&self, event: &tracing::Event<'_>, _: tracing_subscriber::layer::Context<'_, S>) {
        let intervals = &mut lock(&self.0).intervals;
        if intervals.len() < MAX_UNSENT {
            intervals.push(stage_interval(event));
        }
    }
}

impl Trainer {
    pub fn new(warm_bytes: usize) -> Self {
        Self { data: Warm::new(warm_bytes), unsent: Arc::default(), gpu: None }
    }

    /// Collects the stages' events for the daemon.
    pub fn stage_layer<S: Subscriber + for<'a> LookupSpan<'a>>(&self) -> impl Layer<S> + use<S> {
        StageLayer(self.unsent.clone()).with_filter(Targets::new().with_target(STAGE_TARGET, Level::TRACE))
    }

    pub fn warm_bytes(&self) -> usize {
        self.data.bytes()
    }

    /// Trains into the folder `run`, or carries on with the run that is there.
    pub fn train(
        &mut self,
        options: Options,
        run: &Path,
        root: &DataRoot,
        open: Open,
        must_stop: impl Fn() -> bool,
    ) -> Result<Summary> {
        let unsent = &*self.unsent.clone();
        let (has_news, news) = mpsc::sync_channel(1);
        let mut last_step = None;
        std::thread::scope(|scope| {
            scope.spawn(move || relay(unsent, &news));
            self.run(options, run, root, open, &mut move |progress| {
                let mut unsent = lock(unsent);
                unsent.steps += progress.step.saturating_sub(last_step.replace(progress.step).unwrap_or(progress.step));
                unsent.progress = Some(progress);
                drop(unsent);
                // If the channel is full, the relay is about to wake anyway.
                let _ = has_news.try_send(());
                if must_stop() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            })
        })
    }

    fn run(
        &mut self,
        options: Options,
        run: &Path,
        root: &DataRoot,
        open: Open,
        observer: lazygnn_train::Observer<'_>,
    ) -> Result<Summary> {
        let _turn =
            await_turn(run).map_err(|cause| Error::internal(format!("cannot write {}: {cause}", run.display())))?;
        // The files may have changed since the job was accepted.
        let files = root.check(&options.source)?;
        if let (None, Some(Device::Cuda(ordinal))) = (&self.gpu, options.hardware.device) {
            // If it cannot be opened, the run says why.
            self.gpu = lazygnn_transfer::Device::open(ordinal).ok();
        }
        let options = if run.join(CONFIG).exists() {
            let hardware = HardwareOptions { device: options.hardware.device, ..HardwareOptions::default() };
            Options { source: options.source, hardware, resume: Some(run.into()), ..Options::default() }
        } else {
            Options { out: Some(run.into()), ..options }
        };
        let load = |options: &Options| {
            let fits = |data: &Arc<WarmData>| data.files == files && data.prepared.serves(&data.options, options);
            let data = self.data.get_or(fits, || {
                tracing::info!("Loading the data");
                let prepared = Arc::new(Prepared::new(open(&options.source)?, options)?);
                let bytes = prepared.bytes();
                Ok((Arc::new(WarmData { prepared, options: options.clone(), files }), bytes))
            });
            data.map(|data| data.prepared.clone())
        };
        send(&Message::Began(SystemTime::now()));
        lazygnn_train::train(&options, load, observer)
    }
}

/// The worker of a daemon that was killed may take a moment to leave the run folder.
fn await_turn(run: &Path) -> std::io::Result<File> {
    fs::create_dir_all(run)?;
    let turn = File::create(run.with_extension("lock"))?;
    turn.lock()?;
    Ok(turn)
}

/// Sends updates from a thread of its own, until `news` has no sender.
fn relay(unsent: &Mutex<Update>, news: &mpsc::Receiver<()>) {
    let mut is_last = false;
    while !is_last {
        is_last = news.recv_timeout(UPDATE_EVERY) == Err(RecvTimeoutError::Disconnected);
        let update = std::mem::take(&mut *lock(unsent));
        send(&Message::Update(update));
    }
}
