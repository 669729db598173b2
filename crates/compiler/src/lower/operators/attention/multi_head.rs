//! ONNX Runtime's Attention, which projects its input itself, and its MultiHeadAttention, which does not.

use onnx_kiln_onnx::Dtype;

use super::heads::{
    Attended, BATCH, Cached, Heads, JoinedOrSplit, LENGTH, Span, append_to_cache, join_heads,
    per_batch, split_heads,
};
use super::shared_buffer::SharedBuffer;
use crate::ir::Value;
use crate::lower::operators::elementwise::with_bias;
use crate::lower::operators::shape::{equal_part, pick, split_part};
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

/// Its position among MultiHeadAttention's outputs.
const QK: usize = 3;

/// Far above the lowest float.
const LOWEST_HARMLESS_PENALTY: f64 = -1e30;

pub fn projecting<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let input = site.float_input("input")?;
    let weights = site.float_input("weights")?;
    let projected = with_bias(input.matmul(weights), site.optional_float_input("bias"));
    super::attend_projected(site, projected, site.optional_float_input("attention_bias"))
}

/// `projected` holds the query, the key and the value side by side. Reads the inputs `mask_index` and `past`.
pub fn attend_projected<'g>(
    site: &Site<'_, 'g>,
    projected: Value<'g>,
    attention_bias: Option<Value<'g>>,
) -> Outcome<'g> {
    let is_plain = !site.flag("do_rotary", false) && !site.flag("past_present_share_buffer", false);
    require(
        is_plain,
        "its rotary and shared-buffer forms are not supported",
    )?;
    site.ignore(&["rotary_embedding_dim"]);
    let num_heads = site.count("num_heads")?;
    let sizes = match site.ints("qkv_hidden_sizes") {
        Some(sizes) => site.graph.ints(sizes),
        None => site.graph.absent(),
    };
    let third = |part| split_heads(split_part(projected, sizes, -1, part, 3), num_heads);
    let [query, key, value] = [0, 1, 2].map(third);

    // Keys and values share one cache, along its first axis.
    let past = site.optional_float_input("past");
    let new = Value::concat(&[key.unsqueeze(&[0]), value.unsqueeze(&[0])], 0);
    let present = past.map_or(new, |past| Value::concat(&[past, new], LENGTH + 1));
    let past_key = past.map(|past| pick(past, 0, 0));
    let [key, value] = match past {
        Some(_) => [0, 1].map(|part| pick(present, 0, part)),
        None => [key, value],
    };

    let masks = Masks {
        padding: site.optional_input("mask_index"),
        attention_bias,
        past_length: length_of(site, past_key),
    };
    let attended = masks.attend(site, Heads::new(query, key, value))?;
    Ok(vec![join_heads(attended.output), present])
}

pub fn separate<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let Heads {
        query, key, value, ..
    } = new_heads(site)?;
    let past_key = site.optional_float_input("past_key");
    let past_value = site.optional_float_input("past_value");
    let (past_length, key, value) = match SharedBuffer::of(site, past_key, key) {
        Some(buffer) => (
            buffer.past_length,
            buffer.append(site.float_input("past_key")?, key),
            buffer.append(site.float_input("past_value")?, value),
        ),
        None => (
            length_of(site, past_key),
            Cached::whole(append_to_cache(past_key, key)),
            Cached::whole(append_to_cache(past_value, value)),
        ),
    };

    let masks = Masks {
        padding: site.optional_input("key_padding_mask"),
        attention_bias: site.optional_float_input("attention_bias"),
        past_length,
    };
    let attended = masks.attend(site, Heads::new(query, key.in_use, value.in_use))?;
    let output = join_heads(attended.output_beside_scores(site.is_output_used(QK)));
    Ok(vec![
        output,
        key.present,
        value.present,
        attended.masked_scores,
    ])
}

fn length_of<'g>(site: &Site<'_, 'g>, past: Option<Value<'g>>) -> Value<'g> {
    past.map_or_else(|| site.graph.ints(&[0]), |past| past.size_of(LENGTH))
}

/// MultiHeadAttention's query, key and value, with their biases.
fn new_heads<'g>(site: &Site<'_, 'g>) -> Result<Heads<'g>, String> {
    let [query, key, value] = unpacked(site)?;
    require(
        query.rank().is_none_or(|rank| rank == 3),
        "its query must have 3 dimensions",
    )?;
    let num_heads = site.count("num_heads")?;

    // The biases of the query, the key and the value lie one after the other.
    let bias = site.optional_float_input("bias");
    let bias_and_split = |x: Value<'g>, bias_start: Value<'g>| {
        // Keys and values that are split already have had their bias.
        let (joined, bias) = match x.rank() {
            Some(4) => return x,
            Some(_) => (x, bias),
            None => {
                let x = JoinedOrSplit(x);
                let unless_split = |bias| x.is_split().is_zero().select(bias, 0.0);
                (x.joined(), bias.map(unless_split))
            }
        };
        let own_bias =
            bias.map(|bias| bias.slice_between(0, bias_start, bias_start + joined.size_of(2)));
        split_heads(with_bias(joined, own_bias), num_heads)
    };
    let hidden_size = query.size_of(2);
    Ok(Heads::new(
        bias_and_split(query, site.graph.ints(&[0])),
        bias_and_split(key, hidden_size),
        bias_and_split(value, hidden_size + hidden_size),
    ))
}

/// The last of the query and the key that is given also holds those that are not, as
/// `[batch, length, heads, parts, depth]`.
fn unpacked<'g>(site: &Site<'_, 'g>) -> Result<[Value<'g>; 3], String> {
    const PARTS: i64 = 3;
    let part = |packed: Value<'g>, position: usize, count: usize| {
        equal_part(packed, PARTS, position, count).reshape(&[0, 0, -1])
    };
    let may_be_packed = |x: Value<'g>| x.rank().is_none_or(|rank| rank == 5);
    let query = site.float_input("query")?;
    let key = site.optional_float_input("key");
    match (key, site.optional_float_input("value")) {
        (Some(key), Some(value)) => Ok([query, key, value]),
        (Some(key), None) if may_be_packed(key) => Ok([query, part(key, 0, 2), part(key, 1, 2)]),
        (None, None) if may_be_packed(query) => Ok([0, 1, 2].map(|at| part(query, at, 3))),
        _ => Err("it needs a key and a value, alone or packed into 5 dimensions".into()),
    }
}

struct Masks<'g> {
    padding: Option<Value<'g>>,
    attention_bias: Option<Value<'g>>,
    /// How many keys come ahead of the first query.
    past_length: Value<'g>,
}

impl<'g> Masks<'g> {
    fn attend(self, site: &Site<'_, 'g>, mut heads: Heads<'g>) -> Result<Attended<'g>, String> {
        let mask_filter_value = site.number("mask_filter_value", -10_000.0);
        if let Some(padding) = self.padding {
            heads.allow(unpadded_keys(&heads, padding)?, mask_filter_value);
        }
        if site.flag("unidirectional", false) {
            let span = Span::causal(last_visible_keys(&heads, self.past_length));
            // The future's penalty is the lowest float. It leaves those keys a share only beside scores that are as low.
            let is_outweighed = self.attention_bias.is_none()
                && (self.padding.is_none() || mask_filter_value > LOWEST_HARMLESS_PENALTY)
                && !site.is_output_used(QK);
            if is_outweighed {
                heads.span = Some(span);
            } else {
                hide_future(&mut heads, span);
            }
        }
        if let Some(attention_bias) = self.attention_bias {
            heads.add_bias(attention_bias);
        }
        Ok(heads.attend(site))
    }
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

/// As ONNX Runtime has it: the first query stands just behind the past, and the last sees every key.
fn last_visible_keys<'g>(heads: &Heads<'g>, past_length: Value<'g>) -> Value<'g> {
    let queries = heads.query_positions();
    let is_last_query = queries.equal(heads.query.size_of(LENGTH) - 1.0);
    is_last_query.select(heads.key.size_of(LENGTH), queries + past_length)
}

/// The lowest float takes the place of any penalty for padding.
fn hide_future<'g>(heads: &mut Heads<'g>, span: Span<'g>) {
    let is_visible = span.contains(heads.key_positions());
    let penalties = heads
        .mask
        .unwrap_or(is_visible.graph.scalar(Dtype::F32, 0.0));
    heads.mask = Some(is_visible.select(penalties, f64::from(f32::MIN)));
}
