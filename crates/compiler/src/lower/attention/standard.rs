//! ONNX's own Attention, and the update of its cache.

use onnx_kiln_onnx::Dtype;

use super::{Heads, extended, join_heads, per_batch, split_heads};
use crate::ir::Value;
use crate::lower::shape::padded;
use crate::lower::site::require;
use crate::lower::{Outcome, Site};

pub fn attention<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    require(
        s.dtype("softmax_precision")? != Some(Dtype::F64),
        "a softmax in float64 is not supported",
    )?;
    let ([query, key, value], past) = (s.floats()?, s.optional(4));
    let counts = [s.int("q_num_heads"), s.int("kv_num_heads")];
    let is_flat = query.rank().map_or(counts[0].is_some(), |rank| rank == 3);
    let [query, key, value] = match counts {
        [Some(heads), Some(shared)] if is_flat => {
            [(query, heads), (key, shared), (value, shared)].map(|(x, n)| split_heads(x, n))
        }
        _ => require(!is_flat, "it does not give its numbers of heads")
            .map(|()| [query, key, value])?,
    };
    let mut heads = Heads::new(query, extended(past, key), extended(s.optional(5), value));

    if let Some(mask) = s.optional(3).present() {
        // A mask that is too short forbids the keys past its end.
        let widened = |fill| {
            padded(
                mask,
                s.graph.ints(&[0]),
                heads.key.size_of(2) - mask.size_of(-1),
                &[-1],
                fill,
            )
        };
        let is_whole = mask.dim(-1).is(heads.key.dim(2));
        match mask.dtype() {
            Dtype::BOOL => heads.allow(
                if is_whole { mask } else { widened(0.0) },
                f64::NEG_INFINITY,
            ),
            Dtype::F32 => heads.add(if is_whole {
                mask
            } else {
                widened(f64::NEG_INFINITY)
            }),
            other => return Err(format!("a mask of the type {other} is not supported")),
        }
    }
    let lengths = s.optional(6).present().map(per_batch);
    lengths
        .into_iter()
        .for_each(|lengths| heads.allow(heads.key_positions().less(lengths), f64::NEG_INFINITY));
    let [behind, ahead] =
        ["left_window_size", "right_window_size"].map(|name| s.int(name).filter(|&size| size >= 0));
    let may_hide_all = heads.mask.is_some() || behind.is_some();
    let start = past
        .present()
        .map(|past| past.size_of(2))
        .or(lengths.map(|lengths| lengths - query.size_of(2)));
    heads.window(
        start.unwrap_or(s.graph.ints(&[0])),
        behind,
        if s.flag("is_causal", false) {
            Some(0)
        } else {
            ahead
        },
    );

    // A query that may see no key gives zeros.
    let blind = heads
        .mask
        .filter(|_| may_hide_all)
        .map(|mask| mask.reduce("Max", &[-1]).equal(f64::NEG_INFINITY));
    let guarded = |x: Value<'g>| blind.map_or(x, |blind| blind.is_zero().select(x, 0.0));
    let (y, [raw, capped, masked, shares]) = heads.attend(s, s.wants(3));
    let stages = [raw, capped, masked, guarded(shares)];
    let scores = stages
        .get(s.int("qk_matmul_output_mode").unwrap_or(0) as usize)
        .ok_or("its output mode is unknown")?;
    Ok(vec![
        if is_flat {
            join_heads(guarded(y))
        } else {
            guarded(y)
        },
        heads.key,
        heads.value,
        *scores,
    ])
}

pub fn tensor_scatter<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    let ([cache, update], axis) = (s.inputs()?, s.int("axis").unwrap_or(-2));
    let steps = update.size_of(axis).count_up().along(update, axis);
    let mut places = s
        .optional(2)
        .present()
        .map_or(steps, |starts| steps + starts.along(update, 0));
    if s.choice("mode", &[("linear", false), ("circular", true)])? {
        places = places.binary("Fmod", cache.size_of(axis).reshape(&[]));
    }
    let inputs = [cache, places.expand(update.shape()), update];
    Ok(vec![s.graph.call(
        "scatter_elements",
        &inputs,
        &format!("{axis}, None"),
        1..2,
        cache.like(),
    )])
}
