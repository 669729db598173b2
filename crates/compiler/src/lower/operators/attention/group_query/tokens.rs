//! The positions of a run's tokens.

use onnx_kiln_onnx::Dtype;

use crate::ir::Value;
use crate::lower::Site;
use crate::lower::operators::attention::heads::{LENGTH, token_count};
use crate::lower::operators::contrib::bounds::within;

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
    /// The same as `ends`, once a run has checked that this node's cache reaches them. The others are equal in all
    /// layers, and so are computed once.
    pub checked_ends: Value<'g>,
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
        let past_length = match site.optional_input("past_key") {
            Some(_) if site.flag("sliding_window_cache", false) => total_length,
            Some(past_key) => past_key.size_of(LENGTH),
            None => site.graph.ints(&[0]),
        };
        let longest = total_length.min(past_length + key_count);
        let shortest = is_first_prompt.is_zero().select(count, count.min(1.0));
        let ends_up_to = |length: Value<'g>| {
            within("seqlens_k", last_positions, shortest - 1.0, length - 1.0) + 1.0
        };
        let checked_ends = ends_up_to(longest);
        let is_shared =
            site.optional_input("past_key").is_some() && !site.flag("sliding_window_cache", false);
        let ends = if is_shared {
            ends_up_to(total_length)
        } else {
            checked_ends
        };
        // Each sequence's new tokens start where its own past ends, except in a prompt, which is padded behind.
        let starts = is_first_prompt.is_zero().select(ends - count, 0.0);
        Ok(Self {
            count,
            key_count,
            total_length,
            is_first_prompt,
            starts,
            ends,
            checked_ends,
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
