//! From floats to quantised integers, and back.

use onnx_kiln_onnx::Dtype;

use crate::ir::{Granularity, Quantization, Value};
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

/// The node's tensors, once those that are known by now have been found to fit each other.
fn checked<'g>(
    site: &Site<'_, 'g>,
    data: Value<'g>,
    [scale, zero_point]: [&str; 2],
) -> Result<Quantization<'g>, String> {
    let granularity = Granularity {
        axis: site.int("axis").unwrap_or(1),
        block_size: site.int("block_size").unwrap_or(0),
    };
    require(granularity.block_size >= 0, "its block size is negative")?;
    let tensors = Quantization {
        data,
        scale: site.input(scale)?.cast(Dtype::F32),
        zero_point: site.input_or_absent(zero_point),
        granularity,
    };
    if granularity.block_size > 0 {
        tensors.check_blocks(data.dims())?;
    } else if let Some(size) = data.dim(granularity.axis).known() {
        for count in [tensors.scale, tensors.zero_point]
            .into_iter()
            .filter_map(Value::len)
        {
            if count != 1 && count as i64 != size {
                let axis = granularity.axis;
                return Err(format!(
                    "it has {count} scales or zero points for the {size} positions of axis {axis}"
                ));
            }
        }
    }
    Ok(tensors)
}

fn quantize<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    site.ignore(&["saturate", "precision"]);
    let y = checked(
        site,
        site.input("x")?.cast(Dtype::F32),
        ["y_scale", "y_zero_point"],
    )?;
    let stated = site
        .int("output_dtype")
        .filter(|&number| number != 0)
        .map(Dtype::from_number);
    let implied = y.zero_point.present().map(Value::onnx_dtype);
    let dtype = implied.or(stated).unwrap_or(Dtype::U8);
    if !dtype.is_narrow_integer()
        && !matches!(dtype, Dtype::U8 | Dtype::I8 | Dtype::U16 | Dtype::I16)
    {
        return Err(format!("it gives integers of 2 to 16 bits, not {dtype}"));
    }
    Ok(vec![y.quantize(dtype)])
}

fn dequantize<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    require(
        site.dtype("output_dtype")? != Some(Dtype::F64),
        "the type float64 is not supported",
    )?;
    let x = checked(site, site.input("x")?, ["x_scale", "x_zero_point"])?;
    Ok(vec![x.dequantize()])
}

fn dynamic_quantize<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let y = site.float_input("x")?.quantize_dynamically();
    Ok(vec![y.data, y.scale, y.zero_point])
}
