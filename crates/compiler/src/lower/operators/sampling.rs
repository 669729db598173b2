//! Reads an image at coordinates which a run computes, and builds DeformConv on that.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::{Geometry, MAIN_BODY, call, inputs};

use super::shape::pick;
use super::window::{Plane, groups};
use crate::ir::{Dim, Fact, Factors, Product, ProductShape, Value, Weights};
use crate::lower::{Outcome, Site, Table, operator, require};

pub const TABLE: Table = &[operator(
    "DeformConv",
    &["X", "W", "offset", "B", "mask"],
    deform_conv,
)];

fn sampled_dims(x: Value<'_>, rows: Value<'_>) -> Option<Vec<Dim>> {
    let mut dims = vec![x.dim(0), x.dim(1)];
    dims.extend(rows.dims()?.get(1..)?);
    Some(dims)
}

/// `rows` and `columns` count pixels, and are `[batch, points…]`. Gives `[batch, channels, points…]`.
pub fn sample<'g>(x: Value<'g>, rows: Value<'g>, columns: Value<'g>) -> Value<'g> {
    let fact = Fact::new(Dtype::F32, sampled_dims(x, rows));
    x.graph
        .call(call::Sample {}, inputs::Sample { x, rows, columns }, fact)
}

/// Inside a branch, a wrong rank is an error only if the branch is taken.
fn require_image(x: Value<'_>) -> Result<(), String> {
    let may_be_image = x.rank().is_none_or(|rank| rank == 4);
    let may_be_skipped = x.graph.cursor.get().body != MAIN_BODY;
    require(
        may_be_image || may_be_skipped,
        "it takes a tensor of rank 4 alone",
    )
}

/// A window's way along one axis, before any offset. Counts are vectors of one element.
struct Sweep<'g> {
    taps: Value<'g>,
    outputs: Value<'g>,
    /// Of each tap from the start of its window.
    distances: Value<'g>,
    /// Of each window.
    starts: Value<'g>,
}

impl<'g> Sweep<'g> {
    /// The height is the spatial axis 0, and the width 1.
    fn along(
        site: &Site<'_, 'g>,
        x: Value<'g>,
        weights: Value<'g>,
        spatial_axis: usize,
    ) -> Result<Self, String> {
        let stride = Plane::IMAGE.pair(site, "strides", 1)?[spatial_axis] as f64;
        let dilation = Plane::IMAGE.pair(site, "dilations", 1)?[spatial_axis] as f64;
        let pads = Plane::IMAGE.pads(site)?;
        let before = pads[spatial_axis] as f64;
        let after = pads[2 + spatial_axis] as f64;

        let axis = 2 + spatial_axis as i64;
        let taps = weights.size_of(axis);
        let reach = (taps - 1.0) * dilation + 1.0;
        let outputs = (x.size_of(axis) + (before + after) - reach) / stride + 1.0;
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
fn deform_conv<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    // The weights have this shape.
    site.ignore(&["kernel_shape"]);
    let x = site.float_input("X")?;
    let weights = site.float_input("W")?;
    let offset = site.float_input("offset")?;
    let offset_group = site.int("offset_group").unwrap_or(1) as f64;
    require(offset_group > 0.0, "it has no offset groups")?;
    require_image(x)?;
    let down = Sweep::along(site, x, weights, 0)?;
    let across = Sweep::along(site, x, weights, 1)?;

    // Each offset group counts as an image of its own.
    let images = x.size_of(0) * offset_group;
    let grouped = x.reshape_to_sizes(&[
        images,
        x.size_of(1) / offset_group,
        x.shape_between(2, i64::MAX),
    ]);
    let two = site.graph.ints(&[2]);
    let offset = offset.reshape_to_sizes(&[
        images,
        down.taps,
        across.taps,
        two,
        down.outputs,
        across.outputs,
    ]);
    let rows =
        down.distances.reshape(&[-1, 1, 1, 1]) + down.starts.reshape(&[-1, 1]) + pick(offset, 3, 0);
    let columns = across.distances.reshape(&[-1, 1, 1]) + across.starts + pick(offset, 3, 1);

    let mut samples = sample(grouped, rows, columns);
    if let Some(mask) = site.optional_float_input("mask") {
        let one = site.graph.ints(&[1]);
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
    let bias = site.float_input_or_absent("B");
    let factors = Factors {
        bias,
        ..Factors::new(patches, weights.reshape(&[0, -1, 1, 1]))
    };
    let shape = ProductShape::Conv(Geometry::pointwise(groups(site)?));
    Ok(vec![factors.build(Product::new(shape, Weights::Float))])
}
