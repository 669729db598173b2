//! Attention in one dispatch, with no score matrix.

use super::Gpu;
use super::kernel::{Kernel, wgsl};
use crate::backend::{Attention, View};
use crate::{Layout, Result};

// These three are built into `wgsl/attention.wgsl`.
const THREADS: usize = 128;
const QUERIES: usize = 16;
const CHUNK: usize = 32;
/// Deeper values are shared among workgroups, which each work out the scores.
const MAX_CHUNKS: usize = 4;

pub fn attention(gpu: &Gpu, Attention { query, key, value, mask, scale }: &Attention) -> Result<View> {
    let [batch, heads, queries, depth] = super::four(query.dims());
    let [_, key_heads, keys, value_depth] = super::four(value.dims());
    let chunks = value_depth.div_ceil(CHUNK).min(MAX_CHUNKS);
    let (blocks, parts) = (queries.div_ceil(QUERIES), value_depth.div_ceil(chunks * CHUNK));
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
        .float("scale", *scale)
        .optional("mask", mask.as_ref(), "0.0")
        .vector("mask_steps", mask.as_ref().map_or(&[0; 4], |mask| &mask.layout.strides));
    for (view, [name, start, steps]) in [
        (query, ["query", "query_start", "query_steps"]),
        (key, ["key", "key_start", "key_steps"]),
        (value, ["value", "value_start", "value_steps"]),
    ] {
        kernel =
            kernel.input(name, "f32", &view.buffer).int(start, view.layout.offset).vector(steps, &view.layout.strides);
    }
    let result = gpu.allocate(Layout::in_order(&[batch, heads, queries, value_depth], &[0, 2, 1, 3]))?;
    gpu.stream().dispatch(kernel, &result.buffer, batch * heads * blocks * parts)?;
    Ok(result)
}
