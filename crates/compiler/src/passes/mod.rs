//! Rewrites of the graph, a file each. A pass matches a formula, never a model's names or sizes.
//!
//! A pass may change how a result is rounded, and nothing else: infinities, NaN, and the largest and smallest floats
//! come out as they would without it. tests/models/passes.test.mjs holds each pass to that.

mod attention;
mod bias;
mod caches;
mod causal;
mod chain;
mod common;
mod epilogue;
mod exact;
mod gelu;
mod integer_bias;
mod layer_norm;
mod linear;
mod missed;
mod offers;
mod packing;
mod pattern;
mod powers;
mod programs;
mod quantization;
mod quantized;
mod reads;
mod reshape;
mod rotary;
mod shared_heads;
mod siblings;
mod sizes;

use std::collections::BTreeMap;

use crate::Problem;
use crate::ir::{Graph, Value};

#[derive(Default)]
pub struct Findings {
    /// How often each fusion was made.
    pub made: BTreeMap<&'static str, usize>,
    pub missed: Vec<Problem>,
    pub reads: Vec<Problem>,
}

impl Findings {
    fn note(&mut self, fusion: &'static str, count: usize) {
        if count > 0 {
            self.made.insert(fusion, count);
        }
    }
}

/// Gives what should take a value's place, if it matches.
type Rewrite = for<'g> fn(Value<'g>) -> Option<Value<'g>>;

/// Returns how many values were replaced.
async fn apply<'g>(graph: &'g Graph<'g>, mut rewrite: Rewrite) -> usize {
    graph.sweep(graph.order(), &mut rewrite).await
}

async fn simplify<'g>(graph: &'g Graph<'g>) {
    apply(graph, reshape::constant_shape).await;
    sizes::share(graph).await;
    apply(graph, powers::multiply_out).await;
    common::merge(graph).await;
}

async fn keep_weights_quantized<'g>(graph: &'g Graph<'g>, findings: &mut Findings) {
    apply(graph, quantized::gather_first).await;
    apply(graph, integer_bias::move_out).await;
    let dynamic = apply(graph, quantized::dynamic).await;
    findings.note("dynamically quantised product", dynamic);
    let weights_only = apply(graph, quantized::weights_only).await;
    findings.note("weights that stay quantised", weights_only);
}

async fn fuse_attention<'g>(graph: &'g Graph<'g>, findings: &mut Findings) {
    findings.note("attention", apply(graph, attention::fuse).await);
    let shared = apply(graph, shared_heads::read_in_place).await;
    findings.note("attention whose heads share their keys", shared);
    let causal = apply(graph, causal::skip_later_keys).await;
    findings.note("causal attention without a mask", causal);
    if causal > 0 {
        common::merge(graph).await;
    }
}

async fn fuse_formulas<'g>(graph: &'g Graph<'g>, findings: &mut Findings) {
    findings.note("GELU", apply(graph, gelu::fuse).await);
    let normalizations = apply(graph, layer_norm::fuse).await;
    findings.note("layer or RMS normalisation", normalizations);
    apply(graph, layer_norm::absorb_affine).await;
    findings.note("rotary embedding", apply(graph, rotary::fuse).await);
    fuse_attention(graph, findings).await;
    findings.missed.extend(missed::float_patterns(graph));
    let packed = apply(graph, linear::from_matmul).await;
    findings.note("MatMul with packed weights", packed);
    findings.note("bias inside a product", apply(graph, bias::absorb).await);
}

async fn widen_products<'g>(graph: &'g Graph<'g>, findings: &mut Findings) {
    let epilogues = apply(graph, epilogue::absorb).await;
    findings.note("activation or residual inside a product", epilogues);
    findings.note("products of one input merged", siblings::merge(graph));
}

/// Leaves nothing but calls of the runtime.
pub async fn run<'g>(graph: &'g Graph<'g>, fuse: bool) -> Findings {
    let mut findings = Findings::default();
    // Also without fusion, since it decides which outputs the engine keeps.
    findings.note("cache that grows in place", caches::find(graph).await);
    if fuse {
        simplify(graph).await;
        keep_weights_quantized(graph, &mut findings).await;
    }
    // Not an optimisation: it is what makes the sums of QLinearMatMul and QLinearConv exact.
    findings.note("quantised product", apply(graph, quantized::fixed).await);
    if fuse {
        findings.missed = missed::integer_products(graph);
    }
    apply(graph, quantization::multiply_as_floats).await;
    apply(graph, quantization::skip_wide_integers).await;
    quantization::expand_dynamic(graph);
    apply(graph, quantization::expand).await;
    if fuse {
        fuse_formulas(graph, &mut findings).await;
    }
    let on_host = exact::build(graph, fuse).await;
    let on_device = programs::build(graph, fuse).await;
    findings.note("element-wise chain", on_host + on_device);
    if fuse {
        widen_products(graph, &mut findings).await;
    }
    apply(graph, packing::separate).await;
    findings.reads = reads::insert(graph);
    findings
}
