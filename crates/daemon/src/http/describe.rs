//! The API's description and the dashboard. Both take a job's fields from the command line's declarations.

use std::any::TypeId;

use clap::{Arg, ArgAction, Args};
use lazygnn_report::Page;
use lazygnn_train::Options;
use serde_json::{Map, Value, json};

use crate::error::Result;
use crate::job::{MAX_NAME_CHARS, RESERVED_OPTIONS};

pub fn open_api() -> Result<Value> {
    let mut api: Value = serde_json::from_str(include_str!("../../assets/openapi.json"))?;
    api["info"]["version"] = env!("CARGO_PKG_VERSION").into();
    api["components"]["schemas"]["Submission"]["properties"] = job_fields().collect::<Map<_, _>>().into();
    Ok(api)
}

pub fn dashboard() -> Result<String> {
    let page = Page {
        style: include_str!("../../assets/dashboard.css"),
        body: include_str!("../../assets/dashboard.html"),
        script: concat!(include_str!("../../assets/form.js"), include_str!("../../assets/dashboard.js")),
    };
    Ok(page.render(&json!({"fields": job_fields().collect::<Vec<_>>()}))?)
}

/// The name and JSON Schema of each.
fn job_fields() -> impl Iterator<Item = (String, Value)> {
    let command = Options::augment_args(clap::Command::new("job"));
    let options = command.get_arguments().filter(|option| !RESERVED_OPTIONS.contains(&option.get_id().as_str()));
    let options: Vec<_> = options.map(|option| (option.get_id().to_string(), schema(option))).collect();
    let name = json!({"type": "string", "maxLength": MAX_NAME_CHARS, "description": "What to call the job"});
    [("name".into(), name)].into_iter().chain(options)
}

fn schema(option: &Arg) -> Value {
    let parser = option.get_value_parser();
    let is_one_of = |types: &[TypeId]| types.iter().any(|&id| parser.type_id() == id);
    let choices: Vec<_> = option.get_possible_values().iter().map(|choice| choice.get_name().to_owned()).collect();
    let mut schema = if is_one_of(&[TypeId::of::<bool>()]) {
        json!({"type": "boolean"})
    } else if is_one_of(&[TypeId::of::<usize>(), TypeId::of::<u64>(), TypeId::of::<u32>()]) {
        json!({"type": "integer", "minimum": 0})
    } else if is_one_of(&[TypeId::of::<f64>()]) {
        json!({"type": "number"})
    } else if is_one_of(&[TypeId::of::<std::path::PathBuf>()]) {
        json!({"type": "string"})
    } else if !choices.is_empty() {
        json!({"type": "string", "enum": choices})
    } else if matches!(option.get_action(), ArgAction::Append) {
        json!({"type": "array", "items": {"type": ["string", "integer"]}})
    } else {
        json!({"type": ["string", "number", "array"]})
    };
    schema["description"] = option.get_help().map(ToString::to_string).unwrap_or_default().into();
    schema["x-group"] = option.get_help_heading().unwrap_or("Data").into();
    schema
}
