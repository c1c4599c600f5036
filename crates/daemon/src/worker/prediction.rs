//! A worker's side of a prediction.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use lazygnn_formats::{Content, Predictions};
use lazygnn_graph::NodeId;
use lazygnn_train::options::{Device, HardwareOptions, Source};
use lazygnn_train::{Input, MODEL, TrainedModel};
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::Open;
use super::warm::Warm;
use crate::data_root::{DataRoot, Fingerprint};
use crate::error::{Error, Result};

/// Ids times classes. It bounds an answer at about 100 MB.
const MAX_PROBABILITIES: usize = 10_000_000;

pub struct Models(Warm<Arc<Loaded>>);

struct Loaded {
    run: PathBuf,
    files: Fingerprint,
    model: TrainedModel,
    input: Input,
    /// In the order of their ids, if they have any.
    nodes_by_id: Vec<NodeId>,
}

/// The lists are in the order of the request.
#[derive(Serialize)]
struct Answer<'a> {
    ids: &'a [String],
    /// A class for each id, or a list of them for multi-label data.
    labels: Vec<Value>,
    classes: &'a [String],
    probabilities: Vec<&'a [f32]>,
}

impl Models {
    pub fn new(warm_bytes: usize) -> Self {
        Self(Warm::new(warm_bytes))
    }

    pub fn warm_bytes(&self) -> usize {
        self.0.bytes()
    }

    pub fn predict(
        &mut self,
        run: &Path,
        source: &Source,
        ids: &[String],
        root: &DataRoot,
        open: Open,
    ) -> Result<Box<RawValue>> {
        let files = root.check(source)?;
        let load = || {
            let model = TrainedModel::open(run)?;
            let input = model.prepare(open(source)?)?;
            let mut nodes_by_id = Vec::new();
            if let Some(ids) = input.ids() {
                nodes_by_id.extend((0..ids.len() as u32).map(NodeId));
                nodes_by_id.sort_unstable_by_key(|node| ids.get(node.index()));
            }
            let bytes = input.bytes() + size_of_val(&nodes_by_id[..]) + run.join(MODEL).metadata()?.len() as usize;
            Ok((Arc::new(Loaded { run: run.into(), files, model, input, nodes_by_id }), bytes))
        };
        self.0.get_or(|loaded| loaded.run == run && loaded.files == files, load)?.predict(ids)
    }
}

impl Loaded {
    fn predict(&self, ids: &[String]) -> Result<Box<RawValue>> {
        let (class_names, multi_label) = (self.model.class_names(), self.model.is_multi_label());
        let most = MAX_PROBABILITIES / class_names.len();
        if ids.len() > most {
            return Err(Error::invalid(format!("with {} classes, ask for at most {most} ids", class_names.len())));
        }
        let find = |id: &String| self.node(id).ok_or_else(|| Error::invalid(format!("the data has no node `{id}`")));
        let asked = ids.iter().map(find).collect::<Result<Vec<_>>>()?;
        let mut distinct = asked.clone();
        distinct.sort_unstable();
        distinct.dedup();

        let hardware = HardwareOptions { device: Some(Device::Cpu), ..HardwareOptions::default() };
        let rows = self.model.probabilities(&self.input, Some(&distinct), &hardware)?;
        let content = Content::Probabilities { class_names, multi_label };
        let predictions = Predictions { ids: None, content, values: &rows.values, stride: rows.stride };
        let places = asked.iter().map(|node| distinct.partition_point(|other| other < node));
        let label = |row| {
            let classes = predictions.labels(row).unwrap_or_default();
            if multi_label { json!(classes) } else { json!(classes.first()) }
        };
        let (labels, probabilities) = places.map(|row| (label(row), predictions.row(row))).unzip();
        Ok(to_raw_value(&Answer { ids, labels, classes: class_names, probabilities })?)
    }

    fn node(&self, id: &str) -> Option<NodeId> {
        let Some(ids) = self.input.ids() else {
            return id.parse().ok().map(NodeId).filter(|node| node.index() < self.input.nodes());
        };
        let place = self.nodes_by_id.binary_search_by_key(&id, |node| ids.get(node.index())).ok()?;
        Some(self.nodes_by_id[place])
    }
}
