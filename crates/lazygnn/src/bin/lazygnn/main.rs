//! The `lazygnn` command.

mod doctor;
mod generate;
mod info;
mod train;

use std::io::Write;
use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
#[command(name = "lazygnn", version, about, max_term_width = 120)]
enum Command {
    /// Train a model, score it, and write a run folder
    Train(Box<train::Arguments>),
    /// Show a data set's counts, degrees, classes and splits, and how its files were read
    Info(info::Arguments),
    /// Write a synthetic graph of any size
    Generate(generate::Arguments),
    /// Show the CPU, GPU, driver and NVRTC as found, and how to fix what is missing
    Doctor,
}

fn main() -> ExitCode {
    let command = Command::parse();
    let log =
        tracing_subscriber::fmt().with_writer(std::io::stderr).without_time().with_level(false).with_target(false);
    log.with_max_level(tracing::Level::INFO).init();
    let out = &mut std::io::stdout();
    let outcome = match command {
        Command::Train(arguments) => train::run(*arguments, out),
        Command::Info(arguments) => info::run(&arguments, out),
        Command::Generate(arguments) => generate::run(&arguments, out),
        Command::Doctor => doctor::run(out),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    if error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    let _ = writeln!(std::io::stderr(), "error: {error}");
    ExitCode::from(if error.downcast_ref().is_some_and(lazygnn::Error::is_bad_input) { 2 } else { 1 })
}
