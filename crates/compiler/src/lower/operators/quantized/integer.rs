//! Products of 8-bit integers that give their exact sums.

use onnx_kiln_onnx::Dtype;

use crate::ir::{EXACT_DEPTH, IntegerProduct, Value};
use crate::lower::operators::window::conv_geometry;
use crate::lower::{Outcome, Site, Table, operator, require};

pub const TABLE: Table = &[
    operator(
        "MatMulInteger",
        &["A", "B", "a_zero_point", "b_zero_point"],
        matmul,
    ),
    operator(
        "ConvInteger",
        &["x", "w", "x_zero_point", "w_zero_point"],
        conv,
    ),
];

fn byte_input<'g>(site: &Site<'_, 'g>, name: &str) -> Result<Value<'g>, String> {
    let input = site.input(name)?;
    require(
        matches!(input.dtype(), Dtype::U8 | Dtype::I8),
        "it takes 8-bit integers",
    )?;
    Ok(input)
}

fn matmul<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let product = IntegerProduct {
        x: byte_input(site, "A")?,
        weights: byte_input(site, "B")?,
        x_zero_point: site.input_or_absent("a_zero_point"),
        weight_zero_point: site.input_or_absent("b_zero_point"),
        geometry: None,
    };
    Ok(vec![product.build()])
}

fn conv<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let x = byte_input(site, "x")?;
    let weights = byte_input(site, "w")?;
    let geometry = conv_geometry(site, x, weights)?;

    let filter_dims = weights.fact().known_dims().filter(|dims| dims.len() > 2);
    let filter_dims = filter_dims.ok_or("its filter's shape is not known")?;
    // Without groups, the channels can be summed a few at a time.
    let summed_at_once = if geometry.groups == 1 {
        &filter_dims[2..]
    } else {
        &filter_dims[1..]
    };
    let depth = summed_at_once
        .iter()
        .copied()
        .fold(1, usize::saturating_mul);
    require(
        depth <= EXACT_DEPTH,
        "its filter is too large for exact sums",
    )?;

    let product = IntegerProduct {
        x,
        weights,
        x_zero_point: site.input_or_absent("x_zero_point"),
        weight_zero_point: site.input_or_absent("w_zero_point"),
        geometry: Some(geometry),
    };
    Ok(vec![product.build()])
}
