//! Sends `tracing` messages to Python's logger `lazygnn`.

use std::io::{self, Write};

use pyo3::prelude::*;
use tracing::{Level, Metadata};
use tracing_subscriber::fmt::MakeWriter;

pub fn forward() {
    let format = tracing_subscriber::fmt().without_time().with_level(false).with_target(false);
    // It fails only if the module is imported afresh, and then the first subscriber still serves.
    let _ = format.with_writer(Logger("info")).with_max_level(Level::INFO).try_init();
}

/// Holds the name of the logger's method for one level.
struct Logger(&'static str);

impl MakeWriter<'_> for Logger {
    type Writer = Self;

    fn make_writer(&self) -> Self {
        Self(self.0)
    }

    fn make_writer_for(&self, event: &Metadata<'_>) -> Self {
        Self(match *event.level() {
            Level::ERROR => "error",
            Level::WARN => "warning",
            _ => self.0,
        })
    }
}

impl Write for Logger {
    /// The subscriber writes each message whole.
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        Python::try_attach(|py| {
            let logger = py.import("logging").and_then(|logging| logging.call_method1("getLogger", ("lazygnn",)));
            let message = String::from_utf8_lossy(line.trim_ascii_end());
            if let Err(error) = logger.and_then(|logger| logger.call_method1(self.0, (message,))) {
                error.write_unraisable(py, None);
            }
        });
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
