//! The options of a resumed run: those it was started with, and the few that may change.

use super::Options;
use crate::error::require;
use crate::run_folder::CONFIG;
use crate::{Error, Result};

impl Options {
    /// With `resume`, these options over the run's own. The data may have moved, and the length and the hardware may
    /// change; anything else would make it another run.
    pub fn with_resumed(self) -> Result<Self> {
        let Some(run) = self.resume.clone() else { return Ok(self) };
        require!(
            self.out.as_ref().is_none_or(|out| *out == run),
            "a resumed run stays in its folder, so leave out --out"
        );
        let saved = Self::from_file(&run.join(CONFIG))?;
        let merged = Self { out: Some(run), ..self }.or(saved.clone())?;
        let fixed = |options: &Self| {
            let mut table = toml::Table::try_from(options).map_err(|cause| Error::Invalid(cause.to_string()))?;
            table.retain(|key, _| !MAY_CHANGE.contains(&key));
            Ok::<_, Error>(table)
        };
        let (now, then) = (fixed(&merged)?, fixed(&saved)?);
        let changed: Vec<_> =
            now.keys().filter(|&key| now.get(key) != then.get(key)).map(|key| key.replace('_', "-")).collect();
        require!(changed.is_empty(), "--{} cannot change when a run is resumed", changed.join(", --"));
        Ok(merged)
    }
}

const MAY_CHANGE: [&str; 22] = [
    "data",
    "edges",
    "nodes",
    "features",
    "labels",
    "steps",
    "epochs",
    "patience",
    "target_f1",
    "eval_every",
    "checkpoint_every",
    "device",
    "precision",
    "threads",
    "sampler_threads",
    "features_on",
    "device_memory",
    "host_memory",
    "resume",
    "out",
    "trace",
    "gradient_error_every",
];
