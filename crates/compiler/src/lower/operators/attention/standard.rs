//! ONNX's own Attention.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::Reduction;

use super::heads::{
    Heads, LENGTH, Span, Window, append_to_cache, join_heads, per_batch, softmax_dtype,
    split_heads, standard_inputs,
};
use crate::ir::Value;
use crate::lower::operators::padding::padded;
use crate::lower::{Outcome, Site};

pub const INPUTS: &[&str] = &[
    "Q",
    "K",
    "V",
    "attn_mask",
    "past_key",
    "past_value",
    "nonpad_kv_seqlen",
];

/// Its position among the outputs.
const QK_MATMUL_OUTPUT: usize = 3;

pub fn lower<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let [mut query, mut key, mut value] = standard_inputs(site)?;
    let q_num_heads = site.int("q_num_heads");
    let kv_num_heads = site.int("kv_num_heads");
    let has_joined_heads = query.rank().map_or(q_num_heads.is_some(), |rank| rank == 3);
    if has_joined_heads {
        let (Some(q_num_heads), Some(kv_num_heads)) = (q_num_heads, kv_num_heads) else {
            return Err("it does not give its numbers of heads".into());
        };
        query = split_heads(query, q_num_heads);
        key = split_heads(key, kv_num_heads);
        value = split_heads(value, kv_num_heads);
    }
    let past = |name, new: Value<'g>| site.optional_input(name).map(|past| past.cast(new.dtype()));
    let present_key = append_to_cache(past("past_key", key), key);
    let present_value = append_to_cache(past("past_value", value), value);
    let mut heads = Heads::new(query, present_key, present_value);
    heads.softmax_dtype = softmax_dtype(site, query.dtype())?;

    // A query that may see no key gives zeros.
    let is_blind = apply_masks(site, &mut heads)?;
    let zero_if_blind =
        |x: Value<'g>| is_blind.map_or(x, |is_blind| is_blind.is_zero().select(x, 0.0));
    let attended = heads.attend(site);
    let qk_matmul_output = match site.int("qk_matmul_output_mode").unwrap_or(0) {
        0 => attended.scores,
        1 => attended.capped_scores,
        2 => attended.masked_scores,
        3 => zero_if_blind(attended.probabilities),
        _ => return Err("its output mode is unknown".into()),
    };
    let gives_scores = site.is_output_used(QK_MATMUL_OUTPUT);
    let mut y = zero_if_blind(attended.output_beside_scores(gives_scores));
    if has_joined_heads {
        y = join_heads(y);
    }
    Ok(vec![y, present_key, present_value, qk_matmul_output])
}

/// Gives which queries see no key at all, unless each is sure to see one.
fn apply_masks<'g>(
    site: &Site<'_, 'g>,
    heads: &mut Heads<'g>,
) -> Result<Option<Value<'g>>, String> {
    if let Some(attn_mask) = site.optional_input("attn_mask") {
        apply_attn_mask(heads, attn_mask)?;
    }
    let lengths = site.optional_input("nonpad_kv_seqlen").map(per_batch);
    if let Some(lengths) = lengths {
        heads.allow(heads.key_positions().less(lengths), f64::NEG_INFINITY);
    }

    let behind = site.int("left_window_size").filter(|&size| size >= 0);
    let mut ahead = site.int("right_window_size").filter(|&size| size >= 0);
    if site.flag("is_causal", false) {
        ahead = Some(0);
    }
    let may_hide_all = heads.mask.is_some() || behind.is_some();
    let first_query = match (site.optional_input("past_key"), lengths) {
        (Some(past_key), _) => past_key.size_of(LENGTH),
        (None, Some(lengths)) => lengths - heads.query.size_of(LENGTH),
        (None, None) => site.graph.ints(&[0]),
    };
    let positions = heads.query_positions() + first_query;
    if !may_hide_all && ahead == Some(0) {
        heads.span = Some(Span::causal(positions));
    } else if let Some(is_in_window) = heads.is_in_window(positions, Window { behind, ahead }) {
        heads.allow(is_in_window, f64::NEG_INFINITY);
    }

    let hides_all = |mask: Value<'g>| mask.reduce(Reduction::Max, &[-1]).equal(f64::NEG_INFINITY);
    Ok(heads.mask.filter(|_| may_hide_all).map(hides_all))
}

fn apply_attn_mask<'g>(heads: &mut Heads<'g>, mask: Value<'g>) -> Result<(), String> {
    let key = heads.key;
    // A mask that is too short forbids the keys past its end.
    let over_all_keys = |forbidden: f64| {
        if mask.dim(-1).is(key.dim(LENGTH)) {
            return mask;
        }
        let lacking = key.size_of(LENGTH) - mask.size_of(-1);
        padded(mask, mask.graph.ints(&[0]), lacking, &[-1], forbidden)
    };
    match mask.dtype() {
        Dtype::BOOL => heads.allow(over_all_keys(0.0), f64::NEG_INFINITY),
        Dtype::F32 | Dtype::F64 => {
            heads.add_bias(over_all_keys(f64::NEG_INFINITY).cast(key.dtype()))
        }
        other => return Err(format!("a mask of the type {other} is not supported")),
    }
    Ok(())
}
