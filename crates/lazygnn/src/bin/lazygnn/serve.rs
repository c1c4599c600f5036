//! `lazygnn serve`, and the worker processes that it starts.

use std::io::Write;

use lazygnn_daemon::{Error, Settings, WorkerSettings};

pub fn run(settings: &Settings, out: &mut impl Write) -> anyhow::Result<()> {
    Ok(lazygnn_daemon::serve(settings, out)?)
}

pub fn work(settings: &WorkerSettings) -> anyhow::Result<()> {
    let open = |source: &_| lazygnn::open(source).map_err(|error| Error::from_cause(&error, error.is_bad_input()));
    Ok(lazygnn_daemon::work(settings, open)?)
}
