//! Resize, and Upsample before it.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::{Aspect, Coordinates, Filter, Resizing, Rounding, call, inputs};

use super::shape::same_rank;
use crate::ir::{Fact, Source, Value};
use crate::lower::{Outcome, Site, Table, operator, require};

pub const TABLE: Table = &[
    operator("Upsample", &["X", "scales"], upsample),
    operator("Resize", &["X", "scales"], upsample),
    operator("Resize", &["X", "roi", "scales", "sizes"], resize).since(11),
];

const COORDINATES: &[(&str, Coordinates)] = &[
    ("half_pixel", Coordinates::HalfPixel),
    ("half_pixel_symmetric", Coordinates::HalfPixelSymmetric),
    ("pytorch_half_pixel", Coordinates::PytorchHalfPixel),
    ("align_corners", Coordinates::AlignCorners),
    ("asymmetric", Coordinates::Asymmetric),
    ("tf_half_pixel_for_nn", Coordinates::TfHalfPixelForNn),
    ("tf_crop_and_resize", Coordinates::TfCropAndResize),
];

const ROUNDINGS: &[(&str, Rounding)] = &[
    ("round_prefer_floor", Rounding::RoundPreferFloor),
    ("round_prefer_ceil", Rounding::RoundPreferCeil),
    ("floor", Rounding::Floor),
    ("ceil", Rounding::Ceil),
];

const ASPECTS: &[(&str, Aspect)] = &[
    ("stretch", Aspect::Stretch),
    ("not_larger", Aspect::NotLarger),
    ("not_smaller", Aspect::NotSmaller),
];

#[derive(Clone, Copy)]
enum Mode {
    Nearest,
    Linear,
    Cubic,
}

const MODES: &[(&str, Mode)] = &[
    ("nearest", Mode::Nearest),
    ("linear", Mode::Linear),
    ("bilinear", Mode::Linear),
    ("cubic", Mode::Cubic),
];

/// What the result's size follows from. Each may be absent.
struct Target<'g> {
    roi: Value<'g>,
    scales: Value<'g>,
    sizes: Value<'g>,
}

impl<'g> Target<'g> {
    fn scaled_by(scales: Value<'g>) -> Self {
        let absent = scales.graph.absent();
        Self {
            roi: absent,
            scales,
            sizes: absent,
        }
    }

    fn from_attribute(site: &Site<'_, 'g>) -> Option<Self> {
        Some(Self::scaled_by(site.graph.floats(site.floats("scales")?)))
    }
}

fn upsample<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let x = site.input("X")?;
    let target = match Target::from_attribute(site) {
        Some(target) => target,
        None => Target::scaled_by(site.input("scales")?),
    };
    let coordinates = site.choice(
        "coordinate_transformation_mode",
        &[("asymmetric", Coordinates::Asymmetric)],
    )?;
    interpolate(site, x, target, coordinates, Rounding::ByScale)
}

fn resize<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let x = site.input("X")?;
    let target = Target::from_attribute(site).unwrap_or_else(|| Target {
        roi: site.input_or_absent("roi"),
        scales: site.input_or_absent("scales"),
        sizes: site.input_or_absent("sizes"),
    });
    let coordinates = site.choice("coordinate_transformation_mode", COORDINATES)?;
    let rounding = site.choice("nearest_mode", ROUNDINGS)?;
    // Where a scale gives a fractional size, ONNX's reference aligns to that size, but exporters and ONNX Runtime to
    // the whole one. A model's own scales come from an exporter. A caller's could mean either.
    let is_ambiguous =
        coordinates == Coordinates::AlignCorners && target.scales.source() == Source::Input;
    require(
        !is_ambiguous,
        "align_corners with scales that are an input of the model is ambiguous; give it sizes",
    )?;
    interpolate(site, x, target, coordinates, rounding)
}

fn interpolate<'g>(
    site: &Site<'_, 'g>,
    x: Value<'g>,
    Target { roi, scales, sizes }: Target<'g>,
    coordinates: Coordinates,
    rounding: Rounding,
) -> Outcome<'g> {
    let how = Resizing {
        coordinates,
        aspect: site.choice("keep_aspect_ratio_policy", ASPECTS)?,
        axes: site.ints("axes").unwrap_or_default().to_vec().into(),
        extrapolation: site.float("extrapolation_value").unwrap_or(0.0),
    };
    let cubic_coeff_a = site.float("cubic_coeff_a").unwrap_or(-0.75);
    let antialias = site.flag("antialias", false);
    let exclude_outside = site.flag("exclude_outside", false);
    let cubic = match site.choice("mode", MODES)? {
        Mode::Nearest => {
            let inputs = inputs::ResizeNearest {
                x,
                roi,
                scales,
                sizes,
            };
            return Ok(vec![site.graph.call(
                call::ResizeNearest { how, rounding },
                inputs,
                same_rank(x),
            )]);
        }
        Mode::Linear => None,
        Mode::Cubic => Some(cubic_coeff_a),
    };

    let x = site.float_input("X")?;
    let filter = Filter {
        cubic,
        antialias,
        exclude_outside,
    };
    let inputs = inputs::ResizeSmooth {
        x,
        roi,
        scales,
        sizes,
    };
    let fact = Fact::of_rank(Dtype::F32, x.rank());
    Ok(vec![site.graph.call(
        call::ResizeSmooth { how, filter },
        inputs,
        fact,
    )])
}
