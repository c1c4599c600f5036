//! Python keywords as the options that Rust declares.

use lazygnn::Source;
use lazygnn::options::HardwareOptions;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, from_value, json};

/// What `predict`, `embed` and `evaluate` take.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct InferenceOptions {
    #[serde(flatten)]
    pub source: Source,
    #[serde(flatten)]
    pub hardware: HardwareOptions,
}

/// Each keyword is tried alone first, because serde does not say whose value it refuses.
pub fn parse<T: DeserializeOwned>(keywords: &str) -> PyResult<T> {
    let invalid = |cause: serde_json::Error| PyValueError::new_err(cause.to_string());
    let keywords: Map<String, Value> = serde_json::from_str(keywords).map_err(invalid)?;
    for (name, value) in &keywords {
        // Every option may be null.
        from_value::<T>(json!({ name: null }))
            .map_err(|_| PyTypeError::new_err(format!("unexpected keyword argument '{name}'")))?;
        from_value::<T>(json!({ name: value })).map_err(|cause| PyValueError::new_err(format!("{name}: {cause}")))?;
    }
    from_value(keywords.into()).map_err(invalid)
}
