//! Operators that copy elements. They run where their data lies.

use onnx_kiln_plan::Padding;

use super::*;
use crate::backend::Remap;

/// Picks elements along each axis. `fill` is a scalar on the host, or absent for zero.
pub(super) fn remap(cx: &Context<'_>, x: &Value, axes: &[Remap], fill: &Value) -> Result<Value> {
    let size = |(Remap(indices), &size): (&Remap, &usize)| indices.as_ref().map_or(size, Vec::len);
    let dims: Vec<usize> = axes.iter().zip(x.dims()).map(size).collect();
    let value = fill.present().map_or(Ok(0.0), Value::scalar)?;
    Ok(match x.device_view() {
        _ if element_count(&dims)? == 0 => Value::empty(x.dtype(), &dims),
        Some(view) => Value::from_view(
            x.dtype(),
            call!(cx.engine, remap(&view, axes, value as f32))?,
        ),
        None => {
            let fill = fill
                .present()
                .map_or(Ok(vec![0]), |fill| convert(fill, x.dtype())?.to_bytes())?;
            Value::from_bytes(x.dtype(), &dims, x.remap_bytes(axes, &fill)?)
        }
    })
}

/// Takes these elements of one axis.
pub(super) fn select(cx: &Context<'_>, x: &Value, axis: usize, indices: Vec<u32>) -> Result<Value> {
    let mut axes = vec![Remap(None); x.rank()];
    axes[axis] = Remap(Some(indices));
    remap(cx, x, &axes, &Value::absent())
}

impl Run for call::Concat {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        concat(cx, inputs.parts, self.axis)
    }
}

pub(super) fn concat(cx: &Context<'_>, parts: Vec<Value>, axis: i64) -> Result<Value> {
    // PyTorch joins tensors of shape [0] to anything.
    let first = parts
        .iter()
        .find(|part| part.dims() != [0])
        .unwrap_or(&parts[0]);
    let axis = resolve_axis(axis, first.rank())?;
    let mut dims = with_size(first.dims(), axis, 0);
    for part in parts.iter().filter(|part| part.dims() != [0]) {
        let fits = part.rank() == dims.len() && with_size(part.dims(), axis, dims[axis]) == dims;
        ensure!(
            fits,
            ShapeMismatch,
            "the shapes {:?} and {:?} do not join on axis {axis}.",
            first.dims(),
            part.dims()
        );
        dims[axis] = dims[axis].saturating_add(part.dims()[axis]);
    }
    if byte_count(first.dtype(), &dims)? == 0 {
        return Ok(Value::empty(first.dtype(), &dims));
    }
    let parts: Vec<&Value> = parts.iter().filter(|part| !part.is_empty()).collect();
    if let [only] = parts[..] {
        return Ok(only.clone());
    }
    if parts.iter().all(|part| part.is_on_host()) {
        let rows: usize = dims[..axis].iter().product();
        let sources = parts
            .iter()
            .map(|part| convert(part, first.dtype())?.to_bytes())
            .collect::<Result<Vec<_>>>()?;
        let mut bytes = Vec::new();
        for row in 0..rows {
            sources.iter().for_each(|source| {
                bytes.extend(&source[source.len() / rows * row..][..source.len() / rows])
            });
        }
        return Ok(Value::from_bytes(first.dtype(), &dims, bytes));
    }
    let views = parts
        .iter()
        .map(|part| cx.view(part))
        .collect::<Result<Vec<_>>>()?;
    Ok(Value::from_view(
        first.dtype(),
        call!(cx.engine, concat(&views, axis))?,
    ))
}

impl Run for call::Pad {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::Pad {
            data: x,
            pads,
            fill,
            axes,
        } = inputs;
        let Self { mode } = *self;
        let (pads, axes) = (pads.ints(), axes_or_first(&axes, x.rank(), x.rank())?);
        ensure!(
            pads.len() == 2 * axes.len(),
            InvalidValue,
            "{pads:?} does not pad both ends of {} axes.",
            axes.len()
        );
        let (mut maps, mut dims) = (vec![Remap(None); x.rank()], x.dims().to_vec());
        for (at, &axis) in axes
            .iter()
            .enumerate()
            .filter(|(at, _)| pads[*at] != 0 || pads[at + axes.len()] != 0)
        {
            let (before, after, whole) = (pads[at], pads[at + axes.len()], x.dims()[axis] as i64);
            // Negative padding crops, ahead of what the other end adds.
            let size = whole
                .saturating_add(before.min(0))
                .saturating_add(after.min(0));
            let padded = usize::try_from(whole.saturating_add(before).saturating_add(after));
            let padded = padded
                .ok()
                .filter(|&padded| size > 0 || padded == 0 || mode == Padding::Constant);
            let Some(padded) = padded else {
                bail!(
                    InvalidValue,
                    "{pads:?} cannot pad the shape {:?}.",
                    x.dims()
                )
            };
            dims[axis] = padded;
            // An axis that is cropped later cannot count against the limit.
            let is_settled = |other: &usize| !axes[at + 1..].contains(other);
            byte_count(
                x.dtype(),
                &(0..x.rank())
                    .filter(is_settled)
                    .map(|axis| dims[axis])
                    .collect::<Vec<_>>(),
            )?;
            let source = |position: i64| match mode {
                _ if (0..size).contains(&position) => Some(position),
                Padding::Constant => None,
                Padding::Edge => Some(position.clamp(0, size - 1)),
                Padding::Reflect => {
                    Some(size - 1 - (position.rem_euclid((2 * size - 2).max(1)) - (size - 1)).abs())
                }
                Padding::Wrap => Some(position.rem_euclid(size)),
            };
            let index = |at| {
                source(at as i64 - before.max(0))
                    .map_or(Remap::FILL, |index| (index - before.min(0)) as u32)
            };
            maps[axis] = Remap(Some((0..padded).map(index).collect()));
        }
        remap(
            cx,
            &x,
            &maps,
            &if fill.is_empty() {
                Value::absent()
            } else {
                fill
            },
        )
    }
}

impl Run for call::Triangle {
    fn run(&self, _: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::Triangle { like, shift } = inputs;
        let Self { upper } = *self;
        let [.., rows, columns] = *like.dims() else {
            bail!(ShapeMismatch, "{:?} is not a matrix's shape.", like.dims())
        };
        let shift = shift.present().map_or(Ok(0), Value::int)?;
        let kept = |at: usize| {
            let diagonal = (at % columns) as i64 - (at / columns) as i64;
            i128::from(if upper {
                diagonal >= shift
            } else {
                diagonal <= shift
            })
        };
        Value::from_integers(Dtype::BOOL, &[rows, columns], (0..rows * columns).map(kept))
    }
}
