//! Operators that combine the elements along some axes.

use onnx_kiln_onnx::Dtype;

use super::elementwise::log_1p;
use super::indexing::marks;
use super::site::require;
use super::{Outcome, Site, Table};
use crate::ir::{ALL, Fact, Value};

pub const TABLE: Table = &[
    (
        "ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd ReduceL1 ReduceL2 ReduceSumSquare ReduceLogSum ReduceLogSumExp",
        reduce,
    ),
    ("ArgMax ArgMin", arg_extreme),
    ("Softmax LogSoftmax Hardmax", softmax),
    ("CumSum CumProd", cumulate),
    ("GlobalAveragePool GlobalMaxPool GlobalLpPool", global_pool),
];

fn reduce<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    let (x, axes) = (s.input(0)?, s.ints_or_input("axes", 1));
    let (keep_dims, none_if_empty) = (
        s.flag("keepdims", true),
        s.flag("noop_with_empty_axes", false),
    );
    let over = |x: Value<'g>, reduction| x.reduce_over(reduction, axes, keep_dims, none_if_empty);
    Ok(vec![match s.op() {
        "ReduceSum" => over(x, "Sum"),
        "ReduceMean" => over(x, "Mean"),
        "ReduceMax" => over(x, "Max"),
        "ReduceMin" => over(x, "Min"),
        "ReduceProd" => over(x, "Product"),
        "ReduceL1" => over(x.unary("Abs"), "Sum"),
        "ReduceL2" => over(x * x, "Sum").unary("Sqrt"),
        "ReduceSumSquare" => over(x * x, "Sum"),
        "ReduceLogSum" => over(x, "Sum").unary("Log"),
        _ => {
            // The shift keeps the exponentials finite. It must be finite itself.
            let bound = if x.dtype() == Dtype::F64 {
                f64::MAX
            } else {
                f32::MAX.into()
            };
            let wide = if x.dtype().is_float() {
                x
            } else {
                x.cast(Dtype::F64)
            };
            let shift = wide
                .reduce_over("Max", axes, true, none_if_empty)
                .clamp(-bound, bound);
            let sums = over((wide - shift).unary("Exp"), "Sum");
            (sums.unary("Log") + shift.reshape_like(sums)).cast(x.dtype())
        }
    }])
}

fn arg_max(x: Value<'_>, axis: i64, keep_dims: bool) -> Value<'_> {
    let found = x.reduce_over("ArgMax", x.graph.ints(&[axis]), keep_dims, false);
    match found.dtype() {
        Dtype::F32 => x.graph.call(
            "positions",
            &[found],
            "",
            ALL,
            Fact::new(Dtype::I64, found.dims()),
        ),
        _ => found,
    }
}

fn arg_extreme<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    let (x, axis, keep_dims) = (
        s.input(0)?,
        s.int("axis").unwrap_or(0),
        s.flag("keepdims", true),
    );
    // For integers, the complement turns the order around without overflow.
    let (low, high) = x.dtype().range();
    let ranked = match s.op() {
        "ArgMax" => x,
        _ if x.dtype().is_float() => x.unary("Neg"),
        _ => s.graph.integers(x.dtype(), &[], &[(low + high) as i64]) - x,
    };
    if !s.flag("select_last_index", false) {
        return Ok(vec![arg_max(ranked, axis, keep_dims)]);
    }
    let reversed = ranked.slice_by([-1, i64::MIN, axis, -1].map(|bound| s.graph.ints(&[bound])));
    Ok(vec![
        x.size_of(axis).reshape(&[]) - arg_max(reversed, axis, keep_dims) - 1.0,
    ])
}

/// The largest term of the sum is exactly 1. It is kept apart, so that the logarithm of a near certainty is not lost.
pub fn log_softmax(x: Value<'_>, axis: i64) -> Value<'_> {
    let shifted = x - x.reduce("Max", &[axis]);
    let ones = shifted.is_zero().cast(x.dtype());
    shifted
        - log_1p(
            (shifted.unary("Exp") - ones).reduce("Sum", &[axis])
                + (ones.reduce("Sum", &[axis]) - 1.0),
        )
}

fn softmax<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    let x = s.input(0)?;
    require(x.dtype().is_float(), "it takes floats")?;
    let along = |x: Value<'g>, axis| match s.op() {
        "Softmax" if x.dtype() == Dtype::F32 => x.softmax(axis),
        "Softmax" => log_softmax(x, axis).unary("Exp"),
        "LogSoftmax" => log_softmax(x, axis),
        _ => marks(arg_max(x, axis, false), x.size_of(axis), axis).cast(x.dtype()),
    };
    let axis = s
        .int("axis")
        .unwrap_or(if s.node.opset < 13 { 1 } else { -1 });
    let is_last = axis == -1 || x.axis(axis).is_some() && x.axis(axis) == x.axis(-1);
    Ok(vec![match s.node.opset {
        _ if is_last => along(x, -1),
        // These opsets take all axes from this one on as one.
        ..13 => along(x.flatten(axis), -1).reshape_like(x),
        _ => along(x, axis),
    }])
}

fn cumulate<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    let inputs @ [x, _] = s.inputs()?;
    let function = if x.dtype().is_float() {
        "cumulate::<f64>"
    } else {
        "cumulate::<i128>"
    };
    let op = if s.op() == "CumSum" { "Add" } else { "Mul" };
    let settings = format!(
        "Binary::{op}, {}, {}",
        s.flag("exclusive", false),
        s.flag("reverse", false)
    );
    Ok(vec![s.graph.call(
        function,
        &inputs,
        &settings,
        ALL,
        x.like().on_host(true),
    )])
}

/// The axes from this one on.
pub fn axes_from(x: Value<'_>, first: i64) -> Value<'_> {
    match x.rank().zip(x.axis(first)) {
        Some((rank, first)) => x
            .graph
            .ints(&(first as i64..rank as i64).collect::<Vec<_>>()),
        None => x.shape().size().count_up().slice(0, first, i64::MAX),
    }
}

fn global_pool<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    let x = s.input(0)?;
    let over = |y: Value<'g>, reduction| y.reduce_over(reduction, axes_from(x, 2), true, true);
    Ok(vec![match s.op() {
        "GlobalAveragePool" => over(x, "Mean"),
        "GlobalMaxPool" => over(x, "Max"),
        _ => {
            let p = s.int("p").unwrap_or(2) as f64;
            over(x.unary("Abs").binary("Pow", p), "Sum").binary("Pow", 1.0 / p)
        }
    }])
}
