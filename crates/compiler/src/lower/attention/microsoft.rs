//! The attention operators that ONNX Runtime's optimiser writes.

use onnx_kiln_onnx::Dtype;

use super::rotary::rotate;
use super::{Heads, extended, join_heads, per_batch, split_heads};
use crate::ir::Value;
use crate::lower::indexing::gather_tuples;
use crate::lower::shape::{padded, split_into};
use crate::lower::site::require;
use crate::lower::{Outcome, Site};

/// True for the keys that a mask of padding leaves.
fn unpadded<'g>(heads: &Heads<'g>, padding: Value<'g>) -> Result<Value<'g>, String> {
    match padding.rank() {
        // It begins with where each sequence ends. Only if it is twice as long as the batch do the starts follow.
        Some(1) => {
            let (batch, keys) = (heads.query.size_of(0), heads.key_positions());
            let zero = padding.graph.ints(&[0]);
            let ends = padding.slice_between(0, zero, batch);
            let last_part =
                padding.slice_between(0, padding.size_of(0) - batch, padding.size_of(0));
            let starts = padding.size_of(0).equal(batch * 2.0).select(last_part, 0.0);
            Ok(keys
                .less(per_batch(ends))
                .min(per_batch(starts).binary("LessOrEqual", keys)))
        }
        // One element for each sequence stands for no mask.
        Some(2) => Ok(padding
            .unsqueeze(&[1, 2])
            .greater(0.0)
            .max(padding.size_of(1).equal(1.0))),
        Some(3) => Ok(padding.unsqueeze(&[1]).greater(0.0)),
        _ => Err("its mask must be known to have 1, 2 or 3 dimensions".into()),
    }
}

/// As ONNX Runtime has it: the first query stands just behind the past, and the last sees every key. The lowest float
/// takes the place of any penalty for padding.
fn hide_future<'g>(heads: &mut Heads<'g>, past_length: Value<'g>) {
    let graph = past_length.graph;
    let count = heads.query.size_of(2);
    let queries = count.count_up().unsqueeze(&[1]);
    let is_visible = heads
        .key_positions()
        .binary("LessOrEqual", queries + past_length)
        .max(queries.equal(count - 1.0));
    let penalties = heads.mask.unwrap_or(graph.scalar(Dtype::F32, 0.0));
    heads.mask = Some(is_visible.select(penalties, f64::from(f32::MIN)));
}

/// What Attention and MultiHeadAttention may have. Each may be absent.
struct Masks<'g> {
    key_padding_mask: Value<'g>,
    attention_bias: Value<'g>,
    past_key: Value<'g>,
}

fn attend_masked<'g>(
    s: &Site<'_, 'g>,
    mut heads: Heads<'g>,
    masks: Masks<'g>,
) -> Result<Value<'g>, String> {
    let penalty = s.float("mask_filter_value", -10_000.0);
    if let Some(padding) = masks.key_padding_mask.present() {
        heads.allow(unpadded(&heads, padding)?, penalty);
    }
    if s.flag("unidirectional", false) {
        let past_length = masks
            .past_key
            .present()
            .map_or(s.graph.ints(&[0]), |past| past.size_of(2));
        hide_future(&mut heads, past_length);
    }
    heads.add(masks.attention_bias);
    Ok(join_heads(heads.attend(s, false).0))
}

pub fn projected<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    require(
        !s.flag("do_rotary", false) && !s.flag("past_present_share_buffer", false),
        "its rotary and shared-buffer forms are not supported",
    )?;
    s.ignore(&["rotary_embedding_dim"]);
    let ([x, weights], count) = (s.floats()?, s.count("num_heads")?);
    let all = s
        .optional_float(2)
        .present()
        .map_or(x.matmul(weights), |bias| x.matmul(weights) + bias);
    let sizes = s
        .ints("qkv_hidden_sizes")
        .map_or(s.graph.absent(), |sizes| s.graph.ints(sizes));
    let parts: Vec<_> = split_into(all, sizes, -1, 3)
        .into_iter()
        .map(|part| split_heads(part, count))
        .collect();
    let past = |half| {
        s.optional_float(4)
            .present()
            .map_or(s.graph.absent(), |past| {
                past.gather(s.graph.scalar(Dtype::I64, half), 0)
            })
    };
    let (past_key, past_value) = (past(0.0), past(1.0));
    let (key, value) = (extended(past_key, parts[1]), extended(past_value, parts[2]));
    let masks = Masks {
        key_padding_mask: s.optional(3),
        attention_bias: s.optional_float(5),
        past_key,
    };
    let y = attend_masked(s, Heads::new(parts[0], key, value), masks)?;
    Ok(vec![
        y,
        Value::concat(&[key.unsqueeze(&[0]), value.unsqueeze(&[0])], 0),
    ])
}

pub fn multi_head<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    let inputs @ [query, key, _] = s
        .floats()
        .map_err(|_| "it needs a separate query, key and value of floats")?;
    let (count, width, mut start) = (s.count("num_heads")?, query.size_of(2), s.graph.ints(&[0]));
    let [query, key, value] = inputs.map(|x| {
        // Keys and values that are split already have had their bias.
        if x != query && key.rank() == Some(4) {
            return x;
        }
        let (from, to) = (start, start + x.size_of(2));
        start = from + width;
        split_heads(
            s.optional_float(3)
                .present()
                .map_or(x, |bias| x + bias.slice_between(0, from, to)),
            count,
        )
    });
    let (past_key, past_value) = (s.optional_float(6), s.optional_float(7));
    let (key, value) = (extended(past_key, key), extended(past_value, value));
    let masks = Masks {
        key_padding_mask: s.optional(4),
        attention_bias: s.optional_float(5),
        past_key,
    };
    Ok(vec![
        attend_masked(s, Heads::new(query, key, value), masks)?,
        key,
        value,
    ])
}

/// The position of each new token, as `[batch, length]`. In a first prompt, ONNX Runtime reads only the first of
/// `position_ids`, and counts up from it in every sequence.
fn token_positions<'g>(
    position_ids: Value<'g>,
    length: Value<'g>,
    is_first_prompt: Value<'g>,
) -> Value<'g> {
    let ids = position_ids.cast(Dtype::I64);
    let counted = ids.reshape(&[-1]).slice(0, 0, 1) + length.count_up();
    is_first_prompt.select(counted, ids.slice_between(1, ids.graph.ints(&[0]), length))
}

pub fn group_query<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    require(
        s.int("smooth_softmax").is_none_or(|it| it <= 0) && !s.flag("qk_output", false),
        "it takes a plain softmax alone",
    )?;
    let ([first], count, shared) = (s.floats()?, s.count("num_heads")?, s.count("kv_num_heads")?);
    let [mut query, mut key, value] = match s.optional(1).present() {
        Some(_) => s.floats().map(|[query, key, value]| {
            [
                split_heads(query, count),
                split_heads(key, shared),
                split_heads(value, shared),
            ]
        })?,
        None => [(0, count), (count, shared), (count + shared, shared)]
            .map(|(at, len)| split_heads(first, count + 2 * shared).slice(1, at, at + len)),
    };
    // Each sequence's new tokens start where its own past ends, except in a prompt, which is padded behind.
    let (length, longest) = (query.size_of(2), s.input(6)?.cast(Dtype::I64).reshape(&[1]));
    let ends = s.input(5)?.cast(Dtype::I64).reshape(&[-1, 1]) + 1.0;
    let is_first_prompt = length.equal(longest);
    let starts = is_first_prompt.is_zero().select(ends - length, 0.0);

    let (interleaved, tables, position_ids) = (
        s.flag("rotary_interleaved", false),
        [7, 8].map(|at| s.optional_float(at)),
        s.optional(9),
    );
    if s.flag("do_rotary", false) {
        require(
            tables.iter().all(|table| table.present().is_some()),
            "it has no tables to rotate by",
        )?;
        let positions = match position_ids.present() {
            Some(position_ids) => token_positions(position_ids, length, is_first_prompt),
            None => starts + length.count_up(),
        };
        let angles = tables.map(|table| table.gather(positions, 0));
        [query, key] = [query, key].map(|x| rotate(x, angles, interleaved));
    }
    let [key, value] = [(3, key), (4, value)].map(|(at, new)| {
        let Some(past) = s.optional_float(at).present() else {
            return new;
        };
        // Each place of the cache takes a token of the past, a new one, or the zeros behind both.
        let (kept, places) = (past.size_of(2), past.size_of(2).max(longest).count_up());
        let sources = places
            .less(starts)
            .select(places, (places - starts).min(length) + kept);
        let tokens = padded(
            extended(past, new),
            s.graph.ints(&[0]),
            s.graph.ints(&[1]),
            &[2],
            0.0,
        )
        .transpose(&[0, 2, 1, 3]);
        gather_tuples(tokens, sources.unsqueeze(&[2]), 1).transpose(&[0, 2, 1, 3])
    });

    let [seen_key, seen_value] =
        [key, value].map(|cache| cache.slice_between(2, s.graph.ints(&[0]), longest));
    let mut heads = Heads::new(query, seen_key, seen_value);
    heads.window(
        per_batch(starts),
        s.int("local_window_size")
            .filter(|&size| size > 0)
            .map(|size| size - 1),
        Some(0),
    );
    heads.allow(heads.key_positions().less(per_batch(ends)), f32::MIN.into());
    heads.add(s.optional_float(10));
    Ok(vec![join_heads(heads.attend(s, false).0), key, value])
}
