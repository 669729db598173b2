//! Operators that pad or crop.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::{Padding, call, inputs};

use super::UNKNOWN_RANK;
use super::shape::same_rank;
use crate::ir::Value;
use crate::lower::{Outcome, Site, Table, operator, require};

pub const TABLE: Table = &[
    operator("Pad", &["data", "pads", "constant_value", "axes"], pad),
    operator(
        "com.microsoft.Pad",
        &["data", "pads", "value"],
        microsoft_pad,
    ),
    operator("CenterCropPad", &["input_data", "shape"], center_crop_pad),
];

const MODES: &[(&str, Padding)] = &[
    ("constant", Padding::Constant),
    ("edge", Padding::Edge),
    ("reflect", Padding::Reflect),
    ("wrap", Padding::Wrap),
];

fn pad<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let data = site.input("data")?;
    let mode = site.choice("mode", MODES)?;
    let fill = if site.opset() < 11 {
        site.graph.scalar(data.dtype(), site.number("value", 0.0))
    } else {
        site.input_or_absent("constant_value")
    };
    let pads = site.ints_or_input("pads");
    require(!pads.is_absent(), "it has no pads")?;
    let axes = site.input_or_absent("axes");
    let inputs = inputs::Pad {
        data,
        pads,
        fill,
        axes,
    };
    Ok(vec![site.graph.call(
        call::Pad { mode },
        inputs,
        same_rank(data),
    )])
}

/// Its pads may be a matrix of one row.
fn microsoft_pad<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let data = site.input("data")?;
    let mode = site.choice("mode", MODES)?;
    let inputs = inputs::Pad {
        data,
        pads: site.input("pads")?.reshape(&[-1]),
        fill: site.input_or_absent("value"),
        axes: site.graph.absent(),
    };
    Ok(vec![site.graph.call(
        call::Pad { mode },
        inputs,
        same_rank(data),
    )])
}

/// Pads some axes with a number. Negative amounts crop.
pub fn padded<'g>(
    data: Value<'g>,
    before: Value<'g>,
    after: Value<'g>,
    axes: &[i64],
    fill: f64,
) -> Value<'g> {
    let graph = data.graph;
    let inputs = inputs::Pad {
        data,
        pads: Value::concat(&[before, after], 0),
        fill: graph.scalar(data.dtype(), fill),
        axes: graph.ints(axes),
    };
    let mode = Padding::Constant;
    graph.call(call::Pad { mode }, inputs, same_rank(data))
}

fn center_crop_pad<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let data = site.input("input_data")?;
    let shape = site.input("shape")?.cast(Dtype::I64);
    let axes = match site.ints("axes") {
        Some(axes) => axes.to_vec(),
        None => (0..data.rank().ok_or(UNKNOWN_RANK)? as i64).collect(),
    };
    let growth = shape - data.shape().gather(site.graph.ints(&axes), 0);
    let before = growth / 2.0;
    Ok(vec![padded(data, before, growth - before, &axes, 0.0)])
}
