//! Running long work without the GIL, while the calling thread attends to Python.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use lazygnn::Progress;
use lazygnn::options::HardwareOptions;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use crate::error::exception;

const CHECK_SIGNALS_EVERY: Duration = Duration::from_millis(50);

/// The work's line to the thread that waits for it.
pub struct Caller<'a> {
    reports: Sender<Progress>,
    has_raised: &'a AtomicBool,
}

impl Caller<'_> {
    /// Whether Ctrl-C, another signal's handler or the progress callback has raised an exception.
    pub fn has_raised(&self) -> bool {
        self.has_raised.load(Ordering::Relaxed)
    }

    pub fn report(&self, progress: Progress) -> ControlFlow<()> {
        let is_heard = self.reports.send(progress).is_ok();
        if is_heard && !self.has_raised() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    }
}

/// Runs `work` in a pool of its own, so that `threads` holds for this call alone and no thread outlives it to be lost
/// in a fork. An exception in the calling thread is raised once the work has stopped.
pub fn run<T: Send>(
    py: Python<'_>,
    hardware: &HardwareOptions,
    on_progress: Option<&Py<PyAny>>,
    work: impl FnOnce(Caller<'_>) -> Result<T, lazygnn::Error> + Send,
) -> PyResult<T> {
    hardware.check().map_err(exception)?;
    let pool = rayon::ThreadPoolBuilder::new().num_threads(hardware.threads()).build();
    let pool = pool.map_err(|cause| PyRuntimeError::new_err(format!("cannot start threads: {cause}")))?;
    let attend = |py: Python<'_>, report: Option<Progress>| {
        if let Some((callback, Progress { step, steps, seconds, loss, val_f1 })) = on_progress.zip(report) {
            callback.call1(py, (step, steps, seconds, loss, val_f1))?;
        }
        py.check_signals()
    };
    py.detach(|| {
        let (has_raised, mut outcome, (reports, inbox)) = (AtomicBool::new(false), None, mpsc::channel());
        let attended = pool.in_place_scope(|scope| {
            scope.spawn(|_| outcome = Some(work(Caller { reports, has_raised: &has_raised })));
            loop {
                let report = match inbox.recv_timeout(CHECK_SIGNALS_EVERY) {
                    Err(RecvTimeoutError::Disconnected) => return PyResult::Ok(()),
                    report => report.ok(),
                };
                Python::attach(|py| attend(py, report)).inspect_err(|_| has_raised.store(true, Ordering::Relaxed))?;
            }
        });
        attended.and_then(|()| outcome.expect("the scope waits for the work").map_err(exception))
    })
}
