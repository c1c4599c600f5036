//! What `lazygnn.Model` wraps.

use std::path::PathBuf;

use lazygnn::graph::Dataset;
use lazygnn::options::HardwareOptions;
use lazygnn::{Input, Rows, Source, TrainedModel};
use lazygnn_formats::InMemory;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyList};

use crate::error::exception;
use crate::options::{self, InferenceOptions};
use crate::{data, worker};

#[pyclass(frozen, module = "lazygnn._native")]
pub struct Model {
    pub trained: TrainedModel,
    /// For a model that was trained on data in memory, in this process.
    pub training_data: Option<InMemory>,
}

/// The nodes' ids, unless they are numbered; the bytes of an `f32` matrix; and its width.
type NodeRows<'py> = (Option<Bound<'py, PyList>>, Bound<'py, PyByteArray>, usize);

#[pymethods]
impl Model {
    #[new]
    fn open(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        Ok(Self { trained: py.detach(|| TrainedModel::open(&path)).map_err(exception)?, training_data: None })
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        py.detach(|| self.trained.save(&path)).map_err(exception)
    }

    #[getter]
    fn classes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        names(py, self.trained.class_names().iter().map(String::as_str))
    }

    #[getter]
    fn multi_label(&self) -> bool {
        self.trained.is_multi_label()
    }

    fn probabilities<'py>(
        &self,
        py: Python<'py>,
        data: Option<&Bound<'_, PyAny>>,
        keywords: &str,
    ) -> PyResult<NodeRows<'py>> {
        node_rows(
            py,
            self.infer(py, data, keywords, |input, hardware| self.trained.probabilities(input, None, hardware))?,
        )
    }

    fn embeddings<'py>(
        &self,
        py: Python<'py>,
        data: Option<&Bound<'_, PyAny>>,
        keywords: &str,
    ) -> PyResult<NodeRows<'py>> {
        node_rows(py, self.infer(py, data, keywords, |input, hardware| self.trained.embeddings(input, None, hardware))?)
    }

    fn evaluate(&self, py: Python<'_>, data: Option<&Bound<'_, PyAny>>, keywords: &str) -> PyResult<String> {
        let (_, scores) = self.infer(py, data, keywords, |input, hardware| self.trained.evaluate(input, hardware))?;
        Ok(serde_json::json!(scores).to_string())
    }
}

impl Model {
    /// Reads the data that the call names, or else the training data, and runs `task` on it.
    fn infer<T: Send>(
        &self,
        py: Python<'_>,
        data: Option<&Bound<'_, PyAny>>,
        keywords: &str,
        task: impl FnOnce(&Input, &HardwareOptions) -> lazygnn_train::Result<T> + Send,
    ) -> PyResult<(Input, T)> {
        let InferenceOptions { mut source, hardware } = options::parse(keywords)?;
        let given = data.map(data::in_memory).transpose()?;
        if given.is_some() {
            // Never opened, but it keeps the run's own files from standing in for what the new data lacks.
            source.data = Some(PathBuf::new());
        }
        let in_memory = if source.names_data() { &given } else { &self.training_data };
        worker::run(py, &hardware, None, |_caller| {
            let _limit = hardware.limit_memory();
            let input = self.trained.prepare(open_data(in_memory.as_ref(), &self.trained.source(source))?)?;
            let output = task(&input, &hardware)?;
            Ok((input, output))
        })
    }
}

pub fn open_data(in_memory: Option<&InMemory>, source: &Source) -> Result<Dataset, lazygnn::Error> {
    in_memory.map_or_else(|| lazygnn::open(source), |data| lazygnn::open_in_memory(data, source))
}

fn node_rows(py: Python<'_>, (input, rows): (Input, Rows)) -> PyResult<NodeRows<'_>> {
    let bytes = PyByteArray::new_with(py, input.nodes() * rows.width * size_of::<f32>(), |bytes| {
        for (out, row) in bytes.as_chunks_mut().0.chunks_mut(rows.width).zip(rows.values.chunks(rows.stride)) {
            out.iter_mut().zip(row).for_each(|(slot, value)| *slot = value.to_ne_bytes());
        }
        Ok(())
    })?;
    Ok((input.ids().map(|ids| names(py, ids.iter())).transpose()?, bytes, rows.width))
}

/// Integers if all of them are, so that they join with the column that they came from. `007` is not one.
fn names<'py, 'a>(
    py: Python<'py>,
    names: impl ExactSizeIterator<Item = &'a str> + Clone,
) -> PyResult<Bound<'py, PyList>> {
    let integer = |name: &str| name.parse::<i64>().ok().filter(|value| value.to_string() == name);
    match names.clone().map(integer).collect::<Option<Vec<_>>>() {
        Some(integers) => PyList::new(py, integers),
        None => PyList::new(py, names),
    }
}
