//! Serves the models of native hosts over the Open Inference Protocol.

use std::path::Path;

use onnx_kiln_wire::Serve;

/// Serves until it is told to stop. `host` is the program that holds the served models.
pub fn run(_serve: Serve, _host: &Path) -> anyhow::Result<()> {
    anyhow::bail!("The server is not written yet.")
}
