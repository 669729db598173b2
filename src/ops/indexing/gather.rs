//! Operators that take the elements which indices name.

use super::positions::Rows;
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
        Rows::of_elements(&data, &indices, axis)?.gather(cx, &data)
    }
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
