//! Operators that rearrange elements, or make them from a shape.

use onnx_kiln_onnx::Dtype;

use super::site::require;
use super::{Outcome, Site, Table};
use crate::ir::{ALL, Dim, Fact, Value};

pub const TABLE: Table = &[
    ("Shape", |s| {
        Ok(vec![s.input(0)?.shape_between(
            s.int("start").unwrap_or(0),
            s.int("end").unwrap_or(i64::MAX),
        )])
    }),
    ("Size", |s| Ok(vec![s.input(0)?.size()])),
    ("Reshape", |s| {
        s.inputs()
            .map(|[x, shape]| vec![x.reshape_to(shape, s.flag("allowzero", false))])
    }),
    ("Flatten", |s| {
        Ok(vec![s.input(0)?.flatten(s.int("axis").unwrap_or(1))])
    }),
    ("Squeeze", |s| {
        Ok(vec![s.input(0)?.squeeze_axes(s.ints_or_input("axes", 1))])
    }),
    ("Unsqueeze", |s| {
        Ok(vec![
            s.input(0)?.unsqueeze_axes(
                s.ints_or_input("axes", 1)
                    .present()
                    .ok_or("it has no axes")?,
            ),
        ])
    }),
    ("Transpose", |s| {
        Ok(vec![
            s.input(0)?.transpose(s.ints("perm").unwrap_or_default()),
        ])
    }),
    ("Slice", slice),
    ("Split", split),
    ("Concat", concat),
    ("Expand", |s| {
        s.inputs().map(|[x, shape]| vec![x.expand(shape)])
    }),
    ("Tile", |s| {
        s.inputs()
            .map(|[x, repeats]| vec![x.apply("tile", &[repeats], "", same_rank(x))])
    }),
    ("DepthToSpace SpaceToDepth", blocks),
    ("ConstantOfShape", constant_of_shape),
    ("Range", range),
    ("Pad", pad),
    ("CenterCropPad", center),
    ("Trilu", |s| {
        s.input(0)
            .map(|x| vec![triangle(x, s.optional(1), s.flag("upper", true)).select(x, 0.0)])
    }),
    ("EyeLike", eye),
];

pub fn same_rank(x: Value<'_>) -> Fact {
    Fact::of_rank(x.dtype(), x.rank()).on_host(x.is_on_host())
}

fn slice<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    let bounds = [
        s.ints_or_input("starts", 1),
        s.ints_or_input("ends", 2),
        s.ints_or_input("axes", 3),
        s.optional(4),
    ];
    require(
        bounds[..2].iter().all(|bound| bound.present().is_some()),
        "it needs starts and ends",
    )?;
    Ok(vec![s.input(0)?.slice_by(bounds)])
}

/// Without `sizes`, the parts are equal.
pub fn split_into<'g>(x: Value<'g>, sizes: Value<'g>, axis: i64, count: usize) -> Vec<Value<'g>> {
    let part = |part: usize| {
        let size = match sizes.present() {
            Some(sizes) => sizes
                .ints()
                .and_then(|sizes| sizes.get(part).copied())
                .map_or(Dim::Unknown, Dim::Known),
            None => x
                .dim(axis)
                .map(|total| (total % count as i64 == 0).then_some(total / count as i64)),
        };
        x.apply(
            "split",
            &[sizes],
            &format!("{axis}, {part}, {count}"),
            x.moved(x.with_dim(axis, size)),
        )
    };
    (0..count).map(part).collect()
}

fn split<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    let count = s.node.outputs.len();
    require(
        s.int("num_outputs")
            .is_none_or(|stated| stated == count as i64),
        "num_outputs is not its number of outputs",
    )?;
    Ok(split_into(
        s.input(0)?,
        s.ints_or_input("split", 1),
        s.int("axis").unwrap_or(0),
        count,
    ))
}

fn concat<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    let (first, parts) = (s.input(0)?, s.rest(0)?);
    require(
        parts.iter().all(|part| part.dtype() == first.dtype()),
        "its inputs have different types",
    )?;
    Ok(vec![Value::concat(&parts, s.int("axis").unwrap_or(1))])
}

fn blocks<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    let (x, block) = (s.input(0)?, s.count("blocksize")?);
    require(block < 1 << 15, "its blocks are larger than any tensor")?;
    let function = if s.op() == "DepthToSpace" {
        "depth_to_space"
    } else {
        "space_to_depth"
    };
    let settings = format!(
        "{block}, {}",
        s.choice("mode", &[("DCR", false), ("CRD", true)])?
    );
    Ok(vec![x.apply(
        function,
        &[],
        &settings,
        x.moved(Some(vec![
            x.dim(0),
            Dim::Unknown,
            Dim::Unknown,
            Dim::Unknown,
        ])),
    )])
}

fn constant_of_shape<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    let value = s
        .tensor("value")
        .map_or(s.graph.scalar(Dtype::F32, 0.0), |value| value.reshape(&[]));
    Ok(vec![value.expand(s.input(0)?)])
}

fn range<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    // Floats are counted in float64, which is no worse than any type that this attribute asks for.
    s.ignore(&["stash_type"]);
    let inputs: [Value<'g>; 3] = s.inputs()?;
    let len = match inputs
        .map(|input| input.fact().elements)
        .each_ref()
        .map(Option::as_deref)
    {
        [Some([Dim::Known(0)]), Some([limit]), Some([Dim::ONE])] => *limit,
        _ => Dim::Unknown,
    };
    Ok(vec![s.graph.call(
        "range",
        &inputs,
        "",
        ALL,
        Fact::new(inputs[0].dtype(), Some(vec![len])).on_host(true),
    )])
}

fn pad<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    let x = s.input(0)?;
    let mode = s.choice(
        "mode",
        &[
            ("constant", "Constant"),
            ("edge", "Edge"),
            ("reflect", "Reflect"),
            ("wrap", "Wrap"),
        ],
    )?;
    let fill = if s.node.opset < 11 {
        s.graph.scalar(x.dtype(), s.float("value", 0.0))
    } else {
        s.optional(2)
    };
    let pads = s
        .ints_or_input("pads", 1)
        .present()
        .ok_or("it has no pads")?;
    Ok(vec![x.apply(
        "pad",
        &[pads, fill, s.optional(3)],
        &format!("ops::Padding::{mode}"),
        same_rank(x),
    )])
}

/// Pads some axes with a number. Negative amounts crop.
pub fn padded<'g>(
    x: Value<'g>,
    before: Value<'g>,
    after: Value<'g>,
    axes: &[i64],
    fill: f64,
) -> Value<'g> {
    let inputs = [
        Value::concat(&[before, after], 0),
        x.graph.scalar(x.dtype(), fill),
        x.graph.ints(axes),
    ];
    x.apply("pad", &inputs, "ops::Padding::Constant", same_rank(x))
}

fn center<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    let [x, shape] = s.inputs()?;
    let axes = s
        .ints("axes")
        .map(<[i64]>::to_vec)
        .or(x.rank().map(|rank| (0..rank as i64).collect()));
    let axes = axes.ok_or("its input's rank is not known")?;
    let growth = shape.cast(Dtype::I64) - x.shape().gather(s.graph.ints(&axes), 0);
    Ok(vec![padded(
        x,
        growth / 2.0,
        growth - growth / 2.0,
        &axes,
        0.0,
    )])
}

/// True on one side of a diagonal of `like`'s matrices.
pub fn triangle<'g>(like: Value<'g>, shift: Value<'g>, upper: bool) -> Value<'g> {
    let fact = Fact::new(Dtype::BOOL, Some(vec![like.dim(-2), like.dim(-1)])).on_host(true);
    like.apply("triangle", &[shift], &upper.to_string(), fact)
}

fn eye<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    let (like, shift) = (s.input(0)?, s.graph.ints(&[s.int("k").unwrap_or(0)]));
    Ok(vec![
        triangle(like, shift, true)
            .min(triangle(like, shift, false))
            .cast(s.dtype("dtype")?.unwrap_or(like.dtype())),
    ])
}
