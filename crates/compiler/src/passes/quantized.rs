//! Products whose weights stay quantised.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::{Binary, Blocks, call, inputs};

use super::bias::is_per_channel;
use super::linear::{by_matrix, is_matrix};
use crate::ir::{
    BlockFormat, Factors, Product, ProductShape, Quantization, Quantizer, Value, Weights,
};

/// Where a column has one scale, repeating it this often costs a sixteenth more memory.
const BLOCK_OF_A_COLUMN: usize = 128;

fn is_byte(value: Value<'_>) -> bool {
    matches!(value.dtype(), Dtype::U8 | Dtype::I8)
}

/// The matrix, if this is its transposition.
fn before_transposing(value: Value<'_>) -> Option<Value<'_>> {
    let (call::Transpose { perm }, inputs::Transpose { data }) = value.as_call()?;
    let swaps = matches!(*perm, [] | [1 | -1, 0 | -2]);
    (swaps && data.rank() == Some(2)).then_some(data)
}

/// A DequantizeLinear of integers with 8 bits or fewer.
struct Dequantized<'g> {
    data: Value<'g>,
    quantizer: Quantizer<'g>,
    /// `None` when one scale serves the whole tensor.
    axis: Option<usize>,
    block_size: i64,
    bits: usize,
}

impl<'g> Dequantized<'g> {
    /// Also looks through transpositions of a matrix.
    fn of(mut value: Value<'g>) -> Option<Self> {
        let mut is_transposed = false;
        while let Some(matrix) = before_transposing(value) {
            value = matrix;
            is_transposed = !is_transposed;
        }
        let Quantization {
            data,
            scale,
            zero_point,
            granularity,
        } = value.as_dequantized()?;
        if !is_byte(data) {
            return None;
        }
        let is_per_tensor = scale.len() == Some(1) && granularity.block_size == 0;
        let found = Self {
            data,
            quantizer: Quantizer { scale, zero_point },
            axis: if is_per_tensor {
                None
            } else {
                Some(data.axis(granularity.axis)?)
            },
            block_size: granularity.block_size,
            bits: data.stored_narrow_dtype().map_or(8, Dtype::bits),
        };
        Some(if is_transposed {
            found.transposed()
        } else {
            found
        })
    }

    fn transposed(self) -> Self {
        let turned = |value: Value<'g>| {
            if value.rank() == Some(2) {
                value.transpose(&[1, 0])
            } else {
                value
            }
        };
        Self {
            data: turned(self.data),
            quantizer: Quantizer {
                scale: turned(self.quantizer.scale),
                zero_point: turned(self.quantizer.zero_point),
            },
            axis: self.axis.map(|axis| 1 - axis),
            ..self
        }
    }

    fn varies_only_along(&self, axis: usize) -> bool {
        self.block_size == 0 && self.axis.is_none_or(|own| own == axis)
    }
}

/// `Cast(IntegerProduct(q, w)) · (scale(q) · scale(w))`, where `q` comes from DynamicQuantizeLinear.
pub fn dynamic(value: Value<'_>) -> Option<Value<'_>> {
    value.either_way(Binary::Mul, |sums, scales| {
        let integer_sums = sums.as_cast_to_float()?;
        let product = integer_sums.as_integer_product()?;
        let (x, quantized) = product.x.as_dynamically_quantized()?;
        if product.x != quantized.data || product.x_zero_point != quantized.zero_point {
            return None;
        }
        let shape = match product.geometry {
            Some(geometry) => ProductShape::Conv(geometry),
            None if is_matrix(product.weights) => ProductShape::Linear,
            None => return None,
        };
        let scale = scales.either_way(Binary::Mul, |of_x, of_weights| {
            (of_x == quantized.scale).then_some(of_weights)
        })?;
        if !is_per_channel(scale, sums, shape) {
            return None;
        }

        let weight_quantizer = Quantizer {
            scale,
            zero_point: product.weight_zero_point,
        };
        let factors = Factors {
            weight_quantizer,
            ..Factors::new(x, product.weights)
        };
        integer_sums.lend_name();
        Some(factors.build(Product::new(shape, Weights::Quantized)))
    })
}

/// A MatMul by a matrix, or a convolution, of floats.
fn float_product(value: Value<'_>) -> Option<(ProductShape, Factors<'_>)> {
    if let Some([x, weights]) = by_matrix(value) {
        return Some((ProductShape::Linear, Factors::new(x, weights)));
    }
    let (Product { shape, weights, .. }, factors) = Factors::of(value)?;
    (matches!(shape, ProductShape::Conv(_)) && weights == Weights::Float)
        .then_some((shape, factors))
}

/// A product of two DequantizeLinear results.
pub fn fixed(value: Value<'_>) -> Option<Value<'_>> {
    let (shape, factors) = float_product(value)?;
    let channel_axis = if shape == ProductShape::Linear { 1 } else { 0 };
    let weights = Dequantized::of(factors.weights)?;
    let Quantization {
        data,
        scale,
        zero_point,
        granularity,
    } = factors.x.as_dequantized()?;
    let weights_suit = weights.varies_only_along(channel_axis);
    let input_suits = is_byte(data) && scale.len() == Some(1) && granularity.block_size == 0;
    if !weights_suit || !input_suits {
        return None;
    }

    // The kernel quantises its input, so it can take what the QuantizeLinear ahead of it took.
    let x = match data.as_quantized() {
        Some(ahead) if ahead.scale == scale && ahead.zero_point == zero_point => ahead.data,
        _ => factors.x,
    };
    let zero_point = zero_point
        .present()
        .unwrap_or(value.graph.scalar(data.dtype(), 0.0));
    let factors = Factors {
        x,
        weights: weights.data,
        weight_quantizer: weights.quantizer,
        input_quantizer: Quantizer { scale, zero_point },
        ..factors
    };
    Some(factors.build(Product::new(shape, Weights::Quantized)))
}

/// A MatMul of floats by a constant matrix from DequantizeLinear.
pub fn weights_only(value: Value<'_>) -> Option<Value<'_>> {
    let [x, matrix] = by_matrix(value).filter(|[_, matrix]| matrix.is_constant())?;
    let weights = Dequantized::of(matrix)?;
    let suits_integer_kernel = weights.bits == 8 && Dequantized::of(x).is_some();
    if suits_integer_kernel {
        return None;
    }
    let block = match weights.block_size {
        _ if weights.varies_only_along(1) => BLOCK_OF_A_COLUMN,
        size @ 16..=0x1_0000 if weights.axis == Some(0) && size.count_ones() == 1 => size as usize,
        _ => return None,
    };
    let [depth, columns] = matrix.fact().known_dims()?[..] else {
        return None;
    };

    let blocks = Blocks {
        depth,
        columns,
        bits: weights.bits,
        block,
        may_round_input: false,
    };
    let product = Product::new(
        ProductShape::Linear,
        Weights::Blocks(BlockFormat::DequantizeLinear, blocks),
    );
    let factors = Factors {
        weight_quantizer: weights.quantizer,
        ..Factors::new(x, weights.data)
    };
    Some(factors.build(product))
}

/// Looks rows up in a quantised table, and widens those alone.
pub fn gather_first(value: Value<'_>) -> Option<Value<'_>> {
    let (call::Gather { axis }, inputs::Gather { data, indices }) = value.as_call()?;
    let table = data.as_dequantized()?;
    let is_per_tensor = table.scale.len() == Some(1) && table.granularity.block_size == 0;
    let suits = is_per_tensor
        || table.data.axis(table.granularity.axis).is_some() && table.scale.len().is_some();
    let axis = table
        .data
        .axis(axis)
        .filter(|_| suits && is_byte(table.data))?;
    Some(table.dequantize_gathered(indices, axis))
}
