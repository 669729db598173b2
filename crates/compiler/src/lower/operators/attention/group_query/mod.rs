//! ONNX Runtime's GroupQueryAttention, in whose cache each sequence has a length of its own.

mod cache;
mod new_heads;
mod storage;
mod tokens;

use onnx_kiln_onnx::Dtype;

use self::cache::Cache;
use self::new_heads::NewHeads;
use self::storage::Storage;
use self::tokens::NewTokens;
use super::heads::{Heads, Span, join_heads, per_batch};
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
    let new = NewHeads::of(site)?;
    let tokens = NewTokens::of(site, new.query, new.key)?;
    let [query, key] = new.rotated(site, &tokens)?;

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
