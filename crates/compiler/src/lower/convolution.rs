//! Operators that slide a window or resample an image.

use onnx_kiln_onnx::Dtype;

use super::elementwise::swish;
use super::shape::{padded, same_rank};
use super::site::require;
use super::{Outcome, Site, Table, burn};
use crate::ir::{Dim, Fact, Factors, Geometry, Product, ProductShape, Source, Value, Weights, float_code};

pub const TABLE: Table = &[
    ("Conv ConvTranspose", conv),
    ("MaxPool AveragePool LpPool", pool),
    ("Resize Upsample", resize),
    ("CausalConvWithState", causal_conv),
];

pub fn spatial_rank(s: &Site<'_, '_>, inputs: &[Value<'_>]) -> Result<usize, String> {
    let of_inputs = inputs.iter().find_map(|input| input.rank()?.checked_sub(2));
    s.ints("kernel_shape").map(<[i64]>::len).or(of_inputs).ok_or("its input's rank is not known".into())
}

/// One value for each spatial axis, or two for the pads, with a height added to those of a 1-D operator.
fn per_axis(s: &Site<'_, '_>, name: &str, (rank, sides): (usize, usize), least: i64) -> Result<Vec<i64>, String> {
    let given = s.ints(name).filter(|given| !given.is_empty()).map_or(vec![least; rank * sides], <[i64]>::to_vec);
    let is_valid = given.len() == rank * sides && given.iter().all(|size| (least..1 << 15).contains(size));
    require(is_valid, &format!("{given:?} is not valid for its {name}"))?;
    Ok(given.chunks(rank).flat_map(|side| [&[least][rank - 1..], side].concat()).collect())
}

pub fn geometry(s: &Site<'_, '_>, spatial_rank: usize) -> Result<Geometry, String> {
    require(matches!(spatial_rank, 1 | 2), &format!("{spatial_rank} spatial dimensions are not supported"))?;
    let pair = |name, least| per_axis(s, name, (spatial_rank, 1), least);
    let explicit = format!("Explicit({:?})", per_axis(s, "pads", (spatial_rank, 2), 0)?);
    let modes = [
        ("NOTSET", &*explicit),
        ("VALID", "Explicit([0; 4])"),
        ("SAME_UPPER", "SameUpper"),
        ("SAME_LOWER", "SameLower"),
    ];
    let groups = usize::try_from(s.int("group").unwrap_or(1)).ok().filter(|&it| it > 0).ok_or("it has no groups")?;
    let output_shape = s.ints("output_shape").filter(|shape| shape.len() >= spatial_rank).map(|shape| {
        let sizes = shape[shape.len() - spatial_rank..].iter().map(|size| size.clamp(&0, &i32::MAX.into()).to_owned());
        [1].into_iter().skip(spatial_rank - 1).chain(sizes).collect::<Vec<i64>>()
    });
    let code = format!(
        "&ops::Geometry {{ spatial_rank: {spatial_rank}, groups: {groups}, strides: {:?}, dilations: {:?}, \
         pads: ops::Pads::{}, ceil: {}, output_padding: {:?}, output_shape: {output_shape:?} }}",
        pair("strides", 1)?,
        pair("dilations", 1)?,
        s.choice("auto_pad", &modes)?,
        s.flag("ceil_mode", false),
        pair("output_padding", 0)?,
    );
    Ok(Geometry { spatial_rank, groups, code })
}

fn conv<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    let [x, weights] = s.floats()?;
    let rank = spatial_rank(s, &[weights, x])?;
    if rank == 3 {
        return burn::with_ranks(s, &[5, 5, 1]);
    }
    let shape = if s.op() == "Conv" { ProductShape::Conv } else { ProductShape::ConvTranspose }(geometry(s, rank)?);
    let factors = Factors { bias: s.optional_float(2), ..Factors::new(x, weights) };
    Ok(vec![factors.build(Product::new(shape, Weights::Float))])
}

/// A depthwise filter this short is a sum of shifted products, which fuses into one pass.
fn causal_conv<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    let ([x, weights], dilation) = (s.floats()?, s.int("dilation").unwrap_or(1).max(1));
    let taps =
        weights.dim(2).known().filter(|taps| (1..=64).contains(taps)).ok_or("its filter must have 1 to 64 taps")?;
    let (reach, length) = (s.graph.ints(&[(taps - 1) * dilation]), x.size_of(2));
    let history = match s.optional_float(3).present() {
        Some(past) => Value::concat(&[past, x], 2),
        None => padded(x, reach, s.graph.ints(&[0]), &[2], 0.0),
    };
    let term = |tap: i64| {
        let start = s.graph.ints(&[tap * dilation]);
        history.slice_between(2, start, start + length) * weights.slice(2, tap, tap + 1).reshape(&[-1, 1])
    };
    let sum = (1..taps).fold(term(0), |sum, tap| sum + term(tap));
    let sum = s.optional_float(2).present().map_or(sum, |bias| sum + bias.unsqueeze(&[1]));
    let y = s.choice("activation", &[("none", sum), ("silu", swish(sum, 1.0)), ("swish", swish(sum, 1.0))])?;
    Ok(vec![y, history.slice_between(2, length, length + reach)])
}

fn pool<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    let x = s.input(0)?;
    require(x.dtype() == Dtype::F32 || x.dtype().fits_device() && s.op() == "MaxPool", "it takes float32 or float16")?;
    let rank = s.ints("kernel_shape").ok_or("it has no kernel_shape")?.len();
    if rank == 3 {
        return burn::with_ranks(s, &[5]);
    }
    // It concerns the indices alone, which are refused if they are used.
    s.ignore(&["storage_order"]);
    let (geometry, kernel) = (geometry(s, rank)?, per_axis(s, "kernel_shape", (rank, 1), 1)?);
    let pooled = |x: Value<'g>, pooling: &str| {
        let dims = [vec![x.dim(0), x.dim(1)], vec![Dim::Unknown; rank]].concat();
        x.apply(
            "pool",
            &[],
            &format!("ops::Pooling::{pooling}, {kernel:?}, {}", geometry.code),
            Fact::new(x.dtype(), Some(dims)),
        )
    };
    let average = |count_padding: bool| format!("Average {{ count_padding: {count_padding} }}");
    Ok(vec![match s.op() {
        "MaxPool" => pooled(x, "Max"),
        "AveragePool" => pooled(x, &average(s.flag("count_include_pad", false))),
        _ => {
            require(!s.flag("ceil_mode", false), "ceil_mode is not supported")?;
            let (p, count) = (s.int("p").unwrap_or(2) as f64, kernel.iter().product::<i64>() as f64);
            (pooled(x.unary("Abs").binary("Pow", p), &average(true)) * count).binary("Pow", 1.0 / p)
        }
    }])
}

/// Pairs each name in snake case with the runtime's variant for it, and gives the one that the attribute names.
fn variant(s: &Site<'_, '_>, attribute: &str, names: &str) -> Result<String, String> {
    let name = s.choice(attribute, &names.split(' ').map(|name| (name, name)).collect::<Vec<_>>())?;
    Ok(name.split('_').map(|word| word[..1].to_uppercase() + &word[1..]).collect())
}

fn resize<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    let (x, absent, is_old) = (s.input(0)?, s.graph.absent(), s.op() == "Upsample" || s.node.opset < 11);
    let inputs = match s.float_list("scales") {
        Some(scales) => [absent, s.graph.floats(scales), absent],
        None if is_old => [absent, s.input(1)?, absent],
        None => [1, 2, 3].map(|at| s.optional(at)),
    };
    let modes = "half_pixel half_pixel_symmetric pytorch_half_pixel align_corners asymmetric tf_half_pixel_for_nn \
                 tf_crop_and_resize";
    let coordinates = variant(s, "coordinate_transformation_mode", if is_old { "asymmetric" } else { modes })?;
    let rounding =
        variant(s, "nearest_mode", if is_old { "floor" } else { "round_prefer_floor round_prefer_ceil floor ceil" })?;
    // Where a scale gives a fractional size, ONNX's reference aligns to that size, but exporters and ONNX Runtime to
    // the whole one. A model's own scales come from an exporter. A caller's could mean either.
    let is_ambiguous = coordinates == "AlignCorners" && inputs[1].source() == Source::Input;
    require(!is_ambiguous, "align_corners with scales that are an input of the model is ambiguous; give it sizes")?;
    let how = format!(
        "&ops::Resize {{ coordinates: ops::Coordinates::{coordinates}, aspect: ops::Aspect::{}, axes: &{:?}, extrapolation: {} }}",
        variant(s, "keep_aspect_ratio_policy", "stretch not_larger not_smaller")?,
        s.ints("axes").unwrap_or_default(),
        float_code(s.float("extrapolation_value", 0.0) as f32),
    );
    let (cubic, antialias) = (float_code(s.float("cubic_coeff_a", -0.75) as f32), s.flag("antialias", false));
    let exclude_outside = s.flag("exclude_outside", false);
    let cubic = match s.choice("mode", &[("nearest", 0), ("linear", 1), ("bilinear", 1), ("cubic", 3)])? {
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
    let filter =
        format!("&ops::Filter {{ cubic: {cubic}, antialias: {antialias}, exclude_outside: {exclude_outside} }}");
    Ok(vec![x.apply("resize_smooth", &inputs, &format!("{how}, {filter}"), Fact::of_rank(Dtype::F32, x.rank()))])
}
