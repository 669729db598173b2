//! `Reshape(x, [x.dim(0), x.dim(1), 12, 32])` is `Reshape(x, [0, 0, 12, 32])`, which needs no arithmetic on shapes.

use onnx_kiln_plan::{call, inputs};

use crate::ir::{Dim, Value};

pub fn constant_shape(value: Value<'_>) -> Option<Value<'_>> {
    let (call::Reshape { allow_zero }, inputs::Reshape { data, shape }) = value.as_call()?;
    if shape.ints().is_some() {
        return None;
    }
    let mut entries = Vec::new();
    for (axis, dim) in shape.fact().elements?.into_iter().enumerate() {
        entries.push(match dim {
            Dim::Known(0) if allow_zero => return None,
            Dim::Known(size) => size,
            _ if dim.is(data.dim(axis as i64)) => 0,
            _ => return None,
        });
    }
    let inputs = inputs::Reshape {
        data,
        shape: value.graph.ints(&entries),
    };
    Some(
        value
            .graph
            .call(call::Reshape { allow_zero: false }, inputs, value.fact()),
    )
}
