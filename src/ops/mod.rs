//! The operators that generated code calls. They give ONNX's rules for shapes, check what only a run can know, and
//! leave the arithmetic on floats to the backend.
//!
//! An operator that needs a tensor's elements on the host says so. The compiler puts a `read` ahead of it.

mod attention;
mod control;
mod convolution;
mod elementwise;
mod exact;
mod indexing;
mod movement;
mod products;
mod quantized;
mod random;
mod recurrent;
mod reduction;
mod resize;
mod sampling;
mod selection;
mod shape;
mod window;

pub use onnx_kiln_kernels::program::{Binary, Step, Unary};
pub use onnx_kiln_onnx::Dtype;

pub use self::{
    attention::*, control::*, convolution::*, elementwise::*, exact::*, indexing::*, movement::*,
    products::*, quantized::*, random::*, recurrent::*, reduction::*, resize::*, sampling::*,
    selection::*, shape::*, window::*,
};
pub use crate::backend::{Adjustment, Cell, Pooling, Precision, Reduction};
use crate::backend::{View, call};
use crate::error::{bail, ensure};
use crate::memory::{byte_count, element_count};
use crate::{Context, Result, Value};

/// A constant that is part of the code.
#[inline(never)]
pub fn literal(dtype: Dtype, dims: &[usize], bytes: &[u8]) -> Value {
    Value::from_bytes(dtype, dims, bytes.to_vec())
}

/// Brings a tensor to the host.
pub async fn read(cx: &Context<'_>, x: Value) -> Result<Value> {
    match x.device_view() {
        Some(view) => Value::from_device(
            x.dtype(),
            x.dims(),
            &call!(cx.engine, download(&view).await)?,
        ),
        None => Ok(x),
    }
}

/// An axis that may count from the end.
fn resolve_axis(axis: i64, rank: usize) -> Result<usize> {
    match onnx_kiln_onnx::resolve_axis(axis, rank) {
        Some(resolved) => Ok(resolved),
        None => bail!(InvalidValue, "axis {axis} is out of range for rank {rank}."),
    }
}

fn resolve_axes(axes: &[i64], rank: usize) -> Result<Vec<usize>> {
    let mut resolved = Vec::new();
    for &axis in axes {
        let axis = resolve_axis(axis, rank)?;
        ensure!(
            !resolved.contains(&axis),
            InvalidValue,
            "the axes {axes:?} name axis {axis} twice."
        );
        resolved.push(axis);
    }
    Ok(resolved)
}

/// The axes of an optional input, or the first `default` ones.
fn axes_or_first(axes: &Value, default: usize, rank: usize) -> Result<Vec<usize>> {
    resolve_axes(
        &axes
            .present()
            .map_or_else(|| (0..default as i64).collect(), Value::ints),
        rank,
    )
}

fn broadcast_dims(a: &[usize], b: &[usize]) -> Result<Vec<usize>> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut dims = long.to_vec();
    for (size, &other) in dims.iter_mut().rev().zip(short.iter().rev()) {
        match (*size, other) {
            (1, _) => *size = other,
            _ if other == 1 || other == *size => {}
            _ => bail!(
                ShapeMismatch,
                "the shapes {a:?} and {b:?} do not broadcast together."
            ),
        }
    }
    element_count(&dims)?;
    Ok(dims)
}

fn broadcast(x: &Value, dims: &[usize]) -> Result<Value> {
    byte_count(x.dtype(), dims)?;
    match x.layout().broadcast(dims) {
        Some(layout) => Ok(x.with_layout(layout)),
        None => bail!(
            ShapeMismatch,
            "the shape {:?} does not broadcast to {dims:?}.",
            x.dims()
        ),
    }
}

fn filled(dtype: Dtype, dims: &[usize], value: f64) -> Result<Value> {
    broadcast(
        &Value::from_floats(dtype, &[], std::iter::once(value))?,
        dims,
    )
}

fn float(view: View) -> Value {
    Value::from_view(Dtype::F32, view)
}

fn with_size(dims: &[usize], axis: usize, size: usize) -> Vec<usize> {
    let mut dims = dims.to_vec();
    dims[axis] = size;
    dims
}

fn permuted(x: &Value, axes: &[usize]) -> Value {
    x.with_layout(x.layout().permute(axes))
}

/// Exchanges an axis with the last one. Doing it again undoes it.
fn swap_with_last(x: &Value, axis: usize) -> Value {
    let mut axes: Vec<usize> = (0..x.rank()).collect();
    axes.swap(axis, x.rank() - 1);
    permuted(x, &axes)
}
