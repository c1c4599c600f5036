//! `lazygnn train`

use std::io::Write;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressStyle};
use lazygnn::{Ending, Options, Progress, Summary};

use crate::signals::Signals;

/// How often progress is logged when standard error is no terminal.
const LOG_EVERY: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[group(id = "command")]
pub struct Arguments {
    /// A TOML file of options, such as a run's config.toml; flags win over it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Print the summary as one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    options: Options,
}

pub fn run(
    Arguments { config, json, options }: Arguments,
    signals: &Signals,
    out: &mut impl Write,
) -> anyhow::Result<()> {
    let options = with_config(options, config)?;
    crate::limit_threads(&options.hardware)?;
    let mut display = None;
    let summary = lazygnn::train(&options, &mut |progress| {
        // Until the first report there is nothing to save, so a signal simply ends the process.
        if display.is_none()
            && let Err(error) = signals.listen()
        {
            tracing::warn!("A signal will stop this run without a checkpoint: {error}");
        }
        let display = display.get_or_insert_with(Display::new);
        if lazygnn::Ranks::get().is_first() {
            display.show(progress);
        }
        if signals.exit_status().is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    drop(display);
    let summary = summary?;
    if json {
        writeln!(out, "{}", serde_json::to_string(&summary)?)?;
    } else {
        describe(&summary, out)?;
    }
    Ok(())
}

pub fn with_config(options: Options, config: Option<PathBuf>) -> Result<Options, lazygnn::Error> {
    let Some(path) = config else { return Ok(options) };
    Ok(options.or(Options::from_file(&path)?)?)
}

pub struct Display {
    bar: ProgressBar,
    last_logged: Instant,
}

impl Display {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{bar:20} {wide_msg}").expect("the template is valid");
        Self {
            bar: ProgressBar::no_length().with_style(style).with_finish(indicatif::ProgressFinish::AndClear),
            last_logged: Instant::now(),
        }
    }

    pub fn show(&mut self, Progress { step, steps, seconds, loss, val_f1 }: Progress) {
        let rate = if step == 0 { 0.0 } else { step as f64 / seconds };
        let left = HumanDuration(Duration::try_from_secs_f64((steps - step) as f64 / rate).unwrap_or_default());
        let loss = loss.map_or_else(String::new, |loss| format!(", loss {loss:.3}"));
        let score = val_f1.map_or_else(String::new, |f1| format!(", val F1 {f1:.3}"));
        let line = format!("step {step}/{steps}, {rate:.1}/s{loss}{score}, {left:#} left");
        if self.bar.is_hidden() && self.last_logged.elapsed() >= LOG_EVERY {
            tracing::info!("{line}");
            self.last_logged = Instant::now();
        }
        self.bar.set_length(steps);
        self.bar.set_position(step);
        self.bar.set_message(line);
    }
}

fn describe(summary: &Summary, out: &mut impl Write) -> std::io::Result<()> {
    let Summary { steps, fresh_samples, train_seconds, eval_seconds, best_step, .. } = summary;
    let why = match summary.ending {
        Ending::Patience => ", until validation stopped improving",
        Ending::TargetReached => ", until validation reached the target",
        _ => "",
    };
    let samples = if *fresh_samples == 1 { "one batch".to_owned() } else { format!("{fresh_samples} samples") };
    writeln!(out, "Took {steps} steps on {samples}{why}: {train_seconds:.2} s training, {eval_seconds:.2} s scoring")?;
    let scores = [
        ("validation F1", summary.val_f1),
        ("test F1", summary.test_f1),
        ("test macro F1", summary.test_macro_f1),
        ("test AUC", summary.test_auc),
    ];
    let scores: Vec<_> = scores.iter().filter_map(|(name, score)| Some(format!("{name} {:.4}", (*score)?))).collect();
    if !scores.is_empty() {
        writeln!(out, "At step {best_step}: {}", scores.join(", "))?;
    }
    let run = summary.run_dir.display();
    if summary.ending == Ending::Stopped {
        return writeln!(out, "Stopped at a checkpoint; carry on with `lazygnn train --resume {run}`");
    }
    writeln!(out, "Saved in {run}")
}
