//! Resize, and Upsample before it.

use onnx_kiln_onnx::Dtype;

use super::shape::same_rank;
use super::site::require;
use super::{Outcome, Site, Table};
use crate::ir::{Fact, Source, float_code};

pub const TABLE: Table = &[("Resize Upsample", resize)];

/// Pairs each name in snake case with the runtime's variant for it, and gives the one that the attribute names.
fn variant(s: &Site<'_, '_>, attribute: &str, names: &str) -> Result<String, String> {
    let name = s.choice(
        attribute,
        &names
            .split(' ')
            .map(|name| (name, name))
            .collect::<Vec<_>>(),
    )?;
    Ok(name
        .split('_')
        .map(|word| word[..1].to_uppercase() + &word[1..])
        .collect())
}

fn resize<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    let (x, absent, is_old) = (
        s.input(0)?,
        s.graph.absent(),
        s.op() == "Upsample" || s.node.opset < 11,
    );
    let inputs = match s.float_list("scales") {
        Some(scales) => [absent, s.graph.floats(scales), absent],
        None if is_old => [absent, s.input(1)?, absent],
        None => [1, 2, 3].map(|at| s.optional(at)),
    };
    let modes = "half_pixel half_pixel_symmetric pytorch_half_pixel align_corners asymmetric tf_half_pixel_for_nn \
                 tf_crop_and_resize";
    let coordinates = variant(
        s,
        "coordinate_transformation_mode",
        if is_old { "asymmetric" } else { modes },
    )?;
    let roundings = "round_prefer_floor round_prefer_ceil floor ceil";
    let rounding = if is_old {
        "ByScale".into()
    } else {
        variant(s, "nearest_mode", roundings)?
    };
    // Where a scale gives a fractional size, ONNX's reference aligns to that size, but exporters and ONNX Runtime to
    // the whole one. A model's own scales come from an exporter. A caller's could mean either.
    let is_ambiguous = coordinates == "AlignCorners" && inputs[1].source() == Source::Input;
    require(
        !is_ambiguous,
        "align_corners with scales that are an input of the model is ambiguous; give it sizes",
    )?;
    let how = format!(
        "&ops::Resize {{ coordinates: ops::Coordinates::{coordinates}, aspect: ops::Aspect::{}, axes: &{:?}, extrapolation: {} }}",
        variant(
            s,
            "keep_aspect_ratio_policy",
            "stretch not_larger not_smaller"
        )?,
        s.ints("axes").unwrap_or_default(),
        float_code(s.float("extrapolation_value", 0.0) as f32),
    );
    let (cubic, antialias) = (
        float_code(s.float("cubic_coeff_a", -0.75) as f32),
        s.flag("antialias", false),
    );
    let exclude_outside = s.flag("exclude_outside", false);
    let cubic = match s.choice(
        "mode",
        &[("nearest", 0), ("linear", 1), ("bilinear", 1), ("cubic", 3)],
    )? {
        0 => {
            return Ok(vec![x.apply(
                "resize_nearest",
                &inputs,
                &format!("{how}, ops::Rounding::{rounding}"),
                same_rank(x),
            )]);
        }
        1 => "None".into(),
        _ => format!("Some({cubic})"),
    };
    let [x] = s.floats()?;
    let filter = format!(
        "&ops::Filter {{ cubic: {cubic}, antialias: {antialias}, exclude_outside: {exclude_outside} }}"
    );
    Ok(vec![x.apply(
        "resize_smooth",
        &inputs,
        &format!("{how}, {filter}"),
        Fact::of_rank(Dtype::F32, x.rank()),
    )])
}
