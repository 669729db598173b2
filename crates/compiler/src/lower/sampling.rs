//! Operators that read an image at coordinates which a run computes.

use onnx_kiln_onnx::Dtype;

use super::convolution::{Plane, pointwise};
use super::shape::split_into;
use super::site::require;
use super::{Outcome, Site, Table};
use crate::ir::{Fact, Factors, NONE, Product, ProductShape, Value, Weights};

pub const TABLE: Table = &[("GridSample", grid_sample), ("DeformConv", deform_conv)];

/// `rows` and `columns` count pixels, and are `[batch, points…]`. Gives `[batch, channels, points…]`.
fn sample<'g>(x: Value<'g>, rows: Value<'g>, columns: Value<'g>) -> Value<'g> {
    let dims = rows
        .dims()
        .and_then(|dims| Some([&[x.dim(0), x.dim(1)], dims.get(1..)?].concat()));
    x.graph.call(
        "sample",
        &[x, rows, columns],
        "",
        NONE,
        Fact::new(Dtype::F32, dims),
    )
}

/// Inside a branch, a wrong rank is an error only if the branch is taken.
fn require_image(s: &Site<'_, '_>, x: Value<'_>) -> Result<(), String> {
    let (_, body) = s.graph.place.get();
    require(
        x.rank().is_none_or(|rank| rank == 4) || body != 0,
        "it takes a tensor of rank 4 alone",
    )
}

#[derive(Clone, Copy)]
enum PaddingMode {
    Zeros,
    Border,
    Reflection,
}

/// Folds a coordinate into the `span` that begins at `start`.
fn reflected<'g>(coordinate: Value<'g>, start: f64, span: Value<'g>) -> Value<'g> {
    let in_period = (coordinate - start).unary("Abs").binary("Fmod", span * 2.0);
    in_period.min(span * 2.0 - in_period) + start
}

fn grid_sample<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    let [x, grid] = s.floats()?;
    let is_nearest = s.choice(
        "mode",
        &[("linear", false), ("bilinear", false), ("nearest", true)],
    )?;
    let paddings = [
        ("zeros", PaddingMode::Zeros),
        ("border", PaddingMode::Border),
        ("reflection", PaddingMode::Reflection),
    ];
    let padding_mode = s.choice("padding_mode", &paddings)?;
    let align_corners = s.flag("align_corners", false);
    require_image(s, x)?;

    // From -1 and 1 at the image's sides, to pixels.
    let in_pixels = |normalized: Value<'g>, axis: i64| {
        let size = x.size_of(axis).cast(Dtype::F32);
        let (start, span) = if align_corners {
            (0.0, size - 1.0)
        } else {
            (-0.5, size)
        };
        let exact = (normalized.squeeze(&[-1]) + 1.0) * span * 0.5 + start;
        let coordinate = if is_nearest {
            exact.unary("Round")
        } else {
            exact
        };
        match padding_mode {
            PaddingMode::Zeros => coordinate,
            PaddingMode::Border => coordinate.clamp(0.0, size - 1.0),
            PaddingMode::Reflection => {
                reflected(coordinate, start, span.max(1.0)).clamp(0.0, size - 1.0)
            }
        }
    };
    let across_and_down = split_into(grid, s.graph.absent(), -1, 2);
    let (columns, rows) = (
        in_pixels(across_and_down[0], 3),
        in_pixels(across_and_down[1], 2),
    );
    Ok(vec![sample(x, rows, columns)])
}

/// A window's way along one axis, before any offset. Counts are vectors of one element.
struct Sweep<'g> {
    taps: Value<'g>,
    outputs: Value<'g>,
    /// Each tap's distance from the start of its window, and each window's start.
    distances: Value<'g>,
    starts: Value<'g>,
}

impl<'g> Sweep<'g> {
    fn along(
        s: &Site<'_, 'g>,
        x: Value<'g>,
        weights: Value<'g>,
        axis: usize,
    ) -> Result<Self, String> {
        let plane = Plane::whole(2)?;
        let stride = plane.attribute(s, "strides", 1, 1)?[axis] as f64;
        let dilation = plane.attribute(s, "dilations", 1, 1)?[axis] as f64;
        let pads = plane.attribute(s, "pads", 2, 0)?;
        let (before, after) = (pads[axis] as f64, pads[2 + axis] as f64);

        let taps = weights.size_of(2 + axis as i64);
        let reach = (taps - 1.0) * dilation + 1.0;
        let outputs = (x.size_of(2 + axis as i64) + (before + after) - reach) / stride + 1.0;
        let distances = taps.count_up().cast(Dtype::F32) * dilation;
        let starts = outputs.count_up().cast(Dtype::F32) * stride - before;
        Ok(Self {
            taps,
            outputs,
            distances,
            starts,
        })
    }
}

/// Samples the image under every tap, and then takes the taps as the channels of a 1×1 convolution.
fn deform_conv<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    // The weights have this shape.
    s.ignore(&["kernel_shape"]);
    let [x, weights, offset] = s.floats()?;
    let (bias, mask) = (s.optional_float(3), s.optional_float(4));
    let offset_group = s.int("offset_group").unwrap_or(1);
    require(offset_group > 0, "it has no offset groups")?;
    require_image(s, x)?;
    let (down, across) = (
        Sweep::along(s, x, weights, 0)?,
        Sweep::along(s, x, weights, 1)?,
    );
    let [one, two] = [1, 2].map(|size| s.graph.ints(&[size]));

    // Each offset group counts as an image of its own.
    let images = x.size_of(0) * offset_group as f64;
    let grouped = x.reshape_to_sizes(&[
        images,
        x.size_of(1) / offset_group as f64,
        x.shape_between(2, i64::MAX),
    ]);
    let offset = offset.reshape_to_sizes(&[
        images,
        down.taps,
        across.taps,
        two,
        down.outputs,
        across.outputs,
    ]);
    let [row_offsets, column_offsets] =
        [0.0, 1.0].map(|at| offset.gather(s.graph.scalar(Dtype::I64, at), 3));
    let rows = down.distances.reshape(&[-1, 1, 1, 1]) + down.starts.reshape(&[-1, 1]) + row_offsets;
    let columns = across.distances.reshape(&[-1, 1, 1]) + across.starts + column_offsets;

    let mut samples = sample(grouped, rows, columns);
    if let Some(mask) = mask.present() {
        samples = samples
            * mask.reshape_to_sizes(&[
                images,
                one,
                down.taps,
                across.taps,
                down.outputs,
                across.outputs,
            ]);
    }
    let channels = x.size_of(1) * down.taps * across.taps;
    let patches = samples.reshape_to_sizes(&[x.size_of(0), channels, down.outputs, across.outputs]);
    let factors = Factors {
        bias,
        ..Factors::new(patches, weights.reshape(&[0, -1, 1, 1]))
    };
    Ok(vec![factors.build(Product::new(
        ProductShape::Conv(pointwise(s)?),
        Weights::Float,
    ))])
}
