//! Attention with no score matrix: in tiles of queries, or for a decoder's one query in pieces of its cache.

use std::ops::Range;

use super::Gpu;
use super::kernel::{Kernel, wgsl};
use crate::backend::{Adjustment, Attention, Buffer, MAX_ADJUSTMENTS, View};
use crate::{Layout, Result};

// These three are built into `wgsl/attention_tiled.wgsl`.
const THREADS: usize = 128;
const QUERIES: usize = 16;
const CHUNK: usize = 32;
/// Deeper values are shared among workgroups, which each work out the scores.
const MAX_CHUNKS: usize = 4;

/// One workgroup takes up to this many keys of a step, which spares the dispatch that joins pieces.
const MOST_KEYS: usize = 512;
/// The keys in each piece of a longer cache.
const PIECE_KEYS: usize = 256;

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

/// The keys that each query sees.
enum Spans {
    /// The first query's start and end, ahead of their clamping to the keys. Each further query's are one more.
    Banded([isize; 2]),
    Listed(Box<Buffer>),
}

impl Spans {
    /// Whole, causal and sliding spans are bands, which need no upload. Those of a padded batch are not.
    fn new(gpu: &Gpu, spans: Option<&[Range<u32>]>, queries: usize, keys: usize) -> Result<Self> {
        let (last, keys) = (queries as isize - 1, keys as isize);
        let Some(spans) = spans else {
            return Ok(Self::Banded([-last, keys]));
        };
        let band = [
            spans[queries - 1].start as isize - last,
            spans[0].end as isize,
        ];
        let follows_band = |(at, span): (usize, &Range<u32>)| {
            let moved = band.map(|edge| (edge + (at % queries) as isize).clamp(0, keys) as u32);
            moved == [span.start, span.end]
        };
        if spans.iter().enumerate().all(follows_band) {
            return Ok(Self::Banded(band));
        }
        let edges: Vec<u32> = spans
            .iter()
            .flat_map(|span| [span.start, span.end])
            .collect();
        Ok(Self::Listed(Box::new(gpu.send(&edges)?)))
    }
}

/// Starts a kernel that may write the result.
fn with_result<'a>(source: &'static str, attention: &Attention) -> Kernel<'a> {
    Kernel::new(source, "f32")
        .source(wgsl!("math"))
        .source(wgsl!("attention_result"))
        .int("clears_nan", attention.clears_nan.into())
}

/// What both forms need.
fn operands<'a>(attention: &'a Attention, spans: &'a Spans) -> Kernel<'a> {
    let Attention {
        query,
        key,
        value,
        query_scale,
        scale,
        adjustments,
        ..
    } = attention;
    let [_, heads, queries, depth] = super::four(query.dims());
    let [_, key_heads, keys, value_depth] = super::four(value.dims());
    let mut kernel = with_result(wgsl!("attention"), attention)
        .constant("THREADS", THREADS)
        .int("heads", heads)
        .int("heads_per_key", heads / key_heads)
        .int("queries", queries)
        .int("keys", keys)
        .int("depth", depth)
        .int("value_depth", value_depth)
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
    match spans {
        Spans::Banded(band) => kernel.source(wgsl!("span_banded")).vector("band", band),
        Spans::Listed(edges) => kernel
            .source(wgsl!("span_listed"))
            .input("edges", "vec2i", edges),
    }
}

/// Returns it with its workgroups for each head.
fn in_tiles(kernel: Kernel<'_>, queries: usize, value_depth: usize) -> (Kernel<'_>, usize) {
    let chunks = value_depth.div_ceil(CHUNK).min(MAX_CHUNKS);
    let blocks = queries.div_ceil(QUERIES);
    let parts = value_depth.div_ceil(chunks * CHUNK);
    let kernel = kernel
        .source(wgsl!("attention_tiled"))
        .constant("CHUNKS", chunks)
        .int("blocks", blocks)
        .int("parts", parts);
    (kernel, blocks * parts)
}

fn step(gpu: &Gpu, attention: &Attention, operands: Kernel, layout: Layout) -> Result<View> {
    let [_, _, keys, _] = super::four(attention.value.dims());
    let [batch, heads, _, value_depth] = super::four(&layout.dims);
    let piece_keys = if keys <= MOST_KEYS { keys } else { PIECE_KEYS };
    let pieces = keys.div_ceil(piece_keys);
    let groups = batch * heads * pieces;
    let kernel = gpu
        .with_teams(operands.clone())
        .source(wgsl!("attention_step"))
        .constant("MOST_KEYS", MOST_KEYS)
        .int("pieces", pieces)
        .int("piece_keys", piece_keys);

    let result = gpu.allocate(if pieces == 1 {
        layout.clone()
    } else {
        Layout::contiguous(&[groups, value_depth + 2])
    })?;
    let for_prompts = || vec![in_tiles(operands.clone(), 1, value_depth).0];
    gpu.stream()
        .dispatch_form(kernel, &result.buffer, groups, Some(&for_prompts))?;
    if pieces == 1 {
        return Ok(result);
    }
    let join = with_result(wgsl!("attention_join"), attention)
        .input("records", "f32", &result.buffer)
        .int("pieces", pieces)
        .int("value_depth", value_depth);
    gpu.generate(join, layout)
}

pub fn attention(gpu: &Gpu, attention: &Attention) -> Result<View> {
    let [batch, heads, queries, depth] = super::four(attention.query.dims());
    let [_, _, keys, value_depth] = super::four(attention.value.dims());
    let layout = Layout::in_order(&[batch, heads, queries, value_depth], &[0, 2, 1, 3]);
    gpu.stream()
        .count_multiplications(&[batch, heads, queries, keys, depth + value_depth]);
    let spans = Spans::new(gpu, attention.spans.as_deref(), queries, keys)?;
    let kernel = operands(attention, &spans);
    // An encoder has as many keys as queries, and so needs only one pipeline.
    if queries == 1 && keys > 1 {
        return step(gpu, attention, kernel, layout);
    }
    let (kernel, per_head) = in_tiles(kernel, queries, value_depth);
    let result = gpu.allocate(layout)?;
    gpu.stream()
        .dispatch(kernel, &result.buffer, batch * heads * per_head)?;
    Ok(result)
}
