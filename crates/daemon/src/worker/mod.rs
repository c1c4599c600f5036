//! Worker processes. Each is this program again, takes orders on its standard input and answers on its standard output,
//! a line of JSON each.

mod handle;
mod prediction;
mod training;
mod warm;

use std::io::{BufRead, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::mpsc;
use std::time::SystemTime;

use lazygnn_graph::Dataset;
use lazygnn_report::Interval;
use lazygnn_train::options::Source;
use lazygnn_train::{Options, Progress, Summary};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

pub use self::handle::Worker;
use self::prediction::Models;
use self::training::Trainer;
use crate::JobId;
use crate::data_root::DataRoot;
use crate::error::{Error, Result};

/// The subcommand that takes [`WorkerSettings`].
pub const WORKER_COMMAND: &str = "worker";

/// The job that has been told to stop. Ids start at 1.
static STOPPED_JOB: AtomicI64 = AtomicI64::new(0);

/// The data root is the working directory.
#[derive(clap::Args)]
pub struct WorkerSettings {
    #[arg(long)]
    warm_bytes: usize,
}

#[derive(Serialize, Deserialize)]
pub enum Order {
    Train { job: JobId, options: Box<Options>, run: PathBuf },
    Stop { job: JobId },
    Predict { source: Box<Source>, run: PathBuf, ids: Vec<String> },
}

#[derive(Serialize, Deserialize)]
pub enum Message {
    /// The time that the run's intervals count from.
    Began(SystemTime),
    /// One comes at least ten times a second while a job runs, even while it loads.
    Update(Update),
    /// The memory that is kept for later orders. It comes before each of the three answers.
    Warm {
        bytes: usize,
    },
    Trained(Box<Summary>),
    Predicted(Box<RawValue>),
    Failed {
        cause: String,
        is_bad_input: bool,
    },
}

/// What is new since the last one.
#[derive(Default, Serialize, Deserialize)]
pub struct Update {
    pub progress: Option<Progress>,
    pub steps: u64,
    pub intervals: Vec<Interval>,
}

/// Reads the data that a source names.
pub type Open = fn(&Source) -> Result<Dataset>;

/// Carries out the daemon's orders until it goes away.
pub fn work(settings: &WorkerSettings, open: Open) -> Result<()> {
    let root = DataRoot::open(".".as_ref())?;
    let (mut trainer, mut models) = (Trainer::new(settings.warm_bytes), Models::new(settings.warm_bytes));
    crate::telemetry::json_logs()?.with(trainer.stage_layer()).init();
    let (sender, orders) = mpsc::channel();
    std::thread::spawn(move || read_orders(&sender));
    for order in orders {
        let answer = catch_unwind(AssertUnwindSafe(|| match order {
            Order::Train { job, options, run } => {
                let _span = tracing::info_span!("job", id = job).entered();
                let must_stop = || STOPPED_JOB.load(Ordering::Relaxed) == job;
                trainer.train(*options, &run, &root, open, must_stop).map(|summary| Message::Trained(summary.into()))
            }
            Order::Predict { source, run, ids } => {
                models.predict(&run, &source, &ids, &root, open).map(Message::Predicted)
            }
            Order::Stop { .. } => unreachable!("the reader carries these out"),
        }));
        let answer = answer.unwrap_or_else(|panic| {
            let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            Err(Error::internal(format!("the worker panicked: {}", text.unwrap_or("see the daemon's log"))))
        });
        send(&Message::Warm { bytes: trainer.warm_bytes() + models.warm_bytes() });
        send(
            &answer
                .unwrap_or_else(|error| Message::Failed { is_bad_input: error.is_bad_input(), cause: error.message }),
        );
    }
    Ok(())
}

/// When the daemon has gone, this process ends at once. A run's files are always fit to resume from.
fn read_orders(orders: &mpsc::Sender<Order>) -> ! {
    let lines = std::io::stdin().lock().lines().map_while(std::io::Result::ok);
    for order in lines.map_while(|line| serde_json::from_str(&line).ok()) {
        match order {
            Order::Stop { job } => STOPPED_JOB.store(job, Ordering::Relaxed),
            order => drop(orders.send(order)),
        }
    }
    std::process::exit(0)
}

fn send(message: &Message) {
    if write_line(&mut std::io::stdout().lock(), message).is_err() {
        std::process::exit(1);
    }
}

fn write_line(out: &mut impl Write, value: &impl Serialize) -> std::io::Result<()> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    out.write_all(&line)
}
