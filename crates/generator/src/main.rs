//! Prints the model that its argument names as a Rust module. Its input holds the compiler's options, as JSON.
//!
//! It is apart from the command because burn-onnx links Burn, which only compiling ahead of time needs.

use std::io::{Write, stdin, stdout};
use std::path::PathBuf;
use std::{env, panic, thread};

use anyhow::{Context, Result};
use onnx_kiln_compiler::Options;

/// Graph passes and the Rust parser recurse on a model's nesting.
const STACK_BYTES: usize = 256 << 20;

fn generate() -> Result<()> {
    let model = PathBuf::from(env::args_os().nth(1).context("No model is named.")?);
    let (dims, fuse, expose) = serde_json::from_reader(stdin().lock())?;
    let options = Options { dims, fuse, expose };
    let source = onnx_kiln_compiler::compile(&model, &options)?.source;
    Ok(stdout().write_all(source.as_bytes())?)
}

fn main() -> Result<()> {
    let worker = thread::Builder::new().stack_size(STACK_BYTES);
    let outcome = worker.spawn(generate)?.join();
    outcome.unwrap_or_else(|panic| panic::resume_unwind(panic))
}
