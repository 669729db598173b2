//! What a browser, a native host and a server have in common.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;

use super::tensor::Tensors;

pub type Metrics = BTreeMap<String, f64>;

/// A model that is loaded somewhere.
pub trait Subject {
    /// From the start of its worker or process until the model was loaded.
    fn load_ms(&self) -> f64;

    /// The hardware, where it is known.
    fn device(&self) -> Option<String>;

    /// The outputs, and the round trip's milliseconds.
    fn run(&mut self, inputs: &Tensors) -> Result<(Tensors, f64)>;

    /// Repeats the last run, at least once and for `ms`, and returns the milliseconds of each.
    fn time(&mut self, ms: f64) -> Result<Vec<f64>>;

    /// Asked once, after the first run.
    fn code_bytes(&mut self) -> Result<Option<u64>>;

    /// What else it can measure, after the timings. `other_inputs` are those of the other cases.
    fn metrics(&mut self, other_inputs: &[&Tensors]) -> Result<Metrics>;
}

/// A model's files.
#[derive(Clone)]
pub struct Files {
    pub graph: PathBuf,
    /// Where the external data lies.
    pub folder: PathBuf,
    pub external: Vec<String>,
}
