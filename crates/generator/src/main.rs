//! `onnx-kiln-generator MODEL FINGERPRINT` prints the model as a Rust module. Its input holds the compiler's options, as
//! JSON.
//!
//! It is apart from the command because burn-onnx links Burn, which only compiling ahead of time needs.

use std::env;
use std::io::{Write, stdin, stdout};
use std::path::Path;

use anyhow::{Result, bail, ensure};

fn main() -> Result<()> {
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    let [model, fingerprint] = &arguments[..] else {
        bail!("It takes a model and its fingerprint.");
    };
    let options = serde_json::from_reader(stdin().lock())?;
    let compiled = onnx_kiln_compiler::compile(Path::new(model), &options)?;
    ensure!(
        *fingerprint == *compiled.fingerprint,
        "The file changed during the build. Run the command again."
    );
    let source = onnx_kiln_codegen::module(&compiled.plan, compiled.graph_fingerprint)?;
    Ok(stdout().write_all(source.as_bytes())?)
}
