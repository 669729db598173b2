//! Finds made-up inputs that a model runs on, by trying them.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use onnx_kiln_compiler::examples::{Draft, Situation};
use serde::Serialize;

use super::inputs::Candidates;
use super::subject::Subject;
use super::tensor::Tensors;

/// For each situation. Most refusals take milliseconds, but one may come at the end of a large model.
const PATIENCE: Duration = Duration::from_secs(120);
const MOST_INPUTS_SHOWN: usize = 6;

pub struct Found {
    pub situation: String,
    pub inputs: Tensors,
    pub outputs: Tensors,
}

/// A situation for which nothing ran.
#[derive(Serialize)]
pub struct Skipped {
    situation: String,
    /// How many different sets of inputs were refused.
    tried: usize,
    /// The first of them, and why it was refused.
    inputs: String,
    error: String,
}

#[derive(Default)]
pub struct Findings {
    pub found: Vec<Found>,
    pub skipped: Vec<Skipped>,
}

/// Fails unless `judge` runs something for each `--shape`.
pub fn search(
    candidates: &Candidates,
    judge: &mut dyn Subject,
    judge_name: &str,
) -> Result<Findings> {
    let mut findings = Findings::default();
    for situations in &candidates.sets {
        let (mut found, mut skipped) = (Vec::<Found>::new(), Vec::new());
        for situation in situations {
            match try_attempts(candidates, situation, judge) {
                // The flags may have left nothing to tell two situations apart.
                Ok(next) if found.iter().any(|earlier| earlier.inputs == next.inputs) => {}
                Ok(next) => found.push(next),
                Err(refusal) => skipped.push(refusal),
            }
            if !found.is_empty() && !candidates.wants_every_situation() {
                skipped.clear();
                break;
            }
        }
        if found.is_empty() {
            return Err(nothing_runs(&skipped, judge_name));
        }
        for Skipped {
            situation, error, ..
        } in &skipped
        {
            eprintln!(
                "warning: Skipping '{situation}', since {judge_name} runs no such inputs: {error}"
            );
        }
        findings.found.extend(found);
        findings.skipped.extend(skipped);
    }
    Ok(findings)
}

fn try_attempts(
    candidates: &Candidates,
    situation: &Situation,
    judge: &mut dyn Subject,
) -> Result<Found, Skipped> {
    let mut refusal = Skipped {
        situation: situation.label.clone(),
        tried: 0,
        inputs: String::new(),
        error: "the expressions in the inputs' shapes come to no size".into(),
    };
    // Inputs that give nothing but NaN show little, so they stand only if no others of their shapes do better.
    let mut vacuous: Option<Found> = None;
    let (started, mut previous) = (Instant::now(), None);
    for drafts in &situation.attempts {
        if started.elapsed() > PATIENCE {
            break;
        }
        if vacuous
            .as_ref()
            .is_some_and(|found| !has_shapes(&found.inputs, drafts))
        {
            continue;
        }
        // An attempt may be too large to draw, and files and ranges may make it equal to the one before.
        let inputs = match candidates.draw(drafts) {
            Ok(inputs) if previous.as_ref() != Some(&inputs) => inputs,
            _ => continue,
        };
        match judge.run(&inputs) {
            Ok((outputs, _)) => {
                let situation = situation.label.clone();
                let found = Found {
                    situation,
                    inputs: inputs.clone(),
                    outputs,
                };
                if !is_vacuous(&found.outputs) {
                    return Ok(found);
                }
                vacuous.get_or_insert(found);
            }
            Err(error) => {
                if refusal.tried == 0 {
                    (refusal.inputs, refusal.error) = (list(&inputs), format!("{error:#}"));
                }
                refusal.tried += 1;
            }
        }
        previous = Some(inputs);
    }
    vacuous.ok_or(refusal)
}

fn has_shapes(inputs: &Tensors, drafts: &[Draft]) -> bool {
    let mut pairs = inputs.iter().zip(drafts);
    pairs.all(|((_, tensor), draft)| tensor.dims == draft.dims)
}

fn is_vacuous(outputs: &Tensors) -> bool {
    outputs.iter().any(|(_, tensor)| {
        tensor.dtype.is_float() && !tensor.bytes.is_empty() && tensor.numbers().all(f64::is_nan)
    })
}

fn list(inputs: &Tensors) -> String {
    let shown = inputs.iter().take(MOST_INPUTS_SHOWN);
    let mut parts: Vec<_> = shown
        .map(|(name, tensor)| format!("'{}' {}", name.escape_debug(), tensor.describe()))
        .collect();
    if inputs.len() > parts.len() {
        parts.push(format!("and {} more", inputs.len() - parts.len()));
    }
    parts.join(", ")
}

fn nothing_runs(skipped: &[Skipped], judge_name: &str) -> anyhow::Error {
    let tried: usize = skipped.iter().map(|refusal| refusal.tried).sum();
    let first = skipped.iter().find(|refusal| refusal.tried > 0);
    let Skipped { inputs, error, .. } = first.unwrap_or(&skipped[0]);
    let which = match tried {
        1 => "the one set of inputs that was tried,".into(),
        _ => format!("all {tried} sets of inputs that were tried. The first was"),
    };
    anyhow!(
        "{judge_name} failed on {which} {inputs}, of which it says: {}\n\
         Give sizes with --shape NAME=1x3x224x224, bounds of values with --range NAME=LOW:HIGH, or a real input with \
         --input NAME=FILE.",
        error.trim_end()
    )
}
