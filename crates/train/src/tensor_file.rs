//! Safetensors files of f32 tensors, with a format version and one JSON value in their metadata.

use std::io::{self, Write};
use std::path::Path;

use lazygnn_compute::model::Tensor;
use lazygnn_files::write_atomically;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::run_folder::FORMAT_VERSION;
use crate::{Error, Result};

/// Metadata is a hash map, so with a second key the same model would not always give the same bytes.
const KEY: &str = "lazygnn";

#[derive(Serialize, serde::Deserialize)]
struct Versioned<T> {
    format_version: u32,
    #[serde(flatten)]
    content: T,
}

pub fn write(path: &Path, tensors: &[Tensor], content: &impl Serialize) -> Result<()> {
    let bytes = || -> std::result::Result<_, Box<dyn std::error::Error + Send + Sync>> {
        let mut views = Vec::new();
        for Tensor { name, shape, values } in tensors {
            views.push((name, TensorView::new(Dtype::F32, shape.clone(), bytemuck::cast_slice(values))?));
        }
        let metadata = serde_json::to_string(&Versioned { format_version: FORMAT_VERSION, content })?;
        Ok(safetensors::serialize(views, Some([(KEY.to_owned(), metadata)].into()))?)
    };
    write_atomically(path, |out| out.write_all(&bytes().map_err(io::Error::other)?)).map_err(Error::writing(path))
}

pub fn read<T: DeserializeOwned>(path: &Path) -> Result<(Vec<Tensor>, T)> {
    let bytes = std::fs::read(path).map_err(Error::reading(path))?;
    let damaged = |cause| Error::reading(path)(format!("is damaged or cut short ({cause})"));
    let (_, header) = SafeTensors::read_metadata(&bytes).map_err(damaged)?;
    let metadata = header.metadata().as_ref().and_then(|metadata| metadata.get(KEY));
    let metadata = metadata.ok_or_else(|| Error::reading(path)("was not written by lazygnn"))?;
    let Versioned { format_version, content } =
        serde_json::from_str::<Versioned<serde_json::Value>>(metadata).map_err(Error::reading(path))?;
    if format_version > FORMAT_VERSION {
        return Err(Error::reading(path)(format!("has format version {format_version}, which needs a newer lazygnn")));
    }
    let tensor = |(name, view): (String, TensorView<'_>)| match view.dtype() {
        Dtype::F32 => {
            Ok(Tensor { name, shape: view.shape().to_vec(), values: bytemuck::pod_collect_to_vec(view.data()) })
        }
        other => Err(Error::reading(path)(format!("holds `{name}` as {other}, not F32"))),
    };
    let tensors =
        SafeTensors::deserialize(&bytes).map_err(damaged)?.tensors().into_iter().map(tensor).collect::<Result<_>>()?;
    Ok((tensors, serde_json::from_value(content).map_err(Error::reading(path))?))
}
