//! The `onnx-kiln` command. `bin/onnx-kiln.js` finds or compiles this program, and starts it.

mod bench;
mod build;
mod cache;
mod check;
mod config;
mod download;
mod harness;
mod model;
mod package;
mod progress;
mod serve;
mod tools;
mod verify;

use std::io::{stderr, stdout};
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use onnx_kiln_perf::{gate, report};

/// Compiles ONNX models ahead of time into small npm packages that run on WebGPU and the CPU.
#[derive(Parser)]
#[command(name = "onnx-kiln", bin_name = "onnx-kiln", version)]
enum Command {
    /// Compile models into an npm package
    Build(build::Args),
    /// Say whether a model compiles, and to what, without building it
    Check(check::Args),
    /// Compare every engine's results with onnxruntime-web's
    Verify(verify::Args),
    /// Measure time, code size and memory: in a browser, natively or on a server
    Bench(bench::Args),
    /// Serve models over HTTP with the Open Inference Protocol (KServe v2)
    Serve(serve::Args),
    /// Judge benchmark results against their history
    Gate(gate::Args),
    /// Chart a benchmark history as one HTML file
    Report(report::Args),
    /// Install what compiling needs now, instead of during the first build
    Setup,
}

fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Build(args) => build::run(&args),
        Command::Check(args) => check::run(&args),
        Command::Verify(args) => verify::run(&args),
        Command::Bench(args) => bench::run(&args),
        Command::Serve(args) => serve::run(&args),
        Command::Gate(args) => Ok(ExitCode::from(u8::from(!gate::run(
            &args,
            &mut stdout(),
            &mut stderr(),
        )?))),
        Command::Report(args) => report::run(&args, &mut stderr()).map(|()| ExitCode::SUCCESS),
        Command::Setup => tools::set_up(),
    }
}

fn main() -> ExitCode {
    let command = Command::parse();
    // Where 1 is a verdict, a failure to reach one exits 2, as a usage error does.
    let failure = if matches!(command, Command::Gate(_) | Command::Verify(_)) {
        2
    } else {
        1
    };
    match run(command) {
        Ok(code) => code,
        Err(error) if error.is::<tools::Missing>() => ExitCode::from(2),
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::from(failure)
        }
    }
}
