//! Normalisations.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::{Reduction, call};

use super::elementwise::{reciprocal, with_bias};
use super::padding::padded;
use super::reduction::Axes;
use crate::ir::{Operand, Value};
use crate::lower::site::unsupported_type;
use crate::lower::{Outcome, Site, Table, operator, require};

pub const TABLE: Table = &[
    operator(
        "BatchNormalization",
        &["X", "scale", "B", "input_mean", "input_var"],
        batch,
    ),
    operator("LayerNormalization", &["X", "Scale", "B"], layer),
    operator("RMSNormalization", &["X", "scale", "B"], root_mean_square),
    operator(
        "SimplifiedLayerNormalization",
        &["X", "scale", "B"],
        root_mean_square,
    ),
    operator("InstanceNormalization", &["input", "scale", "B"], instance),
    operator("GroupNormalization", &["X", "scale", "bias"], group),
    operator("LpNormalization", &["input"], lp),
    operator("LRN", &["X"], local_response),
    operator("MeanVarianceNormalization", &["X"], mean_variance),
];

/// One multiplication and one addition, by constants, which a pass moves into the layer before.
fn batch<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    site.ignore(&["momentum", "is_test"]);
    require(
        !site.flag("training_mode", false),
        "training is not supported",
    )?;
    let x = site.input("X")?;
    let scale = site.input("scale")?.cast(x.dtype());
    let bias = site.input("B")?.cast(x.dtype());
    let mean = site.input("input_mean")?.cast(x.dtype());
    let variance = site.input("input_var")?.cast(x.dtype());

    let factor = scale / (variance + site.number("epsilon", 1e-5)).sqrt();
    let offset = bias - mean * factor;
    // Before opset 9, each position of a channel may have parameters of its own.
    if !site.flag("spatial", true) {
        return Ok(vec![x * factor + offset]);
    }
    Ok(vec![scale_channels(x, factor, offset)])
}

/// What some nodes give beside the normalised values.
pub struct Statistics<'g> {
    /// Zero where the values are not centred.
    pub mean: Value<'g>,
    pub inv_std_dev: Value<'g>,
}

impl<'g> Statistics<'g> {
    pub fn of(x: Value<'g>, how: &call::Normalize) -> Self {
        let axes = Axes::starting_at(x, how.axis);
        let centre = how.centered.then(|| axes.mean(x));
        let deviation = centre.map_or(x, |mean| x - mean);
        let variance = axes.mean(deviation * deviation);
        let inv_std_dev = reciprocal((variance + f64::from(how.epsilon)).sqrt());
        let mean = centre.unwrap_or_else(|| 0.0.beside(x).expand(variance.shape()));
        Self { mean, inv_std_dev }
    }
}

fn epsilon(site: &Site<'_, '_>) -> f32 {
    site.float("epsilon").unwrap_or(1e-5)
}

/// An input of any float type.
fn real_input<'g>(site: &Site<'_, 'g>, name: &str) -> Result<Value<'g>, String> {
    let input = site.input(name)?;
    if input.dtype().is_float() {
        Ok(input)
    } else {
        Err(unsupported_type(input.dtype()))
    }
}

/// By the kernel, or in float64 by its formula. `scale` and `bias` may be absent.
fn normalized<'g>(
    x: Value<'g>,
    scale: Value<'g>,
    bias: Value<'g>,
    how: call::Normalize,
) -> Value<'g> {
    let typed = |factor: Value<'g>| factor.present().map(|factor| factor.cast(x.dtype()));
    let (scale, bias) = (typed(scale), typed(bias));
    if x.dtype() == Dtype::F32 {
        let absent = x.graph.absent();
        return x.normalize(scale.unwrap_or(absent), bias.unwrap_or(absent), how);
    }
    let Statistics { mean, inv_std_dev } = Statistics::of(x, &how);
    let standard = (x - mean) * inv_std_dev;
    with_bias(scale.map_or(standard, |scale| standard * scale), bias)
}

fn over_last_axes(site: &Site<'_, '_>, centered: bool) -> call::Normalize {
    call::Normalize {
        axis: site.int("axis").unwrap_or(-1),
        epsilon: epsilon(site),
        centered,
    }
}

/// The type of the statistics that a node gives. float32 stands in for the narrower ones.
fn stash_dtype(site: &Site<'_, '_>) -> Dtype {
    match site.int("stash_type").map(Dtype::from_number) {
        Some(Dtype::F64) => Dtype::F64,
        _ => Dtype::F32,
    }
}

fn layer<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let x = real_input(site, "X")?;
    let scale = real_input(site, "Scale")?;
    let how = over_last_axes(site, true);
    let Statistics { mean, inv_std_dev } = Statistics::of(x, &how);
    let y = normalized(x, scale, site.input_or_absent("B"), how);
    let stash = stash_dtype(site);
    Ok(vec![y, mean.cast(stash), inv_std_dev.cast(stash)])
}

fn root_mean_square<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let x = real_input(site, "X")?;
    let scale = real_input(site, "scale")?;
    let how = over_last_axes(site, false);
    let inv_std_dev = Statistics::of(x, &how).inv_std_dev;
    let y = normalized(x, scale, site.input_or_absent("B"), how);
    Ok(vec![
        y.cast(scale.dtype()),
        inv_std_dev.cast(stash_dtype(site)),
    ])
}

/// Normalises each position of the second axis by itself.
pub fn normalize_channels<'g>(site: &Site<'_, 'g>, x: Value<'g>) -> Value<'g> {
    site.ignore(&["stash_type"]);
    let absent = site.graph.absent();
    let how = call::Normalize {
        axis: 2,
        epsilon: epsilon(site),
        centered: true,
    };
    normalized(x, absent, absent, how)
}

pub fn scale_channels<'g>(x: Value<'g>, scale: Value<'g>, bias: Value<'g>) -> Value<'g> {
    x * scale.cast(x.dtype()).along(x, 1) + bias.cast(x.dtype()).along(x, 1)
}

fn instance<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let input = real_input(site, "input")?;
    let scale = real_input(site, "scale")?;
    let bias = real_input(site, "B")?;
    Ok(vec![scale_channels(
        normalize_channels(site, input),
        scale,
        bias,
    )])
}

fn group<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let x = real_input(site, "X")?;
    let scale = real_input(site, "scale")?;
    let bias = real_input(site, "bias")?;
    let groups = x.reshape(&[0, site.count("num_groups")?, -1]);
    let normalized = normalize_channels(site, groups);
    let y = if site.opset() < 21 {
        // Here the scale and the bias have one value for each group.
        scale_channels(normalized, scale, bias).reshape_like(x)
    } else {
        scale_channels(normalized.reshape_like(x), scale, bias)
    };
    Ok(vec![y])
}

fn lp<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let x = site.input("input")?;
    let axis = site.int("axis").unwrap_or(-1);
    let norm = match site.int("p").unwrap_or(2) {
        1 => x.abs().reduce(Reduction::Sum, &[axis]),
        2 => (x * x).reduce(Reduction::Sum, &[axis]).sqrt(),
        _ => return Err("p must be 1 or 2".into()),
    };
    let divisor = norm.is_zero().select(1.0.beside(x), norm);
    Ok(vec![x / divisor])
}

/// The window is a few channels wide, so its sum is one of shifted slices, which fuses with the rest.
fn local_response<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let graph = site.graph;
    let x = site.float_input("X")?;
    let size = site.count("size")?;
    require(size <= 256, "its size must be at most 256")?;
    let alpha = site.number("alpha", 1e-4);
    let beta = site.number("beta", 0.75);
    let bias = site.number("bias", 1.0);

    let before = graph.ints(&[(size - 1) / 2]);
    let after = graph.ints(&[size / 2]);
    let squares = padded(x * x, before, after, &[1], 0.0);
    let shifted = |by: i64| squares.slice_between(1, graph.ints(&[by]), x.size_of(1) + by as f64);
    let square_sum = (1..size).fold(shifted(0), |sum, by| sum + shifted(by));
    Ok(vec![
        x / (square_sum * (alpha / size as f64) + bias).pow(beta),
    ])
}

fn mean_variance<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let x = site.input("X")?;
    // `across_channels` and `normalize_variance` belong to the form before opset 9.
    let default_axes: &[i64] = if site.flag("across_channels", false) {
        &[0, 1, 2, 3]
    } else {
        &[0, 2, 3]
    };
    let axes = site.ints("axes").unwrap_or(default_axes);
    let deviation = x - x.reduce(Reduction::Mean, axes);
    if !site.flag("normalize_variance", true) {
        return Ok(vec![deviation]);
    }
    let variance = (deviation * deviation).reduce(Reduction::Mean, axes);
    Ok(vec![
        deviation / (variance.sqrt() + site.number("epsilon", 1e-9)),
    ])
}
