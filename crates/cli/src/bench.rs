//! `onnx-kiln bench`: time, size and memory of each engine, optionally beside ONNX Runtime.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use onnx_kiln_onnx::Graph;
use onnx_kiln_perf::job::{Job, default_baseline_branch};
use onnx_kiln_perf::{record, table};
use onnx_kiln_wire::{Provider, percentile};
use serde_json::{Map, Value, json};

use crate::harness::choice::PackageFlags;
use crate::harness::compare::{Tolerance, compare};
use crate::harness::engine::Engine;
use crate::harness::inputs::{Candidates, InputFlags, describe};
use crate::harness::lab::{Lab, Peer};
use crate::harness::search::{Found, search};
use crate::harness::spread;
use crate::harness::subject::{Metrics, Subject};
use crate::harness::tensor::{Tensors, named};
use crate::model::Model;
use crate::progress::Step;

/// Long against the clock's grain, and short against a machine's changes of pace.
const TURN_MS: f64 = 100.0;
const FEWEST_TURNS: usize = 3;

/// The table's columns: heading, metric, and what the metric is divided by.
const COLUMNS: [(&str, &str, f64); 17] = [
    ("median ms", "median_ms", 1.0),
    ("p95 ms", "p95_ms", 1.0),
    ("runs/s", "runs_per_second", 1.0),
    ("round trip ms", "round_trip_ms", 1.0),
    ("first result ms", "first_result_ms", 1.0),
    ("code kB", "code_bytes", 1e3),
    ("memory MiB", "peak_memory_bytes", MIB),
    ("GPU MiB", "gpu_bytes", MIB),
    ("dispatches", "dispatches", 1.0),
    ("pipelines", "pipelines", 1.0),
    ("late pipelines", "late_pipelines", 1.0),
    ("peer ms", "peer_median_ms", 1.0),
    ("peer first ms", "peer_first_result_ms", 1.0),
    ("peer kB", "peer_code_bytes", 1e3),
    ("peer dispatches", "peer_dispatches", 1.0),
    ("peer pipelines", "peer_pipelines", 1.0),
    ("speedup", "speedup", 1.0),
];
const MIB: f64 = (1 << 20) as f64;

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

pub fn run(args: &Args) -> Result<ExitCode> {
    let models = args
        .models
        .iter()
        .map(|given| Model::locate(given))
        .collect::<Result<Vec<_>>>()?;
    let mut measurements = Vec::new();
    for model in &models {
        let graph = model.graph()?;
        let fixed = args.package.compile.options().dims;
        let candidates = args
            .inputs
            .candidates(&model.graph_with_constants()?, &fixed)?;
        let mut lab = Lab::new(&args.package, model, &graph, args.peer)?;
        let engines = lab.engines(&[Provider::Burn]);
        let sets = find_sets(&lab, &engines, &candidates)
            .with_context(|| format!("Cannot measure {}", model.given))?;
        lab.close_browser();
        let bench = Bench {
            args,
            lab: &lab,
            graph: &graph,
            tolerance: Tolerance::of(&graph, None),
            sets: &sets,
        };
        let is_ambiguous = models
            .iter()
            .filter(|other| other.stem() == model.stem())
            .count()
            > 1;
        let name = if is_ambiguous {
            model.given.clone()
        } else {
            model.stem()
        };
        for engine in engines {
            for inputs in &sets {
                let shape = describe(inputs);
                let case = format!("{name} on {} with {shape}", engine.name);
                let _step = Step::start(format!("Measuring {case}"));
                let measured = bench
                    .measure(&engine, inputs)
                    .with_context(|| format!("Cannot measure {case}"))?;
                let Some((metrics, adapter)) = measured else {
                    break;
                };
                measurements.push(Measurement {
                    model: name.clone(),
                    engine: engine.clone(),
                    is_general: lab.is_general(&engine),
                    shape,
                    adapter,
                    metrics,
                });
            }
        }
    }
    print(&measurements);
    if let Some(out) = &args.out {
        fs::write(out, records(args, &measurements))
            .with_context(|| format!("Cannot write {}", out.display()))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Sets of inputs that the model runs on, no two with the same shapes. The quickest engine at hand says which those are.
fn find_sets(lab: &Lab, engines: &[Engine], candidates: &Candidates) -> Result<Vec<Tensors>> {
    let engine = engines.iter().min_by_key(|engine| engine.is_gpu());
    let engine = engine.context("There is no engine")?;
    let Some(mut judge) = lab.open(engine)? else {
        return Ok(Vec::new());
    };
    let findings = search(candidates, &mut *judge, &engine.name)?;
    let mut sets = Vec::<Tensors>::new();
    for Found { inputs, .. } in findings.found {
        if sets.iter().all(|set| describe(set) != describe(&inputs)) {
            sets.push(inputs);
        }
    }
    Ok(sets)
}

struct Bench<'a> {
    args: &'a Args,
    lab: &'a Lab,
    graph: &'a Graph,
    tolerance: Tolerance,
    sets: &'a [Tensors],
}

/// The package or the peer, during one case.
struct Side<'a> {
    subject: Box<dyn Subject + 'a>,
    outputs: Tensors,
    metrics: Metrics,
    /// The times of each turn's runs.
    turns: Vec<Vec<f64>>,
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

impl Bench<'_> {
    /// Each case starts its engines anew, so that start-up is cold and memory is the case's alone.
    fn measure(
        &self,
        engine: &Engine,
        inputs: &Tensors,
    ) -> Result<Option<(Metrics, Option<String>)>> {
        let Some(subject) = self.lab.open(engine)? else {
            return Ok(None);
        };
        let mut sides = vec![Side::start(subject, inputs)?];
        if let Some(peer) = self.args.peer {
            let failed = if peer == Peer::Web {
                "onnxruntime-web failed"
            } else {
                "ONNX Runtime failed"
            };
            let peer = self
                .lab
                .open_peer(peer, engine)
                .and_then(|peer| Side::start(peer, inputs))
                .context(failed)?;
            self.check(inputs, &sides[0].outputs, &peer.outputs)?;
            sides.push(peer);
        }
        self.take_turns(&mut sides)?;
        let other_inputs: Vec<_> = self.sets.iter().filter(|set| *set != inputs).collect();
        sides
            .iter_mut()
            .try_for_each(|side| side.summarise(&other_inputs))?;

        let ours = &sides[0];
        let mut metrics = ours.metrics.clone();
        if let Some(peer) = sides.get(1) {
            let ratios = peer
                .turns
                .iter()
                .zip(&ours.turns)
                .map(|(peer, ours)| mean(peer) / mean(ours));
            metrics
                .extend(percentile(ratios.collect(), 0.5).map(|ratio| ("speedup".into(), ratio)));
            metrics.extend(
                peer.metrics
                    .iter()
                    .map(|(name, value)| (format!("peer_{name}"), *value)),
            );
        }
        Ok(Some((metrics, ours.subject.device())))
    }

    /// A wrong result is not worth timing. One that is undecided is.
    fn check(&self, inputs: &Tensors, ours: &Tensors, peers: &Tensors) -> Result<()> {
        let mut spreads = None;
        for (name, expected) in peers {
            let difference = compare(named(ours, name), expected, self.tolerance);
            if difference.matches {
                continue;
            }
            if spreads.is_none() && self.args.peer == Some(Peer::Web) {
                spreads = spread::measure(self.lab, self.graph, &[inputs])?.pop();
            }
            let spread = spreads.as_ref().and_then(|spreads| spreads.get(name));
            ensure!(
                spread.is_some_and(|spread| spread.explains(difference.distance)),
                "'{name}' is {}. Run `onnx-kiln verify`.",
                difference.detail
            );
            eprintln!("warning: '{name}' is undecided: the peer differs as much from itself.");
        }
        Ok(())
    }

    fn take_turns(&self, sides: &mut [Side]) -> Result<()> {
        let seconds = self.args.seconds;
        let (fewest, turn_ms) = if seconds > 0.0 {
            (FEWEST_TURNS, TURN_MS)
        } else {
            (1, 0.0)
        };
        // V8 runs wasm unoptimised at first.
        sides
            .iter_mut()
            .filter(|_| seconds > 0.0)
            .try_for_each(|side| side.subject.time(seconds * 500.0).map(drop))?;
        let (started, count) = (Instant::now(), sides.len());
        for round in 0.. {
            if round >= fewest && started.elapsed().as_secs_f64() >= seconds * count as f64 {
                break;
            }
            // Each side goes first in every other round.
            for index in (0..count).map(|index| (index + round) % count) {
                let turn = sides[index].subject.time(turn_ms)?;
                sides[index].turns.push(turn);
            }
        }
        Ok(())
    }
}

impl<'a> Side<'a> {
    fn start(mut subject: Box<dyn Subject + 'a>, inputs: &Tensors) -> Result<Self> {
        let (outputs, run_ms) = subject.run(inputs)?;
        let mut metrics = Metrics::from([("first_result_ms".into(), subject.load_ms() + run_ms)]);
        metrics.extend(
            subject
                .code_bytes()?
                .map(|bytes| ("code_bytes".into(), bytes as f64)),
        );
        Ok(Self {
            subject,
            outputs,
            metrics,
            turns: Vec::new(),
        })
    }

    fn summarise(&mut self, other_inputs: &[&Tensors]) -> Result<()> {
        let samples = self.turns.concat();
        let at = |share| percentile(samples.clone(), share).expect("at least one run");
        let times = [
            ("median_ms", at(0.5)),
            ("p95_ms", at(0.95)),
            ("runs_per_second", 1e3 / mean(&samples)),
        ];
        self.metrics
            .extend(times.map(|(name, value)| (name.into(), value)));
        self.metrics.extend(self.subject.metrics(other_inputs)?);
        Ok(())
    }
}

/// One table for the package, and one for the peer beside it.
fn print(measurements: &[Measurement]) {
    let measured = COLUMNS.iter().filter(|column| {
        measurements
            .iter()
            .any(|m| m.metrics.contains_key(column.1))
    });
    let (peers, ours): (Vec<&(&str, &str, f64)>, Vec<_>) =
        measured.partition(|column| column.1.starts_with("peer_") || column.1 == "speedup");
    for columns in [ours, peers].iter().filter(|columns| !columns.is_empty()) {
        let headings = ["model", "engine", "shape"]
            .into_iter()
            .chain(columns.iter().map(|column| column.0));
        let mut rows = vec![headings.map(String::from).collect()];
        for Measurement {
            model,
            engine,
            shape,
            metrics,
            ..
        } in measurements
        {
            let cell = |(_, name, unit): &&(_, &str, f64)| {
                metrics
                    .get(*name)
                    .map_or("-".into(), |v| table::number(v / unit))
            };
            rows.push(
                [model, &engine.name, shape]
                    .into_iter()
                    .cloned()
                    .chain(columns.iter().map(cell))
                    .collect(),
            );
        }
        println!("{}", table::render(&rows, 3, ""));
    }
    let devices = measurements
        .iter()
        .filter_map(|m| Some((&m.engine.name, m.adapter.as_ref()?)));
    for (engine, device) in devices.collect::<BTreeSet<_>>() {
        println!(
            "{}: {}",
            if engine == "webgpu" {
                "WebGPU adapter"
            } else {
                engine
            },
            device.escape_debug()
        );
    }
}

fn records(args: &Args, measurements: &[Measurement]) -> String {
    let mut facts = Job::detect(&args.baseline_branch).fields();
    facts.extend(args.job.fields());
    let line = |Measurement {
                    model,
                    engine,
                    is_general,
                    shape,
                    adapter,
                    metrics,
                }: &Measurement| {
        let keys = [("model", model), ("engine", &engine.name), ("shape", shape)].into_iter();
        let keys = keys.chain(args.case.iter().map(|(key, value)| (key.as_str(), value)));
        let mut case: Map<_, _> = keys
            .map(|(key, value)| (key.into(), json!(value)))
            .collect();
        case.extend((engine.threads > 1).then(|| ("threads".into(), engine.threads.into())));
        case.extend(is_general.then(|| ("any".into(), true.into())));
        // A ratio to another peer is another benchmark.
        case.extend((args.peer == Some(Peer::Ort)).then(|| ("peer".into(), "ort".into())));
        let mut fields = facts.clone();
        let own = [
            ("version", record::VERSION.into()),
            ("time", record::now()),
            ("case", case.into()),
            ("metrics", json!(metrics)),
        ];
        fields.extend(
            own.into_iter()
                .chain(adapter.as_ref().map(|a| ("adapter", json!(a))))
                .map(|(k, v)| (k.into(), v)),
        );
        format!("{}\n", Value::from(fields))
    };
    measurements.iter().map(line).collect()
}
