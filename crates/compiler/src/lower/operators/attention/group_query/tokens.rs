//! The positions of a run's tokens.

use onnx_kiln_onnx::Dtype;

use crate::ir::{Value, within};
use crate::lower::Site;
use crate::lower::operators::attention::heads::token_count;

/// Where this run's tokens lie in their sequences.
#[derive(Clone, Copy)]
pub struct NewTokens<'g> {
    /// How many each sequence has, with any padding.
    pub count: Value<'g>,
    /// How many of them bring a key and a value.
    pub key_count: Value<'g>,
    /// Of the longest sequence, with its past.
    pub total_length: Value<'g>,
    pub is_first_prompt: Value<'g>,
    /// These two are `[batch, 1]`.
    pub starts: Value<'g>,
    pub ends: Value<'g>,
}

impl<'g> NewTokens<'g> {
    pub fn of(site: &Site<'_, 'g>, query: Value<'g>, key: Value<'g>) -> Result<Self, String> {
        let [count, key_count] = [query, key].map(|x| token_count(site, x));
        let total_length = site
            .input("total_sequence_length")?
            .cast(Dtype::I64)
            .reshape(&[1]);
        let last_positions = site.input("seqlens_k")?.cast(Dtype::I64).reshape(&[-1, 1]);
        let is_first_prompt = count.equal(total_length);
        // A cache checks its own length, so that all layers share what is computed here.
        let longest = match site.optional_input("past_key") {
            Some(_) => total_length,
            None => total_length.min(key_count),
        };
        let shortest = is_first_prompt.is_zero().select(count, count.min(1.0));
        let ends = within("seqlens_k", last_positions, shortest - 1.0, longest - 1.0) + 1.0;
        // Each sequence's new tokens start where its own past ends, except in a prompt, which is padded behind.
        let starts = is_first_prompt.is_zero().select(ends - count, 0.0);
        Ok(Self {
            count,
            key_count,
            total_length,
            is_first_prompt,
            starts,
            ends,
        })
    }

    /// As `[batch, count]`. In a first prompt, ONNX Runtime reads only the first of `position_ids`, and counts up from
    /// it in every sequence.
    pub fn positions(&self, position_ids: Option<Value<'g>>) -> Value<'g> {
        let steps = self.count.count_up();
        let Some(position_ids) = position_ids else {
            return self.starts + steps;
        };
        let position_ids = position_ids.cast(Dtype::I64);
        let counted = position_ids.reshape(&[-1]).slice(0, 0, 1) + steps;
        let stated = position_ids.slice_between(1, steps.graph.ints(&[0]), self.count);
        self.is_first_prompt.select(counted, stated)
    }
}
