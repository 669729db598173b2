//! `onnx-kiln bench`: time, size and memory of each engine, optionally beside ONNX Runtime.

mod generation;
mod output;
mod runs;
mod turns;

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use onnx_kiln_onnx::Graph;
use onnx_kiln_perf::job::{Job, default_baseline_branch};
use onnx_kiln_wire::Provider;

use crate::harness::choice::PackageFlags;
use crate::harness::compare::Tolerance;
use crate::harness::engine::{Engine, Place};
use crate::harness::inputs::{Conversation, InputFlags, describe};
use crate::harness::lab::{Lab, Peer};
use crate::harness::subject::Metrics;
use crate::harness::tensor::Tensors;
use crate::model::Model;
use crate::progress::Step;

const MOST_CONTEXT: i64 = 1 << 17;

#[derive(clap::Args)]
pub struct Args {
    /// .onnx files, URLs, or hf:owner/repo/path.onnx
    #[arg(required = true, value_name = "MODEL")]
    models: Vec<String>,
    #[command(flatten)]
    package: PackageFlags,
    /// Run ONNX Runtime in turns with each engine, and add the ratio of their times
    #[arg(long, value_enum, num_args = 0..=1, require_equals = true, default_missing_value = "web")]
    peer: Option<Peer>,
    /// How long to time each side of each case, after a warm-up half as long. With 0, one run is timed
    #[arg(long, default_value_t = 2.0, value_parser = crate::model::non_negative)]
    seconds: f64,
    /// Time a decoder on a prompt of this many tokens, and on the tokens after it
    #[arg(
        long = "generate",
        value_name = "CONTEXT",
        value_delimiter = ',',
        conflicts_with = "remote"
    )]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=MOST_CONTEXT))]
    contexts: Vec<u32>,
    /// The branch whose records are post-merge [default: $PERF_BASELINE_BRANCH, or main]
    #[arg(long, value_name = "BRANCH", default_value_t = default_baseline_branch(), hide_default_value = true)]
    baseline_branch: String,
    /// Write the results to this file as records for `gate`
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Add a key to each record's case, such as machine=arm64; may be repeated
    #[arg(long = "case", value_name = "KEY=VALUE", value_parser = pair)]
    case: Vec<(String, String)>,
    #[command(flatten)]
    inputs: InputFlags,
    #[command(flatten)]
    job: Job,
}

fn pair(text: &str) -> Result<(String, String), String> {
    text.split_once('=')
        .map(|(key, value)| (key.into(), value.into()))
        .ok_or_else(|| "expected KEY=VALUE".into())
}

struct Measurement {
    model: String,
    engine: Engine,
    is_general: bool,
    shape: String,
    adapter: Option<String>,
    metrics: Metrics,
}

/// What one case gives on one engine.
struct Measured {
    metrics: Metrics,
    adapter: Option<String>,
}

enum Case {
    Run(Tensors),
    Generation(Conversation),
}

impl Case {
    fn shape(&self) -> String {
        match self {
            Self::Run(inputs) => describe(inputs),
            Self::Generation(conversation) => format!("context {}", conversation.context),
        }
    }
}

/// One model, ready to be measured.
struct Bench<'a> {
    args: &'a Args,
    lab: &'a Lab,
    graph: &'a Graph,
    tolerance: Tolerance,
    cases: &'a [Case],
}

impl Bench<'_> {
    /// `None` for an engine that is skipped.
    fn measure(&self, engine: &Engine, case: &Case) -> Result<Option<Measured>> {
        match case {
            Case::Run(inputs) => {
                let others = self.cases.iter().filter_map(|other| match other {
                    Case::Run(other) if other != inputs => Some(other),
                    _ => None,
                });
                runs::measure(self, engine, inputs, &others.collect::<Vec<_>>())
            }
            Case::Generation(conversation) => {
                generation::measure(self, engine, conversation).map(Some)
            }
        }
    }
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let models = args
        .models
        .iter()
        .map(|given| Model::locate(given))
        .collect::<Result<Vec<_>>>()?;
    let mut measurements = Vec::new();
    for model in &models {
        let namesakes = models.iter().filter(|other| other.stem() == model.stem());
        let name = if namesakes.count() > 1 {
            model.given.clone()
        } else {
            model.stem()
        };
        measurements.extend(measure(args, model, &name)?);
    }
    output::print(&measurements);
    if let Some(out) = &args.out {
        fs::write(out, output::records(args, &measurements))
            .with_context(|| format!("Cannot write {}", out.display()))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// The inputs are worked out first, so that a mistake in them shows ahead of the build.
fn prepare(args: &Args, model: &Model, graph: &Graph) -> Result<(Lab, Vec<Engine>, Vec<Case>)> {
    let fixed = args.package.compile.options().dims;
    let with_constants = model.graph_with_constants()?;
    if args.contexts.is_empty() {
        let candidates = args.inputs.candidates(&with_constants, &fixed)?;
        let mut lab = Lab::new(&args.package, model, graph, args.peer)?;
        let engines = lab.engines(&[Provider::Burn]);
        let sets = runs::find_sets(&lab, &engines, &candidates)
            .with_context(|| format!("Cannot measure {}", model.given))?;
        lab.close_browser();
        return Ok((lab, engines, sets.into_iter().map(Case::Run).collect()));
    }

    let in_browser = |engine: &Engine| engine.place == Place::Browser;
    ensure!(
        args.peer != Some(Peer::Ort) && args.package.local_engines()?.iter().any(in_browser),
        "--generate runs in a browser, beside onnxruntime-web. It goes with neither --engines native nor --peer=ort."
    );
    let mut cases = Vec::new();
    for &context in &args.contexts {
        let conversation = args.inputs.conversation(
            &with_constants,
            &fixed,
            context as usize,
            generation::TOKENS,
        )?;
        cases.push(Case::Generation(conversation));
    }
    let lab = Lab::new(&args.package, model, graph, args.peer)?;
    let mut engines = lab.engines(&[]);
    engines.retain(in_browser);
    Ok((lab, engines, cases))
}

fn measure(args: &Args, model: &Model, name: &str) -> Result<Vec<Measurement>> {
    let graph = model.graph()?;
    let (lab, engines, cases) = prepare(args, model, &graph)?;
    let bench = Bench {
        args,
        lab: &lab,
        graph: &graph,
        tolerance: Tolerance::of(&graph, None),
        cases: &cases,
    };
    let mut measurements = Vec::new();
    for engine in engines {
        for case in &cases {
            let shape = case.shape();
            let label = format!("{name} on {} with {shape}", engine.name);
            let _step = Step::start(format!("Measuring {label}"));
            let measured = bench
                .measure(&engine, case)
                .with_context(|| format!("Cannot measure {label}"))?;
            let Some(Measured { metrics, adapter }) = measured else {
                break;
            };
            measurements.push(Measurement {
                model: name.into(),
                engine: engine.clone(),
                is_general: lab.is_general(&engine),
                shape,
                adapter,
                metrics,
            });
        }
    }
    Ok(measurements)
}
