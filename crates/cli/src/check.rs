//! `onnx-kiln check`: all of a build but rustc.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail};
use onnx_kiln_compiler::Compiled;
use serde::Serialize;
use serde_json::json;

use crate::model::{CompileFlags, Model};
use crate::package;

#[derive(clap::Args)]
pub struct Args {
    /// An .onnx file, a URL, or hf:owner/repo/path.onnx
    model: String,
    #[command(flatten)]
    flags: CompileFlags,
    /// Also say whether the file fits this built package, and if not, where the graphs differ
    #[arg(long, value_name = "DIR")]
    package: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

/// How a file compares with one of a package's models.
#[derive(Serialize)]
pub struct Comparison {
    pub model: String,
    pub difference: Option<String>,
}

pub fn compare(compiled: &Compiled, package: &Path) -> Result<Vec<Comparison>> {
    let outlines = package::outlines(package)?.into_iter();
    Ok(outlines
        .map(|(model, outline)| Comparison { model, difference: outline.difference(&compiled.outline) })
        .collect())
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let model = Model::locate(&args.model)?;
    let compiled = match onnx_kiln_compiler::compile(&model.path, &args.flags.options()) {
        Ok(compiled) => compiled,
        Err(error) if args.json => {
            let message = model.describe(&error);
            println!("{:#}", json!({ "version": 1, "ok": false, "message": message, "error": error }));
            return Ok(ExitCode::FAILURE);
        }
        Err(error) => bail!(model.describe(&error)),
    };
    let comparisons = args.package.as_deref().map(|package| compare(&compiled, package)).transpose()?;
    let fitting = comparisons.iter().flatten().find(|comparison| comparison.difference.is_none());
    let ok = comparisons.is_none() || fitting.is_some();

    if args.json {
        let Compiled { fingerprint, signature, report, .. } = &compiled;
        let result = json!({
            "version": 1, "ok": ok, "fingerprint": fingerprint, "signature": signature, "report": report,
            "package": comparisons,
        });
        println!("{result:#}");
    } else {
        println!("{}", compiled.report.to_string().trim_end());
        match (&args.package, fitting) {
            (None, _) => {}
            (Some(dir), Some(fit)) => println!("\n{} fits {}, as '{}'.", model.given, dir.display(), fit.model),
            (Some(dir), None) => {
                println!("\n{} does not fit {}, so it needs a new build.", model.given, dir.display());
                for Comparison { model, difference } in comparisons.iter().flatten() {
                    println!("  Against '{model}': {}", difference.as_deref().unwrap_or_default());
                }
            }
        }
    }
    Ok(if ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
