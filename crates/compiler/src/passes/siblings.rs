//! Linear layers on one input, such as an attention's query, key and value, become one wider layer.

use std::collections::HashMap;

use onnx_kiln_onnx::Dtype;

use crate::ir::{
    Cursor, Factors, Graph, Node, Product, ProductShape, Quantizer, Value, ValueId, Weights,
};

/// The merged weights exist twice for a moment during the load, so more would raise its peak memory.
const MAX_MERGED: usize = 3;

struct Layer<'g> {
    output: Value<'g>,
    product: Product,
    factors: Factors<'g>,
    columns: i64,
    cursor: Cursor,
}

/// What layers must share to be merged.
#[derive(PartialEq, Eq, Hash)]
struct Kinship {
    x: ValueId,
    input_scale: ValueId,
    input_zero_point: ValueId,
    weight_dtype: Dtype,
    is_half: bool,
    depth: Option<i64>,
    body: usize,
}

impl<'g> Layer<'g> {
    fn new(node: Node<'g>) -> Option<Self> {
        let output = node.outputs[0];
        let (product, factors) = Factors::of(output)?;
        let is_plain = product.shape == ProductShape::Linear
            && product.program.is_empty()
            && matches!(product.weights, Weights::Float | Weights::Quantized);
        let Quantizer { scale, zero_point } = factors.weight_quantizer;
        let parameters = [factors.weights, factors.bias, scale, zero_point];
        let is_fixed = parameters.iter().all(|parameter| parameter.is_constant());
        // With a constant input, one layer's weights could come from another's result. It runs at load in any case.
        if !is_plain || !is_fixed || factors.x.is_constant() {
            return None;
        }
        let columns = factors.weights.dim(1).known()?;
        Some(Self {
            output,
            product,
            factors,
            columns,
            cursor: node.cursor,
        })
    }

    fn kinship(&self) -> Kinship {
        let Factors {
            x,
            weights,
            input_quantizer,
            ..
        } = self.factors;
        Kinship {
            x: x.id,
            input_scale: input_quantizer.scale.id,
            input_zero_point: input_quantizer.zero_point.id,
            weight_dtype: weights.dtype(),
            is_half: weights.fact().is_half,
            depth: weights.dim(0).known(),
            body: self.cursor.body,
        }
    }
}

/// A parameter of all layers, with one element for each column. Where a layer has none, it is zero.
fn joined<'g>(
    layers: &[Layer<'g>],
    dtype: Dtype,
    parameter: fn(&Factors<'g>) -> Value<'g>,
) -> Value<'g> {
    let graph = layers[0].output.graph;
    if layers
        .iter()
        .all(|layer| parameter(&layer.factors).is_absent())
    {
        return graph.absent();
    }
    let per_column = |layer: &Layer<'g>| {
        let own = parameter(&layer.factors)
            .present()
            .unwrap_or(graph.scalar(dtype, 0.0));
        own.reshape(&[-1]).expand(graph.ints(&[layer.columns]))
    };
    let parts: Vec<Value<'g>> = layers.iter().map(per_column).collect();
    Value::concat(&parts, 0)
}

fn merge_group<'g>(graph: &'g Graph<'g>, layers: &[Layer<'g>]) {
    let first = &layers[0];
    graph.cursor.set(first.cursor);
    let matrices: Vec<Value<'g>> = layers.iter().map(|layer| layer.factors.weights).collect();
    let weights = Value::concat(&matrices, 1);
    let factors = Factors {
        weights,
        bias: joined(layers, Dtype::F32, |factors| factors.bias),
        weight_quantizer: Quantizer {
            scale: joined(layers, Dtype::F32, |factors| factors.weight_quantizer.scale),
            zero_point: joined(layers, weights.dtype(), |factors| {
                factors.weight_quantizer.zero_point
            }),
        },
        ..first.factors.clone()
    };
    let wide = factors.build(first.product.clone());

    let mut start = 0;
    for layer in layers {
        let end = start + layer.columns;
        graph.replace(layer.output, wide.slice(-1, start, end));
        start = end;
    }
}

/// Returns how many wider layers were made.
pub fn merge<'g>(graph: &'g Graph<'g>) -> usize {
    let mut families: Vec<Vec<Layer<'g>>> = Vec::new();
    let mut positions = HashMap::new();
    for layer in graph
        .order()
        .into_iter()
        .filter_map(|id| Layer::new(graph.node(id)))
    {
        let position = *positions.entry(layer.kinship()).or_insert(families.len());
        if position == families.len() {
            families.push(Vec::new());
        }
        families[position].push(layer);
    }

    let groups = families.iter().flat_map(|family| family.chunks(MAX_MERGED));
    let groups: Vec<&[Layer<'g>]> = groups.filter(|group| group.len() > 1).collect();
    for group in &groups {
        merge_group(graph, group);
    }
    groups.len()
}
