//! `Reshape(x, [x.dim(0), x.dim(1), 12, 32])` is `Reshape(x, [0, 0, 12, 32])`, which needs no arithmetic on shapes.

use crate::ir::{Dim, Op, Value};

pub fn constant_shape(value: Value<'_>) -> Option<Value<'_>> {
    let (Op::Reshape { allow_zero }, inputs) = value.producer()? else {
        return None;
    };
    let (x, shape) = (inputs[0], inputs[1]);
    let entry = |(axis, dim): (usize, Dim)| match dim {
        Dim::Known(0) if allow_zero => None,
        Dim::Known(size) => Some(size),
        _ => dim.is(x.dim(axis as i64)).then_some(0),
    };
    let entries: Vec<i64> = shape
        .fact()
        .elements?
        .into_iter()
        .enumerate()
        .map(entry)
        .collect::<Option<_>>()?;
    let inputs = [x, x.graph.ints(&entries)];
    shape.ints().is_none().then(|| {
        x.graph
            .add_node(Op::Reshape { allow_zero: false }, &inputs, value.fact())
    })
}
