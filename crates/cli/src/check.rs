//! `onnx-kiln check`: all of a build but rustc.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use onnx_kiln_compiler::{Compiled, Options, Outline};
use serde::Serialize;
use serde_json::{Value, json};

use crate::model::{CompileFlags, Model};
use crate::package;

#[derive(clap::Args)]
pub struct Args {
    /// .onnx files, URLs, or hf:owner/repo/path.onnx
    #[arg(required_unless_present = "operators", value_name = "MODEL")]
    models: Vec<String>,
    #[command(flatten)]
    flags: CompileFlags,
    /// Also say whether the file fits this built package, and if not, where the graphs differ
    #[arg(long, value_name = "DIR")]
    package: Option<PathBuf>,
    /// Print one line of JSON for each model
    #[arg(long)]
    json: bool,
    /// List the operators that can be compiled, and check no model
    #[arg(long, exclusive = true)]
    operators: bool,
}

/// The built package that `--package` names.
struct Package<'a> {
    dir: &'a Path,
    outlines: Vec<(String, Outline)>,
    is_general: bool,
}

impl<'a> Package<'a> {
    fn read(dir: &'a Path) -> Result<Self> {
        Ok(Self {
            dir,
            outlines: package::outlines(dir)?,
            is_general: package::is_general(dir)?,
        })
    }
}

/// How a file compares with one of a package's models.
#[derive(Serialize)]
struct Comparison<'a> {
    model: &'a str,
    difference: Option<String>,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    if args.operators {
        onnx_kiln_compiler::operators()
            .collect::<BTreeSet<_>>()
            .iter()
            .for_each(|operator| println!("{operator}"));
        return Ok(ExitCode::SUCCESS);
    }
    let package = args.package.as_deref().map(Package::read).transpose()?;
    let mut all_ok = true;
    for given in &args.models {
        if args.models.len() > 1 && !args.json {
            println!("== {given}");
        }
        all_ok &= match compile(given, &args.flags.options()) {
            Ok(compiled) => print(args, given, &compiled, package.as_ref()),
            Err((message, error)) if args.json => {
                println!(
                    "{}",
                    json!({ "version": 1, "file": given, "ok": false, "message": message, "error": error })
                );
                false
            }
            Err((message, _)) => {
                eprintln!("error: {message}");
                false
            }
        };
    }
    Ok(if all_ok {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

/// A failure is a message, and the compiler's error if the file got that far.
fn compile(given: &str, options: &Options) -> Result<Compiled, (String, Value)> {
    let model = Model::locate(given).map_err(|error| (format!("{error:#}"), Value::Null))?;
    onnx_kiln_compiler::compile(&model.path, options)
        .map_err(|error| (model.describe(&error), json!(error)))
}

/// Returns whether the package, if there is one, runs the model.
fn print(args: &Args, given: &str, compiled: &Compiled, package: Option<&Package<'_>>) -> bool {
    let Compiled {
        fingerprint,
        signature,
        report,
        outline,
        ..
    } = compiled;
    let comparisons: Option<Vec<_>> = package.map(|package| {
        package
            .outlines
            .iter()
            .map(|(model, built)| Comparison {
                model,
                difference: built.difference(outline),
            })
            .collect()
    });
    let fitting = comparisons
        .iter()
        .flatten()
        .find(|comparison| comparison.difference.is_none());
    let ok = package.is_none_or(|package| package.is_general) || fitting.is_some();
    if args.json {
        let result = json!({
            "version": 1, "file": given, "ok": ok, "fingerprint": fingerprint, "signature": signature,
            "report": report, "package": comparisons,
        });
        println!("{result}");
        return ok;
    }
    println!("{}", report.to_string().trim_end());
    let Some(package) = package else {
        return ok;
    };
    let dir = package.dir.display();
    if let Some(fit) = fitting {
        println!("\n{given} fits {dir}, as '{}'.", fit.model);
        return ok;
    }
    if package.is_general {
        println!("\n{given} is not compiled into {dir}, so it runs on the general engines.");
    } else {
        println!("\n{given} does not fit {dir}, so it needs a new build.");
    }
    for Comparison { model, difference } in comparisons.iter().flatten() {
        println!(
            "  Against '{model}': {}",
            difference.as_deref().unwrap_or_default()
        );
    }
    ok
}
