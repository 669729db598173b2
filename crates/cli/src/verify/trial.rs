//! One engine build on one set of inputs, and the verdict on it.

use std::process::ExitCode;

use serde::Serialize;
use serde_json::{Value, json};

use super::samples::Sample;
use crate::harness::compare::{Difference, Tolerance, compare};
use crate::harness::engine::Engine;
use crate::harness::spread::Spreads;
use crate::harness::tensor::{Tensors, named};

/// The worse is the greater.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Matches,
    /// It is out of tolerance, and the peer is about as far from itself.
    Undecided,
    Differs,
}

impl Verdict {
    /// 2 is for a command that reaches no verdict.
    pub fn exit_code(self) -> ExitCode {
        ExitCode::from(match self {
            Self::Matches => 0,
            Self::Differs => 1,
            Self::Undecided => 3,
        })
    }
}

pub struct Trial<'a> {
    pub engine: &'a Engine,
    pub sample: &'a Sample,
    /// Why it gave no outputs.
    pub error: Option<String>,
    pub outputs: Vec<Output<'a>>,
}

#[derive(Serialize)]
pub struct Output<'a> {
    pub name: &'a str,
    pub reference: &'a str,
    pub verdict: Verdict,
    #[serde(flatten)]
    pub difference: Difference,
    /// How far the peer is from itself, in words. It is measured only for an output that is out of tolerance.
    pub spread: Option<String>,
}

impl<'a> Trial<'a> {
    pub fn new(
        engine: &'a Engine,
        sample: &'a Sample,
        result: Result<Tensors, String>,
        tolerance: Tolerance,
    ) -> Self {
        let mut outputs = Vec::new();
        if let Ok(actual) = &result {
            for (reference, expected) in &sample.references {
                for (name, tensor) in expected {
                    let difference = compare(named(actual, name), tensor, tolerance);
                    let verdict = match difference.matches {
                        true => Verdict::Matches,
                        false => Verdict::Differs,
                    };
                    outputs.push(Output {
                        name,
                        reference,
                        verdict,
                        difference,
                        spread: None,
                    });
                }
            }
        }
        Self {
            engine,
            sample,
            error: result.err(),
            outputs,
        }
    }

    pub fn is_on(&self, sample: &Sample) -> bool {
        std::ptr::eq(self.sample, sample)
    }

    pub fn differs(&self) -> bool {
        self.outputs
            .iter()
            .any(|output| output.verdict == Verdict::Differs)
    }

    pub fn verdict(&self) -> Verdict {
        let failure = self.error.as_ref().map(|_| Verdict::Differs);
        let verdicts = self.outputs.iter().map(|output| output.verdict);
        verdicts.chain(failure).max().unwrap_or(Verdict::Matches)
    }

    pub fn allow_for(&mut self, spreads: &Spreads) {
        for output in &mut self.outputs {
            if output.verdict == Verdict::Differs
                && let Some(spread) = spreads.get(output.name)
            {
                output.spread = Some(spread.to_string());
                if spread.explains(output.difference.distance) {
                    output.verdict = Verdict::Undecided;
                }
            }
        }
    }

    pub fn to_json(&self) -> Value {
        json!({
            "engine": self.engine.name,
            "inputs": self.sample.label,
            "situation": self.sample.situation,
            "error": self.error,
            "outputs": self.outputs,
        })
    }
}
