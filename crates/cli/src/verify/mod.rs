//! `onnx-kiln verify`: every engine beside onnxruntime-web.

mod locate;
mod samples;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use onnx_kiln_perf::table;
use onnx_kiln_wire::Provider;
use serde::Serialize;
use serde_json::json;

use crate::harness::choice::PackageFlags;
use crate::harness::compare::{Difference, Tolerance, compare};
use crate::harness::engine::Place;
use crate::harness::inputs::InputFlags;
use crate::harness::lab::{Lab, Peer, WEB_PEER};
use crate::harness::tensor::named;
use crate::model::Model;
use crate::progress::Step;
use samples::Sample;

#[derive(clap::Args)]
pub struct Args {
    /// An .onnx file, a URL, or hf:owner/repo/path.onnx
    model: String,
    #[command(flatten)]
    package: PackageFlags,
    /// The largest error allowed, as a share of the output's largest value [default: 0.001, or 0.01 for float16]
    #[arg(long, value_name = "SHARE", value_parser = crate::model::non_negative)]
    tolerance: Option<f64>,
    /// After a mismatch, build the model with every value as an output, and name the first node that differs
    #[arg(long)]
    locate: bool,
    /// Print the results as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    inputs: InputFlags,
    /// ONNX test data: a folder with input_N.pb and perhaps output_N.pb, or with test_data_set_N folders
    #[arg(long, value_name = "DIR", conflicts_with_all = ["shapes", "ranges", "files", "seed"])]
    data: Option<PathBuf>,
}

/// One engine build on one set of inputs.
#[derive(Serialize)]
struct Trial<'a> {
    engine: &'a str,
    inputs: &'a str,
    /// Why it gave no outputs.
    error: Option<String>,
    outputs: Vec<Output<'a>>,
}

#[derive(Serialize)]
struct Output<'a> {
    name: &'a str,
    reference: &'a str,
    #[serde(flatten)]
    difference: Difference,
}

impl Trial<'_> {
    fn differs(&self) -> bool {
        self.outputs.iter().any(|output| !output.difference.matches)
    }
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let model = Model::locate(&args.model)?;
    let (graph, options) = (model.graph()?, args.package.compile.options());
    let tolerance = Tolerance::of(&graph, args.tolerance);
    let mut samples = match &args.data {
        Some(folder) => samples::stored(folder, &graph)?,
        None => args
            .inputs
            .sets(&graph.inputs, &options.dims)?
            .into_iter()
            .map(Sample::new)
            .collect(),
    };
    let needed_peer = (!all_have_references(&samples)).then_some(Peer::Web);
    let lab = Lab::new(&args.package, &model, &graph, needed_peer)?;
    add_peer_outputs(&lab, &mut samples)?;

    let engines = lab.engines(&[Provider::Burn, Provider::Ort]);
    let (mut trials, mut first_mismatch) = (Vec::new(), None);
    for engine in &engines {
        let _step = Step::start(format!("Running {}", engine.name));
        let Some(mut subject) = lab
            .open(engine)
            .map_err(|error| format!("{error:#}"))
            .transpose()
        else {
            continue;
        };
        for sample in &samples {
            let mut trial = Trial {
                engine: &engine.name,
                inputs: &sample.label,
                error: None,
                outputs: Vec::new(),
            };
            let subject = subject.as_mut().map_err(|error| error.clone());
            match subject.and_then(|subject| {
                subject
                    .run(&sample.inputs)
                    .map_err(|error| format!("{error:#}"))
            }) {
                Err(error) => trial.error = Some(error),
                Ok((outputs, _)) => {
                    for (reference, expected) in &sample.references {
                        trial
                            .outputs
                            .extend(expected.iter().map(|(name, tensor)| Output {
                                name,
                                reference,
                                difference: compare(named(&outputs, name), tensor, tolerance),
                            }));
                    }
                }
            }
            // A server's model cannot be built again with more outputs.
            let can_locate = trial.differs() && !matches!(engine.place, Place::Remote(_));
            first_mismatch = first_mismatch.or(can_locate.then_some((engine, sample)));
            trials.push(trial);
        }
    }

    let ok = trials
        .iter()
        .all(|trial| trial.error.is_none() && !trial.differs());
    if !args.json {
        print(&trials, tolerance, ok);
    }
    let search = locate::Search {
        lab: &lab,
        model: &model,
        graph: &graph,
        tolerance,
    };
    let located = first_mismatch
        .filter(|_| args.locate)
        .map(|(engine, sample)| search.run(options, engine, &sample.inputs));
    let located = located
        .transpose()
        .context("The first node that differs could not be found")?;
    match located {
        _ if args.json => println!(
            "{:#}",
            json!({ "version": 1, "ok": ok, "trials": trials, "located": located })
        ),
        Some(finding) => println!("{finding}"),
        None if first_mismatch.is_some() => {
            println!("Add --locate to find the first node that differs.")
        }
        None => {}
    }
    Ok(if ok {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

fn all_have_references(samples: &[Sample]) -> bool {
    samples.iter().all(|sample| !sample.references.is_empty())
}

fn add_peer_outputs(lab: &Lab, samples: &mut [Sample]) -> Result<()> {
    let _step = Step::start(format!("Running {WEB_PEER}"));
    let outputs = lab.open_reference(&lab.files).and_then(|mut peer| {
        samples
            .iter()
            .map(|sample| Ok(peer.run(&sample.inputs)?.0))
            .collect::<Result<Vec<_>>>()
    });
    match outputs {
        Ok(outputs) => samples
            .iter_mut()
            .zip(outputs)
            .for_each(|(sample, outputs)| sample.references.insert(0, (WEB_PEER, outputs))),
        Err(error) if all_have_references(samples) => {
            eprintln!(
                "warning: {WEB_PEER} cannot run the model, so only the stored outputs are compared: {error:#}"
            );
        }
        Err(error) => {
            let advice =
                "If made-up inputs do not suit the model, pass --shape, --range, --input or --data";
            return Err(error.context(format!(
                "{WEB_PEER} failed, so there is nothing to compare with. {advice}. It says"
            )));
        }
    }
    Ok(())
}

fn print(trials: &[Trial], tolerance: Tolerance, ok: bool) {
    let mut rows = vec![
        [
            "engine",
            "inputs",
            "output",
            "against",
            "largest error",
            "largest value",
            "",
        ]
        .map(String::from)
        .to_vec(),
    ];
    let mut notes = Vec::new();
    for Trial {
        engine,
        inputs,
        error,
        outputs,
    } in trials
    {
        if let Some(error) = error {
            rows.push(
                [engine, inputs, "-", "-", "-", "-", "FAILED"]
                    .map(String::from)
                    .to_vec(),
            );
            notes.push(format!("{engine} failed on {inputs}: {error}"));
        }
        for Output {
            name,
            reference,
            difference,
        } in outputs
        {
            let (error, value) = (
                format!("{:.1e}", difference.largest_error),
                table::number(difference.largest_value),
            );
            let verdict = if difference.matches { "ok" } else { "DIFFERS" };
            rows.push(
                [engine, inputs, *name, reference, &error, &value, verdict]
                    .map(String::from)
                    .to_vec(),
            );
            if !difference.matches {
                notes.push(format!(
                    "{engine} on {inputs}, against {reference}: '{name}' is {}.",
                    difference.detail
                ));
            }
        }
    }
    if matches!(tolerance, Tolerance::Quantized) {
        notes.push(
            "The model rounds activations to 8 bits, so floats are judged by their root mean square error.".into(),
        );
    }
    notes.push(
        if ok {
            "Every output matches."
        } else {
            "The package does not match."
        }
        .into(),
    );
    println!("{}\n{}", table::render(&rows, 4, ""), notes.join("\n"));
}
