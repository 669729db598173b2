//! Normalisations.

use onnx_kiln_onnx::Dtype;

use super::reduction::axes_from;
use super::shape::padded;
use super::site::require;
use super::{Outcome, Site, Table};
use crate::ir::{Operand, Value};

pub const TABLE: Table = &[
    ("BatchNormalization", batch),
    (
        "LayerNormalization RMSNormalization SimplifiedLayerNormalization",
        layer,
    ),
    (
        "com.microsoft.SkipLayerNormalization com.microsoft.SkipSimplifiedLayerNormalization",
        skip_layer,
    ),
    ("com.microsoft.EmbedLayerNormalization", embed_layer),
    ("InstanceNormalization GroupNormalization", group),
    ("LpNormalization", lp),
    ("LRN", local_response),
    ("MeanVarianceNormalization", mean_variance),
];

/// One multiplication and one addition, by constants, which a pass moves into the layer before.
fn batch<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    s.ignore(&["momentum", "is_test"]);
    require(
        !s.flag("training_mode", false) && s.flag("spatial", true),
        "training is not supported",
    )?;
    let [x, scale, bias, mean, variance] = s.inputs()?;
    let [scale, bias, mean, variance] =
        [scale, bias, mean, variance].map(|part| part.cast(x.dtype()));
    let factor = scale / (variance + s.float("epsilon", 1e-5)).unary("Sqrt");
    Ok(vec![
        x * factor.along(x, 1) + (bias - mean * factor).along(x, 1),
    ])
}

/// The mean and the inverse deviation, which some nodes give as outputs.
fn statistics(x: Value<'_>, axis: i64, epsilon: f64, centered: bool) -> [Value<'_>; 2] {
    let mean = x.reduce_over("Mean", axes_from(x, axis), true, false);
    let spread = if centered { x - mean } else { x };
    let variance = (spread * spread).reduce_over("Mean", axes_from(x, axis), true, false);
    [mean, 1.0.beside(x) / (variance + epsilon).unary("Sqrt")]
}

fn layer<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    s.ignore(&["stash_type"]);
    let ([x, scale], centered) = (s.floats()?, s.op() == "LayerNormalization");
    let (axis, epsilon) = (s.int("axis").unwrap_or(-1), s.float("epsilon", 1e-5));
    let y = x.normalize([scale, s.optional_float(2)], axis, epsilon as f32, centered);
    let [mean, inverse] = statistics(x, axis, epsilon, centered);
    Ok(if centered {
        vec![y, mean, inverse]
    } else {
        vec![y, inverse]
    })
}

fn skip_layer<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    let ([x, skip, scale], centered) = (s.floats()?, s.op() == "SkipLayerNormalization");
    let (beta, bias) = if centered {
        (s.optional_float(3), s.optional_float(4))
    } else {
        (s.graph.absent(), s.optional_float(3))
    };
    let (sum, epsilon) = (
        bias.present().map_or(x, |bias| x + bias) + skip,
        s.float("epsilon", 1e-12),
    );
    let [mean, inverse] = statistics(sum, -1, epsilon, centered);
    Ok(vec![
        sum.normalize([scale, beta], -1, epsilon as f32, centered),
        mean,
        inverse,
        sum,
    ])
}

fn embed_layer<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    s.ignore(&["mask_index_type"]);
    let (ids, table) = (s.input(0)?, |at| {
        s.input(at).map(|table| table.cast(Dtype::F32))
    });
    let positions = s.optional(8).present().unwrap_or(ids.size_of(1).count_up());
    let mut sum = table(2)?.gather(ids, 0) + table(3)?.gather(positions, 0);
    if let Some(segments) = s.optional(1).present() {
        sum = sum + table(4)?.gather(segments, 0);
    }
    let mask = s
        .optional(7)
        .present()
        .unwrap_or(s.graph.scalar(Dtype::I32, 0.0).expand(ids.shape()));
    let lengths =
        mask.equal(1.0)
            .cast(Dtype::I32)
            .reduce_over("Sum", s.graph.ints(&[1]), false, false);
    Ok(vec![
        sum.normalize(
            [table(5)?, table(6)?],
            -1,
            s.float("epsilon", 1e-12) as f32,
            true,
        ),
        lengths,
        sum,
    ])
}

fn group<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    s.ignore(&["stash_type"]);
    let [x, scale, bias] = s.floats()?;
    let groups = if s.op() == "GroupNormalization" {
        x.reshape(&[0, s.count("num_groups")?, -1])
    } else {
        x
    };
    let normal = groups.normalize(
        [s.graph.absent(); 2],
        2,
        s.float("epsilon", 1e-5) as f32,
        true,
    );
    let affine = |y: Value<'g>| y * scale.along(y, 1) + bias.along(y, 1);
    Ok(vec![match s.node.opset {
        _ if groups == x => affine(normal),
        // Here the scale and the bias have one value for each group.
        ..21 => affine(normal).reshape_like(x),
        _ => affine(normal.reshape_like(x)),
    }])
}

fn lp<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    let (x, axes) = (s.input(0)?, [s.int("axis").unwrap_or(-1)]);
    let length = match s.int("p").unwrap_or(2) {
        1 => x.unary("Abs").reduce("Sum", &axes),
        2 => (x * x).reduce("Sum", &axes).unary("Sqrt"),
        _ => return Err("p must be 1 or 2".into()),
    };
    Ok(vec![x / length.is_zero().select(1.0.beside(x), length)])
}

/// The window is a few channels wide, so its sum is one of shifted slices, which fuses with the rest.
fn local_response<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    let ([x], size) = (s.floats()?, s.count("size")?);
    require(size <= 256, "its size must be at most 256")?;
    let (before, after) = (s.graph.ints(&[(size - 1) / 2]), s.graph.ints(&[size / 2]));
    let squares = padded(x * x, before, after, &[1], 0.0);
    let shifted = |by: i64| squares.slice_between(1, s.graph.ints(&[by]), x.size_of(1) + by as f64);
    let square_sum = (1..size).fold(shifted(0), |sum, by| sum + shifted(by));
    let base = square_sum * (s.float("alpha", 1e-4) / size as f64) + s.float("bias", 1.0);
    Ok(vec![x / base.binary("Pow", s.float("beta", 0.75))])
}

fn mean_variance<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    let (x, axes) = (s.input(0)?, s.ints("axes").unwrap_or(&[0, 2, 3]));
    let centered = x - x.reduce("Mean", axes);
    Ok(vec![
        centered
            / ((centered * centered).reduce("Mean", axes).unary("Sqrt") + s.float("epsilon", 1e-9)),
    ])
}
