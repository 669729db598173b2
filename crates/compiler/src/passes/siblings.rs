//! Linear layers on one input, such as an attention's query, key and value, become one wider layer.

use onnx_kiln_onnx::Dtype;

use crate::ir::{Fact, Factors, Graph, Product, ProductShape, Value, Weights};

/// The merged weights exist twice for a moment during the load, so more would raise its peak memory.
const MOST: usize = 3;

struct Layer<'g> {
    output: Value<'g>,
    product: Product,
    factors: Factors<'g>,
    columns: i64,
    place: (usize, usize),
}

impl<'g> Layer<'g> {
    fn new(graph: &'g Graph<'g>, number: usize) -> Option<Self> {
        let node = graph.node(number);
        let output = graph.value(node.outputs[0]);
        let (product, factors) = Factors::of(output)?;
        // With a constant input, one layer's weights could come from another's result. It runs at load in any case.
        if factors.x.is_constant() {
            return None;
        }
        let is_plain = product.shape == ProductShape::Linear && product.program.is_empty();
        let [scales, zero_points] = factors.weight_quantization;
        let is_fixed = [factors.weights, factors.bias, scales, zero_points]
            .iter()
            .all(|it| it.is_constant());
        let columns = factors.weights.dim(1).known()?;
        (is_plain && is_fixed && matches!(product.weights, Weights::Float | Weights::Quantized))
            .then_some(Self {
                output,
                product,
                factors,
                columns,
                place: (node.origin, node.body),
            })
    }

    fn goes_with(&self, other: &Self) -> bool {
        let key = |Self { factors, place, .. }: &Self| {
            let Fact { dtype, is_half, .. } = factors.weights.fact();
            (
                factors.x,
                factors.input_quantization,
                dtype,
                is_half,
                factors.weights.dim(0).known(),
                place.1,
            )
        };
        key(self) == key(other)
    }
}

fn merge_group<'g>(graph: &'g Graph<'g>, layers: &[Layer<'g>]) {
    graph.place.set(layers[0].place);
    let joined = |part: &dyn Fn(&Factors<'g>) -> Value<'g>, dtype: Dtype| {
        let widened = |layer: &Layer<'g>| {
            let part = part(&layer.factors)
                .present()
                .unwrap_or(graph.scalar(dtype, 0.0));
            part.reshape(&[-1]).expand(graph.ints(&[layer.columns]))
        };
        let is_needed = layers
            .iter()
            .any(|layer| part(&layer.factors).present().is_some());
        if is_needed {
            Value::concat(&layers.iter().map(widened).collect::<Vec<_>>(), 0)
        } else {
            graph.absent()
        }
    };
    let weights = Value::concat(
        &layers
            .iter()
            .map(|layer| layer.factors.weights)
            .collect::<Vec<_>>(),
        1,
    );
    let factors = Factors {
        bias: joined(&|it| it.bias, Dtype::F32),
        weight_quantization: [
            joined(&|it| it.weight_quantization[0], Dtype::F32),
            joined(&|it| it.weight_quantization[1], weights.dtype()),
        ],
        weights,
        ..layers[0].factors.clone()
    };
    let (wide, mut start) = (factors.build(layers[0].product.clone()), 0);
    for layer in layers {
        graph.replace(layer.output, wide.slice(-1, start, start + layer.columns));
        start += layer.columns;
    }
}

/// Returns how many wider layers were made.
pub fn merge<'g>(graph: &'g Graph<'g>) -> usize {
    let mut groups: Vec<Vec<Layer<'g>>> = Vec::new();
    for layer in graph
        .order()
        .into_iter()
        .filter_map(|number| Layer::new(graph, number))
    {
        match groups
            .iter_mut()
            .find(|group| group.len() < MOST && group[0].goes_with(&layer))
        {
            Some(group) => group.push(layer),
            None => groups.push(vec![layer]),
        }
    }
    groups.retain(|group| group.len() > 1);
    groups.iter().for_each(|group| merge_group(graph, group));
    groups.len()
}
