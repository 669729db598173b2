//! ONNX Runtime's GroupQueryAttention, in whose cache each sequence has a length of its own.

use onnx_kiln_onnx::Dtype;

use super::heads::{
    HEADS, Heads, LENGTH, Window, join_heads, per_batch, split_heads, swap_heads_and_length,
};
use super::rotary::Angles;
use crate::ir::Value;
use crate::lower::operators::indexing::gather_tuples;
use crate::lower::operators::padding::padded;
use crate::lower::{Outcome, Site, require};

pub const INPUTS: &[&str] = &[
    "query",
    "key",
    "value",
    "past_key",
    "past_value",
    "seqlens_k",
    "total_sequence_length",
    "cos_cache",
    "sin_cache",
    "position_ids",
    "attention_bias",
    "head_sink",
];

pub fn lower<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let is_smooth = site.int("smooth_softmax").is_some_and(|flag| flag > 0);
    require(
        !is_smooth && !site.flag("qk_output", false),
        "it takes a plain softmax alone",
    )?;
    let Heads {
        mut query,
        mut key,
        value,
        ..
    } = new_heads(site)?;
    let tokens = NewTokens::of(site, query)?;

    let interleaved = site.flag("rotary_interleaved", false);
    if let Some(angles) = rotary_angles(site, &tokens)? {
        query = angles.rotate(query, interleaved);
        key = angles.rotate(key, interleaved);
    }
    let present_key = tokens.write_to_cache(site.optional_float_input("past_key"), key);
    let present_value = tokens.write_to_cache(site.optional_float_input("past_value"), value);

    let in_use =
        |cache: Value<'g>| cache.slice_between(LENGTH, site.graph.ints(&[0]), tokens.total_length);
    let mut heads = Heads::new(query, in_use(present_key), in_use(present_value));
    // The window includes the query's own position.
    let local_window_size = site.int("local_window_size").filter(|&size| size > 0);
    let window = Window {
        behind: local_window_size.map(|size| size - 1),
        ahead: Some(0),
    };
    heads.allow_window(per_batch(tokens.starts), window);
    heads.allow(
        heads.key_positions().less(per_batch(tokens.ends)),
        f32::MIN.into(),
    );
    if let Some(attention_bias) = site.optional_float_input("attention_bias") {
        heads.add_bias(attention_bias);
    }
    let output = join_heads(heads.attend(site).output);
    Ok(vec![output, present_key, present_value])
}

/// Those of the new tokens. Without a `key`, the input `query` holds all three.
fn new_heads<'g>(site: &Site<'_, 'g>) -> Result<Heads<'g>, String> {
    let query = site.float_input("query")?;
    let num_heads = site.count("num_heads")?;
    let kv_num_heads = site.count("kv_num_heads")?;
    if site.optional_input("key").is_some() {
        let key = split_heads(site.float_input("key")?, kv_num_heads);
        let value = split_heads(site.float_input("value")?, kv_num_heads);
        return Ok(Heads::new(split_heads(query, num_heads), key, value));
    }
    let first_value = num_heads + kv_num_heads;
    let all_heads = first_value + kv_num_heads;
    let packed = split_heads(query, all_heads);
    let query = packed.slice(HEADS, 0, num_heads);
    let key = packed.slice(HEADS, num_heads, first_value);
    let value = packed.slice(HEADS, first_value, all_heads);
    Ok(Heads::new(query, key, value))
}

/// For each new token, if the node rotates.
fn rotary_angles<'g>(
    site: &Site<'_, 'g>,
    tokens: &NewTokens<'g>,
) -> Result<Option<Angles<'g>>, String> {
    let cos_cache = site.optional_float_input("cos_cache");
    let sin_cache = site.optional_float_input("sin_cache");
    let position_ids = site.optional_input("position_ids");
    if !site.flag("do_rotary", false) {
        return Ok(None);
    }
    let (Some(cos), Some(sin)) = (cos_cache, sin_cache) else {
        return Err("it has no tables to rotate by".into());
    };
    Ok(Some(Angles { cos, sin }.at(tokens.positions(position_ids))))
}

/// Where this run's tokens lie in their sequences.
struct NewTokens<'g> {
    /// How many each sequence has, with any padding.
    count: Value<'g>,
    /// Of the longest sequence, with its past.
    total_length: Value<'g>,
    is_first_prompt: Value<'g>,
    /// These two are `[batch, 1]`.
    starts: Value<'g>,
    ends: Value<'g>,
}

impl<'g> NewTokens<'g> {
    fn of(site: &Site<'_, 'g>, query: Value<'g>) -> Result<Self, String> {
        let count = query.size_of(LENGTH);
        let total_length = site
            .input("total_sequence_length")?
            .cast(Dtype::I64)
            .reshape(&[1]);
        let last_positions = site.input("seqlens_k")?.cast(Dtype::I64).reshape(&[-1, 1]);
        let ends = last_positions + 1.0;
        // Each sequence's new tokens start where its own past ends, except in a prompt, which is padded behind.
        let is_first_prompt = count.equal(total_length);
        let starts = is_first_prompt.is_zero().select(ends - count, 0.0);
        Ok(Self {
            count,
            total_length,
            is_first_prompt,
            starts,
            ends,
        })
    }

    /// As `[batch, count]`. In a first prompt, ONNX Runtime reads only the first of `position_ids`, and counts up from
    /// it in every sequence.
    fn positions(&self, position_ids: Option<Value<'g>>) -> Value<'g> {
        let steps = self.count.count_up();
        let Some(position_ids) = position_ids else {
            return self.starts + steps;
        };
        let position_ids = position_ids.cast(Dtype::I64);
        let counted = position_ids.reshape(&[-1]).slice(0, 0, 1) + steps;
        let stated = position_ids.slice_between(1, steps.graph.ints(&[0]), self.count);
        self.is_first_prompt.select(counted, stated)
    }

    /// Each place of the cache takes a token of the past, a new one, or the zeros behind both.
    fn write_to_cache(&self, past: Option<Value<'g>>, new: Value<'g>) -> Value<'g> {
        let Some(past) = past else {
            return new;
        };
        let graph = new.graph;
        let past_and_new = Value::concat(&[past, new], LENGTH);
        let candidates = padded(
            past_and_new,
            graph.ints(&[0]),
            graph.ints(&[1]),
            &[LENGTH],
            0.0,
        );

        let past_length = past.size_of(LENGTH);
        let places = past_length.max(self.total_length).count_up();
        let new_or_zeros = (places - self.starts).min(self.count) + past_length;
        let sources = places.less(self.starts).select(places, new_or_zeros);
        let present = gather_tuples(
            swap_heads_and_length(candidates),
            sources.unsqueeze(&[2]),
            1,
        );
        swap_heads_and_length(present)
    }
}
