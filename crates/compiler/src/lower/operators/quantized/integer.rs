//! Products of integers that give their exact sums.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::Geometry;

use super::operands::byte_input;
use crate::ir::{EXACT_DEPTH, Factors, IntegerProduct, Value};
use crate::lower::operators::convolution::convolve_volume_with;
use crate::lower::operators::window::{conv_geometry, spatial_rank};
use crate::lower::{Outcome, Site, Table, operator, require};

/// A convolution takes several calls for each run of channels that is summed at once. This allows a 3×3 filter 28,672
/// channels, and a 16×16 one 1,024.
const MAX_PARTS: usize = 1 << 10;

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
    operator("com.microsoft.MatMulInteger16", &["A", "B"], matmul_16),
];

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

fn matmul_16<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let [a, b] = site.operands()?;
    let sum_dtype = match (a.dtype(), b.dtype()) {
        (Dtype::U16, Dtype::U16) => Dtype::U32,
        (Dtype::I16 | Dtype::U16, Dtype::I16 | Dtype::U16) => Dtype::I32,
        _ => return Err("it takes 16-bit integers".into()),
    };
    Ok(vec![a.cast(sum_dtype).matmul(b.cast(sum_dtype))])
}

fn conv<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let x = byte_input(site, "x")?;
    let weights = byte_input(site, "w")?;
    let x_zero_point = site.input_or_absent("x_zero_point");
    let weight_zero_point = site.input_or_absent("w_zero_point");
    let convolve = |x: Value<'g>, weights: Value<'g>, geometry: Geometry| {
        check_filter(weights, geometry)?;
        let geometry = Some(geometry);
        Ok(IntegerProduct {
            x,
            weights,
            x_zero_point,
            weight_zero_point,
            geometry,
        }
        .build())
    };
    if spatial_rank(site, x, weights)? != 3 {
        return Ok(vec![convolve(
            x,
            weights,
            conv_geometry(site, x, weights)?,
        )?]);
    }

    // A volume's depth is padded with zeros, so its zero point is taken off for that long.
    let zero_point = match x_zero_point.present() {
        Some(zero_point) => zero_point.reshape(&[]).cast(Dtype::F32),
        None => site.graph.scalar(Dtype::F32, 0.0),
    };
    let volume = Factors::new(x.cast(Dtype::F32) - zero_point, weights);
    let sums = convolve_volume_with(site, volume, &|flat, geometry| {
        convolve(
            (flat.x + zero_point).retype(x.dtype()),
            flat.weights,
            geometry,
        )
    })?;
    Ok(vec![sums])
}

fn check_filter(weights: Value<'_>, geometry: Geometry) -> Result<(), String> {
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
    let parts = filter_dims[1].div_ceil(IntegerProduct::exact_channels(&filter_dims[2..]));
    if parts > MAX_PARTS {
        return Err(format!(
            "its filter of shape {filter_dims:?} has too many channels for exact sums"
        ));
    }

    Ok(())
}
