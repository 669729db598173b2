//! Operators that take the elements which indices name.

use onnx_kiln_kernels::{self as kernels, Indices};

use super::positions::Rows;
use crate::Layout;
use crate::ops::selection::true_positions;
use crate::ops::*;

impl Run for call::Gather {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        gather(cx, inputs.data, inputs.indices, self.axis)
    }
}

pub fn gather(cx: &Context<'_>, data: Value, indices: Value, axis: i64) -> Result<Value> {
    let axis = resolve_axis(axis, data.rank())?;
    let positions = checked_positions(&data, &indices, axis)?;
    let dims = [
        &data.dims()[..axis],
        indices.dims(),
        &data.dims()[axis + 1..],
    ]
    .concat();
    let taken = match positions[..] {
        [only] if indices.rank() == 0 => {
            data.with_layout(data.layout().slice(axis, only as usize, 1, 1))
        }
        _ => select(cx, &data, axis, positions)?,
    };
    reshaped(cx, &taken, &dims)
}

impl Run for call::GatherElements {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::GatherElements { data, indices } = inputs;
        let Self { axis } = *self;
        match take_dense(cx, &data, &indices, resolve_axis(axis, data.rank())?)? {
            Some(taken) => Ok(taken),
            None => Rows::of_elements(&data, &indices, axis)?.gather(cx, &data),
        }
    }
}

/// GatherElements of dense tensors in the host's memory, whose shapes differ on the axis alone. It needs no list of all
/// positions. `None` for any others, and for a bad index.
fn take_dense(
    cx: &Context<'_>,
    data: &Value,
    indices: &Value,
    axis: usize,
) -> Result<Option<Value>> {
    let shared = data.shared_with_host();
    let table = shared.as_ref().unwrap_or(data);
    let is_dense = |x: &Value| x.is_on_host() && !x.is_empty() && x.layout().is_contiguous();
    let agrees = |other: usize| other == axis || indices.dims()[other] == data.dims()[other];
    let fits = indices.rank() == data.rank() && (0..data.rank()).all(agrees);
    if !(fits && is_dense(table) && is_dense(indices)) {
        return Ok(None);
    }
    let list = match indices.dtype() {
        Dtype::I32 => Indices::I32(bytemuck::cast_slice(indices.dense_bytes())),
        Dtype::I64 => Indices::I64(bytemuck::cast_slice(indices.dense_bytes())),
        _ => return Ok(None),
    };
    let (dtype, dims) = (data.dtype(), data.dims());
    byte_count(dtype, indices.dims())?;
    let split: [usize; 3] = [
        dims[..axis].iter().product(),
        dims[axis],
        dims[axis + 1..].iter().product(),
    ];
    let Some(taken) = kernels::take_elements(table.dense_bytes(), table.width(), split, list)?
    else {
        return Ok(None);
    };
    let taken = Value::from_result(cx.engine, dtype, Layout::contiguous(indices.dims()), taken)?;
    // The result lies where the data does.
    Ok(Some(match shared {
        Some(_) => Value::from_view(dtype, cx.view(&taken)?),
        None => taken,
    }))
}

impl Run for call::GatherNd {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::GatherNd { data, indices } = inputs;
        let Self { batch_axes } = *self;
        Rows::of_tuples(&data, &indices, batch_axes)?.gather(cx, &data)
    }
}

impl Run for call::Compress {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::Compress { data, condition } = inputs;
        let Self { axis } = *self;
        let data = if axis.is_some() {
            data
        } else {
            reshaped(cx, &data, &[data.len()])?
        };
        let kept = true_positions(&condition)?;
        // The condition may be longer than the axis, so these are checked as indices are.
        let indices = Value::from_vec(Dtype::I32, &[kept.len()], kept);
        gather(cx, data, indices, axis.unwrap_or(0))
    }
}
