//! Times one run of a model, over and over.

use anyhow::{Context, Result, ensure};
use onnx_kiln_perf::metric::SPEEDUP;
use onnx_kiln_wire::percentile;

use super::{Bench, Measured, turns};
use crate::harness::compare::compare;
use crate::harness::engine::Engine;
use crate::harness::inputs::{Candidates, describe};
use crate::harness::lab::{Lab, Peer};
use crate::harness::search::{Found, search};
use crate::harness::spread;
use crate::harness::subject::{Metrics, Subject};
use crate::harness::tensor::{Tensors, named};

/// Long against the clock's grain, and short against a machine's changes of pace.
const TURN_MS: f64 = 100.0;

/// Sets of inputs that the model runs on, no two with the same shapes. The quickest engine at hand says which those are.
pub fn find_sets(lab: &Lab, engines: &[Engine], candidates: &Candidates) -> Result<Vec<Tensors>> {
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

/// The package or the peer, during one case.
struct Side<'a> {
    subject: Box<dyn Subject + 'a>,
    outputs: Tensors,
    metrics: Metrics,
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// Each case starts its engines anew, so that start-up is cold and memory is the case's alone. `None` for a skipped engine.
pub fn measure(
    bench: &Bench,
    engine: &Engine,
    inputs: &Tensors,
    other_inputs: &[&Tensors],
) -> Result<Option<Measured>> {
    let Some(subject) = bench.lab.open(engine)? else {
        return Ok(None);
    };
    let mut sides = vec![Side::start(subject, inputs)?];
    if let Some(peer) = bench.args.peer {
        let failed = if peer == Peer::Web {
            "onnxruntime-web failed"
        } else {
            "ONNX Runtime failed"
        };
        let peer = bench
            .lab
            .open_peer(peer, engine)
            .and_then(|peer| Side::start(peer, inputs))
            .context(failed)?;
        check(bench, inputs, &sides[0].outputs, &peer.outputs)?;
        sides.push(peer);
    }

    let seconds = bench.args.seconds;
    let mut turn_ms = 0.0;
    if seconds > 0.0 {
        turn_ms = TURN_MS;
        // V8 runs wasm unoptimised at first.
        for side in &mut sides {
            side.subject.time(seconds * 500.0)?;
        }
    }
    let turns = turns::take(&mut sides, seconds, |side| side.subject.time(turn_ms))?;
    for (side, turns) in sides.iter_mut().zip(&turns) {
        side.summarise(turns, other_inputs)?;
    }

    let mut metrics = sides[0].metrics.clone();
    if let [ours, peers] = &turns[..] {
        let ratios = ours
            .iter()
            .zip(peers)
            .map(|(ours, peers)| mean(peers) / mean(ours));
        metrics.extend(percentile(ratios.collect(), 0.5).map(|ratio| (SPEEDUP.into(), ratio)));
        metrics.extend(turns::as_peers(&sides[1].metrics));
    }
    let adapter = sides[0].subject.device();
    Ok(Some(Measured { metrics, adapter }))
}

/// A wrong result is not worth timing. One that is undecided is.
fn check(bench: &Bench, inputs: &Tensors, ours: &Tensors, peers: &Tensors) -> Result<()> {
    let mut spreads = None;
    for (name, expected) in peers {
        let difference = compare(named(ours, name), expected, bench.tolerance);
        if difference.matches {
            continue;
        }
        if spreads.is_none() && bench.args.peer == Some(Peer::Web) {
            spreads = spread::measure(bench.lab, bench.graph, &[inputs])?.pop();
        }
        let spread = spreads.as_ref().and_then(|spreads| spreads.get(name));
        ensure!(
            spread.is_some_and(|spread| spread.explains(difference.distance)),
            "'{name}' is {}. Run `onnx-kiln verify`.",
            difference.detail
        );
        eprintln!("warning: '{name}' is undecided: the peer differs as much from itbench.");
    }
    Ok(())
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
        })
    }

    fn summarise(&mut self, turns: &[Vec<f64>], other_inputs: &[&Tensors]) -> Result<()> {
        let samples = turns.concat();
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
