//! Writes the quantisation that no kernel took over as plain arithmetic.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::{Geometry, Reduction, Unary};

use super::linear::is_matrix;
use crate::ir::{
    Factors, Granularity, Graph, IntegerProduct, Operand, Product, ProductShape, Quantization,
    Quantizer, Value, Weights,
};

/// A scale or zero point, ready to be broadcast with `data`.
fn spread<'g>(parameter: Value<'g>, data: Value<'g>, granularity: Granularity) -> Value<'g> {
    let Granularity { axis, block_size } = granularity;
    if block_size <= 0 || parameter.rank() == Some(0) {
        return parameter.along(data, axis);
    }
    let block_numbers = data.size_of(axis).count_up() / block_size as f64;
    parameter.gather(block_numbers, axis)
}

/// `data` less its zero point, as this type.
fn centered<'g>(
    data: Value<'g>,
    zero_point: Value<'g>,
    granularity: Granularity,
    dtype: Dtype,
) -> Value<'g> {
    match zero_point.present() {
        Some(zero_point) => data.cast(dtype) - spread(zero_point, data, granularity).cast(dtype),
        None => data.cast(dtype),
    }
}

/// The quantised values, still as floats.
fn levels(inputs: Quantization<'_>, dtype: Dtype) -> Value<'_> {
    let Quantization {
        data,
        scale,
        zero_point,
        granularity,
    } = inputs;
    let mut levels = (data / spread(scale, data, granularity)).round();
    if let Some(zero_point) = zero_point.present() {
        levels = levels + spread(zero_point, data, granularity).cast(Dtype::F32);
    }
    let (lowest, highest) = dtype.range();
    let clamped = levels.clamp(lowest as f64, highest as f64);
    // NaN becomes zero, as in ONNX Runtime. Otherwise a device would keep it in a tensor of integers.
    clamped
        .unary(Unary::IsNan)
        .select(0.0.beside(clamped), clamped)
}

fn quantize(inputs: Quantization<'_>, dtype: Dtype) -> Value<'_> {
    let clamped = levels(inputs, dtype);
    if dtype.fits_device() {
        clamped.retype(dtype)
    } else {
        clamped.cast(dtype)
    }
}

fn dequantize(inputs: Quantization<'_>) -> Value<'_> {
    let Quantization {
        data,
        scale,
        zero_point,
        granularity,
    } = inputs;
    centered(data, zero_point, granularity, Dtype::F32) * spread(scale, data, granularity)
}

/// The scale and zero point that take the range of `data` to uint8.
fn by_own_range(data: Value<'_>) -> Quantization<'_> {
    let lowest = data.reduce_all(Reduction::Min).min(0.0);
    let highest = data.reduce_all(Reduction::Max).max(0.0);
    let scale = highest
        .equal(lowest)
        .select(1.0.beside(data), (highest - lowest) / 255.0);
    let zero_point = (-lowest / scale)
        .clamp(0.0, 255.0)
        .round()
        .retype(Dtype::U8);
    Quantization {
        data,
        scale,
        zero_point,
        granularity: Granularity::PER_TENSOR,
    }
}

/// MatMulInteger is left to the host where it would take more parts than this.
const MOST_PARTS: usize = 64;

/// Sums of floats are exact only while they are small, so a deep product goes in parts, which are added as integers.
struct Parts {
    depth: usize,
    depth_of_part: usize,
    /// Of the depth, in both factors.
    axes: [i64; 2],
}

impl Parts {
    fn sum<'g>(
        &self,
        factors: [Value<'g>; 2],
        multiply: &dyn Fn(Value<'g>, Value<'g>) -> Value<'g>,
    ) -> Option<Value<'g>> {
        let part = |start: usize| {
            // The last part takes all that is left, so that factors of unequal depths are still refused.
            let end = match start + self.depth_of_part {
                end if end < self.depth => end as i64,
                _ => i64::MAX,
            };
            let [left, right] = if self.depth > self.depth_of_part {
                [0, 1].map(|side| factors[side].slice(self.axes[side], start as i64, end))
            } else {
                factors
            };
            multiply(left, right).cast(Dtype::I32)
        };
        let starts = (0..self.depth.max(1)).step_by(self.depth_of_part);
        starts.map(part).reduce(|sum, part| sum + part)
    }

    /// With the kernel for 8-bit weights. The input must have a single zero point.
    fn sum_by_kernel<'g>(
        &self,
        product: IntegerProduct<'g>,
        shape: ProductShape,
    ) -> Option<Value<'g>> {
        let IntegerProduct {
            x,
            weights,
            x_zero_point,
            weight_zero_point,
            ..
        } = product;
        let graph = x.graph;
        let input_quantizer = Quantizer {
            scale: graph.scalar(Dtype::F32, 1.0),
            zero_point: x_zero_point
                .present()
                .unwrap_or(graph.scalar(x.dtype(), 0.0)),
        };
        let weight_quantizer = Quantizer {
            scale: graph.absent(),
            zero_point: weight_zero_point,
        };
        let x = centered(
            x,
            x_zero_point,
            Granularity::per_axis(self.axes[0]),
            Dtype::F32,
        );
        self.sum([x, weights], &|x, weights| {
            let factors = Factors {
                weight_quantizer,
                input_quantizer,
                ..Factors::new(x, weights)
            };
            factors.build(Product::new(shape, Weights::Quantized))
        })
    }
}

fn integer_conv(product: IntegerProduct<'_>, geometry: Geometry) -> Option<Value<'_>> {
    let [_, channels, ref kernel @ ..] = product.weights.fact().known_dims()?[..] else {
        return None;
    };
    let parts = Parts {
        depth: channels,
        depth_of_part: IntegerProduct::exact_channels(kernel),
        axes: [1, 1],
    };
    parts.sum_by_kernel(product, ProductShape::Conv(geometry))
}

/// The factors of MatMulInteger, less their zero points and in this type.
fn centered_factors<'g>(product: IntegerProduct<'g>, dtype: Dtype) -> [Value<'g>; 2] {
    let factor = |data: Value<'g>, zero_point: Value<'g>, axis: i64| {
        if zero_point.rank() > Some(1) {
            return data.cast(dtype) - zero_point.cast(dtype);
        }
        centered(data, zero_point, Granularity::per_axis(axis), dtype)
    };
    [
        factor(product.x, product.x_zero_point, -2),
        factor(product.weights, product.weight_zero_point, -1),
    ]
}

/// MatMulInteger, in this type.
fn integer_matmul(product: IntegerProduct<'_>, dtype: Dtype) -> Value<'_> {
    let [a, b] = centered_factors(product, dtype);
    a.matmul(b)
}

/// MatMulInteger on the device, if its depth is known.
fn matmul_in_parts(product: IntegerProduct<'_>) -> Option<Value<'_>> {
    let weights = product.weights;
    weights.rank().filter(|&rank| rank >= 2)?;
    let parts = Parts {
        depth: weights.dim(-2).known()?.try_into().ok()?,
        depth_of_part: IntegerProduct::exact_channels(&[]),
        axes: [-1, -2],
    };
    if parts.depth > MOST_PARTS * parts.depth_of_part {
        return None;
    }
    let is_list = |zero_point: Value<'_>| zero_point.rank().is_some_and(|rank| rank <= 1);
    let suits_kernel = is_matrix(weights)
        && weights.is_constant()
        && product
            .x_zero_point
            .present()
            .is_none_or(|each| is_list(each) && each.len() == Some(1))
        && product
            .weight_zero_point
            .present()
            .is_none_or(|each| is_list(each) && each.is_constant());
    if suits_kernel {
        return parts.sum_by_kernel(product, ProductShape::Linear);
    }
    parts.sum(centered_factors(product, Dtype::F32), &|a, b| a.matmul(b))
}

/// Sums that become floats at once may as well be computed as floats, on the device.
pub fn multiply_as_floats(value: Value<'_>) -> Option<Value<'_>> {
    let product = value.as_cast_to_float()?.as_integer_product()?;
    product
        .geometry
        .is_none()
        .then(|| integer_matmul(product, Dtype::F32))
}

/// 16-bit integers live on the host, but floats hold them exactly. So those that are dequantised again stay floats.
pub fn skip_wide_integers(value: Value<'_>) -> Option<Value<'_>> {
    let inputs = value.as_dequantized()?;
    let dtype = inputs.data.dtype();
    let ahead = inputs
        .data
        .as_quantized()
        .filter(|_| !dtype.fits_device())?;
    let data = levels(ahead, dtype);
    Some(dequantize(Quantization { data, ..inputs }))
}

/// DynamicQuantizeLinear has three results, which a sweep cannot replace.
pub fn expand_dynamic<'g>(graph: &'g Graph<'g>) {
    for id in graph.order() {
        let node = graph.node(id);
        let Some((floats, results)) = node.outputs[0].as_dynamically_quantized() else {
            continue;
        };
        graph.cursor.set(node.cursor);
        let quantization = by_own_range(floats);
        graph.replace(results.data, quantize(quantization, Dtype::U8));
        graph.replace(results.scale, quantization.scale);
        graph.replace(results.zero_point, quantization.zero_point);
    }
}

pub fn expand(value: Value<'_>) -> Option<Value<'_>> {
    if let Some(inputs) = value.as_quantized() {
        return Some(quantize(inputs, value.dtype()));
    }
    if let Some(inputs) = value.as_dequantized() {
        return Some(dequantize(inputs));
    }
    let product = value.as_integer_product()?;
    match product.geometry {
        Some(geometry) => integer_conv(product, geometry),
        None => matmul_in_parts(product).or_else(|| Some(integer_matmul(product, Dtype::I32))),
    }
}
