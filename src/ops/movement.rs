//! Operators that copy elements. They run where their data lies.

use std::cmp::Ordering;

use onnx_kiln_kernels::{self as kernels, Elements};

use super::*;
use crate::backend::Remap;
use crate::memory::zeroed;
use crate::{Layout, PerAxis};

/// The bytes of a scalar on the host, as this type. An absent one is zero.
pub(super) fn element(scalar: &Value, dtype: Dtype) -> Result<Vec<u8>> {
    let Some(scalar) = scalar.present() else {
        return Ok(vec![0; dtype.bits() / 8]);
    };
    scalar.scalar()?;
    convert(scalar, dtype)?.to_bytes()
}

/// Picks elements along each axis. `fill` is a scalar on the host, or absent for zero.
pub(super) fn remap(cx: &Context<'_>, x: &Value, axes: &[Remap], fill: &Value) -> Result<Value> {
    let picks: PerAxis<_> = axes.iter().map(|axis| axis.0.as_deref()).collect();
    let size = |(pick, &size): (&Option<&[u32]>, &usize)| pick.map_or(size, <[u32]>::len);
    let dims: PerAxis<usize> = picks.iter().zip(x.dims()).map(size).collect();
    let (dtype, value) = (x.dtype(), fill.present().map_or(Ok(0.0), Value::scalar)?);
    if element_count(&dims)? == 0 {
        return Ok(Value::empty(dtype, &dims));
    }
    if let Some(view) = x.device_view() {
        let picked = call!(cx.engine, remap(&view, axes, value as f32))?;
        return Ok(Value::from_view(dtype, picked));
    }
    byte_count(dtype, &dims)?;
    let fill = element(fill, dtype)?;
    if x.is_empty() {
        return broadcast(&Value::from_bytes(dtype, &[], fill), &dims);
    }
    let picked = kernels::remap(&x.host_elements(), &picks, &fill)?;
    Value::from_result(cx.engine, dtype, Layout::contiguous(&dims), picked)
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
        let parts = parts
            .iter()
            .map(|part| convert(part, first.dtype()))
            .collect::<Result<Vec<_>>>()?;
        let sources: Vec<Elements> = parts.iter().map(Value::host_elements).collect();
        let joined = kernels::concat(&sources, axis)?;
        return Value::from_result(cx.engine, first.dtype(), Layout::contiguous(&dims), joined);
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

impl Run for call::Triangle {
    fn run(&self, _: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::Triangle { like, shift } = inputs;
        let Self { below, above } = *self;
        let [.., rows, columns] = *like.dims() else {
            bail!(ShapeMismatch, "{:?} is not a matrix's shape.", like.dims())
        };
        let shift = shift.present().map_or(Ok(0), Value::int)?;
        if byte_count(Dtype::BOOL, &[rows, columns])? == 0 {
            return Ok(Value::empty(Dtype::BOOL, &[rows, columns]));
        }
        // Each row is the one above it, moved right by one. So all are views of a line with a flag for each diagonal.
        let diagonals = 1 - rows as i64..columns as i64;
        let is_kept = |diagonal: i64| match diagonal.cmp(&shift) {
            Ordering::Less => below,
            Ordering::Equal => true,
            Ordering::Greater => above,
        };
        let mut flags: Vec<u8> = zeroed(rows + columns - 1)?;
        for (flag, diagonal) in flags.iter_mut().zip(diagonals) {
            *flag = is_kept(diagonal).into();
        }
        let line = Value::from_vec(Dtype::BOOL, &[flags.len()], flags);
        Ok(line.with_layout(Layout {
            dims: [rows, columns].into(),
            strides: [-1, 1].into(),
            offset: rows - 1,
        }))
    }
}
