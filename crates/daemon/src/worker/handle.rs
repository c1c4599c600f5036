//! The daemon's end of a worker process.

use std::io::{self, BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use super::{Message, Order, WORKER_COMMAND, write_line};
use crate::error::{Error, Result};
use crate::queue::Queue;
use crate::telemetry::{Telemetry, WorkerMetrics};

/// The process starts with the first order, and again with the first after a failure.
pub struct Worker<'a> {
    queue: &'a Queue,
    /// Found at the start: once the file has been replaced, this process no longer knows its path.
    program: Option<PathBuf>,
    metrics: WorkerMetrics,
    process: Option<Process>,
}

struct Process {
    child: Child,
    orders: ChildStdin,
    messages: BufReader<ChildStdout>,
}

impl<'a> Worker<'a> {
    pub fn new(queue: &'a Queue, telemetry: &Telemetry, name: String) -> Self {
        Self { queue, program: std::env::current_exe().ok(), metrics: telemetry.metrics.worker(name), process: None }
    }

    pub fn send(&mut self, order: &Order) -> Result<()> {
        // A worker that died while idle is no fault of the next job.
        let has_died = self.process.as_mut().is_some_and(|process| !matches!(process.child.try_wait(), Ok(None)));
        if has_died && !matches!(order, Order::Stop { .. }) {
            self.end();
        }
        let process = match self.process.take() {
            Some(process) => process,
            None => self.start().map_err(|cause| Error::internal(format!("cannot start a worker: {cause}")))?,
        };
        write_line(&mut self.process.insert(process).orders, order).map_err(|_| self.misbehaved())
    }

    /// A failure that the input does not explain may have left a poisoned CUDA context, so it ends the process.
    pub fn receive(&mut self) -> Result<Message> {
        loop {
            let mut line = String::new();
            let read = self.process.as_mut().and_then(|process| process.messages.read_line(&mut line).ok());
            match read.and_then(|_| serde_json::from_str(&line).ok()).ok_or_else(|| self.misbehaved())? {
                Message::Warm { bytes } => drop(self.metrics.warm_bytes.set(bytes as i64)),
                Message::Failed { cause, is_bad_input } => {
                    if !is_bad_input {
                        self.end();
                    }
                    return Err(Error::from_cause(cause, is_bad_input));
                }
                message => return Ok(message),
            }
        }
    }

    /// Ends a process that has stopped answering as it should, and says what became of it.
    pub fn misbehaved(&mut self) -> Error {
        let status = self.end().map_or_else(String::new, |status| format!(" ({status})"));
        Error::internal(format!("the worker process ended unexpectedly{status}; it may have run out of memory"))
    }

    pub fn end(&mut self) -> Option<std::process::ExitStatus> {
        let mut child = self.process.take()?.child;
        self.metrics.warm_bytes.set(0);
        child.kill().and_then(|()| child.wait()).ok()
    }

    fn start(&self) -> io::Result<Process> {
        let mut command = Command::new(self.program.as_ref().ok_or(io::ErrorKind::NotFound)?);
        command.args([WORKER_COMMAND, "--warm-bytes", &self.queue.warm_bytes.to_string()]);
        command.current_dir(self.queue.data_root.path()).env_remove("LAZYGNN_TOKEN");
        if let Some(cache) = lazygnn_files::cache_folder() {
            command.env("LAZYGNN_CACHE", std::path::absolute(cache)?);
        }
        // In a group of its own, Ctrl-C does not reach it, and the daemon can stop it at a checkpoint.
        let mut child = command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        tracing::info!(pid = child.id(), "Started a worker");
        self.metrics.starts.inc();
        let (orders, messages) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        Ok(Process { child, orders, messages: BufReader::new(messages) })
    }
}

impl Drop for Worker<'_> {
    fn drop(&mut self) {
        self.end();
    }
}
