//! Operators that take and give quantised tensors. Each is its float form, between conversions.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::Binary;

use crate::ir::{Factors, Granularity, Product, ProductShape, Quantization, Value, Weights};
use crate::lower::operators::products::Arrangement;
use crate::lower::operators::reduction::Axes;
use crate::lower::operators::window::conv_geometry;
use crate::lower::{Outcome, Site, Table, operator, require};

const PAIR_INPUTS: &[&str] = &[
    "A",
    "A_scale",
    "A_zero_point",
    "B",
    "B_scale",
    "B_zero_point",
    "C_scale",
    "C_zero_point",
];

pub const TABLE: Table = &[
    operator(
        "QLinearMatMul",
        &[
            "a",
            "a_scale",
            "a_zero_point",
            "b",
            "b_scale",
            "b_zero_point",
            "y_scale",
            "y_zero_point",
        ],
        matmul,
    )
    .with_integer_weights(),
    operator(
        "QLinearConv",
        &[
            "x",
            "x_scale",
            "x_zero_point",
            "w",
            "w_scale",
            "w_zero_point",
            "y_scale",
            "y_zero_point",
            "B",
        ],
        conv,
    )
    .with_integer_weights(),
    operator(
        "com.microsoft.QGemm",
        &[
            "A",
            "a_scale",
            "a_zero_point",
            "B",
            "b_scale",
            "b_zero_point",
            "C",
            "y_scale",
            "y_zero_point",
        ],
        gemm,
    )
    .with_integer_weights(),
    operator(
        "com.microsoft.QLinearGlobalAveragePool",
        &["X", "x_scale", "x_zero_point", "y_scale", "y_zero_point"],
        global_average_pool,
    )
    .with_integer_weights(),
    operator("com.microsoft.QLinearAdd", PAIR_INPUTS, |site| {
        pair(site, Binary::Add)
    })
    .with_integer_weights(),
    operator("com.microsoft.QLinearMul", PAIR_INPUTS, |site| {
        pair(site, Binary::Mul)
    })
    .with_integer_weights(),
];

/// The inputs that hold a tensor, its scales and its zero points. Where those are several, they go along `axis`.
fn quantized_input<'g>(
    site: &Site<'_, 'g>,
    [data, scale, zero_point]: [&str; 3],
    axis: i64,
) -> Result<Quantization<'g>, String> {
    Ok(Quantization {
        data: site.input(data)?,
        scale: site.input(scale)?,
        zero_point: site.input(zero_point)?,
        granularity: Granularity::per_axis(axis),
    })
}

/// The float result, with the scales and zero points that it is to have.
fn quantized_output<'g>(
    site: &Site<'_, 'g>,
    data: Value<'g>,
    axis: i64,
) -> Result<Quantization<'g>, String> {
    Ok(Quantization {
        data,
        scale: site.input("y_scale")?,
        zero_point: site.input("y_zero_point")?,
        granularity: Granularity::per_axis(axis),
    })
}

/// An integer bias has the scale of the products that it is added to.
fn dequantize_bias<'g>(
    bias: Value<'g>,
    x: Quantization<'g>,
    weights: Quantization<'g>,
) -> Value<'g> {
    bias.cast(Dtype::F32) * (x.scale * weights.scale)
}

fn matmul<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let a = quantized_input(site, ["a", "a_scale", "a_zero_point"], -2)?;
    let b = quantized_input(site, ["b", "b_scale", "b_zero_point"], -1)?;
    let product = a.dequantize().matmul(b.dequantize());
    let y = quantized_output(site, product, -2)?;
    Ok(vec![y.quantize(y.zero_point.dtype())])
}

fn conv<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let x = quantized_input(site, ["x", "x_scale", "x_zero_point"], 1)?;
    let w = quantized_input(site, ["w", "w_scale", "w_zero_point"], 0)?;
    let shape = ProductShape::Conv(conv_geometry(site, x.data, w.data)?);
    let mut factors = Factors::new(x.dequantize(), w.dequantize());
    if let Some(bias) = site.optional_input("B") {
        factors.bias = dequantize_bias(bias, x, w);
    }
    let sums = factors.build(Product::new(shape, Weights::Float));
    let y = quantized_output(site, sums, -2)?;
    Ok(vec![y.quantize(y.zero_point.dtype())])
}

fn gemm<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let mut a = quantized_input(site, ["A", "a_scale", "a_zero_point"], 0)?;
    let mut b = quantized_input(site, ["B", "b_scale", "b_zero_point"], 1)?;
    a.data = Arrangement::of_a(site).apply(a.data, None)?;
    b.data = Arrangement::of_b(site).apply(b.data, None)?;
    let mut sums = a.dequantize().matmul(b.dequantize());
    if let Some(bias) = site.optional_input("C") {
        sums = sums + dequantize_bias(bias, a, b);
    }
    let data = sums * site.number("alpha", 1.0);

    let zero_point = site.input_or_absent("y_zero_point");
    let Some(scale) = site.optional_input("y_scale") else {
        return Ok(vec![data]);
    };
    let dtype = zero_point.present().map_or(Dtype::U8, Value::dtype);
    let y = Quantization {
        data,
        scale,
        zero_point,
        granularity: Granularity::PER_TENSOR,
    };
    Ok(vec![y.quantize(dtype)])
}

fn global_average_pool<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    require(
        !site.flag("channels_last", false),
        "channels_last is not supported",
    )?;
    let x = quantized_input(site, ["X", "x_scale", "x_zero_point"], 1)?;
    let mean = Axes::spatial(x.data).mean(x.dequantize());
    let y = quantized_output(site, mean, 1)?;
    Ok(vec![y.quantize(x.data.dtype())])
}

fn pair<'g>(site: &Site<'_, 'g>, op: Binary) -> Outcome<'g> {
    let granularity = Granularity::per_axis(1);
    let a = Quantization {
        data: site.input("A")?,
        scale: site.input("A_scale")?,
        zero_point: site.input_or_absent("A_zero_point"),
        granularity,
    };
    let b = Quantization {
        data: site.input("B")?,
        scale: site.input("B_scale")?,
        zero_point: site.input_or_absent("B_zero_point"),
        granularity,
    };
    let c = Quantization {
        data: a.dequantize().binary(op, b.dequantize()),
        scale: site.input("C_scale")?,
        zero_point: site.input_or_absent("C_zero_point"),
        granularity,
    };
    Ok(vec![c.quantize(a.data.dtype())])
}
