//! ONNX Runtime's GroupQueryAttention, in whose cache each sequence has a length of its own.

mod cache;
mod storage;
mod tokens;

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::call;

use self::cache::Cache;
use self::storage::Storage;
use self::tokens::NewTokens;
use super::heads::{HEADS, Heads, Span, join_heads, per_batch, split_heads};
use super::rotary::Angles;
use crate::ir::Value;
use crate::lower::{Outcome, Site};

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
    "k_scale",
    "v_scale",
    "q_norm_weight",
    "k_norm_weight",
];

/// Its position among the outputs.
const OUTPUT_QK: usize = 3;

pub fn lower<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let new = new_heads(site)?;
    let mut query = normalized(site, new.query, "q_norm_weight", "q_norm_epsilon");
    let mut key = normalized(site, new.key, "k_norm_weight", "k_norm_epsilon");
    let tokens = NewTokens::of(site, query, key)?;
    let interleaved = site.flag("rotary_interleaved", false);
    if let Some(angles) = rotary_angles(site, &tokens)? {
        query = angles.rotate(query, interleaved);
        key = angles.for_tokens(tokens.key_count).rotate(key, interleaved);
    }

    let local_window_size = site.int("local_window_size").filter(|&size| size > 0);
    let cache = Cache::of(site, tokens, local_window_size)?;
    let key_storage = Storage::of(site, "k_quant_type", "k_scale")?;
    let value_storage = Storage::of(site, "v_quant_type", "v_scale")?;
    let key = cache.append(site.optional_input("past_key"), key, key_storage)?;
    let value = cache.append(site.optional_input("past_value"), new.value, value_storage)?;

    let mut heads = Heads::new(query, key.in_use, value.in_use);
    let span = visible_keys(site, cache.places(), local_window_size);
    heads.span = Some(span);
    // A bias counts its columns from the start of the sequence, which a sliding cache has dropped.
    if !cache.slides()
        && let Some(attention_bias) = site.optional_float_input("attention_bias")
    {
        heads.add_bias(attention_bias);
    }
    let is_smooth = site.int("smooth_softmax") == Some(1);
    let smoothing = is_smooth.then(|| site.graph.scalar(Dtype::F32, 0.0));
    heads.sink = site.optional_float_input("head_sink").or(smoothing);

    let attended = heads.attend(site);
    let output_qk = match site.int("qk_output").unwrap_or(0) {
        0 => site.graph.absent(),
        1 => span
            .contains(heads.key_positions())
            .select(attended.masked_scores, 0.0),
        2 => attended.probabilities,
        _ => return Err("its qk_output must be 0, 1 or 2".into()),
    };
    let output = join_heads(attended.output_beside_scores(site.is_output_used(OUTPUT_QK)));
    Ok(vec![output, key.present, value.present, output_qk])
}

fn visible_keys<'g>(
    site: &Site<'_, 'g>,
    places: NewTokens<'g>,
    local_window_size: Option<i64>,
) -> Span<'g> {
    let last_written = per_batch(places.ends) - 1.0;
    let steps = places.count.count_up().unsqueeze(&[1]);
    // A query in the padding sees what its sequence's last token does.
    let positions = (steps + per_batch(places.starts)).min(last_written);
    let is_causal = site.flag("causal", true);
    Span {
        // The window includes the query's own position.
        first_keys: local_window_size.map(|size| positions - (size - 1) as f64),
        last_keys: if is_causal { positions } else { last_written },
    }
}

/// Each head's RMS normalisation, if the node has weights for one.
fn normalized<'g>(site: &Site<'_, 'g>, x: Value<'g>, weight: &str, epsilon: &str) -> Value<'g> {
    let shared_epsilon = site.float("qk_norm_epsilon").unwrap_or(1e-6);
    let how = call::Normalize {
        axis: -1,
        epsilon: site.float(epsilon).unwrap_or(shared_epsilon),
        centered: false,
    };
    match site.optional_float_input(weight) {
        Some(weight) => x.normalize(weight, site.graph.absent(), how),
        None => x,
    }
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
