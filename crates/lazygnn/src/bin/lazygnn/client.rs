//! `lazygnn submit`, `jobs`, `follow` and `cancel`

use std::io::Write;

use lazygnn_daemon::{Client, DEFAULT_ADDRESS, Error, Job, JobId, JobState};

use crate::train::{Display, with_config};

#[derive(clap::Args)]
#[command(next_help_heading = "Daemon")]
#[command(after_help = "The daemon's token comes from LAZYGNN_TOKEN.")]
pub struct Connection {
    /// The daemon's address
    #[arg(long, env = "LAZYGNN_SERVER", value_name = "URL", default_value = DEFAULT_ADDRESS)]
    server: String,
    /// Print JSON, as the daemon gives it
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
#[command(mut_arg("out", |option| option.hide(true)))]
#[command(mut_arg("trace", |option| option.hide(true)), mut_arg("resume", |option| option.hide(true)))]
pub struct Submit {
    /// What to call the job [default: its data]
    #[arg(long)]
    name: Option<String>,
    /// Show the job's progress until it ends
    #[arg(long)]
    follow: bool,
    /// A TOML file of options; flags win over it. Paths are relative to the daemon's data root
    #[arg(long, value_name = "FILE")]
    config: Option<std::path::PathBuf>,
    #[command(flatten)]
    options: lazygnn::Options,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Args)]
pub struct List {
    /// How many of the newest jobs to show
    #[arg(long, value_name = "N", default_value_t = 50)]
    limit: u32,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Args)]
pub struct OneJob {
    /// The job's number
    id: JobId,
    #[command(flatten)]
    connection: Connection,
}

pub fn submit(
    Submit { name, follow: follows, config, options, connection }: Submit,
    out: &mut impl Write,
) -> anyhow::Result<()> {
    let job = connection.open()?.submit(&with_config(options, config)?, name.as_deref())?;
    if !follows {
        return connection.print(&job, job.id, out);
    }
    tracing::info!("Submitted job {}", job.id);
    follow(&OneJob { id: job.id, connection }, out)
}

pub fn list(List { limit, connection }: &List, out: &mut impl Write) -> anyhow::Result<()> {
    let jobs = connection.open()?.jobs(*limit)?;
    let mut table = format!("{:>6}  {:9}  {:7}  {:>15}  {:>6}  NAME", "ID", "STATE", "DEVICE", "STEP", "VAL F1");
    for job in &jobs {
        let Job { id, state, name, .. } = job;
        let step = job.progress.map(|progress| format!("{}/{}", progress.step, progress.steps)).unwrap_or_default();
        let score = score(job, "val_f1").or(job.progress.and_then(|progress| progress.val_f1));
        let (device, score) = (job.device.to_string(), score.map(|f1| format!("{f1:.4}")).unwrap_or_default());
        table += &format!("\n{id:>6}  {state:9}  {device:7}  {step:>15}  {score:>6}  {name}");
    }
    connection.print(&jobs, table, out)
}

/// Fails unless the job succeeds.
pub fn follow(OneJob { id, connection }: &OneJob, out: &mut impl Write) -> anyhow::Result<()> {
    let mut display = Display::new();
    let job = connection.open()?.follow(*id, |job| match (job.state, job.progress) {
        (JobState::Running, Some(progress)) => display.show(progress),
        (JobState::Queued, _) => tracing::info!("Waiting for a device"),
        _ => {}
    })?;
    drop(display);
    let scores = [("validation F1", "val_f1"), ("test F1", "test_f1")];
    let scores = scores.iter().filter_map(|(name, key)| Some(format!(", {name} {:.4}", score(&job, key)?)));
    connection.print(&job, format!("Job {id}: {}{}", job.state, scores.collect::<String>()), out)?;
    anyhow::ensure!(job.state == JobState::Succeeded, job.error.unwrap_or(format!("job {id} was cancelled")));
    Ok(())
}

pub fn cancel(OneJob { id, connection }: &OneJob, out: &mut impl Write) -> anyhow::Result<()> {
    let job = connection.open()?.cancel(*id)?;
    let state = if job.state.is_final() { job.state.name() } else { "stopping at a checkpoint" };
    connection.print(&job, format!("Job {id}: {state}"), out)
}

fn score(job: &Job, key: &str) -> Option<f64> {
    job.summary.as_ref()?[key].as_f64()
}

impl Connection {
    /// The token is no flag, which other users of the machine could read.
    fn open(&self) -> Result<Client, Error> {
        let token = std::env::var("LAZYGNN_TOKEN");
        let token = token.map_err(|_| Error::from_cause("set LAZYGNN_TOKEN to the daemon's token", true))?;
        Ok(Client::new(&self.server, token.trim()))
    }

    fn print(&self, value: &impl serde::Serialize, text: impl ToString, out: &mut impl Write) -> anyhow::Result<()> {
        Ok(writeln!(out, "{}", if self.json { serde_json::to_string(value)? } else { text.to_string() })?)
    }
}
