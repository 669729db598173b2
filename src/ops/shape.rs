//! Operators that look at a tensor's elements in another way, and copy only where strides cannot express that.

use onnx_kiln_onnx::Positions;

use super::*;
use crate::{Layout, PerAxis};

impl Run for call::Shape {
    fn run(&self, _: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::Shape { data: x } = inputs;
        let Self { start, end } = *self;
        let Positions { start, count, .. } = Positions::of_slice(x.rank(), [start, end, 1]);
        Value::from_indices(&[count], &x.dims()[start..][..count])
    }
}

impl Run for call::Size {
    fn run(&self, _: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::Size { data: x } = inputs;
        Value::from_indices(&[], &[x.len()])
    }
}

/// `dims` holds as many elements as `x`.
pub(super) fn reshaped(cx: &Context<'_>, x: &Value, dims: &[usize]) -> Result<Value> {
    if let Some(layout) = x.layout().reshape(dims) {
        return Ok(x.with_layout(layout));
    }
    Ok(match x.device_view() {
        Some(view) => {
            let copy = call!(cx.engine, copy(&view))?;
            Value::from_view(x.dtype(), copy.with_layout(Layout::contiguous(dims)))
        }
        None => Value::from_bytes(x.dtype(), dims, x.to_bytes()?),
    })
}

impl Run for call::Reshape {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::Reshape { data: x, shape } = inputs;
        let Self { allow_zero } = *self;
        let wanted = shape.ints();
        let size = |(axis, &size): (usize, &i64)| match size {
            0 if !allow_zero => x.dims().get(axis).copied(),
            -1 => Some(1),
            _ => usize::try_from(size).ok(),
        };
        if let Some(mut dims) = wanted
            .iter()
            .enumerate()
            .map(size)
            .collect::<Option<PerAxis<usize>>>()
        {
            let mut free = (0..wanted.len()).filter(|&axis| wanted[axis] == -1);
            if let Some(axis) = free.next() {
                // In an empty batch the zeros say nothing, so the other dimensions decide.
                let product = |dims: &[usize]| {
                    element_count(&dims.iter().map(|&size| size.max(1)).collect::<PerAxis<_>>())
                };
                let total = if dims.contains(&0) {
                    product(x.dims())?
                } else {
                    x.len()
                };
                dims[axis] = total / product(&dims)?;
            }
            if free.next().is_none() && element_count(&dims)? == x.len() {
                return reshaped(cx, &x, &dims);
            }
        }
        bail!(
            ShapeMismatch,
            "a tensor of shape {:?} cannot be reshaped to {wanted:?}.",
            x.dims()
        )
    }
}

impl Run for call::Flatten {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::Flatten { data: x } = inputs;
        let Self { axis } = *self;
        let axis = if axis == x.rank() as i64 {
            x.rank()
        } else {
            resolve_axis(axis, x.rank())?
        };
        let (before, after) = x.dims().split_at(axis);
        reshaped(cx, &x, &[before.iter().product(), after.iter().product()])
    }
}

impl Run for call::Squeeze {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::Squeeze { data: x, axes } = inputs;
        let axes = match axes.present() {
            Some(axes) => resolve_axes(&axes.ints(), x.rank())?,
            None => (0..x.rank()).filter(|&axis| x.dims()[axis] == 1).collect(),
        };
        let single = axes.iter().all(|&axis| x.dims()[axis] == 1);
        ensure!(
            single,
            ShapeMismatch,
            "the axes {axes:?} of shape {:?} do not all have one element.",
            x.dims()
        );
        let dims: PerAxis<usize> = (0..x.rank())
            .filter(|axis| !axes.contains(axis))
            .map(|axis| x.dims()[axis])
            .collect();
        reshaped(cx, &x, &dims)
    }
}

impl Run for call::Unsqueeze {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::Unsqueeze { data: x, axes } = inputs;
        let rank = x.rank() + axes.len();
        let (axes, mut old) = (resolve_axes(&axes.ints(), rank)?, x.dims().iter().copied());
        let dims: PerAxis<usize> = (0..rank)
            .filter_map(|axis| {
                if axes.contains(&axis) {
                    Some(1)
                } else {
                    old.next()
                }
            })
            .collect();
        reshaped(cx, &x, &dims)
    }
}

impl Run for call::Align {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::Align { data: x, like } = inputs;
        let Self { axis } = *self;
        if x.len() == 1 {
            return reshaped(cx, &x, &[]);
        }
        let mut dims = x.dims().to_vec();
        dims.resize(
            dims.len()
                .max(like.rank() - resolve_axis(axis, like.rank())?),
            1,
        );
        reshaped(cx, &x, &dims)
    }
}

impl Run for call::Transpose {
    fn run(&self, _: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::Transpose { data: x } = inputs;
        let axes = &*self.perm;
        let axes = if axes.is_empty() {
            (0..x.rank()).rev().collect()
        } else {
            resolve_axes(axes, x.rank())?
        };
        ensure!(
            axes.len() == x.rank(),
            ShapeMismatch,
            "{axes:?} is not an order of the axes of {:?}.",
            x.dims()
        );
        Ok(permuted(&x, &axes))
    }
}

impl Run for call::Slice {
    fn run(&self, _: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::Slice {
            data: x,
            starts,
            ends,
            axes,
            steps,
        } = inputs;
        let (starts, ends) = (starts.ints(), ends.ints());
        let axes = axes_or_first(&axes, starts.len(), x.rank())?;
        let steps = steps
            .present()
            .map_or_else(|| vec![1; starts.len()], Value::ints);
        let valid =
            [ends.len(), axes.len(), steps.len()] == [starts.len(); 3] && !steps.contains(&0);
        ensure!(
            valid,
            InvalidValue,
            "starts {starts:?}, ends {ends:?} and steps {steps:?} do not make a slice."
        );
        let mut layout = x.layout().clone();
        for (at, &axis) in axes.iter().enumerate() {
            let Positions { start, count, step } =
                Positions::of_slice(x.dims()[axis], [starts[at], ends[at], steps[at]]);
            layout = layout.slice(axis, start, count, step);
        }
        Ok(x.with_layout(layout))
    }
}

impl Run for call::Split {
    fn run(&self, _: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::Split { data: x, sizes } = inputs;
        let Self { axis, part, count } = *self;
        let axis = resolve_axis(axis, x.rank())?;
        let (total, each) = (x.dims()[axis], x.dims()[axis].div_ceil(count));
        let sizes = match sizes.present().filter(|sizes| !sizes.is_empty()) {
            Some(sizes) => sizes.sizes("split")?,
            None => (0..count)
                .map(|part| total.saturating_sub(part * each).min(each))
                .collect(),
        };
        let fits = sizes.len() == count
            && sizes
                .iter()
                .try_fold(total, |left, size| left.checked_sub(*size))
                == Some(0);
        ensure!(
            fits,
            ShapeMismatch,
            "{total} elements do not split into {count} parts of {sizes:?}."
        );
        Ok(x.with_layout(
            x.layout()
                .slice(axis, sizes[..part].iter().sum(), sizes[part], 1),
        ))
    }
}

impl Run for call::Expand {
    fn run(&self, _: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::Expand { data: x, shape } = inputs;
        broadcast(&x, &broadcast_dims(x.dims(), &shape.sizes("shape")?)?)
    }
}

impl Run for call::Tile {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::Tile { data: x, repeats } = inputs;
        let repeats = repeats.sizes("number of repeats")?;
        ensure!(
            repeats.len() == x.rank(),
            ShapeMismatch,
            "{repeats:?} does not repeat each axis of {:?}.",
            x.dims()
        );
        let pairs = |first: &[usize]| {
            first
                .iter()
                .zip(x.dims())
                .flat_map(|(&a, &b)| [a, b])
                .collect::<Vec<_>>()
        };
        let repeated = broadcast(
            &reshaped(cx, &x, &pairs(&vec![1; x.rank()]))?,
            &pairs(&repeats),
        )?;
        reshaped(
            cx,
            &repeated,
            &repeats
                .iter()
                .zip(x.dims())
                .map(|(a, b)| a * b)
                .collect::<Vec<_>>(),
        )
    }
}

pub(super) fn image_dims(x: &Value) -> Result<[usize; 4]> {
    match *x.dims() {
        [batch, channels, height, width] => Ok([batch, channels, height, width]),
        _ => bail!(
            ShapeMismatch,
            "an image of rank 4 is expected, not a tensor of shape {:?}.",
            x.dims()
        ),
    }
}

impl Run for call::DepthToSpace {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::DepthToSpace { data: x } = inputs;
        let Self {
            block,
            channels_first,
        } = *self;
        let [batch, channels, height, width] = image_dims(&x)?;
        ensure!(
            channels % (block * block) == 0,
            ShapeMismatch,
            "{channels} channels do not make blocks of {block}."
        );
        let depth = channels / (block * block);
        let spread = match channels_first {
            true => permuted(
                &reshaped(cx, &x, &[batch, depth, block, block, height, width])?,
                &[0, 1, 4, 2, 5, 3],
            ),
            false => permuted(
                &reshaped(cx, &x, &[batch, block, block, depth, height, width])?,
                &[0, 3, 4, 1, 5, 2],
            ),
        };
        reshaped(cx, &spread, &[batch, depth, height * block, width * block])
    }
}

impl Run for call::SpaceToDepth {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::SpaceToDepth { data: x } = inputs;
        let Self {
            block,
            channels_first,
        } = *self;
        let [batch, channels, height, width] = image_dims(&x)?;
        ensure!(
            height % block + width % block == 0,
            ShapeMismatch,
            "{height}×{width} is not made of blocks of {block}."
        );
        let (height, width) = (height / block, width / block);
        let blocks = reshaped(cx, &x, &[batch, channels, height, block, width, block])?;
        let order = if channels_first {
            [0, 1, 3, 5, 2, 4]
        } else {
            [0, 3, 5, 1, 2, 4]
        };
        reshaped(
            cx,
            &permuted(&blocks, &order),
            &[batch, channels * block * block, height, width],
        )
    }
}
