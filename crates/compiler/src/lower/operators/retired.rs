//! Experimental operators that ONNX dropped with opset 10. Older files have them, and ONNX Runtime still runs them.

use onnx_kiln_plan::Unary;

use super::shape::split_part;
use crate::ir::Value;
use crate::lower::{Outcome, Site, Table, operator, require};

pub const TABLE: Table = &[
    operator("Affine", &["X"], affine),
    operator("Scale", &["input"], scale),
    operator("ImageScaler", &["input"], image_scaler),
    operator("ParametricSoftplus", &["X"], parametric_softplus),
    operator("ScaledTanh", &["input"], scaled_tanh),
    operator("Crop", &["input"], crop),
    operator(
        "DynamicSlice",
        &["data", "starts", "ends", "axes"],
        dynamic_slice,
    ),
];

fn affine<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let x = site.float_input("X")?;
    Ok(vec![
        x * site.number("alpha", 1.0) + site.number("beta", 0.0),
    ])
}

fn scale<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    Ok(vec![site.float_input("input")? * site.number("scale", 1.0)])
}

fn image_scaler<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let images = site.float_input("input")?;
    let bias = site.floats("bias").ok_or("it has no 'bias'")?;
    let channel_bias = site.graph.floats(bias).along(images, 1);
    Ok(vec![images * site.number("scale", 1.0) + channel_bias])
}

fn alpha_and_beta(site: &Site<'_, '_>) -> Result<(f64, f64), String> {
    let both = site.float("alpha").zip(site.float("beta"));
    let (alpha, beta) = both.ok_or("it needs 'alpha' and 'beta'")?;
    Ok((alpha.into(), beta.into()))
}

fn parametric_softplus<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let (alpha, beta) = alpha_and_beta(site)?;
    Ok(vec![
        (site.float_input("X")? * beta).unary(Unary::Softplus) * alpha,
    ])
}

fn scaled_tanh<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let (alpha, beta) = alpha_and_beta(site)?;
    Ok(vec![(site.float_input("input")? * beta).tanh() * alpha])
}

/// Leaves out the borders of an axis, or keeps `size` elements behind the first border. As the middle part of a split,
/// it fails if the axis is too short.
fn crop_axis(images: Value<'_>, axis: i64, borders: [i64; 2], size: Option<i64>) -> Value<'_> {
    let [before, after] = borders.map(|border| images.graph.ints(&[border]));
    let rest = images.size_of(axis) - before;
    let kept = size.map_or_else(|| rest - after, |size| images.graph.ints(&[size]));
    let sizes = Value::concat(&[before, kept, rest - kept], 0);
    split_part(images, sizes, axis, 1, 3)
}

fn crop<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let images = site.input("input")?;
    let border = site.ints("border").unwrap_or_default();
    let scale = site.ints("scale").unwrap_or_default();
    require(
        border.iter().chain(scale).all(|&size| size >= 0),
        "its 'border' or 'scale' is negative",
    )?;
    let &[left, top, right, bottom] = border else {
        return Err("it needs a 'border' of four sizes".into());
    };
    let (height, width) = match *scale {
        [] => (None, None),
        [height, width] => (Some(height), Some(width)),
        _ => return Err("its 'scale' is not a height and a width".into()),
    };
    let rows = crop_axis(images, 2, [top, bottom], height);
    Ok(vec![crop_axis(rows, 3, [left, right], width)])
}

fn dynamic_slice<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let data = site.input("data")?;
    let starts = site.input("starts")?;
    let ends = site.input("ends")?;
    let axes = site.input_or_absent("axes");
    Ok(vec![data.slice_by(starts, ends, axes, site.graph.absent())])
}
