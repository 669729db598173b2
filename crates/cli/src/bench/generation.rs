//! `bench --generate`: a decoder's rates on a prompt and on the tokens after it, through the API of onnxruntime-web.

use anyhow::{Context, Result, ensure};
use onnx_kiln_perf::metric::{MEDIAN_MS, PROMPT_RATE, PROMPT_SPEEDUP, SPEEDUP, TOKEN_RATE};
use onnx_kiln_wire::percentile;

use super::{Bench, Measured, turns};
use crate::harness::browser::Generator;
use crate::harness::compare::compare;
use crate::harness::engine::Engine;
use crate::harness::inputs::Conversation;
use crate::harness::subject::Metrics;
use crate::harness::tensor::named;

/// How many tokens follow the prompt.
pub const TOKENS: usize = 16;

/// The milliseconds of one conversation.
struct Turn {
    prompt: f64,
    /// The median.
    token: f64,
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    percentile(values.collect(), 0.5).expect("at least one run")
}

fn take_turn(side: &Generator) -> Result<Turn> {
    let times = side.time()?;
    let (&prompt, tokens) = times.split_first().context("Nothing was timed")?;
    let token = median(tokens.iter().copied());
    Ok(Turn { prompt, token })
}

fn rates(turns: &[Turn], context: usize) -> Metrics {
    let prompt_ms = median(turns.iter().map(|turn| turn.prompt));
    let token_ms = median(turns.iter().map(|turn| turn.token));
    Metrics::from([
        (PROMPT_RATE.into(), 1e3 * context as f64 / prompt_ms),
        (TOKEN_RATE.into(), 1e3 / token_ms),
        (MEDIAN_MS.into(), token_ms),
    ])
}

pub fn measure(bench: &Bench, engine: &Engine, conversation: &Conversation) -> Result<Measured> {
    let (ours, adapter) = bench.lab.open_generator(engine, conversation)?;
    // This first conversation is also the warm-up.
    let outputs = ours.last_outputs()?;
    let mut sides = vec![ours];
    if bench.args.peer.is_some() {
        let failed = "onnxruntime-web failed";
        let peer = bench.lab.open_peer_generator(engine, conversation);
        let peer = peer.context(failed)?;
        for (name, expected) in &peer.last_outputs().context(failed)? {
            let difference = compare(named(&outputs, name), expected, bench.tolerance);
            ensure!(
                difference.matches,
                "After the last token, '{name}' is {}. Run `onnx-kiln verify`.",
                difference.detail
            );
        }
        sides.push(peer);
    }

    let turns = turns::take(&mut sides, bench.args.seconds, |side| take_turn(side))?;
    let mut metrics = rates(&turns[0], conversation.context);
    if let [ours, peers] = &turns[..] {
        let speedup = |time: fn(&Turn) -> f64| {
            let rounds = ours.iter().zip(peers);
            median(rounds.map(|(ours, peers)| time(peers) / time(ours)))
        };
        metrics.insert(SPEEDUP.into(), speedup(|turn| turn.token));
        metrics.insert(PROMPT_SPEEDUP.into(), speedup(|turn| turn.prompt));
        metrics.extend(turns::as_peers(&rates(peers, conversation.context)));
    }
    Ok(Measured { metrics, adapter })
}
