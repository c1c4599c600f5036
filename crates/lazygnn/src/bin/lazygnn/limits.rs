//! `--threads` and `--host-memory` for the commands that only convert data.

use lazygnn::options::{Bytes, HardwareOptions};

/// The program and its buffers for reading take nearly this much.
const LEAST_BYTES: usize = 32 << 20;

#[derive(clap::Args)]
pub struct Limits {
    /// Threads for reading and writing [default: all]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
    /// The most memory for the process, such as 8GiB; what does not fit goes through a scratch file in TMPDIR
    #[arg(long, value_name = "SIZE", value_parser = parse)]
    host_memory: Option<Bytes>,
}

fn parse(text: &str) -> Result<Bytes, String> {
    let bytes: Bytes = text.parse()?;
    if bytes.0 < LEAST_BYTES {
        Err(format!("it must be at least {}", Bytes(LEAST_BYTES).readable()))
    } else {
        Ok(bytes)
    }
}

impl Limits {
    /// Does `work` under the limits. Unlike training it has no plan, so it can only say afterwards if it went over.
    pub fn within<T>(&self, work: impl FnOnce() -> Result<T, lazygnn::Error>) -> anyhow::Result<T> {
        let hardware =
            HardwareOptions { threads: self.threads, host_memory: self.host_memory, ..HardwareOptions::default() };
        crate::limit_threads(&hardware)?;
        let _limit = hardware.limit_memory();
        let (outcome, peak) = (work()?, Bytes((lazygnn_train::peak_host_mb() * f64::from(1 << 20)) as usize));
        if self.host_memory.is_some_and(|limit| peak.0 > limit.0) {
            tracing::warn!(
                "This took {}, above --host-memory: ids, text and what else grows with the nodes stay in memory",
                peak.readable()
            );
        }
        Ok(outcome)
    }
}
