//! `onnx-kiln bench`: time, size and memory of each engine build in a browser, optionally beside onnxruntime-web.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use onnx_kiln_perf::job::{Job, default_baseline_branch};
use onnx_kiln_perf::{percentile, record, table};
use serde_json::{Map, Value, json};

use crate::harness::browser::{Browser, Worker};
use crate::harness::compare::{Tolerance, compare};
use crate::harness::inputs::{InputFlags, describe};
use crate::harness::tensor::{Tensors, named};
use crate::harness::{Engine, Package, PackageFlags};
use crate::model::Model;
use crate::progress::Step;

/// Long against the clock's grain, and short against a machine's changes of pace.
const TURN_MS: f64 = 100.0;
const FEWEST_TURNS: usize = 3;

/// The table's columns: heading, metric, and what the metric is divided by.
const COLUMNS: [(&str, &str, f64); 16] = [
    ("median ms", "median_ms", 1.0),
    ("p95 ms", "p95_ms", 1.0),
    ("runs/s", "runs_per_second", 1.0),
    ("first result ms", "first_result_ms", 1.0),
    ("code kB", "code_bytes", 1e3),
    ("wasm MiB", "peak_memory_bytes", MIB),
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
    /// Run onnxruntime-web in turns with the package, and add the ratio of their times
    #[arg(long)]
    peer: bool,
    /// How long to time each side of each case, after a warm-up half as long. With 0, one run is timed
    #[arg(long, default_value_t = 2.0, value_parser = crate::model::non_negative)]
    seconds: f64,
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
    text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or_else(|| "expected KEY=VALUE".into())
}

type Metrics = BTreeMap<String, f64>;

struct Measurement {
    model: String,
    engine: Engine,
    shape: String,
    adapter: Option<String>,
    metrics: Metrics,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let models = args.models.iter().map(|given| Model::locate(given)).collect::<Result<Vec<_>>>()?;
    let mut measurements = Vec::new();
    for model in &models {
        let graph = model.graph()?;
        let sets = args.inputs.sets(&graph.inputs, &args.package.compile.options().dims)?;
        let package = args.package.package(model)?;
        let browser = Browser::start()?;
        let manifest = browser.manifest(&model.path, model.folder(), &model.external_files(&graph)?)?;
        let tolerance = Tolerance::of(&graph, None);
        let bench = Bench { args, browser: &browser, package: &package, manifest, tolerance, sets: &sets };
        let is_ambiguous = models.iter().filter(|other| other.stem() == model.stem()).count() > 1;
        let name = if is_ambiguous { model.given.clone() } else { model.stem() };
        for (engine, inputs) in package.engines.iter().flat_map(|engine| sets.iter().map(move |set| (engine, set))) {
            let shape = describe(inputs);
            let case = format!("{name} on {} with {shape}", engine.name);
            let _step = Step::start(format!("Measuring {case}"));
            let (metrics, adapter) = bench.measure(engine, inputs).with_context(|| format!("Cannot measure {case}"))?;
            measurements.push(Measurement { model: name.clone(), engine: engine.clone(), shape, adapter, metrics });
        }
    }
    print(&measurements);
    if let Some(out) = &args.out {
        fs::write(out, records(args, &measurements)).with_context(|| format!("Cannot write {}", out.display()))?;
    }
    Ok(ExitCode::SUCCESS)
}

struct Bench<'a> {
    args: &'a Args,
    browser: &'a Browser,
    package: &'a Package,
    manifest: Value,
    tolerance: Tolerance,
    sets: &'a [Tensors],
}

/// The package or the peer, during one case.
struct Side<'a> {
    worker: Worker<'a>,
    outputs: Tensors,
    metrics: Metrics,
    /// The round trips of each turn.
    turns: Vec<Vec<f64>>,
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

impl<'a> Bench<'a> {
    /// Each case has workers of its own, so that start-up is cold and memory is the case's alone.
    fn measure(&self, engine: &Engine, inputs: &Tensors) -> Result<(Metrics, Option<String>)> {
        let mut sides = vec![self.start(self.browser.open(&self.package.dir, engine, &self.manifest)?, inputs)?];
        if self.args.peer {
            let peer = self.browser.open_peer(engine, &self.manifest).and_then(|worker| self.start(worker, inputs));
            let peer = peer.context("onnxruntime-web failed")?;
            for (name, expected) in &peer.outputs {
                let difference = compare(named(&sides[0].outputs, name), expected, self.tolerance);
                ensure!(difference.matches, "'{name}' is {}. Run `onnx-kiln verify`.", difference.detail);
            }
            sides.push(peer);
        }
        self.take_turns(&mut sides)?;
        for side in &mut sides {
            side.summarise(engine)?;
        }

        let ours = &sides[0];
        let (mut metrics, memory) = (ours.metrics.clone(), ours.worker.memory()?);
        // wasm memory never shrinks, so its size now is its peak.
        metrics.insert("peak_memory_bytes".into(), memory.wasm_bytes as f64);
        if engine.is_gpu() {
            metrics.insert("gpu_bytes".into(), memory.gpu_bytes as f64);
        }
        if engine.is_gpu() && self.sets.len() > 1 {
            let before = ours.worker.gpu_counts()?.pipelines;
            self.sets.iter().filter(|set| *set != inputs).try_for_each(|set| ours.worker.run(set).map(drop))?;
            metrics.insert("late_pipelines".into(), (ours.worker.gpu_counts()?.pipelines - before) as f64);
        }
        if let Some(peer) = sides.get(1) {
            let ratios = peer.turns.iter().zip(&ours.turns).map(|(peer, ours)| mean(peer) / mean(ours));
            metrics.extend(percentile(ratios.collect(), 0.5).map(|ratio| ("speedup".into(), ratio)));
            metrics.extend(peer.metrics.iter().map(|(name, value)| (format!("peer_{name}"), *value)));
        }
        Ok((metrics, ours.worker.adapter.clone()))
    }

    fn start(&self, worker: Worker<'a>, inputs: &Tensors) -> Result<Side<'a>> {
        let (outputs, run_ms) = worker.run(inputs)?;
        let metrics =
            [("first_result_ms", worker.load_ms + run_ms), ("code_bytes", self.browser.take_code_bytes()? as f64)];
        Ok(Side {
            worker,
            outputs,
            metrics: metrics.map(|(name, value)| (name.into(), value)).into(),
            turns: Vec::new(),
        })
    }

    fn take_turns(&self, sides: &mut [Side]) -> Result<()> {
        let seconds = self.args.seconds;
        let (fewest, turn_ms) = if seconds > 0.0 { (FEWEST_TURNS, TURN_MS) } else { (1, 0.0) };
        // V8 runs wasm unoptimised at first.
        sides.iter().filter(|_| seconds > 0.0).try_for_each(|side| side.worker.time(seconds * 500.0).map(drop))?;
        let (started, count) = (Instant::now(), sides.len());
        for round in 0.. {
            if round >= fewest && started.elapsed().as_secs_f64() >= seconds * count as f64 {
                break;
            }
            // Each side goes first in every other round.
            for index in (0..count).map(|index| (index + round) % count) {
                let turn = sides[index].worker.time(turn_ms)?;
                sides[index].turns.push(turn);
            }
        }
        Ok(())
    }
}

impl Side<'_> {
    fn summarise(&mut self, engine: &Engine) -> Result<()> {
        let samples = self.turns.concat();
        let at = |share| percentile(samples.clone(), share).expect("at least one run");
        let mut metrics = vec![("median_ms", at(0.5)), ("p95_ms", at(0.95)), ("runs_per_second", 1e3 / mean(&samples))];
        if engine.is_gpu() {
            let before = self.worker.gpu_counts()?;
            self.worker.time(0.0)?;
            let after = self.worker.gpu_counts()?;
            metrics.extend([
                ("dispatches", (after.dispatches - before.dispatches) as f64),
                ("pipelines", after.pipelines as f64),
            ]);
        }
        self.metrics.extend(metrics.into_iter().map(|(name, value)| (name.into(), value)));
        Ok(())
    }
}

/// One table for the package, and one for the peer beside it.
fn print(measurements: &[Measurement]) {
    let measured = COLUMNS.iter().filter(|column| measurements.iter().any(|m| m.metrics.contains_key(column.1)));
    let (peers, ours): (Vec<&(&str, &str, f64)>, Vec<_>) =
        measured.partition(|column| column.1.starts_with("peer_") || column.1 == "speedup");
    for columns in [ours, peers].iter().filter(|columns| !columns.is_empty()) {
        let headings = ["model", "engine", "shape"].into_iter().chain(columns.iter().map(|column| column.0));
        let mut rows = vec![headings.map(String::from).collect()];
        for Measurement { model, engine, shape, metrics, .. } in measurements {
            let cell =
                |(_, name, unit): &&(_, &str, f64)| metrics.get(*name).map_or("-".into(), |v| table::number(v / unit));
            rows.push([model, &engine.name, shape].into_iter().cloned().chain(columns.iter().map(cell)).collect());
        }
        println!("{}", table::render(&rows, 3, ""));
    }
    if let Some(adapter) = measurements.iter().find_map(|measurement| measurement.adapter.as_ref()) {
        println!("WebGPU adapter: {adapter}");
    }
}

fn records(args: &Args, measurements: &[Measurement]) -> String {
    let mut facts = Job::detect(&default_baseline_branch()).fields();
    facts.extend(args.job.fields());
    let line = |Measurement { model, engine, shape, adapter, metrics }: &Measurement| {
        let keys = [("model", model), ("engine", &engine.name), ("shape", shape)].into_iter();
        let keys = keys.chain(args.case.iter().map(|(key, value)| (key.as_str(), value)));
        let mut case: Map<_, _> = keys.map(|(key, value)| (key.into(), json!(value))).collect();
        case.extend((engine.threads > 1).then(|| ("threads".into(), engine.threads.into())));
        let mut fields = facts.clone();
        let own = [
            ("version", record::VERSION.into()),
            ("time", record::now()),
            ("case", case.into()),
            ("metrics", json!(metrics)),
        ];
        fields
            .extend(own.into_iter().chain(adapter.as_ref().map(|a| ("adapter", json!(a)))).map(|(k, v)| (k.into(), v)));
        format!("{}\n", Value::from(fields))
    };
    measurements.iter().map(line).collect()
}
