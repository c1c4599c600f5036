//! The files that a run leaves.

use std::fs::{self, File};
use std::io::{self, BufWriter, Seek, Write};
use std::path::{Path, PathBuf};

use lazygnn_files::{folder_of, write_atomically};
use lazygnn_report::Curves;
use serde::{Deserialize, Serialize};

use crate::error::require;
use crate::options::Config;
use crate::{Error, Options, Result, Summary};

/// Of the folder as a whole. It stands in `summary.json`, and in the metadata of the model and the checkpoint.
pub const FORMAT_VERSION: u32 = 1;

pub const CONFIG: &str = "config.toml";
pub const MODEL: &str = "model.safetensors";
pub const CHECKPOINT: &str = "checkpoint.safetensors";
pub const METRICS: &str = "metrics.jsonl";
pub const REPORT: &str = "report.html";
pub const SUMMARY: &str = "summary.json";

/// One line of `metrics.jsonl`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Metric {
    /// `loss` is null for a batch without training nodes.
    Step {
        step: u64,
        sample: u64,
        loss: Option<f32>,
    },
    Validation {
        step: u64,
        train_seconds: f64,
        val_f1: f64,
    },
    GradientError {
        step: u64,
        gradient_mse: f64,
    },
}

pub struct RunFolder {
    path: PathBuf,
    /// Locked for as long as the run goes on.
    metrics: BufWriter<File>,
    /// Kept in step with the log, so that the report need not read it again.
    curves: Curves,
}

/// Fails if the options' outputs would overwrite a run, or have nowhere to go.
pub fn check_unused(options: &Options) -> Result<()> {
    if let Some(out) = options.out.as_ref().filter(|out| out.exists() && options.resume.is_none()) {
        let empty = fs::read_dir(out)
            .is_ok_and(|mut entries| entries.all(|entry| entry.is_ok_and(|entry| is_leftover(&entry))));
        require!(
            empty,
            "{} already exists, and a run is never overwritten; choose another --out, or --resume it",
            out.display()
        );
    }
    if let Some(trace) = &options.trace {
        let folder = folder_of(trace);
        let usable = (folder.is_dir() || Some(folder) == options.out.as_deref()) && !trace.is_dir();
        require!(usable, "--trace {} must name a file in a folder that exists", trace.display());
    }
    Ok(())
}

/// What a run that was killed in the middle of a write leaves behind.
fn is_leftover(entry: &fs::DirEntry) -> bool {
    let is_empty_log = entry.file_name() == METRICS && entry.metadata().is_ok_and(|file| file.len() == 0);
    is_empty_log || entry.file_name().to_string_lossy().starts_with(lazygnn_files::PARTIAL_PREFIX)
}

impl RunFolder {
    /// Makes the folder, or takes up that of a resumed run.
    pub fn open(options: &Options) -> Result<Self> {
        let path = match &options.out {
            Some(out) => fs::create_dir_all(out).map(|()| out.clone()).map_err(Error::writing(out))?,
            None => numbered_folder(options).map_err(Error::writing(Path::new("runs")))?,
        };
        let log = path.join(METRICS);
        let metrics = File::options().append(true).create(true).open(&log).map_err(Error::writing(&log))?;
        // A file system without locks still serves.
        let is_taken = matches!(metrics.try_lock(), Err(fs::TryLockError::WouldBlock));
        require!(!is_taken, "another process is training in {}", path.display());
        // Another run may have used the folder while this one was loading its data.
        check_unused(options)?;
        for entry in fs::read_dir(&path).map_err(Error::writing(&path))?.flatten() {
            if entry.file_name() != METRICS && is_leftover(&entry) {
                fs::remove_file(entry.path()).map_err(Error::writing(&entry.path()))?;
            }
        }
        Ok(Self { path, metrics: BufWriter::new(metrics), curves: Curves::default() })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn curves(&self) -> &Curves {
        &self.curves
    }

    /// Records what is about to run, and forgets the metrics past the first `metrics_bytes`.
    pub fn begin(&mut self, config: &Config, metrics_bytes: u64) -> Result<()> {
        self.write(CONFIG, |out| out.write_all(toml::to_string(config).map_err(io::Error::other)?.as_bytes()))?;
        let logged = self.metrics_bytes()?;
        self.with_metrics(|metrics| metrics.get_ref().set_len(metrics_bytes.min(logged)))?;
        let log = self.path.join(METRICS);
        self.curves.catch_up(&log).map_err(Error::reading(&log))
    }

    pub fn log(&mut self, lines: impl IntoIterator<Item = Metric>) -> Result<()> {
        let lines: Vec<_> = lines.into_iter().collect();
        for &line in &lines {
            match line {
                Metric::Step { step, loss, .. } => self.curves.loss.extend(step, loss.map(f64::from)),
                Metric::Validation { step, val_f1, .. } => self.curves.val_f1.extend(step, Some(val_f1)),
                Metric::GradientError { .. } => {}
            }
        }
        self.with_metrics(|metrics| {
            for line in lines {
                serde_json::to_writer(&mut *metrics, &line)?;
                metrics.write_all(b"\n")?;
            }
            metrics.flush()
        })
    }

    pub fn metrics_bytes(&mut self) -> Result<u64> {
        self.with_metrics(|metrics| metrics.seek(io::SeekFrom::End(0)))
    }

    pub fn write_summary(&self, summary: &Summary) -> Result<()> {
        self.write(SUMMARY, |out| writeln!(out, "{}", serde_json::to_string_pretty(summary)?))
    }

    pub fn write(&self, name: &str, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let path = self.path.join(name);
        write_atomically(&path, |out| write(out)).map_err(Error::writing(&path))
    }

    fn with_metrics<T>(&mut self, action: impl FnOnce(&mut BufWriter<File>) -> io::Result<T>) -> Result<T> {
        action(&mut self.metrics).map_err(|cause| Error::Write { path: self.path.join(METRICS), cause })
    }
}

/// `runs/NAME-1`, or the first such that does not exist.
fn numbered_folder(options: &Options) -> io::Result<PathBuf> {
    let name = options.source.main_path().and_then(Path::file_stem).map_or("run".into(), |name| name.to_string_lossy());
    fs::create_dir_all("runs")?;
    for number in 1u64.. {
        let path = Path::new("runs").join(format!("{name}-{number}"));
        match fs::create_dir(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            outcome => return outcome.map(|()| path),
        }
    }
    unreachable!("the numbers never end")
}
