//! `onnx-kiln serve`: builds a native host for the models, and becomes its server.

use std::ffi::OsString;
use std::path::{self, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, anyhow, ensure};
use clap::parser::ValueSource;
use clap::{ArgMatches, FromArgMatches};
use onnx_kiln_wire::{ServeOptions, ServedModel, host_path};

use crate::build::{self, General, NATIVE};
use crate::model::{CompileFlags, Model};
use crate::package;

#[derive(clap::Args)]
pub struct Args {
    /// .onnx files, URLs, or hf:owner/repo/path.onnx. Each is served under its file's stem
    #[arg(required_unless_present = "allow_uploads", value_name = "MODEL")]
    models: Vec<String>,
    /// A package that was built with `--engines native` and holds the models, or has `--any` [default: build a host]
    #[arg(long, value_name = "DIR", conflicts_with_all = ["dims", "no_fuse"])]
    package: Option<PathBuf>,
    #[command(flatten)]
    server: ServerFlags,
    #[command(flatten)]
    compile: CompileFlags,
}

/// The flags that go on to the host's own `serve`. A package's host may be older than this command, so it gets only
/// those that were typed.
struct ServerFlags {
    options: ServeOptions,
    typed: Vec<OsString>,
}

impl clap::Args for ServerFlags {
    fn augment_args(command: clap::Command) -> clap::Command {
        ServeOptions::augment_args(command)
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        ServeOptions::augment_args_for_update(command)
    }
}

impl FromArgMatches for ServerFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let declared = <ServeOptions as clap::Args>::augment_args(clap::Command::new("serve"));
        let mut typed = Vec::new();
        for flag in declared.get_arguments() {
            let id = flag.get_id().as_str();
            if matches.value_source(id) != Some(ValueSource::CommandLine) {
                continue;
            }
            let name = flag.get_long().expect("each option has a long flag");
            for value in matches.get_raw(id).into_iter().flatten() {
                let mut word = OsString::from(format!("--{name}"));
                if flag.get_action().takes_values() {
                    word.push("=");
                    word.push(value);
                }
                typed.push(word);
            }
        }
        let options = ServeOptions::from_arg_matches(matches)?;
        Ok(Self { options, typed })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

pub fn run(args: &Args) -> Result<ExitCode> {
    args.server
        .options
        .check()
        .map_err(|reason| anyhow!(reason))?;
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
    host.arg("serve").args(&args.server.typed).arg("--");
    host.args(served.iter().map(|model| &model.path));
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
