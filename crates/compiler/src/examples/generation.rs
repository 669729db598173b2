//! The inputs of a decoder that reads a prompt and then goes on token by token.

use onnx_kiln_onnx::Port;
use serde::Serialize;

use super::dimensions::Kind;
use super::names::has_word;
use super::sizes::Constraints;
use super::values::Caution;
use super::{CacheState, Draft, Examples, Given, Setting, guesses};

/// An input that an application takes from an output of the run before.
#[derive(Debug, PartialEq, Serialize)]
pub struct Cache {
    pub input: String,
    pub output: String,
}

/// How many characters two names share at their start and at their end.
fn likeness(a: &str, b: &str) -> usize {
    let is_shared = |(a, b): &(char, char)| a == b;
    let start = a.chars().zip(b.chars()).take_while(is_shared);
    let end = a.chars().rev().zip(b.chars().rev()).take_while(is_shared);
    start.count() + end.count()
}

impl Examples<'_> {
    /// It is empty unless one of them grows. An encoder's caches are among them.
    pub fn caches(&self) -> Vec<Cache> {
        if self.dimensions.first_of(Kind::Past).is_none() {
            return Vec::new();
        }
        let is_cache = |&(input, port): &(usize, &Port)| {
            let is_named = has_word(&port.name, &["past", "cache"]) && port.dtype.is_float();
            is_named || self.dimensions.is_cache(input)
        };
        let with_output = |(_, input): (usize, &Port)| {
            let outputs = self.model.outputs.iter();
            let output = outputs.max_by_key(|output| likeness(&input.name, &output.name))?;
            Some(Cache {
                input: input.name.clone(),
                output: output.name.clone(),
            })
        };
        let inputs = self.model.inputs.iter().enumerate();
        inputs.filter(is_cache).filter_map(with_output).collect()
    }

    /// The inputs of a run that adds `new` tokens to `past`. `None` if the declared shapes come to no size.
    pub fn step(&self, given: &Given, past: usize, new: usize) -> Option<Vec<Draft>> {
        let label = "";
        let cache = Some(CacheState { label, past, new });
        let constraints = Constraints::new(&self.model.inputs, &self.dimensions, &self.uses, given);
        let guesses = guesses::guesses(&self.dimensions, &self.uses);
        let sizes = constraints.sizes(cache, guesses.first()?);
        let choice = None;
        self.attempt(given, &sizes, Setting { cache, choice }, Caution::None)
    }
}
