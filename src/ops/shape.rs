//! Operators that look at a tensor's elements in another way, and copy only where strides cannot express that.
//! Every input but the first is on the host.

use onnx_kiln_onnx::Positions;

use super::*;
use crate::Layout;

pub fn shape(_: &Context<'_>, x: Value, start: i64, end: i64) -> Result<Value> {
    let Positions { start, count, .. } = Positions::of_slice(x.rank(), [start, end, 1]);
    Value::from_indices(&[count], &x.dims()[start..][..count])
}

pub fn size(_: &Context<'_>, x: Value) -> Result<Value> {
    Value::from_indices(&[], &[x.len()])
}

/// `dims` holds as many elements as `x`.
pub(super) fn reshaped(cx: &Context<'_>, x: &Value, dims: &[usize]) -> Result<Value> {
    Ok(match (x.layout().reshape(dims), x.device_view()) {
        (Some(layout), _) => x.with_layout(layout),
        (None, Some(view)) => {
            let copy = call!(cx.engine, copy(&view))?;
            Value::from_view(x.dtype(), copy.with_layout(Layout::contiguous(dims)))
        }
        (None, None) => Value::from_bytes(x.dtype(), dims, x.to_bytes()?),
    })
}

pub fn reshape(cx: &Context<'_>, x: Value, shape: Value, allow_zero: bool) -> Result<Value> {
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
        .collect::<Option<Vec<usize>>>()
    {
        let mut free = (0..wanted.len()).filter(|&axis| wanted[axis] == -1);
        if let Some(axis) = free.next() {
            // In an empty batch the zeros say nothing, so the other dimensions decide.
            let product = |dims: &[usize]| {
                element_count(&dims.iter().map(|&size| size.max(1)).collect::<Vec<_>>())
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

pub fn flatten(cx: &Context<'_>, x: Value, axis: i64) -> Result<Value> {
    let axis = if axis == x.rank() as i64 {
        x.rank()
    } else {
        resolve_axis(axis, x.rank())?
    };
    let (before, after) = x.dims().split_at(axis);
    reshaped(cx, &x, &[before.iter().product(), after.iter().product()])
}

pub fn squeeze(cx: &Context<'_>, x: Value, axes: Value) -> Result<Value> {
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
    let dims: Vec<usize> = (0..x.rank())
        .filter(|axis| !axes.contains(axis))
        .map(|axis| x.dims()[axis])
        .collect();
    reshaped(cx, &x, &dims)
}

pub fn unsqueeze(cx: &Context<'_>, x: Value, axes: Value) -> Result<Value> {
    let rank = x.rank() + axes.len();
    let (axes, mut old) = (resolve_axes(&axes.ints(), rank)?, x.dims().iter().copied());
    let dims: Vec<usize> = (0..rank)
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

/// Adds single axes at the end, until `x` lines up with `like` from `axis` on. A scalar stays as it is.
pub fn align(cx: &Context<'_>, x: Value, like: Value, axis: i64) -> Result<Value> {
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

/// No `axes` reverses them.
pub fn transpose(_: &Context<'_>, x: Value, axes: &[i64]) -> Result<Value> {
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

pub fn slice(
    _: &Context<'_>,
    x: Value,
    starts: Value,
    ends: Value,
    axes: Value,
    steps: Value,
) -> Result<Value> {
    let (starts, ends) = (starts.ints(), ends.ints());
    let axes = axes_or_first(&axes, starts.len(), x.rank())?;
    let steps = steps
        .present()
        .map_or_else(|| vec![1; starts.len()], Value::ints);
    let valid = [ends.len(), axes.len(), steps.len()] == [starts.len(); 3] && !steps.contains(&0);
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

/// One of `count` parts. Without `sizes` they are equal, but for a smaller last one.
pub fn split(
    _: &Context<'_>,
    x: Value,
    sizes: Value,
    axis: i64,
    part: usize,
    count: usize,
) -> Result<Value> {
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

pub fn expand(_: &Context<'_>, x: Value, shape: Value) -> Result<Value> {
    broadcast(&x, &broadcast_dims(x.dims(), &shape.sizes("shape")?)?)
}

pub fn tile(cx: &Context<'_>, x: Value, repeats: Value) -> Result<Value> {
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

/// `channels_first` is the mode CRD.
pub fn depth_to_space(
    cx: &Context<'_>,
    x: Value,
    block: usize,
    channels_first: bool,
) -> Result<Value> {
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

pub fn space_to_depth(
    cx: &Context<'_>,
    x: Value,
    block: usize,
    channels_first: bool,
) -> Result<Value> {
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

/// All three are on the host.
pub fn range(_: &Context<'_>, start: Value, limit: Value, delta: Value) -> Result<Value> {
    let (first, step) = (start.scalar()?, delta.scalar()?);
    ensure!(step != 0.0, InvalidValue, "a range cannot step by zero.");
    if start.dtype().is_float() {
        let count = ((limit.scalar()? - first) / step).ceil() as usize;
        return Value::from_floats(
            start.dtype(),
            &[count],
            (0..count).map(|at| first + at as f64 * step),
        );
    }
    let (first, end, step) = (
        i128::from(start.int()?),
        i128::from(limit.int()?),
        i128::from(delta.int()?),
    );
    let count = ((end - first + step - step.signum()) / step).clamp(0, u32::MAX.into()) as usize;
    Value::from_integers(
        start.dtype(),
        &[count],
        (0..count).map(|at| first + at as i128 * step),
    )
}
