//! Products that take and give quantised tensors. Each is its float form, between conversions.

use onnx_kiln_onnx::Dtype;

use super::operands::{Channels, OUTPUT_QUANTIZER, quantized_input, with_quantizer};
use crate::ir::{Factors, Quantization, Value};
use crate::lower::operators::convolution::convolve;
use crate::lower::operators::products::Arrangement;
use crate::lower::{Outcome, Site, Table, operator};

const CONV_INPUTS: &[&str] = &[
    "x",
    "x_scale",
    "x_zero_point",
    "w",
    "w_scale",
    "w_zero_point",
    "y_scale",
    "y_zero_point",
    "B",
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
    operator("QLinearConv", CONV_INPUTS, conv).with_integer_weights(),
    operator("com.microsoft.QLinearConv", CONV_INPUTS, conv).with_integer_weights(),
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
];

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
    let y = with_quantizer(site, product, OUTPUT_QUANTIZER, -2)?;
    Ok(vec![y.quantize(site.input("y_zero_point")?.dtype())])
}

fn conv<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let mut x = quantized_input(site, ["x", "x_scale", "x_zero_point"], 1)?;
    let w = quantized_input(site, ["w", "w_scale", "w_zero_point"], 0)?;
    let channels = Channels::of(site, x.data.rank().or(w.data.rank()))?;
    x.data = channels.to_front(x.data);
    let mut factors = Factors::new(x.dequantize(), w.dequantize());
    if let Some(bias) = site.optional_input("B") {
        factors.bias = dequantize_bias(bias, x, w);
    }
    let y = with_quantizer(site, convolve(site, factors)?, OUTPUT_QUANTIZER, 1)?;
    Ok(vec![
        channels.back(y.quantize(site.input("y_zero_point")?.dtype())),
    ])
}

fn gemm<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let mut a = quantized_input(site, ["A", "a_scale", "a_zero_point"], 0)?;
    let mut b = quantized_input(site, ["B", "b_scale", "b_zero_point"], 1)?;
    a.data = Arrangement::of_a(site).apply(a.data, Some(2))?;
    b.data = Arrangement::of_b(site).apply(b.data, Some(2))?;
    let mut sums = a.dequantize().matmul(b.dequantize());
    if let Some(bias) = site.optional_input("C") {
        sums = sums + dequantize_bias(bias, a, b);
    }
    let data = sums * site.number("alpha", 1.0);

    if site.optional_input("y_scale").is_none() {
        site.ignore_input("y_zero_point");
        return Ok(vec![data]);
    }
    let y = with_quantizer(site, data, OUTPUT_QUANTIZER, 1)?;
    Ok(vec![y.quantize(
        y.zero_point.present().map_or(Dtype::U8, Value::dtype),
    )])
}
