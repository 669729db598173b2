//! The `onnx-kiln` command. `bin/onnx-kiln.js` readies the toolchain and then starts this program.

mod build;
mod cache;
mod check;
mod download;
mod model;
mod package;
mod progress;

use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::Parser;

/// Graph passes and the Rust parser recurse on a model's nesting, and Windows gives the main thread only 1 MiB.
const STACK_BYTES: usize = 256 << 20;

/// Compiles ONNX models ahead of time into small npm packages that run on WebGPU and the CPU.
#[derive(Parser)]
#[command(name = "onnx-kiln", bin_name = "onnx-kiln", version)]
enum Command {
    /// Compile models into an npm package
    Build(build::Args),
    /// Say whether a model compiles, and to what, without building it
    Check(check::Args),
    /// Install the wasm toolchain now, instead of during the first build
    Setup,
}

fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Build(args) => build::run(&args),
        Command::Check(args) => check::run(&args),
        Command::Setup => bail!("Set-up is the launcher's job. Run `npx onnx-kiln setup`."),
    }
}

fn main() -> ExitCode {
    let command = Command::parse();
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(|| run(command));
    match thread.expect("a thread can be started").join() {
        Ok(Ok(code)) => code,
        Ok(Err(error)) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
        Err(panic) => std::panic::resume_unwind(panic),
    }
}
