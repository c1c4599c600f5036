//! `lazygnn predict`

use std::io::Write;
use std::path::PathBuf;

use lazygnn::options::HardwareOptions;
use lazygnn::{Output, Source, TrainedModel};

/// A model and the data to use it on.
#[derive(clap::Args)]
pub struct Subject {
    /// A run folder, or a model file. Without DATA, the run's own data is used
    run: PathBuf,
    #[command(flatten)]
    pub source: Source,
    #[command(flatten)]
    pub hardware: HardwareOptions,
}

impl Subject {
    pub fn open_model(&self) -> anyhow::Result<TrainedModel> {
        crate::limit_threads(&self.hardware)?;
        Ok(TrainedModel::open(&self.run).map_err(lazygnn::Error::from)?)
    }
}

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    subject: Subject,
    /// A .csv, .parquet or .npy file
    #[arg(long, value_name = "FILE", help_heading = None::<&str>)]
    out: PathBuf,
    /// Write the last hidden layer in place of labels and probabilities
    #[arg(long, help_heading = None::<&str>)]
    embeddings: bool,
}

pub fn run(Arguments { subject, out: path, embeddings }: Arguments, out: &mut impl Write) -> anyhow::Result<()> {
    let output = if embeddings { Output::Embeddings } else { Output::Labels };
    let rows = lazygnn::predict_to_file(&subject.open_model()?, subject.source, output, &subject.hardware, &path)?;
    Ok(writeln!(out, "Wrote {rows} rows to {}", path.display())?)
}
