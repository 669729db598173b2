//! Attention in one dispatch, with no score matrix.

use super::Gpu;
use super::kernel::{Kernel, wgsl};
use crate::backend::{Adjustment, Attention, MAX_ADJUSTMENTS, View};
use crate::{Layout, Result};

// These three are built into `wgsl/attention.wgsl`.
const THREADS: usize = 128;
const QUERIES: usize = 16;
const CHUNK: usize = 32;
/// Deeper values are shared among workgroups, which each work out the scores.
const MAX_CHUNKS: usize = 4;

/// For each adjustment, the shader's names of its kind, its operand, that one's strides, and its fill.
const ADJUSTMENT_NAMES: [[&str; 4]; MAX_ADJUSTMENTS] = [
    ["KIND0", "operand0", "steps0", "fill0"],
    ["KIND1", "operand1", "steps1", "fill1"],
    ["KIND2", "operand2", "steps2", "fill2"],
    ["KIND3", "operand3", "steps3", "fill3"],
];

/// Its number in the shader, and its fill.
fn encode(adjustment: Option<Adjustment>) -> (usize, f32) {
    match adjustment {
        None => (0, 0.0),
        Some(Adjustment::Add) => (1, 0.0),
        Some(Adjustment::Multiply) => (2, 0.0),
        Some(Adjustment::Divide) => (3, 0.0),
        Some(Adjustment::ReplaceWhere(fill)) => (4, fill),
        Some(Adjustment::ReplaceUnless(fill)) => (5, fill),
    }
}

pub fn attention(gpu: &Gpu, attention: &Attention) -> Result<View> {
    let Attention {
        query,
        key,
        value,
        query_scale,
        scale,
        adjustments,
    } = attention;
    let [batch, heads, queries, depth] = super::four(query.dims());
    let [_, key_heads, keys, value_depth] = super::four(value.dims());
    let chunks = value_depth.div_ceil(CHUNK).min(MAX_CHUNKS);
    let (blocks, parts) = (
        queries.div_ceil(QUERIES),
        value_depth.div_ceil(chunks * CHUNK),
    );
    let mut kernel = Kernel::new(wgsl!("attention"), "f32")
        .source(wgsl!("math"))
        .constant("THREADS", THREADS)
        .constant("CHUNKS", chunks)
        .int("heads", heads)
        .int("heads_per_key", heads / key_heads)
        .int("queries", queries)
        .int("keys", keys)
        .int("depth", depth)
        .int("value_depth", value_depth)
        .int("blocks", blocks)
        .int("parts", parts)
        .float("query_scale", *query_scale)
        .float("scale", *scale)
        // The weights then sum to at most one, so the mixed values cannot overflow ahead of the last division.
        .float("headroom", 1.0 / keys.next_power_of_two() as f32);
    for (position, [kind_name, operand_name, steps_name, fill_name]) in
        ADJUSTMENT_NAMES.into_iter().enumerate()
    {
        let (adjustment, operand) = adjustments
            .get(position)
            .map(|(adjustment, view)| (*adjustment, view))
            .unzip();
        let (kind, fill) = encode(adjustment);
        kernel = kernel
            .constant(kind_name, kind)
            .optional(operand_name, operand, "0.0")
            .vector(
                steps_name,
                operand.map_or(&[0; 4], |operand| &operand.layout.strides),
            )
            .float(fill_name, fill);
    }
    for (view, [name, start, steps]) in [
        (query, ["query", "query_start", "query_steps"]),
        (key, ["key", "key_start", "key_steps"]),
        (value, ["value", "value_start", "value_steps"]),
    ] {
        kernel = kernel
            .input(name, "f32", &view.buffer)
            .int(start, view.layout.offset)
            .vector(steps, &view.layout.strides);
    }
    let result = gpu.allocate(Layout::in_order(
        &[batch, heads, queries, value_depth],
        &[0, 2, 1, 3],
    ))?;
    gpu.stream()
        .count_multiplications(&[batch, heads, queries, keys, depth + value_depth]);
    gpu.stream()
        .dispatch(kernel, &result.buffer, batch * heads * blocks * parts)?;
    Ok(result)
}
