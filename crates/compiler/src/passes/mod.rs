//! Rewrites of the graph, a file each. A pass matches a formula, never a model's names or sizes.
//!
//! A pass may change how a result is rounded, and nothing else: infinities, NaN, and the largest and smallest floats
//! come out as they would without it. tests/models/passes.test.mjs holds each pass to that.

mod attention;
mod bias;
mod calls;
mod common;
mod epilogue;
mod gelu;
mod layer_norm;
mod linear;
mod missed;
mod pattern;
mod powers;
mod programs;
mod quantization;
mod quantized;
mod reads;
mod reshape;
mod siblings;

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

type Rewrite = for<'g> fn(Value<'g>) -> Option<Value<'g>>;

fn apply<'g>(graph: &'g Graph<'g>, rewrite: Rewrite) -> usize {
    graph.sweep(graph.order(), rewrite)
}

/// Leaves nothing but calls of the runtime.
pub fn run<'g>(graph: &'g Graph<'g>, fuse: bool) -> Findings {
    let mut findings = Findings::default();
    let mut note = |name, count| findings.made.extend((count > 0).then_some((name, count)));
    if fuse {
        apply(graph, reshape::constant_shape);
        apply(graph, powers::multiply_out);
        common::merge(graph);
        apply(graph, quantized::gather_first);
        note(
            "dynamically quantised product",
            apply(graph, quantized::dynamic),
        );
        note(
            "weights that stay quantised",
            apply(graph, quantized::weights_only),
        );
    }
    // Not an optimisation: it is what makes the sums of QLinearMatMul and QLinearConv exact.
    note("quantised product", apply(graph, quantized::fixed));
    let mut missed = if fuse {
        missed::integer_products(graph)
    } else {
        Vec::new()
    };
    quantization::expand(graph);
    if fuse {
        note("GELU", apply(graph, gelu::fuse));
        note("layer or RMS normalisation", apply(graph, layer_norm::fuse));
        apply(graph, layer_norm::absorb_affine);
        note("attention", apply(graph, attention::fuse));
        missed.extend(missed::float_patterns(graph));
        note(
            "MatMul with packed weights",
            apply(graph, linear::from_matmul),
        );
        note("bias inside a product", apply(graph, bias::absorb));
    }
    note("element-wise chain", programs::build(graph, fuse));
    if fuse {
        note(
            "activation or residual inside a product",
            apply(graph, epilogue::absorb),
        );
        note("products of one input merged", siblings::merge(graph));
    }
    apply(graph, calls::convert);
    findings.reads = reads::insert(graph);
    findings.missed = missed;
    findings
}
