//! MaxUnpool, as a gather in which most positions have no source.

use crate::backend::Remap;
use crate::memory::zeroed;
use crate::ops::*;

fn inferred_dims(unpool: &call::Unpool, x: &Value) -> Result<Vec<usize>> {
    let mut dims = x.dims().to_vec();
    for (axis, size) in dims[2..].iter_mut().enumerate() {
        let unpooled = (*size as i64 - 1) * unpool.strides[axis] + unpool.margins[axis];
        ensure!(
            unpooled >= 0,
            ShapeMismatch,
            "the pads leave nothing of an input of shape {:?}.",
            x.dims()
        );
        *size = usize::try_from(unpooled).unwrap_or(usize::MAX);
    }
    Ok(dims)
}

impl Run for call::Unpool {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::Unpool { x, indices, shape } = inputs;
        let rank = 2 + self.strides.len();
        ensure!(
            x.rank() == rank && indices.dims() == x.dims(),
            ShapeMismatch,
            "values and indices of one shape with rank {rank} are expected, not {:?} and {:?}.",
            x.dims(),
            indices.dims()
        );
        let dims = match shape.present() {
            Some(shape) => shape.sizes("output_shape")?,
            None => inferred_dims(self, &x)?,
        };
        ensure!(
            dims.len() == rank,
            InvalidValue,
            "the output_shape {dims:?} does not have rank {rank}."
        );

        let mut sources: Vec<u32> = zeroed(element_count(&dims)?)?;
        sources.fill(Remap::FILL);
        for (at, index) in indices.ints().into_iter().enumerate() {
            ensure!(
                (0..sources.len() as i64).contains(&index),
                IndexOutOfRange,
                "'{}' holds {}, but the result of shape {dims:?} has {} elements.",
                indices.name().unwrap_or("I"),
                index,
                sources.len()
            );
            sources[index as usize] = at as u32;
        }
        let flat = reshaped(cx, &x, &[x.len()])?;
        reshaped(cx, &select(cx, &flat, 0, sources)?, &dims)
    }
}
