//! Resize, and Upsample before it.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::{Aspect, Coordinates, Filter, Resizing, Rounding, call, inputs};

use super::shape::same_rank;
use crate::ir::{Fact, Value};
use crate::lower::site::unsupported_type;
use crate::lower::{Outcome, Site, Table, operator};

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

    let filter = Filter {
        cubic,
        antialias,
        exclude_outside,
    };
    let fact = Fact::of_rank(x.dtype(), x.rank());
    let resized = match x.dtype() {
        Dtype::F32 => {
            let inputs = inputs::ResizeSmooth {
                x,
                roi,
                scales,
                sizes,
            };
            site.graph
                .call(call::ResizeSmooth { how, filter }, inputs, fact)
        }
        Dtype::U8 | Dtype::I8 | Dtype::I32 => {
            let inputs = inputs::ResizeIntegers {
                x,
                roi,
                scales,
                sizes,
            };
            site.graph.call(
                call::ResizeIntegers { how, filter },
                inputs,
                fact.on_host(true),
            )
        }
        other => return Err(unsupported_type(other)),
    };
    Ok(vec![resized])
}
