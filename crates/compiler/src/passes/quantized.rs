//! Products whose weights stay quantised.

use onnx_kiln_onnx::Dtype;

use super::bias::is_per_channel;
use super::linear::{by_matrix, is_matrix};
use crate::ir::{Fact, Factors, Op, Product, ProductShape, Value, Weights};

/// The inputs and attributes of a DequantizeLinear of 8-bit integers.
struct Dequantized<'g> {
    data: Value<'g>,
    scale: Value<'g>,
    zero_point: Value<'g>,
    /// `None` when one scale serves the whole tensor.
    axis: Option<usize>,
    block: i64,
    bits: usize,
}

impl<'g> Dequantized<'g> {
    /// Also looks through the transposition of a matrix.
    fn of(value: Value<'g>) -> Option<Self> {
        match value.producer()? {
            (Op::Transpose(order), inputs) if value.rank() == Some(2) && order != [0, 1] => {
                let inner = Self::of(inputs[0])?;
                let turned = |it: Value<'g>| {
                    if it.rank() == Some(2) {
                        it.transpose(&[1, 0])
                    } else {
                        it
                    }
                };
                let [data, scale, zero_point] =
                    [inner.data, inner.scale, inner.zero_point].map(turned);
                Some(Self {
                    data,
                    scale,
                    zero_point,
                    axis: inner.axis.map(|axis| 1 - axis),
                    ..inner
                })
            }
            (Op::Dequantize { axis, block }, inputs)
                if matches!(inputs[0].dtype(), Dtype::U8 | Dtype::I8) =>
            {
                let [data, scale, zero_point] = inputs[..] else {
                    return None;
                };
                let axis = if scale.fact().len() == Some(1) && block == 0 {
                    None
                } else {
                    Some(data.axis(axis)?)
                };
                Some(Self {
                    data,
                    scale,
                    zero_point,
                    axis,
                    block,
                    bits: data.stored_dtype().map_or(8, Dtype::bits),
                })
            }
            _ => None,
        }
    }

    fn varies_only_along(&self, axis: usize) -> bool {
        self.block == 0 && self.axis.is_none_or(|own| own == axis)
    }
}

/// `Cast(IntegerProduct(q, w)) · (scale(q) · scale(w))`, where `q` comes from DynamicQuantizeLinear.
pub fn dynamic(value: Value<'_>) -> Option<Value<'_>> {
    value.either_way("Mul", |sums, scales| {
        let (Op::Cast, cast) = sums.float()?.producer()? else {
            return None;
        };
        let (Op::IntegerProduct(geometry), inputs) = cast[0].producer()? else {
            return None;
        };
        let [input, weights, input_zero, weight_zero] = inputs[..] else {
            return None;
        };
        let quantizer = value.graph.node(input.node_number()?);
        let shape = geometry.map_or(ProductShape::Linear, ProductShape::Conv);
        let is_dynamic = quantizer.op == Op::DynamicQuantize
            && [input.id, input_zero.id] == [quantizer.outputs[0], quantizer.outputs[2]];
        if !is_dynamic || shape == ProductShape::Linear && !is_matrix(weights) {
            return None;
        }
        let scale = scales.either_way("Mul", |of_input, scale| {
            (of_input.id == quantizer.outputs[1]).then_some(scale)
        })?;
        let factors = Factors {
            weight_quantization: [scale, weight_zero],
            ..Factors::new(value.graph.value(quantizer.inputs[0]), weights)
        };
        cast[0].lend_name();
        is_per_channel(scale, sums, &shape)
            .then(|| factors.build(Product::new(shape, Weights::Quantized)))
    })
}

/// A product of two DequantizeLinear results.
pub fn fixed(value: Value<'_>) -> Option<Value<'_>> {
    let (shape, factors, channel_axis) = match (by_matrix(value), Factors::of(value)) {
        (Some([x, weights]), _) => (ProductShape::Linear, Factors::new(x, weights), 1),
        (
            _,
            Some((
                Product {
                    shape: shape @ ProductShape::Conv(_),
                    weights: Weights::Float,
                    ..
                },
                factors,
            )),
        ) => (shape, factors, 0),
        _ => return None,
    };
    let weights = Dequantized::of(factors.weights)
        .filter(|it| it.varies_only_along(channel_axis) && it.bits == 8)?;
    let (Op::Dequantize { block: 0, .. }, inputs) = factors.x.producer()? else {
        return None;
    };
    let [data, scale, zero_point] = inputs[..] else {
        return None;
    };
    if scale.fact().len() != Some(1) || !matches!(data.dtype(), Dtype::U8 | Dtype::I8) {
        return None;
    }
    // The kernel quantises its input, so it can take what the QuantizeLinear ahead of it took.
    let x = match data.producer() {
        Some((Op::Quantize { .. }, inputs)) if inputs[1..] == [scale, zero_point] => inputs[0],
        _ => factors.x,
    };
    let input_quantization = [
        scale,
        zero_point
            .present()
            .unwrap_or(value.graph.scalar(data.dtype(), 0.0)),
    ];
    let weight_quantization = [weights.scale, weights.zero_point];
    let factors = Factors {
        x,
        weights: weights.data,
        weight_quantization,
        input_quantization,
        ..factors
    };
    Some(factors.build(Product::new(shape, Weights::Quantized)))
}

/// A MatMul of floats by a constant matrix from DequantizeLinear.
pub fn weights_only(value: Value<'_>) -> Option<Value<'_>> {
    /// Where a column has one scale, repeating it this often costs a sixteenth more memory.
    const BLOCK: i64 = 128;
    let [x, matrix] = by_matrix(value).filter(|[_, matrix]| matrix.is_constant())?;
    let weights =
        Dequantized::of(matrix).filter(|it| it.bits == 4 || Dequantized::of(x).is_none())?;
    let block = match weights.block {
        _ if weights.varies_only_along(1) => BLOCK,
        block @ 16..=0x1_0000 if weights.axis == Some(0) && block.count_ones() == 1 => block,
        _ => return None,
    };
    let (depth, columns, bits) = (matrix.dim(0).known()?, matrix.dim(1).known()?, weights.bits);
    let factors = Factors {
        weight_quantization: [weights.scale, weights.zero_point],
        ..Factors::new(x, weights.data)
    };
    Some(factors.build(Product::new(
        ProductShape::Linear,
        Weights::blocks("pack_dequantized", [depth, columns, bits as i64, block]),
    )))
}

/// Looks rows up in a quantised table, and widens those alone.
pub fn gather_first(value: Value<'_>) -> Option<Value<'_>> {
    let (Op::Gather { axis }, inputs) = value.producer()? else {
        return None;
    };
    let table = Dequantized::of(inputs[0]).filter(|table| table.axis.is_none())?;
    let inputs = [
        table.data.gather(inputs[1], axis),
        table.scale,
        table.zero_point,
    ];
    Some(value.graph.add_node(
        Op::Dequantize { axis: 0, block: 0 },
        &inputs,
        Fact::new(Dtype::F32, value.dims()),
    ))
}
