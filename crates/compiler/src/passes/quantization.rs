//! Writes the quantisation that no kernel took over as plain arithmetic.

use onnx_kiln_onnx::Dtype;

use crate::ir::{
    EXACT_DEPTH, Factors, Geometry, Graph, Op, Operand, Product, ProductShape, Value, Weights,
};

/// A scale or zero point, ready to be broadcast with `x`.
fn spread<'g>(parameter: Value<'g>, x: Value<'g>, axis: i64, block: i64) -> Value<'g> {
    match block {
        ..=0 => parameter.along(x, axis),
        _ => parameter.gather(x.size_of(axis).count_up() / block as f64, axis),
    }
}

/// `x` less its zero point, as this type.
fn centered<'g>(
    x: Value<'g>,
    zero_point: Value<'g>,
    axis: i64,
    block: i64,
    dtype: Dtype,
) -> Value<'g> {
    zero_point.present().map_or(x.cast(dtype), |zero| {
        x.cast(dtype) - spread(zero, x, axis, block).cast(dtype)
    })
}

fn quantize<'g>(
    [x, scale, zero_point]: [Value<'g>; 3],
    axis: i64,
    block: i64,
    dtype: Dtype,
) -> Value<'g> {
    let rounded = (x / spread(scale, x, axis, block)).unary("Round");
    let shifted = zero_point.present().map_or(rounded, |zero| {
        rounded + spread(zero, x, axis, block).cast(Dtype::F32)
    });
    let (low, high) = dtype.range();
    let clamped = shifted.clamp(low as f64, high as f64);
    if dtype.fits_device() {
        clamped.retype(dtype)
    } else {
        clamped.cast(dtype)
    }
}

fn dynamic_quantize(x: Value<'_>) -> [Value<'_>; 3] {
    let extreme = |reduction| x.reduce_over(reduction, x.graph.absent(), false, false);
    let (low, high) = (extreme("Min").min(0.0), extreme("Max").max(0.0));
    let scale = high.equal(low).select(1.0.beside(x), (high - low) / 255.0);
    let zero_point = (low.unary("Neg") / scale)
        .clamp(0.0, 255.0)
        .unary("Round")
        .retype(Dtype::U8);
    [
        quantize([x, scale, zero_point], 0, 0, Dtype::U8),
        scale,
        zero_point,
    ]
}

/// The kernel's sums are exact but arrive as floats, so the channels go in parts whose sums a float holds.
fn integer_conv<'g>(
    [x, weights, x_zero, weight_zero]: [Value<'g>; 4],
    geometry: Geometry,
) -> Option<Value<'g>> {
    let (graph, dims) = (x.graph, weights.fact().known_dims()?);
    let step = (EXACT_DEPTH / dims[2..].iter().product::<usize>().max(1)).max(1);
    let input_quantization = [
        graph.scalar(Dtype::F32, 1.0),
        x_zero.present().unwrap_or(graph.scalar(x.dtype(), 0.0)),
    ];
    let part = |start: usize| {
        let channels = |it: Value<'g>| {
            if dims[1] > step {
                it.slice(1, start as i64, (start + step) as i64)
            } else {
                it
            }
        };
        let factors = Factors::new(
            channels(centered(x, x_zero, 1, 0, Dtype::F32)),
            channels(weights),
        );
        let factors = Factors {
            weight_quantization: [graph.absent(), weight_zero],
            input_quantization,
            ..factors
        };
        factors
            .build(Product::new(
                ProductShape::Conv(geometry.clone()),
                Weights::Quantized,
            ))
            .cast(Dtype::I32)
    };
    (0..dims[1].max(1))
        .step_by(step)
        .map(part)
        .reduce(|sum, part| sum + part)
}

/// The two factors of a MatMulInteger, less their zero points.
fn integer_factors<'g>(inputs: &[Value<'g>], dtype: Dtype) -> [Value<'g>; 2] {
    [(0, -2), (1, -1)].map(|(at, axis)| match inputs[at + 2] {
        zero_point if zero_point.rank() > Some(1) => {
            inputs[at].cast(dtype) - zero_point.cast(dtype)
        }
        zero_point => centered(inputs[at], zero_point, axis, 0, dtype),
    })
}

pub fn expand<'g>(graph: &'g Graph<'g>) {
    // Sums that become floats at once may as well be computed as floats, on the device.
    graph.sweep(graph.order(), |value| {
        let (Op::Cast, cast) = value.float()?.producer()? else {
            return None;
        };
        let (Op::IntegerProduct(None), inputs) = cast[0].producer()? else {
            return None;
        };
        let [a, b] = integer_factors(&inputs, Dtype::F32);
        Some(a.matmul(b))
    });
    for node in graph
        .order()
        .into_iter()
        .map(|number| graph.node(number))
        .filter(|node| node.op == Op::DynamicQuantize)
    {
        graph.place.set((node.origin, node.body));
        let results = dynamic_quantize(graph.value(node.inputs[0]));
        graph
            .values(&node.outputs)
            .into_iter()
            .zip(results)
            .for_each(|(old, new)| graph.replace(old, new));
    }
    graph.sweep(graph.order(), |value| match value.producer()? {
        (Op::Quantize { axis, block }, inputs) => Some(quantize(
            inputs.try_into().ok()?,
            axis,
            block,
            value.dtype(),
        )),
        (Op::Dequantize { axis, block }, inputs) => Some(
            centered(inputs[0], inputs[2], axis, block, Dtype::F32)
                * spread(inputs[1], inputs[0], axis, block),
        ),
        (Op::IntegerProduct(Some(geometry)), inputs) => {
            integer_conv(inputs.try_into().ok()?, geometry)
        }
        (Op::IntegerProduct(None), inputs) => {
            let [a, b] = integer_factors(&inputs, Dtype::I32);
            Some(a.matmul(b))
        }
        _ => None,
    });
}
