//! Experimental operators that ONNX dropped with opset 10. Older files have them, and ONNX Runtime still runs them.

use onnx_kiln_plan::Unary;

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

/// The end of a slice that leaves out this many at the end of its axis.
fn end_before(border: i64) -> i64 {
    if border == 0 { i64::MAX } else { -border }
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
    let ends = match *scale {
        [] => [end_before(bottom), end_before(right)],
        [height, width] => [top.saturating_add(height), left.saturating_add(width)],
        _ => return Err("its 'scale' is not a height and a width".into()),
    };
    let [starts, ends, axes] = [[top, left], ends, [2, 3]].map(|list| site.graph.ints(&list));
    Ok(vec![images.slice_by(
        starts,
        ends,
        axes,
        site.graph.absent(),
    )])
}

fn dynamic_slice<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let data = site.input("data")?;
    let starts = site.input("starts")?;
    let ends = site.input("ends")?;
    let axes = site.input_or_absent("axes");
    Ok(vec![data.slice_by(starts, ends, axes, site.graph.absent())])
}
