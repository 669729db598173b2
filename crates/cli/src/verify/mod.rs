//! `onnx-kiln verify`: every engine beside onnxruntime-web.

mod locate;
mod report;
mod samples;
mod trial;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use onnx_kiln_onnx::Graph;
use onnx_kiln_wire::Provider;
use serde_json::json;

use crate::harness::choice::PackageFlags;
use crate::harness::compare::Tolerance;
use crate::harness::engine::{Engine, Place};
use crate::harness::inputs::InputFlags;
use crate::harness::lab::{Lab, Peer, WEB_PEER};
use crate::harness::search::{Skipped, search};
use crate::harness::spread;
use crate::model::Model;
use crate::progress::Step;
use samples::Sample;
use trial::{Trial, Verdict};

const NO_REFERENCE: &str = "There is nothing to compare with";

#[derive(clap::Args)]
pub struct Args {
    /// An .onnx file, a URL, or hf:owner/repo/path.onnx
    model: String,
    #[command(flatten)]
    package: PackageFlags,
    /// The largest error allowed, as a share of the output's largest value; nothing is then undecided [default: 0.001, or 0.01 for float16]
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

/// Where the model runs, and on what.
struct Setup {
    lab: Lab,
    samples: Vec<Sample>,
    skipped: Vec<Skipped>,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let model = Model::locate(&args.model)?;
    let graph = model.graph()?;
    let tolerance = Tolerance::of(&graph, args.tolerance);
    let Setup {
        lab,
        samples,
        skipped,
    } = match &args.data {
        Some(folder) => with_stored_inputs(args, &model, &graph, samples::stored(folder, &graph)?)?,
        None => with_made_up_inputs(args, &model, &graph)?,
    };

    let engines = lab.engines(&[Provider::Burn, Provider::Ort]);
    let mut trials = run_engines(&lab, &engines, &samples, tolerance);
    if args.tolerance.is_none() {
        allow_for_spread(&lab, &graph, &samples, &mut trials)?;
    }
    let verdict = trials.iter().map(Trial::verdict).max();
    let verdict = verdict.unwrap_or(Verdict::Matches);
    if !args.json {
        report::print(&trials, &samples, tolerance, verdict);
    }

    // A server's model cannot be built again with more outputs.
    let first_mismatch = trials
        .iter()
        .find(|trial| trial.differs() && !matches!(trial.engine.place, Place::Remote(_)));
    let search = locate::Search {
        lab: &lab,
        model: &model,
        graph: &graph,
        tolerance,
    };
    let options = args.package.compile.options();
    let located = first_mismatch
        .filter(|_| args.locate)
        .map(|trial| search.run(options, trial.engine, &trial.sample.inputs));
    let located = located
        .transpose()
        .context("The first node that differs could not be found")?;
    match located {
        _ if args.json => println!(
            "{:#}",
            json!({
                "version": 1,
                "ok": verdict == Verdict::Matches,
                "verdict": verdict,
                "trials": trials.iter().map(Trial::to_json).collect::<Vec<_>>(),
                "skipped": skipped,
                "located": located,
            })
        ),
        Some(finding) => println!("{finding}"),
        None if first_mismatch.is_some() => {
            println!("Add --locate to find the first node that differs.")
        }
        None => {}
    }
    Ok(verdict.exit_code())
}

fn with_made_up_inputs(args: &Args, model: &Model, graph: &Graph) -> Result<Setup> {
    let fixed = args.package.compile.options().dims;
    let candidates = args
        .inputs
        .candidates(&model.graph_with_constants()?, &fixed)?;
    let lab = Lab::new(&args.package, model, graph, Some(Peer::Web))?;
    let findings = {
        let _step = Step::start(format!("Running {WEB_PEER}"));
        let mut peer = lab.open_reference(&lab.files).with_context(|| {
            format!(
                "{NO_REFERENCE}, unless --data gives stored outputs: {WEB_PEER} failed to load the model. It says"
            )
        })?;
        search(&candidates, &mut *peer, WEB_PEER).context(NO_REFERENCE)?
    };
    Ok(Setup {
        lab,
        samples: findings
            .found
            .into_iter()
            .map(Sample::found_by_peer)
            .collect(),
        skipped: findings.skipped,
    })
}

fn with_stored_inputs(
    args: &Args,
    model: &Model,
    graph: &Graph,
    mut samples: Vec<Sample>,
) -> Result<Setup> {
    let needs_peer = samples.iter().any(|sample| sample.references.is_empty());
    let lab = Lab::new(&args.package, model, graph, needs_peer.then_some(Peer::Web))?;
    let _step = Step::start(format!("Running {WEB_PEER}"));
    let outputs = lab.open_reference(&lab.files).and_then(|mut peer| {
        let run = |sample: &Sample| Ok(peer.run(&sample.inputs)?.0);
        samples.iter().map(run).collect::<Result<Vec<_>>>()
    });
    match outputs {
        Ok(outputs) => {
            for (sample, outputs) in samples.iter_mut().zip(outputs) {
                sample.references.insert(0, (WEB_PEER, outputs));
            }
        }
        Err(error) if needs_peer => {
            return Err(error.context(format!(
                "{NO_REFERENCE}: --data has no output_N.pb, and {WEB_PEER} failed. It says"
            )));
        }
        Err(error) => eprintln!(
            "warning: {WEB_PEER} cannot run the model, so only the stored outputs are compared: {error:#}"
        ),
    }
    Ok(Setup {
        lab,
        samples,
        skipped: Vec::new(),
    })
}

fn run_engines<'a>(
    lab: &Lab,
    engines: &'a [Engine],
    samples: &'a [Sample],
    tolerance: Tolerance,
) -> Vec<Trial<'a>> {
    let describe = |error: anyhow::Error| format!("{error:#}");
    let mut trials = Vec::new();
    for engine in engines {
        let _step = Step::start(format!("Running {}", engine.name));
        let Some(mut subject) = lab.open(engine).map_err(describe).transpose() else {
            continue;
        };
        for sample in samples {
            let outputs = match &mut subject {
                Ok(subject) => subject.run(&sample.inputs).map_err(describe),
                Err(error) => Err(error.clone()),
            };
            let outputs = outputs.map(|(outputs, _)| outputs);
            trials.push(Trial::new(engine, sample, outputs, tolerance));
        }
    }
    trials
}

/// Measures how far the peer is from itself on the samples where an output differs, and judges those outputs again.
fn allow_for_spread(
    lab: &Lab,
    graph: &Graph,
    samples: &[Sample],
    trials: &mut [Trial],
) -> Result<()> {
    let is_doubtful = |sample: &&Sample| {
        let peer_ran = sample
            .references
            .iter()
            .any(|(source, _)| *source == WEB_PEER);
        peer_ran
            && trials
                .iter()
                .any(|trial| trial.is_on(sample) && trial.differs())
    };
    let doubtful: Vec<_> = samples.iter().filter(is_doubtful).collect();
    if doubtful.is_empty() {
        return Ok(());
    }
    let inputs: Vec<_> = doubtful.iter().map(|sample| &sample.inputs).collect();
    for (sample, spreads) in doubtful
        .into_iter()
        .zip(spread::measure(lab, graph, &inputs)?)
    {
        for trial in trials.iter_mut().filter(|trial| trial.is_on(sample)) {
            trial.allow_for(&spreads);
        }
    }
    Ok(())
}
