//! ONNX Runtime's Attention, which projects its input itself, and its MultiHeadAttention, which does not.

use onnx_kiln_onnx::Dtype;

use super::heads::{BATCH, Heads, LENGTH, append_to_cache, join_heads, per_batch, split_heads};
use crate::ir::Value;
use crate::lower::operators::elementwise::with_bias;
use crate::lower::operators::shape::{pick, split_part};
use crate::lower::{Outcome, Site, require};

pub const PROJECTING_INPUTS: &[&str] = &[
    "input",
    "weights",
    "bias",
    "mask_index",
    "past",
    "attention_bias",
    "past_sequence_length",
];

pub const SEPARATE_INPUTS: &[&str] = &[
    "query",
    "key",
    "value",
    "bias",
    "key_padding_mask",
    "attention_bias",
    "past_key",
    "past_value",
    "past_sequence_length",
    "cache_indirection",
];

pub fn projecting<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let is_plain = !site.flag("do_rotary", false) && !site.flag("past_present_share_buffer", false);
    require(
        is_plain,
        "its rotary and shared-buffer forms are not supported",
    )?;
    site.ignore(&["rotary_embedding_dim"]);
    let input = site.float_input("input")?;
    let weights = site.float_input("weights")?;
    let num_heads = site.count("num_heads")?;

    let projected = with_bias(input.matmul(weights), site.optional_float_input("bias"));
    let sizes = match site.ints("qkv_hidden_sizes") {
        Some(sizes) => site.graph.ints(sizes),
        None => site.graph.absent(),
    };
    let third = |part| split_heads(split_part(projected, sizes, -1, part, 3), num_heads);
    let [query, key, value] = [0, 1, 2].map(third);

    // Keys and values share one cache, along its first axis.
    let past = site.optional_float_input("past");
    let past_key = past.map(|past| pick(past, 0, 0));
    let past_value = past.map(|past| pick(past, 0, 1));
    let key = append_to_cache(past_key, key);
    let value = append_to_cache(past_value, value);
    let present = Value::concat(&[key.unsqueeze(&[0]), value.unsqueeze(&[0])], 0);

    let padding_mask = site.optional_input("mask_index");
    let output = attend(site, Heads::new(query, key, value), padding_mask, past_key)?;
    Ok(vec![output, present])
}

pub fn separate<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let input = |name| {
        site.float_input(name)
            .map_err(|_| "it needs a separate query, key and value of floats")
    };
    let query = input("query")?;
    let mut key = input("key")?;
    let mut value = input("value")?;
    let num_heads = site.count("num_heads")?;

    // The biases of the query, the key and the value lie one after the other.
    let bias = site.optional_float_input("bias");
    let bias_and_split = |x: Value<'g>, bias_start: Value<'g>| {
        let own_bias =
            bias.map(|bias| bias.slice_between(0, bias_start, bias_start + x.size_of(2)));
        split_heads(with_bias(x, own_bias), num_heads)
    };
    let hidden_size = query.size_of(2);
    let query = bias_and_split(query, site.graph.ints(&[0]));
    // Keys and values that are split already have had their bias.
    if key.rank() != Some(4) {
        key = bias_and_split(key, hidden_size);
        value = bias_and_split(value, hidden_size + hidden_size);
    }

    let past_key = site.optional_float_input("past_key");
    let present_key = append_to_cache(past_key, key);
    let present_value = append_to_cache(site.optional_float_input("past_value"), value);
    let heads = Heads::new(query, present_key, present_value);
    let output = attend(
        site,
        heads,
        site.optional_input("key_padding_mask"),
        past_key,
    )?;
    Ok(vec![output, present_key, present_value])
}

fn attend<'g>(
    site: &Site<'_, 'g>,
    mut heads: Heads<'g>,
    padding_mask: Option<Value<'g>>,
    past_key: Option<Value<'g>>,
) -> Result<Value<'g>, String> {
    let mask_filter_value = site.number("mask_filter_value", -10_000.0);
    if let Some(padding_mask) = padding_mask {
        heads.allow(unpadded_keys(&heads, padding_mask)?, mask_filter_value);
    }
    if site.flag("unidirectional", false) {
        let past_length = match past_key {
            Some(past_key) => past_key.size_of(LENGTH),
            None => site.graph.ints(&[0]),
        };
        hide_future(&mut heads, past_length);
    }
    if let Some(attention_bias) = site.optional_float_input("attention_bias") {
        heads.add_bias(attention_bias);
    }
    Ok(join_heads(heads.attend(site).output))
}

/// True for the keys that a mask of padding leaves.
fn unpadded_keys<'g>(heads: &Heads<'g>, mask: Value<'g>) -> Result<Value<'g>, String> {
    match mask.rank() {
        Some(1) => Ok(keys_within(heads, mask)),
        Some(2) => {
            let is_kept = mask.unsqueeze(&[1, 2]).greater(0.0);
            // One element for each sequence stands for no mask.
            let is_no_mask = mask.size_of(1).equal(1.0);
            Ok(is_kept.max(is_no_mask))
        }
        Some(3) => Ok(mask.unsqueeze(&[1]).greater(0.0)),
        _ => Err("its mask must be known to have 1, 2 or 3 dimensions".into()),
    }
}

/// `bounds` begins with where each sequence ends. Only if it is twice as long as the batch do the starts follow.
fn keys_within<'g>(heads: &Heads<'g>, bounds: Value<'g>) -> Value<'g> {
    let batch_size = heads.query.size_of(BATCH);
    let len = bounds.size_of(0);
    let ends = bounds.slice_between(0, bounds.graph.ints(&[0]), batch_size);
    let has_starts = len.equal(batch_size * 2.0);
    let starts = has_starts.select(bounds.slice_between(0, len - batch_size, len), 0.0);

    let keys = heads.key_positions();
    let is_before_end = keys.less(per_batch(ends));
    let is_from_start = per_batch(starts).less_or_equal(keys);
    is_before_end.min(is_from_start)
}

/// As ONNX Runtime has it: the first query stands just behind the past, and the last sees every key. The lowest float
/// takes the place of any penalty for padding.
fn hide_future<'g>(heads: &mut Heads<'g>, past_length: Value<'g>) {
    let queries = heads.query_positions();
    let is_due = heads.key_positions().less_or_equal(queries + past_length);
    let is_last_query = queries.equal(heads.query.size_of(LENGTH) - 1.0);
    let is_visible = is_due.max(is_last_query);
    let penalties = heads.mask.unwrap_or(queries.graph.scalar(Dtype::F32, 0.0));
    heads.mask = Some(is_visible.select(penalties, f64::from(f32::MIN)));
}
