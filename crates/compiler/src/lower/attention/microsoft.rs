//! The attention operators that ONNX Runtime's optimiser writes.

use onnx_kiln_onnx::Dtype;

use super::rotary::rotate;
use super::{Heads, extended, join_heads, per_batch, split_heads};
use crate::ir::Value;
use crate::lower::indexing::gather_tuples;
use crate::lower::shape::{padded, split_into};
use crate::lower::site::require;
use crate::lower::{Outcome, Site};

/// Applies the padding mask, the bias and the causal mask that Attention and MultiHeadAttention share.
fn masked<'g>(
    s: &Site<'_, 'g>,
    mut heads: Heads<'g>,
    padding: Value<'g>,
    bias: Value<'g>,
) -> Result<Value<'g>, String> {
    let penalty = s.float("mask_filter_value", -10_000.0);
    if let Some(padding) = padding.present() {
        let allowed = match padding.rank() {
            // Where each sequence ends, and perhaps then where each starts.
            Some(1) => {
                let bounds =
                    padding.reshape_to(Value::concat(&[s.graph.ints(&[-1]), heads.query.size_of(0)], 0), false);
                let [end, start] = [0, 1].map(|row| per_batch(bounds.slice(0, row, row + 1).reduce("Sum", &[0])));
                heads.key_positions().less(end).min(start.binary("LessOrEqual", heads.key_positions()))
            }
            Some(2) => padding.unsqueeze(&[1, 2]).greater(0.0),
            Some(3) => padding.unsqueeze(&[1]).greater(0.0),
            _ => return Err("its mask must be known to have 1, 2 or 3 dimensions".into()),
        };
        heads.allow(allowed, penalty);
    }
    heads.add(bias);
    if s.flag("unidirectional", false) {
        heads.window(heads.key.size_of(2) - heads.query.size_of(2), None, Some(0));
    }
    Ok(join_heads(heads.attend(s, false).0))
}

pub fn projected<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    require(
        !s.flag("do_rotary", false) && !s.flag("past_present_share_buffer", false),
        "its rotary and shared-buffer forms are not supported",
    )?;
    s.ignore(&["rotary_embedding_dim"]);
    let ([x, weights], count) = (s.floats()?, s.count("num_heads")?);
    let all = s.optional_float(2).present().map_or(x.matmul(weights), |bias| x.matmul(weights) + bias);
    let sizes = s.ints("qkv_hidden_sizes").map_or(s.graph.absent(), |sizes| s.graph.ints(sizes));
    let parts: Vec<_> = split_into(all, sizes, -1, 3).into_iter().map(|part| split_heads(part, count)).collect();
    let past = |half| {
        s.optional_float(4).present().map_or(s.graph.absent(), |past| past.gather(s.graph.scalar(Dtype::I64, half), 0))
    };
    let [key, value] = [extended(past(0.0), parts[1]), extended(past(1.0), parts[2])];
    let y = masked(s, Heads::new(parts[0], key, value), s.optional(3), s.optional_float(5))?;
    Ok(vec![y, Value::concat(&[key.unsqueeze(&[0]), value.unsqueeze(&[0])], 0)])
}

pub fn multi_head<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    let inputs @ [query, key, _] = s.floats().map_err(|_| "it needs a separate query, key and value of floats")?;
    let (count, width, mut start) = (s.count("num_heads")?, query.size_of(2), s.graph.ints(&[0]));
    let [query, key, value] = inputs.map(|x| {
        // Keys and values that are split already have had their bias.
        if x != query && key.rank() == Some(4) {
            return x;
        }
        let (from, to) = (start, start + x.size_of(2));
        start = from + width;
        split_heads(s.optional_float(3).present().map_or(x, |bias| x + bias.slice_between(0, from, to)), count)
    });
    let [key, value] = [extended(s.optional_float(6), key), extended(s.optional_float(7), value)];
    Ok(vec![masked(s, Heads::new(query, key, value), s.optional(4), s.optional_float(5))?, key, value])
}

pub fn group_query<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    require(
        s.int("smooth_softmax").is_none_or(|it| it <= 0) && !s.flag("qk_output", false),
        "it takes a plain softmax alone",
    )?;
    let ([first], count, shared) = (s.floats()?, s.count("num_heads")?, s.count("kv_num_heads")?);
    let [mut query, mut key, value] = match s.optional(1).present() {
        Some(_) => s.floats().map(|[query, key, value]| {
            [split_heads(query, count), split_heads(key, shared), split_heads(value, shared)]
        })?,
        None => [(0, count), (count, shared), (count + shared, shared)]
            .map(|(at, len)| split_heads(first, count + 2 * shared).slice(1, at, at + len)),
    };
    // Each sequence's new tokens start where its own past ends, except in a prompt, which is padded behind.
    let (length, longest) = (query.size_of(2), s.input(6)?.cast(Dtype::I64).reshape(&[1]));
    let ends = s.input(5)?.cast(Dtype::I64).reshape(&[-1, 1]) + 1.0;
    let starts = length.equal(longest).is_zero().select(ends - length, 0.0);

    let (interleaved, tables, positions) =
        (s.flag("rotary_interleaved", false), [7, 8].map(|at| s.optional_float(at)), s.optional(9));
    if s.flag("do_rotary", false) {
        require(tables.iter().all(|table| table.present().is_some()), "it has no tables to rotate by")?;
        let angles = tables.map(|table| table.gather(positions.present().unwrap_or(starts + length.count_up()), 0));
        [query, key] = [query, key].map(|x| rotate(x, angles, interleaved));
    }
    let [key, value] = [(3, key), (4, value)].map(|(at, new)| {
        let Some(past) = s.optional_float(at).present() else { return new };
        // Each place of the cache takes a token of the past, a new one, or the zeros behind both.
        let (kept, places) = (past.size_of(2), past.size_of(2).max(longest).count_up());
        let sources = places.less(starts).select(places, (places - starts).min(length) + kept);
        let tokens =
            padded(extended(past, new), s.graph.ints(&[0]), s.graph.ints(&[1]), &[2], 0.0).transpose(&[0, 2, 1, 3]);
        gather_tuples(tokens, sources.unsqueeze(&[2]), 1).transpose(&[0, 2, 1, 3])
    });

    let [seen_key, seen_value] = [key, value].map(|cache| cache.slice_between(2, s.graph.ints(&[0]), longest));
    let mut heads = Heads::new(query, seen_key, seen_value);
    heads.window(per_batch(starts), s.int("local_window_size").filter(|&size| size > 0).map(|size| size - 1), Some(0));
    heads.allow(heads.key_positions().less(per_batch(ends)), f32::MIN.into());
    heads.add(s.optional_float(10));
    Ok(vec![join_heads(heads.attend(s, false).0), key, value])
}
