//! Carries out each call of a plan, for generated code and the interpreter alike. The calls give ONNX's rules for
//! shapes, check what only a run can know, and leave the arithmetic on floats to the backend.

mod attention;
mod cache;
mod classical;
mod contrib;
mod control;
mod convolution;
mod cumulative;
mod elementwise;
mod exact;
#[cfg(feature = "cpu")]
mod few;
mod indexing;
mod matrices;
mod movement;
#[cfg(feature = "webgpu")]
pub mod offered;
mod padding;
mod products;
mod quantized;
mod random;
mod recurrent;
mod reduction;
mod resize;
mod rotary;
mod sampling;
mod selection;
mod sequences;
mod shape;
mod signal;
mod vision;
mod window;

use onnx_kiln_plan::program::Program;
use onnx_kiln_plan::{
    Binary, Dtype, Geometry, Literal, Reducing, Reduction, Step, TypedCall, call, inputs,
};

use self::exact::{convert, map_by_table};
pub(crate) use self::random::Generator;
use self::{
    convolution::*, elementwise::*, indexing::*, movement::*, products::*, reduction::*, shape::*,
    window::*,
};
use crate::backend::{View, call};
use crate::error::{bail, ensure};
use crate::memory::{byte_count, element_count};
use crate::{Context, Result, Value};

pub type Inputs<C> = <C as TypedCall>::Inputs<Value>;

pub trait Run<Results = Value>: TypedCall {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Results>;
}

/// Like `Run`, for the calls whose effort is `Wait`.
#[expect(
    async_fn_in_trait,
    reason = "a run stays on the thread that started it"
)]
pub trait RunAsync: TypedCall {
    async fn run<'a>(&self, cx: &'a Context<'a>, inputs: Inputs<Self>) -> Result<Vec<Value>>;
}

/// The results of a call that gives a list of them.
pub fn unpack<const N: usize>(results: impl TryInto<[Value; N]>) -> [Value; N] {
    let results = results.try_into();
    results.unwrap_or_else(|_| unreachable!("the compiler counts a call's results"))
}

#[inline(never)]
pub fn literal(literal: &Literal) -> Value {
    Value::from_bytes(literal.dtype, &literal.dims, literal.bytes.to_vec())
}

/// Makes a call that a GPU is offered. Without WebGPU, it is a call like any other.
#[cfg(not(feature = "webgpu"))]
#[macro_export]
macro_rules! offer {
    ($call:expr, $cx:expr, $inputs:expr) => {
        $crate::ops::Run::run(&$call, $cx, $inputs)
    };
}

impl Run for call::Identity {
    #[inline]
    fn run(&self, _: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        Ok(inputs.data)
    }
}

impl RunAsync for call::Read {
    async fn run<'a>(&self, cx: &'a Context<'a>, inputs: Inputs<Self>) -> Result<Vec<Value>> {
        #[cfg(feature = "webgpu")]
        if let Some(gpu) = cx.engine.as_gpu() {
            return Ok(vec![offered::read(cx, gpu, self, inputs).await?]);
        }
        Ok(vec![read(cx, inputs.data).await?])
    }
}

async fn read(cx: &Context<'_>, x: Value) -> Result<Value> {
    if x.device_view().is_none() {
        return Ok(x);
    }
    // float16 keeps the precision that it was computed in.
    let x = x.widened()?;
    x.read_as(cx.engine, x.dtype()).await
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
