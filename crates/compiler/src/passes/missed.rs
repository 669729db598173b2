//! Finds what looks like a fusion but was not made, and says why.

use onnx_kiln_plan::{Binary, Unary};

use super::attention::softmax_of;
use super::layer_norm::mean_of;
use crate::Problem;
use crate::ir::{Graph, Value};

/// Gives the reason, if a value looks like one kind of fusion.
type Diagnosis = fn(Value<'_>) -> Option<&'static str>;

fn find<'g>(graph: &'g Graph<'g>, diagnoses: &[Diagnosis]) -> Vec<Problem> {
    let mut problems = Vec::new();
    for id in graph.order() {
        let node = graph.node(id);
        if let Some(reason) = diagnoses
            .iter()
            .find_map(|diagnose| diagnose(node.outputs[0]))
        {
            problems.push(Problem::new(&graph.model.nodes[node.cursor.origin], reason));
        }
    }
    problems
}

pub fn integer_products<'g>(graph: &'g Graph<'g>) -> Vec<Problem> {
    find(graph, &[integer_product, widened_weights])
}

pub fn float_patterns<'g>(graph: &'g Graph<'g>) -> Vec<Problem> {
    find(graph, &[gelu, layer_norm, attention])
}

fn integer_product(value: Value<'_>) -> Option<&'static str> {
    value.as_integer_product()?;
    Some(
        "no fused 8-bit kernel: it is not DynamicQuantizeLinear times one matrix or filter, then scaled",
    )
}

fn widened_weights(value: Value<'_>) -> Option<&'static str> {
    let [_, weights] = value
        .as_matmul()
        .filter(|[_, weights]| weights.is_constant())?;
    weights.as_dequantized()?;
    Some(
        "its weights are widened to float32 at load: their scales vary along the rows, or they are not one matrix",
    )
}

fn gelu(value: Value<'_>) -> Option<&'static str> {
    value.as_unary(Unary::Erf)?;
    Some("no GELU: the formula around it is not x · 0.5 · (1 + erf(x / √2))")
}

fn layer_norm(value: Value<'_>) -> Option<&'static str> {
    let sum = value.as_unary(Unary::Sqrt)?;
    sum.either_way(Binary::Add, |variance, _| mean_of(variance))?;
    Some("no layer normalisation: the formula around it is not (x - mean) / √(variance + ε)")
}

fn attention(value: Value<'_>) -> Option<&'static str> {
    let [shares, _] = value
        .as_matmul()
        .filter(|[_, values]| !values.is_constant())?;
    if softmax_of(shares).is_none() {
        let mut sources = shares.producer()?.inputs.into_iter();
        sources.find_map(softmax_of)?;
        return Some("no attention: its softmax is changed ahead of this product");
    }
    Some(match shares.uses() {
        1 => "no attention: its scores are not one MatMul that is only scaled and masked",
        _ => "no attention: something else uses its softmax",
    })
}
