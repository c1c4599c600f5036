//! The files that a run leaves.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use lazygnn_compute::model::Tensor;
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde::Serialize;

use crate::error::require;
use crate::options::Config;
use crate::{Error, Options, Result, Summary};

/// Of the folder as a whole. It stands in `summary.json` and in the model's metadata.
pub const FORMAT_VERSION: u32 = 1;

/// One line of `metrics.jsonl`.
#[derive(Clone, Copy, Debug, Serialize)]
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
}

pub struct RunFolder {
    path: PathBuf,
    metrics: BufWriter<File>,
}

/// Fails if the options' outputs would overwrite a run, or have nowhere to go.
pub fn check_unused(options: &Options) -> Result<()> {
    if let Some(out) = options.out.as_ref().filter(|out| out.exists()) {
        let empty = fs::read_dir(out).is_ok_and(|mut entries| entries.next().is_none());
        require!(empty, "{} already exists, and a run is never overwritten; choose another --out", out.display());
    }
    if let Some(trace) = &options.trace {
        let folder = parent(trace);
        let usable = (folder.is_dir() || Some(folder) == options.out.as_deref()) && !trace.is_dir();
        require!(usable, "--trace {} must name a file in a folder that exists", trace.display());
    }
    Ok(())
}

fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Writes a file whole or not at all.
pub fn write_atomically(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let attempt = || {
        // Made with `File::create_new`, so that it gets the permissions of any other new file.
        let partial =
            tempfile::Builder::new().prefix(".partial").make_in(parent(path), |path| File::create_new(path))?;
        let mut out = BufWriter::new(partial);
        write(&mut out)?;
        let partial = out.into_inner().map_err(io::IntoInnerError::into_error)?;
        partial.as_file().sync_all()?;
        partial.persist(path)?;
        Ok(())
    };
    attempt().map_err(Error::writing(path))
}

impl RunFolder {
    pub fn create(options: &Options, config: &Config) -> Result<Self> {
        let path = match &options.out {
            Some(out) => fs::create_dir_all(out).map(|()| out.clone()).map_err(Error::writing(out))?,
            None => numbered_folder(options).map_err(Error::writing(Path::new("runs")))?,
        };
        // Creating it claims the folder, should two runs have been given the same one.
        let metrics = path.join("metrics.jsonl");
        let metrics = BufWriter::new(File::create_new(&metrics).map_err(Error::writing(&metrics))?);
        let text = toml::to_string(config).map_err(io::Error::other);
        write_atomically(&path.join("config.toml"), |out| out.write_all(text?.as_bytes()))?;
        Ok(Self { path, metrics })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn log(&mut self, metrics: impl IntoIterator<Item = Metric>) -> Result<()> {
        let append = || {
            for metric in metrics {
                serde_json::to_writer(&mut self.metrics, &metric)?;
                self.metrics.write_all(b"\n")?;
            }
            self.metrics.flush()
        };
        append().map_err(|cause| Error::Write { path: self.path.join("metrics.jsonl"), cause })
    }

    pub fn write_model(&self, tensors: &[Tensor]) -> Result<()> {
        write_atomically(&self.path.join("model.safetensors"), |out| {
            let views = tensors.iter().map(|tensor| {
                Ok((
                    &tensor.name,
                    TensorView::new(Dtype::F32, tensor.shape.clone(), bytemuck::cast_slice(&tensor.values))?,
                ))
            });
            let metadata = [("format_version".to_owned(), FORMAT_VERSION.to_string())].into();
            let views = views.collect::<std::result::Result<Vec<_>, _>>();
            out.write_all(
                &views.and_then(|views| safetensors::serialize(views, Some(metadata))).map_err(io::Error::other)?,
            )
        })
    }

    pub fn write_summary(&self, summary: &Summary) -> Result<()> {
        write_atomically(&self.path.join("summary.json"), |out| {
            serde_json::to_writer_pretty(&mut *out, summary)?;
            writeln!(out)
        })
    }
}

/// `runs/NAME-1`, or the first such that does not exist.
fn numbered_folder(options: &Options) -> io::Result<PathBuf> {
    let name = options.data.as_deref().and_then(Path::file_stem).map_or("run".into(), |name| name.to_string_lossy());
    fs::create_dir_all("runs")?;
    let mut attempts = (1u64..)
        .map(|number| Path::new("runs").join(format!("{name}-{number}")))
        .map(|path| fs::create_dir(&path).map(|()| path));
    attempts
        .find(|attempt| !matches!(attempt, Err(error) if error.kind() == io::ErrorKind::AlreadyExists))
        .expect("the numbers never end")
}
