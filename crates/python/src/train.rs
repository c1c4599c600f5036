//! `lazygnn.train`

use std::path::PathBuf;
use std::sync::Arc;

use lazygnn::{Error, Options, TrainedModel};
use lazygnn_train::{Error as TrainingError, Prepared};
use pyo3::prelude::*;

use crate::error::exception;
use crate::model::{Model, open_data};
use crate::{data, options, worker};

/// The model, and its summary as JSON.
#[pyfunction]
pub fn train(
    py: Python<'_>,
    data: Option<&Bound<'_, PyAny>>,
    keywords: &str,
    config: Option<PathBuf>,
    on_progress: Option<Py<PyAny>>,
) -> PyResult<(Model, String)> {
    let mut options: Options = options::parse(keywords)?;
    let in_memory = data.map(data::in_memory).transpose()?;
    if let Some(path) = config {
        let mut file = Options::from_file(&path).map_err(exception)?;
        if in_memory.is_some() {
            file.source = file.source.without_paths();
        }
        options = options.or(file).map_err(exception)?;
    }
    let is_kept = options.out.is_some() || options.resume.is_some();
    let scratch = (!is_kept).then(|| tempfile::Builder::new().prefix("lazygnn-").tempdir()).transpose()?;
    options.out = options.out.or_else(|| scratch.as_ref().map(|folder| folder.path().to_owned()));

    let (trained, summary) = worker::run(py, &options.hardware, on_progress.as_ref(), |caller| {
        let load = |options: &Options| -> Result<_, Error> {
            let dataset = open_data(in_memory.as_ref(), &options.source)?;
            if caller.has_raised() {
                return Err(TrainingError::PipelineStopped.into());
            }
            Ok(Arc::new(Prepared::new(dataset, options)?))
        };
        match lazygnn_train::train(&options, load, &mut |progress| caller.report(progress)) {
            Ok(summary) => Ok((TrainedModel::open(&summary.run_dir)?, summary)),
            // The message must not offer a model in a folder that is about to go.
            Err(Error::Training(TrainingError::Diverged { step, run_dir, .. })) if !is_kept => {
                Err(TrainingError::Diverged { step, kept_step: None, run_dir }.into())
            }
            Err(error) => Err(error),
        }
    })?;
    let mut summary = serde_json::json!(summary);
    if !is_kept {
        summary["run_dir"].take();
    }
    Ok((Model { trained, training_data: in_memory }, summary.to_string()))
}
