//! The `lazygnn` command.

mod client;
mod doctor;
mod evaluate;
mod generate;
mod info;
mod launcher;
mod limits;
mod predict;
mod prepare;
mod serve;
mod signals;
mod train;

use std::io::Write;
use std::process::ExitCode;

use clap::Parser;
use lazygnn::Ranks;

use self::launcher::{Launch, Launched};

#[derive(Parser)]
#[command(name = "lazygnn", version, about, max_term_width = 120)]
enum Command {
    /// Train a model, score it, and write a run folder
    Train(Box<train::Arguments>),
    /// Score a model, class by class too
    Evaluate(Box<evaluate::Arguments>),
    /// Write a model's labels and probabilities, or its embeddings, for every node
    Predict(Box<predict::Arguments>),
    /// Convert data once to a memory-mapped store, which opens at once
    Prepare(Box<prepare::Arguments>),
    /// Show a data set's counts, degrees, classes and splits, and how its files were read
    Info(info::Arguments),
    /// Write a synthetic graph of any size
    Generate(generate::Arguments),
    /// Show the CPU, GPU, driver and NVRTC as found, and how to fix what is missing
    Doctor,
    /// Run the daemon: a job queue with an HTTP API and a dashboard
    Serve(lazygnn_daemon::Settings),
    /// Give the daemon a job, and print its number
    Submit(Box<client::Submit>),
    /// List the daemon's jobs
    Jobs(client::List),
    /// Show a job's progress until it ends
    Follow(client::OneJob),
    /// Cancel a job; a running one stops at a checkpoint
    Cancel(client::OneJob),
    #[command(name = lazygnn_daemon::WORKER_COMMAND, hide = true)]
    Worker(lazygnn_daemon::WorkerSettings),
}

fn main() -> ExitCode {
    let (command, signals) = (Command::parse(), signals::Signals::default());
    let (launch, outcome) = match join_ranks(&command, &signals) {
        Ok(launch) => (launch, run(command, &signals)),
        Err(error) => (None, Err(error.into())),
    };
    let Err(error) = outcome else { return ExitCode::from(signals.exit_status().unwrap_or(0)) };
    if error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    let is_bad_input = error.downcast_ref().is_some_and(lazygnn::Error::is_bad_input)
        || error.downcast_ref().is_some_and(lazygnn_daemon::Error::is_bad_input);
    let (status, report) = (if is_bad_input { 2 } else { 1 }, || _ = writeln!(std::io::stderr(), "error: {error}"));
    match launch {
        Some(launch) => launch.fail(status, report),
        None => report(),
    }
    ExitCode::from(status)
}

fn join_ranks(command: &Command, signals: &signals::Signals) -> Result<Option<Launch>, lazygnn::Error> {
    let Some(launched) = Launched::detect() else { return Ok(None) };
    match command {
        Command::Train(_) | Command::Evaluate(_) | Command::Predict(_) => Launch::join(launched, signals).map(Some),
        Command::Prepare(_) | Command::Generate(_) | Command::Submit(_) => {
            Err(launched.refuse("it is work for one process"))
        }
        _ => Ok(None),
    }
}

fn run(command: Command, signals: &signals::Signals) -> anyhow::Result<()> {
    let is_first = Ranks::get().is_first();
    let log =
        tracing_subscriber::fmt().with_writer(std::io::stderr).without_time().with_level(false).with_target(false);
    // The daemon and its workers log JSON.
    if is_first && !matches!(command, Command::Serve(_) | Command::Worker(_)) {
        log.with_max_level(tracing::Level::INFO).init();
    }
    let out: &mut Box<dyn Write> = &mut if is_first { Box::new(std::io::stdout()) } else { Box::new(std::io::sink()) };
    match command {
        Command::Train(arguments) => train::run(*arguments, signals, out),
        Command::Evaluate(arguments) => evaluate::run(*arguments, out),
        Command::Predict(arguments) => predict::run(*arguments, out),
        Command::Prepare(arguments) => prepare::run(&arguments, out),
        Command::Info(arguments) => info::run(&arguments, out),
        Command::Generate(arguments) => generate::run(&arguments, out),
        Command::Doctor => doctor::run(out),
        Command::Serve(settings) => serve::run(&settings, out),
        Command::Submit(arguments) => client::submit(*arguments, out),
        Command::Jobs(arguments) => client::list(&arguments, out),
        Command::Follow(arguments) => client::follow(&arguments, out),
        Command::Cancel(arguments) => client::cancel(&arguments, out),
        Command::Worker(settings) => serve::work(&settings),
    }
}

/// Keeps loading and scoring within `--threads` too.
fn limit_threads(hardware: &lazygnn::options::HardwareOptions) -> anyhow::Result<()> {
    hardware.check().map_err(lazygnn::Error::from)?;
    Ok(rayon::ThreadPoolBuilder::new().num_threads(hardware.threads()).build_global()?)
}
