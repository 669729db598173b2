//! Operators that read a shape, or rearrange elements.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::{call, inputs};

use crate::ir::{Dim, Fact, Value};
use crate::lower::{Outcome, Site, Table, operator, require};

pub const TABLE: Table = &[
    operator("Shape", &["data"], shape),
    operator("Size", &["data"], |site| {
        Ok(vec![site.input("data")?.size()])
    }),
    operator("Reshape", &["data", "shape"], reshape),
    operator("Flatten", &["input"], flatten),
    operator("Squeeze", &["data", "axes"], squeeze),
    operator("Unsqueeze", &["data", "axes"], unsqueeze),
    operator("Transpose", &["data"], transpose),
    operator("Slice", &["data", "starts", "ends", "axes", "steps"], slice),
    operator("Split", &["input", "split"], split),
    operator("Concat", &["inputs"], concat),
    operator("Expand", &["input", "shape"], expand),
    operator("Tile", &["input", "repeats"], tile),
    operator("DepthToSpace", &["input"], depth_to_space),
    operator("SpaceToDepth", &["input"], space_to_depth),
];

/// A result that has the type, the rank and the place of `x`.
pub fn same_rank(x: Value<'_>) -> Fact {
    Fact::of_rank(x.dtype(), x.rank()).on_host(x.is_on_host())
}

/// Takes one position of an axis, which goes.
pub fn pick(x: Value<'_>, axis: i64, position: i64) -> Value<'_> {
    x.gather(x.graph.integers(Dtype::I64, &[], &[position]), axis)
}

fn shape<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let start = site.int("start").unwrap_or(0);
    let end = site.int("end").unwrap_or(i64::MAX);
    Ok(vec![site.input("data")?.shape_between(start, end)])
}

fn reshape<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let data = site.input("data")?;
    let shape = site.input("shape")?;
    Ok(vec![data.reshape_to(shape, site.flag("allowzero", false))])
}

fn flatten<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let axis = site.int("axis").unwrap_or(1);
    Ok(vec![site.input("input")?.flatten(axis)])
}

fn squeeze<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let data = site.input("data")?;
    Ok(vec![data.squeeze_axes(site.ints_or_input("axes"))])
}

fn unsqueeze<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let data = site.input("data")?;
    let axes = site.ints_or_input("axes");
    require(!axes.is_absent(), "it has no axes")?;
    Ok(vec![data.unsqueeze_axes(axes)])
}

fn transpose<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let perm = site.ints("perm").unwrap_or_default();
    Ok(vec![site.input("data")?.transpose(perm)])
}

fn slice<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let starts = site.ints_or_input("starts");
    let ends = site.ints_or_input("ends");
    require(
        !starts.is_absent() && !ends.is_absent(),
        "it needs starts and ends",
    )?;
    let axes = site.ints_or_input("axes");
    let steps = site.input_or_absent("steps");
    Ok(vec![
        site.input("data")?.slice_by(starts, ends, axes, steps),
    ])
}

/// One of `count` parts along an axis. Where `sizes` is absent, they are equal.
pub fn split_part<'g>(
    data: Value<'g>,
    sizes: Value<'g>,
    axis: i64,
    part: usize,
    count: usize,
) -> Value<'g> {
    let size = if sizes.is_absent() {
        let count = count as i64;
        data.dim(axis)
            .map(|total| (total % count == 0).then_some(total / count))
    } else {
        let stated = sizes.ints().and_then(|sizes| sizes.get(part).copied());
        stated.map_or(Dim::Unknown, Dim::Known)
    };
    let fact = data.moved(data.with_dim(axis, size));
    data.graph.call(
        call::Split { axis, part, count },
        inputs::Split { data, sizes },
        fact,
    )
}

pub fn equal_part(data: Value<'_>, axis: i64, part: usize, count: usize) -> Value<'_> {
    split_part(data, data.graph.absent(), axis, part, count)
}

pub fn halves(data: Value<'_>, axis: i64) -> [Value<'_>; 2] {
    [equal_part(data, axis, 0, 2), equal_part(data, axis, 1, 2)]
}

fn split<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let count = site.output_count();
    let agrees = site
        .int("num_outputs")
        .is_none_or(|stated| stated == count as i64);
    require(agrees, "num_outputs is not its number of outputs")?;
    let input = site.input("input")?;
    let sizes = site.ints_or_input("split");
    let axis = site.int("axis").unwrap_or(0);
    Ok((0..count)
        .map(|part| split_part(input, sizes, axis, part, count))
        .collect())
}

fn concat<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let dtype = site.input("inputs")?.dtype();
    let parts = site.variadic_input("inputs")?;
    require(
        parts.iter().all(|part| part.dtype() == dtype),
        "its inputs have different types",
    )?;
    Ok(vec![Value::concat(&parts, site.int("axis").unwrap_or(1))])
}

fn expand<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let input = site.input("input")?;
    Ok(vec![input.expand(site.input("shape")?)])
}

fn tile<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let data = site.input("input")?;
    let repeats = site.input("repeats")?;
    Ok(vec![site.graph.call(
        call::Tile {},
        inputs::Tile { data, repeats },
        same_rank(data),
    )])
}

fn block_size(site: &Site<'_, '_>) -> Result<usize, String> {
    let block = site.size("blocksize")?;
    require(block < 1 << 15, "its blocks are larger than any tensor")?;
    Ok(block)
}

fn has_channels_first(site: &Site<'_, '_>) -> Result<bool, String> {
    site.choice("mode", &[("DCR", false), ("CRD", true)])
}

/// Images with the elements of these, and as many of them.
fn same_batch(images: Value<'_>) -> Fact {
    images.moved(Some(vec![
        images.dim(0),
        Dim::Unknown,
        Dim::Unknown,
        Dim::Unknown,
    ]))
}

fn depth_to_space<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let data = site.input("input")?;
    let call = call::DepthToSpace {
        block: block_size(site)?,
        channels_first: has_channels_first(site)?,
    };
    Ok(vec![site.graph.call(
        call,
        inputs::DepthToSpace { data },
        same_batch(data),
    )])
}

fn space_to_depth<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let data = site.input("input")?;
    let call = call::SpaceToDepth {
        block: block_size(site)?,
        channels_first: has_channels_first(site)?,
    };
    Ok(vec![site.graph.call(
        call,
        inputs::SpaceToDepth { data },
        same_batch(data),
    )])
}
