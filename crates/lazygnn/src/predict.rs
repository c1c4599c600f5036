//! Using a saved model on files.

use std::path::Path;

use lazygnn_formats::{Content, Predictions, check_predictions_path, write_predictions};

use crate::options::HardwareOptions;
use crate::{Error, Input, Ranks, Source, TrainedModel, open};

/// What [`predict_to_file`] writes for each node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Output {
    /// The label, and each class's probability.
    Labels,
    /// The last hidden layer.
    Embeddings,
}

/// Reads the data that `source` names, or else the model's training data, as the model must see it.
pub fn open_for(model: &TrainedModel, source: Source) -> Result<Input, Error> {
    Ok(model.prepare(open(&model.source(source))?)?)
}

/// Writes a row for every node to a `.csv`, `.parquet` or `.npy` file, and returns how many.
pub fn predict_to_file(
    model: &TrainedModel,
    source: Source,
    output: Output,
    hardware: &HardwareOptions,
    path: &Path,
) -> Result<usize, Error> {
    check_predictions_path(path)?;
    let source = model.source(source);
    if is_among_data(path, &source) {
        return Err(Error::WouldOverwriteData(path.to_owned()));
    }
    let _limit = hardware.limit_memory();
    let input = model.prepare(open(&source)?)?;
    let (rows, content) = match output {
        Output::Labels => {
            let content =
                Content::Probabilities { class_names: model.class_names(), multi_label: model.is_multi_label() };
            (model.probabilities(&input, None, hardware)?, content)
        }
        Output::Embeddings => {
            let rows = model.embeddings(&input, None, hardware)?;
            let width = rows.width;
            (rows, Content::Embeddings { width })
        }
    };
    if Ranks::get().is_first() {
        write_predictions(path, &Predictions { ids: input.ids(), content, values: &rows.values, stride: rows.stride })?;
    }
    Ok(input.nodes())
}

/// Whether `path` is a file that `source` names, or one in its folder under the name of an input.
fn is_among_data(path: &Path, source: &Source) -> bool {
    let Ok(path) = path.canonicalize() else { return false };
    let is = |other: &Path, wanted: &Path| other.canonicalize().is_ok_and(|other| other == wanted);
    let named = [&source.data, &source.edges, &source.nodes, &source.features, &source.labels];
    let stem = path.file_stem().unwrap_or_default().to_ascii_lowercase();
    let in_folder = source.data.as_deref().zip(path.parent()).is_some_and(|(data, folder)| is(data, folder));
    named.into_iter().flatten().any(|file| is(file, &path))
        || (in_folder && ["edges", "nodes", "features", "feats", "labels"].iter().any(|input| stem == *input))
}
