//! The JSON of each frame. js/native mirrors these types.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::code::Code;

/// Of these messages.
pub const VERSION: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "op", rename_all = "camelCase")]
pub enum Request {
    /// Gives `Hello`. Fails if the provider cannot start.
    Hello,
    /// Gives `Loaded`, and replaces any session with that key.
    Load(Load),
    /// Gives `Ran`.
    Run(Run),
    /// Stops the run just ahead of it, which then fails with `aborted`, unless it ends first. It has no reply.
    Cancel,
    /// Gives null, also for an unknown key.
    Release { key: String },
    /// Gives `Stats`.
    Stats,
}

/// Serialised as `{"ok": …}` or `{"error": …}`.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Reply<T> {
    Ok(T),
    Error(Failure),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    pub code: Code,
    pub message: String,
    /// The host exits after this reply, since its state cannot be trusted.
    #[serde(default)]
    pub fatal: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Hello {
    pub version: u32,
    pub threads: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "camelCase")]
pub enum Device {
    Cpu,
    Gpu,
}

/// The body holds the bytes of the model, then those of each file of external data, where they are not files.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Load {
    pub key: String,
    /// What messages call the model.
    pub name: String,
    /// There is no fallback: without a GPU, the load fails with `gpu-unavailable`.
    pub device: Device,
    pub model: Source,
    /// For a model that is a file, what is not listed here is looked for beside it.
    #[serde(default)]
    pub external_data: Vec<ExternalData>,
    #[serde(default)]
    pub sha256: Option<String>,
    #[serde(default)]
    pub free_dimension_overrides: BTreeMap<String, u64>,
    /// Fail with `gpu-unavailable` rather than use an adapter that runs on the CPU.
    #[serde(default)]
    pub refuse_software_gpu: bool,
}

/// Serialised as `{"file": path}` or `{"bytes": length}`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Source {
    File(PathBuf),
    /// The next so many bytes of the frame's body.
    Bytes(u64),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ExternalData {
    /// As it is written inside the .onnx file.
    pub path: String,
    pub source: Source,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Loaded {
    /// `cpu`, `vulkan`, `metal` or `dx12`.
    pub rung: String,
    /// The hardware, in words.
    pub device: String,
    /// False where the general engine runs the model. Absent where neither of ours does.
    pub compiled: Option<bool>,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Port {
    pub name: String,
    /// As in the worker protocol: `float32`, `int64`, `bool`.
    pub r#type: String,
    /// Absent where the model does not declare one.
    pub shape: Option<Vec<Size>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Size {
    Fixed(u64),
    Free(String),
}

/// The body holds the inputs' elements, in this order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub key: String,
    pub inputs: Vec<Tensor>,
    /// All of them, if absent.
    #[serde(default)]
    pub outputs: Option<Vec<String>>,
    #[serde(default)]
    pub measure: Option<Measure>,
}

/// Repeats a run, after a first one that is not timed, until either bound is reached; at least once.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Measure {
    pub runs: usize,
    pub ms: f64,
}

/// Row-major and little-endian; a bool is one byte, and a string its length in four bytes and then its UTF-8.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tensor {
    pub name: String,
    pub r#type: String,
    pub dims: Vec<u64>,
    /// Its share of the frame's body.
    pub bytes: u64,
}

/// The body holds the outputs' elements, in this order.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ran {
    pub outputs: Vec<Tensor>,
    /// From inputs in memory to outputs in memory: for the one run, or for each that `measure` asked for.
    pub times_ms: Vec<f64>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Stats {
    /// The most that the host's own heap has held.
    pub peak_bytes: u64,
    pub gpu_bytes: u64,
}
