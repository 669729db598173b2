//! Convolutions.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::{Geometry, call, inputs};

use super::activations::swish;
use super::padding::padded;
use super::window::{Plane, conv_geometry, spatial_rank};
use crate::ir::{Fact, Factors, Product, ProductShape, Value, Weights};
use crate::lower::{Outcome, Site, Table, operator};

pub const TABLE: Table = &[
    operator("Conv", &["X", "W", "B"], |site| {
        conv(site, Direction::Forward)
    }),
    operator("ConvTranspose", &["X", "W", "B"], |site| {
        conv(site, Direction::Transposed)
    }),
    operator(
        "CausalConvWithState",
        &["input", "weight", "bias", "past_state"],
        causal_conv,
    ),
    operator(
        "com.microsoft.CausalConvWithState",
        &["input", "weight", "bias", "past_state"],
        microsoft_causal_conv,
    ),
];

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Forward,
    Transposed,
}

impl Direction {
    fn product(self, geometry: Geometry) -> Product {
        let shape = match self {
            Self::Forward => ProductShape::Conv(geometry),
            Self::Transposed => ProductShape::ConvTranspose(geometry),
        };
        Product::new(shape, Weights::Float)
    }
}

fn conv<'g>(site: &Site<'_, 'g>, direction: Direction) -> Outcome<'g> {
    Ok(vec![slide(site, conv_factors(site)?, direction)?])
}

/// The inputs `X`, `W` and `B`.
pub fn conv_factors<'g>(site: &Site<'_, 'g>) -> Result<Factors<'g>, String> {
    let x = site.float_input("X")?;
    let weights = site.float_input("W")?;
    Ok(Factors {
        bias: site.float_input_or_absent("B"),
        ..Factors::new(x, weights)
    })
}

/// As Conv, whose attributes it reads.
pub fn convolve<'g>(site: &Site<'_, 'g>, factors: Factors<'g>) -> Result<Value<'g>, String> {
    slide(site, factors, Direction::Forward)
}

fn slide<'g>(
    site: &Site<'_, 'g>,
    factors: Factors<'g>,
    direction: Direction,
) -> Result<Value<'g>, String> {
    let Factors { x, weights, .. } = factors;
    if spatial_rank(site, x, weights)? == 3 {
        return by_slices(site, factors, direction, &|images, geometry| {
            Ok(images.build(direction.product(geometry)))
        });
    }
    let geometry = conv_geometry(site, x, weights)?;
    Ok(factors.build(direction.product(geometry)))
}

/// Carries out the 2-D convolution that a 3-D one comes down to.
type ConvolveImages<'a, 'g> = &'a dyn Fn(Factors<'g>, Geometry) -> Result<Value<'g>, String>;

/// As a 3-D Conv, whose attributes it reads.
pub fn convolve_volume_with<'g>(
    site: &Site<'_, 'g>,
    volume: Factors<'g>,
    convolve_images: ConvolveImages<'_, 'g>,
) -> Result<Value<'g>, String> {
    by_slices(site, volume, Direction::Forward, convolve_images)
}

/// Each depth of the output is an image of a 2-D convolution, whose channels are the slices under the filter there.
fn by_slices<'g>(
    site: &Site<'_, 'g>,
    volume: Factors<'g>,
    direction: Direction,
    convolve_images: ConvolveImages<'_, 'g>,
) -> Result<Value<'g>, String> {
    const SWAP_CHANNELS_AND_DEPTH: &[i64] = &[0, 2, 1, 3, 4];
    let Factors { x, weights, .. } = volume;
    let in_depth = Plane::DEPTH_AS_WIDTH.geometry(site)?;
    let in_slice = Plane::SLICE_OF_VOLUME.geometry(site)?;
    let rest = site.graph.ints(&[-1]);

    let taps = weights.size_of(2);
    let fact = Fact::of_rank(Dtype::F32, Some(5));
    let overlaps =
        direction == Direction::Forward && in_depth.groups == 1 && in_depth.dilations == [1, 1];
    let slices = if overlaps {
        let overlap = call::OverlapDepth { geometry: in_depth };
        site.graph
            .call(overlap, inputs::OverlapDepth { x, taps }, fact)
    } else {
        let unfold = call::UnfoldDepth {
            transposed: direction == Direction::Transposed,
            geometry: in_depth,
        };
        site.graph
            .call(unfold, inputs::UnfoldDepth { x, taps }, fact)
    };
    let images = slices.reshape_to_sizes(&[rest, slices.shape_between(2, 5)]);

    // The filter's depth joins its input channels.
    let kernel = weights.shape_between(3, i64::MAX);
    let filter = match direction {
        Direction::Forward if overlaps => {
            let by_depth = weights.transpose(SWAP_CHANNELS_AND_DEPTH);
            by_depth.reshape_to_sizes(&[weights.size_of(0), rest, kernel])
        }
        Direction::Forward => weights.reshape_to_sizes(&[weights.size_of(0), rest, kernel]),
        Direction::Transposed => {
            let by_depth = weights.transpose(SWAP_CHANNELS_AND_DEPTH);
            by_depth.reshape_to_sizes(&[rest, weights.size_of(1), kernel])
        }
    };

    let flat = Factors {
        x: images,
        weights: filter,
        ..volume
    };
    let convolved = convolve_images(flat, in_slice)?;
    let by_depth =
        convolved.reshape_to_sizes(&[slices.shape_between(0, 2), convolved.shape_between(1, 4)]);
    Ok(by_depth.transpose(SWAP_CHANNELS_AND_DEPTH))
}

/// ONNX's operator, with attributes for other forms.
fn microsoft_causal_conv<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    const PLAIN_FORM: &[(&str, i64)] = &[
        ("ndim", 1),
        ("channels_last", 0),
        ("state_window", 0),
        ("state_length", 0),
        ("state_channels_last", -1),
        ("state_update_capacity", 0),
        ("input_channels", 0),
        ("input_channel_offset", 0),
    ];
    for &(name, plain) in PLAIN_FORM {
        if site.int(name).is_some_and(|stated| stated != plain) {
            return Err(format!("its attribute '{name}' must be {plain}"));
        }
    }
    causal_conv(site)
}

/// A depthwise filter this short is a sum of shifted products, which fuses into one pass.
fn causal_conv<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let graph = site.graph;
    let input = site.float_input("input")?;
    let weight = site.float_input("weight")?;
    let dilation = site.int("dilation").unwrap_or(1).max(1);
    let Some(taps @ 1..=64) = weight.dim(2).known() else {
        return Err("its filter must have 1 to 64 taps".into());
    };
    let state_length = graph.ints(&[(taps - 1) * dilation]);
    let length = input.size_of(2);
    let history = match site.optional_float_input("past_state") {
        Some(past_state) => Value::concat(&[past_state, input], 2),
        None => padded(input, state_length, graph.ints(&[0]), &[2], 0.0),
    };

    let term = |tap: i64| {
        let start = graph.ints(&[tap * dilation]);
        let shifted = history.slice_between(2, start, start + length);
        shifted * weight.slice(2, tap, tap + 1).reshape(&[-1, 1])
    };
    let mut output = (1..taps).fold(term(0), |sum, tap| sum + term(tap));
    if let Some(bias) = site.optional_float_input("bias") {
        output = output + bias.unsqueeze(&[1]);
    }
    let has_swish = site.choice(
        "activation",
        &[("none", false), ("silu", true), ("swish", true)],
    )?;
    if has_swish {
        output = swish(output, 1.0);
    }
    let present_state = history.slice_between(2, length, length + state_length);
    Ok(vec![output, present_state])
}
