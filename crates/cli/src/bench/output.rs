//! What `bench` has measured, as tables and as records.

use std::collections::BTreeSet;

use onnx_kiln_perf::job::Job;
use onnx_kiln_perf::metric::{PROMPT_RATE, PROMPT_SPEEDUP, SPEEDUP, TOKEN_RATE};
use onnx_kiln_perf::{record, table};
use serde_json::{Map, Value, json};

use super::{Args, Measurement};
use crate::harness::lab::Peer;

/// The table's columns: heading, metric, and what the metric is divided by.
const COLUMNS: [(&str, &str, f64); 22] = [
    ("prompt tokens/s", PROMPT_RATE, 1.0),
    ("tokens/s", TOKEN_RATE, 1.0),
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
    ("peer prompt tokens/s", "peer_prompt_tokens_per_second", 1.0),
    ("peer tokens/s", "peer_tokens_per_second", 1.0),
    ("peer ms", "peer_median_ms", 1.0),
    ("peer first ms", "peer_first_result_ms", 1.0),
    ("peer kB", "peer_code_bytes", 1e3),
    ("peer dispatches", "peer_dispatches", 1.0),
    ("peer pipelines", "peer_pipelines", 1.0),
    ("prompt speedup", PROMPT_SPEEDUP, 1.0),
    ("speedup", SPEEDUP, 1.0),
];
const MIB: f64 = (1 << 20) as f64;

/// One table for the package, and one for the peer beside it.
pub fn print(measurements: &[Measurement]) {
    let measured = COLUMNS.iter().filter(|column| {
        measurements
            .iter()
            .any(|m| m.metrics.contains_key(column.1))
    });
    let (peers, ours): (Vec<&(&str, &str, f64)>, Vec<_>) =
        measured.partition(|column| column.1.starts_with("peer_") || column.1.ends_with(SPEEDUP));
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

pub fn records(args: &Args, measurements: &[Measurement]) -> String {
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
