//! A job as clients submit it, and as they see it afterwards.

use std::fmt;

use lazygnn_train::options::Device;
use lazygnn_train::{Options, Progress};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::error::{Error, Result};

/// Options that name files to write or to resume from. The daemon sets them.
pub const RESERVED_OPTIONS: [&str; 3] = ["out", "trace", "resume"];
pub const MAX_NAME_CHARS: usize = 200;

pub type JobId = i64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum JobState {
    Queued,
    Running,
    Succeeded,
    Failed,
    Cancelled,
}

impl JobState {
    /// In the order of their discriminants.
    pub const ALL: [Self; 5] = [Self::Queued, Self::Running, Self::Succeeded, Self::Failed, Self::Cancelled];

    pub fn name(self) -> &'static str {
        ["queued", "running", "succeeded", "failed", "cancelled"][self as usize]
    }

    pub fn is_final(self) -> bool {
        !matches!(self, Self::Queued | Self::Running)
    }
}

impl fmt::Display for JobState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub id: JobId,
    pub name: String,
    pub state: JobState,
    /// As they were submitted.
    pub options: Map<String, Value>,
    /// Where it runs or ran. Until then, what it asked for.
    pub device: Device,
    pub cancel_requested: bool,
    /// In seconds since 1970.
    pub submitted_at: f64,
    pub started_at: Option<f64>,
    pub finished_at: Option<f64>,
    pub progress: Option<Progress>,
    /// The run's `summary.json`.
    pub summary: Option<Value>,
    pub error: Option<String>,
}

impl Job {
    pub(crate) fn training_options(&self) -> Result<Options> {
        parse_options(&self.options)
    }
}

/// The body of a request for a job, with its options checked as far as that is possible without the data.
pub struct Submission {
    pub name: String,
    pub fields: Map<String, Value>,
    pub options: Options,
}

impl Submission {
    pub fn new(mut fields: Map<String, Value>) -> Result<Self> {
        fields.retain(|_, value| !value.is_null());
        if let Some(key) = RESERVED_OPTIONS.iter().find(|&&key| fields.contains_key(key)) {
            return Err(Error::invalid(format!("`{key}` is not for jobs: the daemon keeps each job's run folder")));
        }
        let name = fields.remove("name");
        let options = parse_options(&fields)?;
        options.check()?;
        let Some(data) = options.source.main_path() else {
            return Err(Error::invalid("no data was named; give `data`, a path below the data root or `demo`"));
        };
        let is_fit = |name: &str| name.chars().count() <= MAX_NAME_CHARS && !name.contains(char::is_control);
        let name = match name {
            None => data.to_string_lossy().chars().filter(|c| !c.is_control()).take(MAX_NAME_CHARS).collect(),
            Some(Value::String(name)) if is_fit(&name) => name,
            Some(_) => {
                return Err(Error::invalid(format!("`name` must be a line of at most {MAX_NAME_CHARS} characters")));
            }
        };
        Ok(Self { name, fields, options })
    }
}

fn parse_options(fields: &Map<String, Value>) -> Result<Options> {
    Options::deserialize(fields).map_err(|cause| {
        // Serde's message for a flattened field does not name it.
        let fails_alone = |(key, value): (&String, &Value)| {
            let cause = Options::deserialize(Map::from_iter([(key.clone(), value.clone())])).err()?;
            Some(format!("option `{key}`: {cause}"))
        };
        Error::invalid(fields.iter().find_map(fails_alone).unwrap_or(cause.to_string()))
    })
}

#[cfg(test)]
mod tests {
    use std::any::TypeId;

    use clap::Args;

    use super::*;

    #[test]
    fn every_option_that_is_a_path_is_either_reserved_or_confined_to_the_data_root() {
        let command = Options::augment_args(clap::Command::new("train"));
        let is_path = |option: &&clap::Arg| option.get_value_parser().type_id() == TypeId::of::<std::path::PathBuf>();
        let paths: Vec<_> = command.get_arguments().filter(is_path).map(|option| option.get_id().as_str()).collect();
        assert!(paths.contains(&"data"));
        let root = crate::data_root::DataRoot::open(&std::env::temp_dir()).unwrap();
        for key in paths {
            let fields = Map::from_iter([("data".into(), "demo".into()), (key.into(), "../elsewhere".into())]);
            let outcome = Submission::new(fields).and_then(|job| root.check(&job.options.source));
            assert!(outcome.is_err(), "a job can aim `{key}` outside the data root");
        }
    }
}
