//! The results as a table, with notes below it.

use onnx_kiln_perf::table;

use super::samples::Sample;
use super::trial::{Output, Trial, Verdict};
use crate::harness::compare::Tolerance;
use crate::harness::lab::WEB_PEER;

const HEADINGS: [&str; 7] = [
    "engine",
    "inputs",
    "output",
    "against",
    "largest error",
    "largest value",
    "",
];

fn row(cells: [&str; 7]) -> Vec<String> {
    cells.map(String::from).to_vec()
}

pub fn print(trials: &[Trial], samples: &[Sample], tolerance: Tolerance, verdict: Verdict) {
    // A decoder's shapes are too many for a column. Where each --shape has found the same situation, they are needed.
    let first_situation = samples.first().and_then(|sample| sample.situation.as_ref());
    let is_unique = |sample: &Sample| {
        sample.situation.is_none() || sample.situation.as_ref() != first_situation
    };
    let shows_situations = samples.iter().skip(1).all(is_unique);
    let title = |sample: &Sample| {
        let situation = sample.situation.clone().filter(|_| shows_situations);
        situation.unwrap_or_else(|| sample.label.clone())
    };

    let (mut rows, mut notes) = (vec![row(HEADINGS)], Vec::new());
    for sample in samples
        .iter()
        .filter(|sample| title(sample) != sample.label)
    {
        notes.push(format!(
            "The inputs for '{}' are {}.",
            title(sample),
            sample.label
        ));
    }
    for trial in trials {
        let (engine, inputs) = (&trial.engine.name, &title(trial.sample));
        if let Some(error) = &trial.error {
            rows.push(row([engine, inputs, "-", "-", "-", "-", "FAILED"]));
            notes.push(format!("{engine} failed on {inputs}: {error}"));
        }
        for output in &trial.outputs {
            let error = format!("{:.1e}", output.difference.largest_error);
            let value = table::number(output.difference.largest_value);
            let word = match output.verdict {
                Verdict::Matches => "ok",
                Verdict::Undecided => "UNDECIDED",
                Verdict::Differs => "DIFFERS",
            };
            rows.push(row([
                engine,
                inputs,
                output.name,
                output.reference,
                &error,
                &value,
                word,
            ]));
            if output.verdict != Verdict::Matches {
                notes.push(format!("{engine} on {inputs}, {}", mismatch(output)));
            }
        }
    }
    if matches!(tolerance, Tolerance::Quantized) {
        notes.push(
            "The model rounds activations to 8 bits, so floats are judged by their root mean square error.".into(),
        );
    }
    notes.push(conclusion(verdict));
    println!("{}\n{}", table::render(&rows, 4, ""), notes.join("\n"));
}

fn mismatch(output: &Output) -> String {
    let Output {
        name,
        reference,
        difference,
        spread,
        ..
    } = output;
    let spread = spread
        .as_ref()
        .map(|spread| format!(" {WEB_PEER} differs from itself {spread}."));
    format!(
        "against {reference}: '{name}' is {}.{}",
        difference.detail,
        spread.unwrap_or_default()
    )
}

fn conclusion(verdict: Verdict) -> String {
    match verdict {
        Verdict::Matches => "Every output matches.".into(),
        Verdict::Differs => "The package does not match.".into(),
        Verdict::Undecided => format!(
            "Undecided: the model amplifies rounding or draws random numbers, so {WEB_PEER} is about as far from itself as \
             from the package. Real inputs (--input, --data) or smaller ones (--shape) may settle it."
        ),
    }
}
