//! Finds what looks like a fusion but was not made, and says why.

use super::attention::softmax_of;
use super::layer_norm::mean_of;
use crate::Problem;
use crate::ir::{Graph, Op, Value};

fn find<'g>(
    graph: &'g Graph<'g>,
    reason: impl Fn(Value<'g>) -> Option<&'static str>,
) -> Vec<Problem> {
    let nodes = graph.order().into_iter().map(|number| graph.node(number));
    nodes
        .filter_map(|node| {
            Some(Problem::new(
                &graph.model.nodes[node.origin],
                reason(graph.value(node.outputs[0]))?,
            ))
        })
        .collect()
}

pub fn integer_products<'g>(graph: &'g Graph<'g>) -> Vec<Problem> {
    find(graph, |value| match value.producer()? {
        (Op::IntegerProduct(_), _) => Some(
            "no fused 8-bit kernel: it is not DynamicQuantizeLinear times one matrix or filter, then scaled",
        ),
        (Op::MatMul, inputs)
            if matches!(inputs[1].producer()?.0, Op::Dequantize { .. })
                && inputs[1].is_constant() =>
        {
            Some(
                "its weights are widened to float32 at load: their scales vary along the rows, or they are not one matrix",
            )
        }
        _ => None,
    })
}

pub fn float_patterns<'g>(graph: &'g Graph<'g>) -> Vec<Problem> {
    find(graph, |value| {
        match value.producer()? {
        (Op::Unary("Erf"), _) => Some("no GELU: the formula around it is not x · 0.5 · (1 + erf(x / √2))"),
        (Op::Unary("Sqrt"), inputs) => inputs[0]
            .either_way("Add", |variance, _| mean_of(variance))
            .map(|_| "no layer normalisation: the formula around it is not (x - mean) / √(variance + ε)"),
        (Op::MatMul, inputs) if !inputs[1].is_constant() => softmax_of(inputs[0]).map(|_| match inputs[0].uses() {
            1 => "no attention: its scores are not one MatMul that is only scaled and masked",
            _ => "no attention: something else uses its softmax",
        }),
        _ => None,
    }
    })
}
