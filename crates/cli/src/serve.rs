//! `onnx-kiln serve`: builds a native host for the models, and becomes its server.

use std::path::{self, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, anyhow, ensure};
use onnx_kiln_wire::{Serve, ServeOptions, ServedModel, host_path};

use crate::build::{self, General, NATIVE};
use crate::model::{CompileFlags, Model};
use crate::package;

#[derive(clap::Args)]
pub struct Args {
    /// .onnx files, URLs, or hf:owner/repo/path.onnx. Each is served under its file's stem
    #[arg(required = true, value_name = "MODEL")]
    models: Vec<String>,
    /// A package that was built with `--engines native` and holds the models [default: build a host]
    #[arg(long, value_name = "DIR", conflicts_with_all = ["dims", "no_fuse"])]
    package: Option<PathBuf>,
    #[command(flatten)]
    options: ServeOptions,
    #[command(flatten)]
    compile: CompileFlags,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    args.options.check().map_err(|reason| anyhow!(reason))?;
    let models = args
        .models
        .iter()
        .map(|given| Model::locate(given))
        .collect::<Result<Vec<_>>>()?;
    let served = ServedModel::by_stem(models.iter().map(|model| model.path.clone()).collect());
    let served = served.map_err(|reason| anyhow!(reason))?;

    let mut host = match &args.package {
        Some(dir) => {
            ensure!(
                package::has(dir, NATIVE),
                "{} has no {}. Build it with --engines native.",
                dir.display(),
                host_path()
            );
            Command::new(path::absolute(dir.join(host_path()))?)
        }
        None => {
            let options = args.compile.options();
            let translations = models
                .iter()
                .map(|model| model.translate(&options))
                .collect::<Result<Vec<_>>>()?;
            let (program, claim) = build::host(&translations, General { fuse: options.fuse })?;
            let mut host = Command::new(program);
            // The server starts its program again for as long as it lives. As its input, the claim lasts that long.
            host.stdin(claim);
            host
        }
    };
    let serve = Serve {
        options: args.options.clone(),
        models: served,
        compiler: std::env::current_exe()?.into(),
    };
    host.arg("serve-json").arg(serde_json::to_string(&serve)?);
    become_program(&mut host).context("Cannot start the native host")
}

/// In place of this process, so that signals reach the server.
#[cfg(unix)]
fn become_program(command: &mut Command) -> std::io::Result<ExitCode> {
    Err(std::os::unix::process::CommandExt::exec(command))
}

#[cfg(not(unix))]
fn become_program(command: &mut Command) -> std::io::Result<ExitCode> {
    Ok(if command.status()?.success() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}
