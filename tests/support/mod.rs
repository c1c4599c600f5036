//! Running the real binary in a scratch folder. Each suite is a `[[test]]` of `crates/lazygnn/Cargo.toml`, and
//! includes this file with `#[path = "../support/mod.rs"] mod support;`.

#![allow(dead_code, reason = "each suite uses its own part")]

mod notice;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::Value;

pub use self::notice::say_not_run;

/// A working directory and a cache that nothing else uses.
pub struct Scratch {
    folder: tempfile::TempDir,
    runs: AtomicUsize,
    /// What starts the binary, such as `mpirun -n 2`.
    pub launcher: String,
}

/// A finished `lazygnn train`.
pub struct Run {
    pub summary: Value,
    pub folder: PathBuf,
}

impl Scratch {
    pub fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), runs: AtomicUsize::new(0), launcher: String::new() }
    }

    /// With a small synthetic graph in `graph`.
    pub fn with_graph(shape_and_size: &str) -> Self {
        let scratch = Self::new();
        scratch.succeed(&format!("generate {shape_and_size} --out graph"));
        scratch
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// `arguments` are split at spaces. The mirror is a closed loopback port, so no test reaches the network.
    pub fn command(&self, arguments: &str) -> Command {
        let mut words = self.launcher.split_whitespace().chain([env!("CARGO_BIN_EXE_lazygnn")]);
        let mut command = Command::new(words.next().unwrap());
        command.args(words).args(arguments.split_whitespace()).current_dir(self.folder.path());
        command.env("LAZYGNN_CACHE", self.path("cache")).env("LAZYGNN_MIRROR", "http://127.0.0.1:9");
        if arguments.contains("cuda") {
            // Compiling the kernels afresh for every test would take most of the time.
            command.env("LAZYGNN_CACHE", Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache"));
        }
        command
    }

    pub fn output(&self, arguments: &str) -> Output {
        self.command(arguments).output().unwrap()
    }

    /// Standard output.
    pub fn succeed(&self, arguments: &str) -> String {
        let output = self.output(arguments);
        assert!(output.status.success(), "`{arguments}` failed: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.succeed(&format!("{arguments} --json"))).unwrap()
    }

    /// Checks that the command ends with `status`, and a message that holds all of `words`.
    pub fn fail(&self, arguments: &str, status: i32, words: &[&str]) {
        let output = self.output(arguments);
        let message = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(status), "`{arguments}`: {message}");
        assert!(words.iter().all(|word| message.contains(word)), "`{arguments}` should say {words:?}: {message}");
    }

    /// Trains into a new folder, on the CPU unless `arguments` name a device.
    pub fn train(&self, arguments: &str) -> Run {
        let out = format!("run-{}", self.runs.fetch_add(1, Ordering::Relaxed));
        let device = if arguments.contains("--device ") { "" } else { "--device cpu" };
        Run { summary: self.json(&format!("train {arguments} {device} --out {out}")), folder: self.path(&out) }
    }
}

impl Run {
    pub fn at(folder: PathBuf) -> Self {
        Self { summary: serde_json::from_slice(&std::fs::read(folder.join("summary.json")).unwrap()).unwrap(), folder }
    }

    pub fn name(&self) -> &str {
        self.folder.file_name().unwrap().to_str().unwrap()
    }

    pub fn number(&self, key: &str) -> f64 {
        self.summary[key].as_f64().unwrap_or_else(|| panic!("no number `{key}` in {}", self.summary))
    }

    pub fn config(&self) -> toml::Table {
        std::fs::read_to_string(self.folder.join("config.toml")).unwrap().parse().unwrap()
    }

    /// The lines of `metrics.jsonl` that have `key`.
    pub fn metrics(&self, key: &str) -> Vec<Value> {
        let text = std::fs::read_to_string(self.folder.join("metrics.jsonl")).unwrap();
        let lines = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        lines.filter(|line| line.get(key).is_some()).collect()
    }

    pub fn losses(&self) -> Vec<f64> {
        self.metrics("loss").iter().filter_map(|line| line["loss"].as_f64()).collect()
    }

    #[track_caller]
    pub fn assert_weights_near(&self, other: &Self, tolerance: f64) {
        let own = self.weights();
        for (name, values) in other.weights() {
            assert_close(&own[&name], &values.into_iter().map(f64::from).collect::<Vec<_>>(), tolerance, &name);
        }
    }

    pub fn weights(&self) -> BTreeMap<String, Vec<f32>> {
        let bytes = std::fs::read(self.folder.join("model.safetensors")).unwrap();
        let values = |data: &[u8]| data.chunks(4).map(|value| f32::from_le_bytes(value.try_into().unwrap())).collect();
        let tensors = safetensors::SafeTensors::deserialize(&bytes).unwrap().tensors();
        tensors.into_iter().map(|(name, view)| (name, values(view.data()))).collect()
    }
}

/// NaN is close to nothing.
#[track_caller]
pub fn assert_close<T: Copy + Into<f64>>(got: &[T], want: &[f64], tolerance: f64, what: &str) {
    assert!(got.len() == want.len() && !got.is_empty(), "{what}: {} values for {}", got.len(), want.len());
    for (index, (&got, &want)) in got.iter().zip(want).enumerate() {
        assert!(
            (got.into() - want).abs() <= tolerance * (1.0 + want.abs()),
            "{what}[{index}]: {} for {want}",
            got.into()
        );
    }
}

/// The public data set `name`, if `LAZYGNN_TEST_DATA` names the folder that holds them.
pub fn real_data(name: &str) -> Option<String> {
    let folder = std::env::var_os("LAZYGNN_TEST_DATA").filter(|folder| !folder.is_empty());
    folder.is_none().then(|| say_not_run("LAZYGNN_TEST_DATA is not set"));
    Some(std::path::absolute(Path::new(&folder?).join(name)).unwrap().display().to_string())
}

/// With `LAZYGNN_REQUIRE_CUDA=1`, a missing GPU is a failure.
pub fn has_cuda() -> bool {
    let Err(missing) = lazygnn_compute::cuda::probe(0) else { return true };
    assert!(std::env::var_os("LAZYGNN_REQUIRE_CUDA").is_none_or(|value| value != "1"), "{missing}");
    say_not_run(missing);
    false
}
