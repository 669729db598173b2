//! The program that runs models natively. A generated crate supplies its catalog.

mod devices;
mod fault;
mod files;
mod heap;
mod inbox;
mod panics;
mod pipe;
mod reference;
mod runtime;
mod session;

use std::env;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Error, Result, ensure};
use clap::Parser;
use onnx_kiln::Catalog;
use onnx_kiln_wire::{Pipe, ServeOptions, ServedModel};

/// Defines the `main` of a host with this `Catalog`.
#[macro_export]
macro_rules! export_host {
    ($catalog:expr) => {
        fn main() -> ::std::process::ExitCode {
            $crate::main($catalog)
        }
    };
}

/// Runs the ONNX models that onnx-kiln compiled into it, and any other if it was built with --any.
#[derive(Parser)]
#[command(name = "onnx-kiln-host", version)]
enum Command {
    /// Answer a parent process over standard input and output
    Pipe(Pipe),
    /// Serve models over HTTP with the Open Inference Protocol, each under its file's stem
    Serve {
        /// .onnx files whose graphs this program can run
        #[arg(required_unless_present = "allow_uploads", value_name = "MODEL")]
        models: Vec<PathBuf>,
        #[command(flatten)]
        options: ServeOptions,
    },
}

fn serve(paths: Vec<PathBuf>, options: ServeOptions, catalog: Catalog) -> Result<()> {
    options.check().map_err(Error::msg)?;
    ensure!(
        !options.allow_uploads || catalog.general.is_some(),
        "--allow-uploads needs the general engine, which this host lacks. Build its package again with --any."
    );
    let models = ServedModel::by_stem(paths).map_err(Error::msg)?;
    onnx_kiln_server::run(options, models, &env::current_exe()?)
}

pub fn main(catalog: Catalog) -> ExitCode {
    let outcome = match Command::parse() {
        Command::Pipe(flags) => pipe::run(&flags, catalog),
        Command::Serve { models, options } => serve(models, options, catalog),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
