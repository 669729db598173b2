//! The program that runs compiled models natively. A generated crate supplies the models.

mod compiled;
mod devices;
mod fault;
mod files;
mod heap;
mod inbox;
mod panics;
mod pipe;
mod reference;
mod session;

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use clap::Parser;
use onnx_kiln::Catalog;
use onnx_kiln_wire::{Pipe, Serve, ServeOptions, ServedModel};

/// Defines the `main` of a host with this `Catalog`.
#[macro_export]
macro_rules! export_host {
    ($catalog:expr) => {
        fn main() -> ::std::process::ExitCode {
            $crate::main($catalog)
        }
    };
}

/// Runs the ONNX models that onnx-kiln compiled into it.
#[derive(Parser)]
#[command(name = "onnx-kiln-host", version)]
enum Command {
    /// Answer a parent process over standard input and output
    Pipe(Pipe),
    /// Serve models over HTTP with the Open Inference Protocol, each under its file's stem
    Serve {
        /// .onnx files whose graphs were compiled into this program
        #[arg(required = true, value_name = "MODEL")]
        models: Vec<PathBuf>,
        #[command(flatten)]
        options: ServeOptions,
        /// The program that builds uploads
        #[arg(long, value_name = "PROGRAM", default_value = "onnx-kiln")]
        compiler: OsString,
    },
    /// What `onnx-kiln serve` starts
    #[command(hide = true)]
    ServeJson { serve: String },
}

fn run(command: Command, catalog: Catalog) -> Result<()> {
    let serve = match command {
        Command::Pipe(flags) => return pipe::run(&flags, catalog),
        Command::ServeJson { serve } => serde_json::from_str(&serve)?,
        Command::Serve {
            models,
            options,
            compiler,
        } => {
            options.check().map_err(|reason| anyhow!(reason))?;
            Serve {
                options,
                models: ServedModel::by_stem(models).map_err(|reason| anyhow!(reason))?,
                compiler,
            }
        }
    };
    onnx_kiln_server::run(serve, &env::current_exe()?)
}

pub fn main(catalog: Catalog) -> ExitCode {
    match run(Command::parse(), catalog) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
