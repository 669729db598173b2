//! Softmax and its relatives.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::{Reduction, inputs};

use super::elementwise::log_1p;
use super::indexing::with_hot_axis;
use super::search::arg_max;
use crate::ir::Value;
use crate::lower::{Outcome, Site, Table, operator, require};

pub const TABLE: Table = &[
    operator("Softmax", &["input"], |site| along_axis(site, softmax)),
    operator("LogSoftmax", &["input"], |site| {
        along_axis(site, log_softmax)
    }),
    operator("Hardmax", &["input"], |site| along_axis(site, hardmax)),
];

fn along_axis<'g>(site: &Site<'_, 'g>, formula: fn(Value<'g>, i64) -> Value<'g>) -> Outcome<'g> {
    let input = site.input("input")?;
    require(input.dtype().is_float(), "it takes floats")?;
    // Older opsets take all axes from this one on as one.
    let joins_axes = site.opset() < 13;
    let axis = site.int("axis").unwrap_or(if joins_axes { 1 } else { -1 });
    let is_last = axis == -1
        || input
            .axis(axis)
            .is_some_and(|axis| Some(axis) == input.axis(-1));
    let output = if is_last {
        formula(input, -1)
    } else if joins_axes {
        formula(input.flatten(axis), -1).reshape_like(input)
    } else {
        formula(input, axis)
    };
    Ok(vec![output])
}

pub fn softmax(x: Value<'_>, axis: i64) -> Value<'_> {
    if x.dtype() == Dtype::F32 {
        return x.softmax(axis);
    }
    let terms = (x - x.reduce(Reduction::Max, &[axis])).exp();
    terms / terms.reduce(Reduction::Sum, &[axis])
}

/// The largest term of the sum is exactly 1. It is kept apart, so that the logarithm of a near certainty is not lost.
pub fn log_softmax(x: Value<'_>, axis: i64) -> Value<'_> {
    let shifted = x - x.reduce(Reduction::Max, &[axis]);
    let ones = shifted.is_zero().cast(x.dtype());
    let smaller_terms = (shifted.exp() - ones).reduce(Reduction::Sum, &[axis]);
    let ties = ones.reduce(Reduction::Sum, &[axis]) - 1.0;
    shifted - log_1p(smaller_terms + ties)
}

fn hardmax(x: Value<'_>, axis: i64) -> Value<'_> {
    let inputs = inputs::OneHot {
        indices: arg_max(x, axis, false),
        depth: x.size_of(axis).reshape(&[]),
        off_value: x.graph.scalar(x.dtype(), 0.0),
        on_value: x.graph.scalar(x.dtype(), 1.0),
    };
    with_hot_axis(inputs, axis)
}
