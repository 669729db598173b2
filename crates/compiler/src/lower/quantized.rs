//! Quantised operators. They become quantisation around float products, which a pass turns into integer kernels.

use onnx_kiln_onnx::Dtype;

use super::convolution::{geometry, spatial_rank};
use super::products::arranged;
use super::reduction::axes_from;
use super::site::require;
use super::{Outcome, Site, Table};
use crate::ir::{Dim, EXACT_DEPTH, Fact, Factors, Op, Product, ProductShape, Value, Weights};

pub const TABLE: Table = &[
    (
        "QuantizeLinear com.microsoft.QuantizeLinear",
        quantize_linear,
    ),
    (
        "DequantizeLinear com.microsoft.DequantizeLinear",
        dequantize_linear,
    ),
    ("DynamicQuantizeLinear", dynamic_quantize),
    ("MatMulInteger ConvInteger", integer_product),
    ("QLinearMatMul QLinearConv", linear_product),
    (
        "com.microsoft.DynamicQuantizeMatMul com.microsoft.MatMulIntegerToFloat",
        scaled_product,
    ),
    ("com.microsoft.QGemm", gemm),
    ("com.microsoft.QLinearGlobalAveragePool", average_pool),
    ("com.microsoft.MatMulNBits", n_bits),
    (
        "com.microsoft.QLinearAdd com.microsoft.QLinearMul",
        linear_pair,
    ),
];

fn quantize<'g>(inputs: [Value<'g>; 3], dtype: Dtype, axis: i64, block: i64) -> Value<'g> {
    inputs[0].graph.add_node(
        Op::Quantize { axis, block },
        &inputs,
        Fact::new(dtype, inputs[0].dims()),
    )
}

fn dequantize<'g>(inputs: [Value<'g>; 3], axis: i64, block: i64) -> Value<'g> {
    inputs[0].graph.add_node(
        Op::Dequantize { axis, block },
        &inputs,
        Fact::new(Dtype::F32, inputs[0].dims()),
    )
}

fn quantize_linear<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    s.ignore(&["saturate", "precision"]);
    let (zero_point, stated) = (s.optional(2), s.dtype("output_dtype")?);
    let dtype = zero_point
        .present()
        .map(Value::dtype)
        .or(stated)
        .unwrap_or(Dtype::U8);
    let is_narrow = zero_point
        .stored_dtype()
        .is_some_and(|stored| stored.bits() < 8);
    require(
        !is_narrow && !dtype.is_float() && dtype.bits() <= 16,
        "it gives 8- and 16-bit integers alone",
    )?;
    let inputs = [
        s.input(0)?.cast(Dtype::F32),
        s.input(1)?.cast(Dtype::F32),
        zero_point,
    ];
    Ok(vec![quantize(
        inputs,
        dtype,
        s.int("axis").unwrap_or(1),
        s.int("block_size").unwrap_or(0),
    )])
}

fn dequantize_linear<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    require(
        s.dtype("output_dtype")? != Some(Dtype::F64),
        "the type float64 is not supported",
    )?;
    let inputs = [s.input(0)?, s.input(1)?.cast(Dtype::F32), s.optional(2)];
    Ok(vec![dequantize(
        inputs,
        s.int("axis").unwrap_or(1),
        s.int("block_size").unwrap_or(0),
    )])
}

fn dynamic_quantize<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    let [x] = s.floats()?;
    let facts = vec![
        Fact::new(Dtype::U8, x.dims()),
        Fact::fixed(Dtype::F32, &[]),
        Fact::fixed(Dtype::U8, &[]),
    ];
    Ok(s.graph.add_nodes(Op::DynamicQuantize, &[x], facts))
}

fn integer_product<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    let [x, weights] = s.inputs()?;
    require(
        [x, weights]
            .iter()
            .all(|it| matches!(it.dtype(), Dtype::U8 | Dtype::I8)),
        "it takes 8-bit integers",
    )?;
    let geometry = (s.op() == "ConvInteger")
        .then(|| geometry(s, spatial_rank(s, &[weights, x])?))
        .transpose()?;
    let dims = match &geometry {
        Some(geometry) => {
            let dims = weights
                .fact()
                .known_dims()
                .filter(|dims| dims.len() > 2)
                .ok_or("its filter's shape is not known")?;
            let depth: usize = dims[if geometry.groups == 1 { 2 } else { 1 }..]
                .iter()
                .product();
            require(
                depth <= EXACT_DEPTH,
                "its filter is too large for exact sums",
            )?;
            Factors::new(x, weights).dims(&ProductShape::Conv(geometry.clone()))
        }
        None => x.matmul_dims(weights),
    };
    let inputs = [x, weights, s.optional(2), s.optional(3)];
    Ok(vec![s.graph.add_node(
        Op::IntegerProduct(geometry),
        &inputs,
        Fact::new(Dtype::I32, dims),
    )])
}

fn linear_product<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    let [x, x_scale, x_zero, w, w_scale, w_zero, scale, zero] = s.inputs()?;
    let sums = if s.op() == "QLinearMatMul" {
        dequantize([x, x_scale, x_zero], -2, 0).matmul(dequantize([w, w_scale, w_zero], -1, 0))
    } else {
        let shape = ProductShape::Conv(geometry(s, spatial_rank(s, &[w, x])?)?);
        let mut factors = Factors::new(
            dequantize([x, x_scale, x_zero], 1, 0),
            dequantize([w, w_scale, w_zero], 0, 0),
        );
        factors.bias = s.optional(8).present().map_or(factors.bias, |bias| {
            bias.cast(Dtype::F32) * (x_scale * w_scale)
        });
        factors.build(Product::new(shape, Weights::Float))
    };
    Ok(vec![quantize([sums, scale, zero], zero.dtype(), -2, 0)])
}

/// Written as the separate nodes that it stands for, which a pass then fuses.
fn scaled_product<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    let (quantized, rest) = match s.op() {
        "DynamicQuantizeMatMul" => (dynamic_quantize(s)?, [2, 3, 4]),
        _ => (vec![s.input(0)?, s.input(2)?, s.optional(4)], [3, 5, 6]),
    };
    let (x, weights, scale) = (quantized[0], s.input(1)?, quantized[1] * s.input(rest[0])?);
    let inputs = [x, weights, quantized[2], s.optional(rest[1])];
    let sums = s.graph.add_node(
        Op::IntegerProduct(None),
        &inputs,
        Fact::new(Dtype::I32, x.matmul_dims(weights)),
    );
    let y = sums.cast(Dtype::F32) * scale;
    Ok(vec![
        s.optional(rest[2]).present().map_or(y, |bias| y + bias),
    ])
}

fn gemm<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    let [x, x_scale, x_zero, w, w_scale, w_zero] = s.inputs()?;
    let (x, w) = (
        dequantize([arranged(s, x, "A")?, x_scale, x_zero], 0, 0),
        dequantize([arranged(s, w, "B")?, w_scale, w_zero], 1, 0),
    );
    let sums = s.optional(6).present().map_or(x.matmul(w), |bias| {
        x.matmul(w) + bias.cast(Dtype::F32) * (x_scale * w_scale)
    });
    let (y, zero) = (sums * s.float("alpha", 1.0), s.optional(8));
    let dtype = zero.present().map_or(Dtype::U8, Value::dtype);
    Ok(vec![s.optional(7).present().map_or(y, |scale| {
        quantize([y, scale, zero], dtype, 0, 0)
    })])
}

fn average_pool<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    require(
        !s.flag("channels_last", false),
        "channels_last is not supported",
    )?;
    let [x, x_scale, x_zero, scale, zero] = s.inputs()?;
    let mean =
        dequantize([x, x_scale, x_zero], 1, 0).reduce_over("Mean", axes_from(x, 2), true, true);
    Ok(vec![quantize([mean, scale, zero], x.dtype(), 1, 0)])
}

fn linear_pair<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    let widened = |at: usize| {
        Ok::<_, String>(dequantize(
            [s.input(at)?, s.input(at + 1)?, s.optional(at + 2)],
            1,
            0,
        ))
    };
    let result = widened(0)?.binary(
        if s.op() == "QLinearAdd" { "Add" } else { "Mul" },
        widened(3)?,
    );
    Ok(vec![quantize(
        [result, s.input(6)?, s.optional(7)],
        s.input(0)?.dtype(),
        1,
        0,
    )])
}

fn n_bits<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    // It only allows less precision than float32.
    s.ignore(&["accuracy_level"]);
    let ([x], [_, weights, scales]) = (s.floats()?, s.inputs()?);
    let (depth, columns, bits, block) = (
        s.count("K")?,
        s.count("N")?,
        s.int("bits").unwrap_or(4),
        s.count("block_size")?,
    );
    require(
        matches!(bits, 4 | 8) && weights.dtype() == Dtype::U8,
        "its weights must have 4 or 8 bits",
    )?;
    require(
        (16..=1 << 16).contains(&block) && block.count_ones() == 1,
        "its block size must be a power of two, from 16",
    )?;
    let factors = Factors {
        bias: s.optional_float(5),
        weight_quantization: [scales, s.optional(3)],
        ..Factors::new(x, weights)
    };
    let product = Product::new(
        ProductShape::Linear,
        Weights::blocks("pack_n_bits", [depth, columns, bits, block]),
    );
    Ok(vec![
        factors.build_as(product, x.with_dim(-1, Dim::Known(columns))),
    ])
}
