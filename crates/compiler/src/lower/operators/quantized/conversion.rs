//! From floats to quantised integers, and back.

use onnx_kiln_onnx::Dtype;

use crate::ir::{Granularity, Quantization};
use crate::lower::{Outcome, Site, Table, operator, require};

const QUANTIZE_INPUTS: &[&str] = &["x", "y_scale", "y_zero_point"];
const DEQUANTIZE_INPUTS: &[&str] = &["x", "x_scale", "x_zero_point"];

pub const TABLE: Table = &[
    operator("QuantizeLinear", QUANTIZE_INPUTS, quantize).with_integer_weights(),
    operator("com.microsoft.QuantizeLinear", QUANTIZE_INPUTS, quantize).with_integer_weights(),
    operator("DequantizeLinear", DEQUANTIZE_INPUTS, dequantize).with_integer_weights(),
    operator(
        "com.microsoft.DequantizeLinear",
        DEQUANTIZE_INPUTS,
        dequantize,
    )
    .with_integer_weights(),
    operator("DynamicQuantizeLinear", &["x"], dynamic_quantize),
];

fn granularity(site: &Site<'_, '_>) -> Granularity {
    Granularity {
        axis: site.int("axis").unwrap_or(1),
        block_size: site.int("block_size").unwrap_or(0),
    }
}

fn quantize<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    site.ignore(&["saturate", "precision"]);
    let zero_point = site.input_or_absent("y_zero_point");
    let output_dtype = site.dtype("output_dtype")?.unwrap_or(Dtype::U8);
    let dtype = if zero_point.is_absent() {
        output_dtype
    } else {
        zero_point.dtype()
    };
    // Four-bit tensors are computed with as eight-bit ones, so only the file tells them apart.
    let is_narrow = zero_point
        .stored_dtype()
        .is_some_and(|stored| stored.bits() < 8);
    let is_supported = !is_narrow && !dtype.is_float() && dtype.bits() <= 16;
    require(is_supported, "it gives 8- and 16-bit integers alone")?;

    let y = Quantization {
        data: site.input("x")?.cast(Dtype::F32),
        scale: site.input("y_scale")?.cast(Dtype::F32),
        zero_point,
        granularity: granularity(site),
    };
    Ok(vec![y.quantize(dtype)])
}

fn dequantize<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    require(
        site.dtype("output_dtype")? != Some(Dtype::F64),
        "the type float64 is not supported",
    )?;
    let x = Quantization {
        data: site.input("x")?,
        scale: site.input("x_scale")?.cast(Dtype::F32),
        zero_point: site.input_or_absent("x_zero_point"),
        granularity: granularity(site),
    };
    Ok(vec![x.dequantize()])
}

fn dynamic_quantize<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let y = site.float_input("x")?.quantize_dynamically();
    Ok(vec![y.data, y.scale, y.zero_point])
}
