//! How far the peer is from itself when nothing changes but its rounding. No runtime can be held closer to it than that.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Context, Result};
use onnx_kiln_onnx::Graph;

use super::compare::{Distance, Tolerance, compare};
use super::lab::{Lab, WEB_PEER};
use super::nudge;
use super::subject::Subject;
use super::tensor::{Tensors, named};
use crate::progress::Step;

/// The spread is the largest of a few draws, and another runtime rounds differently at every node, not only at the start.
const MARGIN: usize = 4;
/// With each form of the peer.
const NUDGED_RUNS: usize = 2;

/// By the name of an output.
pub type Spreads = BTreeMap<String, Spread>;

/// The largest of each kind of `Distance` that was seen.
#[derive(Default)]
pub struct Spread {
    largest: f64,
    norm: f64,
    unequal: usize,
    shape: usize,
}

impl Spread {
    fn include(&mut self, distance: Distance) {
        match distance {
            Distance::Floats { largest, norm } => {
                self.largest = self.largest.max(largest);
                self.norm = self.norm.max(norm);
            }
            Distance::Unequal(count) => self.unequal = self.unequal.max(count),
            Distance::Shape(gap) => self.shape = self.shape.max(gap),
            Distance::Unrelated => {}
        }
    }

    pub fn explains(&self, distance: Distance) -> bool {
        // Where the shape varies, equal positions need not hold the same thing.
        let shifts = self.shape > 0;
        match distance {
            Distance::Floats { largest, .. } if shifts && largest.is_finite() => true,
            // The norm tells a fault in every element from a few values that fall on the other side of a threshold.
            Distance::Floats { largest, norm } => {
                largest <= MARGIN as f64 * self.largest && norm <= MARGIN as f64 * self.norm
            }
            Distance::Unequal(count) => shifts || (1..=MARGIN * self.unequal).contains(&count),
            Distance::Shape(gap) => gap <= MARGIN * self.shape,
            Distance::Unrelated => false,
        }
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self {
                shape: gap @ 1.., ..
            } => write!(f, "in shape, by up to {gap} along an axis"),
            Self {
                unequal: count @ 1..,
                ..
            } => write!(f, "in up to {count} of the elements"),
            Self { largest: 0.0, .. } => write!(f, "nowhere"),
            Self { largest, .. } => write!(f, "by up to {largest:.1e}"),
        }
    }
}

/// The peer's runs on one set of inputs.
struct Runs<'a> {
    inputs: &'a Tensors,
    first: Tensors,
    spreads: Spreads,
}

impl Runs<'_> {
    /// A run that fails adds nothing to the spread, which errs towards calling a difference a fault.
    fn add(&mut self, peer: &mut dyn Subject, random: &mut fastrand::Rng) {
        let nudged = (0..NUDGED_RUNS).map(|_| nudge::inputs(self.inputs, random));
        for inputs in [self.inputs.clone()].into_iter().chain(nudged) {
            let Ok((outputs, _)) = peer.run(&inputs) else {
                continue;
            };
            for (name, expected) in &self.first {
                let difference = compare(named(&outputs, name), expected, Tolerance::Largest(None));
                let spread = self.spreads.entry(name.clone()).or_default();
                spread.include(difference.distance);
            }
        }
    }
}

/// For each set of inputs. Each form of the peer runs it as it is, which shows random operators, and with its floats nudged.
pub fn measure(lab: &Lab, graph: &Graph, sets: &[&Tensors]) -> Result<Vec<Spreads>> {
    let _step = Step::start(format!("Measuring how far {WEB_PEER} is from itself"));
    let mut random = fastrand::Rng::with_seed(1);
    let mut all = Vec::new();
    {
        let mut peer = lab.open_reference(&lab.files)?;
        for inputs in sets {
            let mut runs = Runs {
                inputs,
                first: peer.run(inputs)?.0,
                spreads: Spreads::new(),
            };
            runs.add(&mut *peer, &mut random);
            all.push(runs);
        }
    }

    // These two reach a model whose inputs are all integers.
    let folder = tempfile::TempDir::new()?;
    let nudged = nudge::weights(&lab.files, graph, folder.path(), &mut random)
        .context("Cannot write a copy of the model with nudged weights")?;
    let mut add_form = |peer: Result<Box<dyn Subject + '_>>| match peer {
        Ok(mut peer) => all
            .iter_mut()
            .for_each(|runs| runs.add(&mut *peer, &mut random)),
        Err(error) => eprintln!("warning: A part of the spread is not measured: {error:#}"),
    };
    add_form(lab.open_unoptimised_reference());
    add_form(lab.open_reference(&nudged));
    Ok(all.into_iter().map(|runs| runs.spreads).collect())
}

#[cfg(test)]
mod tests {
    use super::Distance::{Shape, Unequal, Unrelated};
    use super::*;

    fn floats(largest: f64, norm: f64) -> Distance {
        Distance::Floats { largest, norm }
    }

    #[test]
    fn a_spread_explains_only_what_is_of_its_kind_and_near_its_size() {
        let infinite = floats(f64::INFINITY, f64::INFINITY);
        let cases = [
            (floats(1.0, 2.0), floats(3.0, 7.0), true),
            (floats(1.0, 2.0), floats(5.0, 7.0), false),
            (floats(1.0, 2.0), floats(1.0, 30.0), false),
            (floats(1.0, 2.0), infinite, false),
            (floats(1.0, 2.0), Shape(1), false),
            (Unequal(2), Unequal(8), true),
            (Unequal(2), Unequal(9), false),
            (Unequal(0), Unequal(1), false),
            (Shape(3), Shape(12), true),
            (Shape(3), Shape(13), false),
            (Shape(3), floats(1.0, 2.0), true),
            (Shape(3), infinite, false),
            (Unrelated, Unrelated, false),
        ];
        for (seen, distance, expected) in cases {
            let mut spread = Spread::default();
            spread.include(seen);
            assert_eq!(
                spread.explains(distance),
                expected,
                "{distance:?} after {seen:?}"
            );
        }
    }
}
