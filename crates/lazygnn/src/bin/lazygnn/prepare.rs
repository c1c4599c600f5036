//! `lazygnn prepare`

use std::io::Write;
use std::path::PathBuf;
use std::sync::Mutex;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use lazygnn::{Source, StoredAs};

const BAR_STEPS: u64 = 1000;

#[derive(clap::Args)]
#[group(id = "command")]
pub struct Arguments {
    /// A new or empty folder for the store
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// `bf16` stores dense features and numeric columns in two bytes a value, with eight bits of precision
    #[arg(long, ignore_case = true, default_value = "f32")]
    precision: Precision,
    #[command(flatten)]
    limits: crate::limits::Limits,
    #[command(flatten)]
    source: Source,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Precision {
    F32,
    Bf16,
}

pub fn run(arguments: &Arguments, out: &mut impl Write) -> anyhow::Result<()> {
    let style = ProgressStyle::with_template("{bar:20} {percent:>3}% {wide_msg}")?;
    let bar = ProgressBar::new(BAR_STEPS).with_style(style).with_finish(ProgressFinish::AndClear);
    let current = Mutex::new(String::new());
    let show = |stage: &str, share: f64| {
        if let Some(mut current) = current.lock().ok().filter(|current| **current != stage) {
            stage.clone_into(&mut current);
            if bar.is_hidden() { tracing::info!("{stage}") } else { bar.set_message(current.clone()) }
        }
        bar.set_position((share * BAR_STEPS as f64) as u64);
    };
    let stored_as = if arguments.precision == Precision::Bf16 { StoredAs::Bf16 } else { StoredAs::F32 };
    let dataset =
        arguments.limits.within(|| lazygnn::prepare_store(&arguments.source, &arguments.out, stored_as, &show))?;
    drop(bar);
    dataset.notes.iter().for_each(|note| tracing::info!("{note}"));
    let (nodes, edges) = (dataset.graph.nodes(), dataset.graph.entries() / if dataset.directed { 1 } else { 2 });
    writeln!(out, "Wrote {nodes} nodes and {edges} edges to {}", arguments.out.display())?;
    Ok(())
}
