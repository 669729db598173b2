//! A size for every variable: from what is given, from what weights demand, and from a guess.

use std::collections::BTreeMap;

use onnx_kiln_onnx::{Dim, Port};

use super::dimensions::{Dimensions, Kind};
use super::expression::Expression;
use super::guesses::{DEFAULT_SIZE, Guess};
use super::uses::{Axis, Uses};
use super::{CacheState, Given};

/// What holds in every attempt.
pub struct Constraints<'a> {
    dimensions: &'a Dimensions,
    pinned: BTreeMap<&'a str, usize>,
    /// The sizes that dimensions with arithmetic must come to.
    equations: Vec<(&'a Expression, usize)>,
}

impl<'a> Constraints<'a> {
    pub fn new(ports: &[Port], dimensions: &'a Dimensions, uses: &Uses, given: &'a Given) -> Self {
        let sizes = given.sizes.iter();
        let mut pinned = BTreeMap::new();
        pinned.extend(sizes.map(|(name, &size)| (name.as_str(), size)));
        let mut equations = Vec::new();
        for (input, port) in ports.iter().enumerate() {
            for (axis, dim) in port.shape.iter().flatten().enumerate() {
                let Dim::Free(name) = dim else {
                    continue;
                };
                let in_shape = given.shapes.get(&port.name).and_then(|dims| dims.get(axis));
                let chosen = in_shape.or(given.sizes.get(name));
                match &dimensions.shapes[input][axis] {
                    Expression::Variable(variable) => {
                        pinned.extend(chosen.map(|&size| (variable.as_str(), size)));
                    }
                    expression => {
                        let size = chosen.or(uses.sizes.get(&Axis { input, axis }));
                        equations.extend(size.map(|&size| (expression, size)));
                    }
                }
            }
        }
        for (variable, size) in pinned.clone() {
            pinned.entry(dimensions.leader(variable)).or_insert(size);
        }
        Self {
            dimensions,
            pinned,
            equations,
        }
    }

    pub fn sizes(&self, cache: Option<CacheState>, guess: &'a Guess) -> Sizes<'a> {
        let dimensions = self.dimensions;
        let mut sizes = Sizes {
            dimensions,
            settled: self.pinned.clone(),
            cache,
            guess,
        };
        for &(expression, size) in &self.equations {
            let mut unknowns = expression.variables();
            unknowns.retain(|&variable| !sizes.settled.contains_key(dimensions.leader(variable)));
            // A situation is better kept by changing the cache's length than that of the new tokens.
            let is_past = |variable: &&str| dimensions.kind(variable) == Kind::Past;
            let (past, others): (Vec<_>, Vec<_>) = unknowns.into_iter().partition(is_past);
            let solution = past.into_iter().chain(others).find_map(|unknown| {
                let value = expression.solve(unknown, size, &|variable| sizes.of(variable))?;
                Some((dimensions.leader(unknown), value))
            });
            sizes.settled.extend(solution);
        }
        sizes
    }
}

pub struct Sizes<'a> {
    dimensions: &'a Dimensions,
    settled: BTreeMap<&'a str, usize>,
    cache: Option<CacheState>,
    guess: &'a Guess,
}

impl Sizes<'_> {
    pub fn of(&self, variable: &str) -> usize {
        let leader = self.dimensions.leader(variable);
        let settled = self.settled.get(variable).or(self.settled.get(leader));
        if let Some(&size) = settled.or(self.guess.sizes.get(leader)) {
            return size;
        }
        let length = match (self.dimensions.kind(leader), self.cache) {
            (Kind::Demanded(size), _) => return size,
            (Kind::Batch, _) => 1,
            (Kind::Past, Some(cache)) => cache.past,
            (Kind::New, Some(cache)) => cache.new,
            _ => DEFAULT_SIZE,
        };
        length.min(self.guess.longest.unwrap_or(length))
    }
}
