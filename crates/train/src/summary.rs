//! What a run reports, as it goes and at its end.

use std::ops::ControlFlow;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::ClassScores;
use crate::options::{Device, PrecisionChoice};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Progress {
    pub step: u64,
    pub steps: u64,
    /// Training and validation so far.
    pub seconds: f64,
    pub loss: Option<f32>,
    pub val_f1: Option<f64>,
}

/// Hears of a run's progress about ten times a second, and may ask it to write a checkpoint and stop.
pub type Observer<'a> = &'a mut dyn FnMut(Progress) -> ControlFlow<()>;

/// The busy time of each stage. That of sampling is summed over its threads.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct StageSeconds {
    pub sample: f64,
    pub transfer: f64,
    pub compute: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    AllSteps,
    Patience,
    TargetReached,
    /// On request, after a checkpoint.
    Stopped,
    Diverged,
}

/// `summary.json`, and the output of `--json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    pub format_version: u32,
    pub steps: u64,
    pub fresh_samples: u64,
    pub ending: Ending,
    /// The step whose weights were saved and scored.
    pub best_step: u64,
    pub startup_seconds: f64,
    pub train_seconds: f64,
    pub eval_seconds: f64,
    pub seconds_to_target: Option<f64>,
    pub stage_seconds: StageSeconds,
    /// The planned work of an average step: operations in dense products, and bytes that all else moves.
    pub step_flops: f64,
    pub step_bytes: f64,
    pub final_loss: Option<f32>,
    pub val_f1: Option<f64>,
    pub test_f1: Option<f64>,
    pub test_macro_f1: Option<f64>,
    pub test_auc: Option<f64>,
    pub test_classes: Option<Vec<ClassScores>>,
    pub device: Device,
    pub precision: PrecisionChoice,
    /// Planned for the steps, apart from the features and the graph.
    pub working_mb: f64,
    /// What the plan expects the whole process to need.
    #[serde(default)]
    pub planned_host_mb: f64,
    pub peak_host_mb: f64,
    pub peak_device_mb: f64,
    #[serde(flatten, default)]
    pub traffic: TrafficSummary,
    pub run_dir: PathBuf,
}

/// What this process moved after its start-up, in MiB.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TrafficSummary {
    /// The batches that it drew, which is what crosses to a GPU.
    pub batches_mb: f64,
    /// From a store that does not fit in memory: for the steps, and for all scoring.
    pub store_read_mb: f64,
    pub eval_store_read_mb: f64,
    pub ranks: usize,
    /// Between all the ranks: for the steps, and for scoring and checkpoints.
    pub sent_mb: f64,
    pub eval_sent_mb: f64,
}

/// The most memory that this process has held, in MiB. `getrusage` would count the process that started it too.
pub fn peak_host_mb() -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim_end_matches("kB").trim().parse().ok());
    kib.unwrap_or(0.0) / 1024.0
}
