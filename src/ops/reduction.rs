//! Operators that combine the elements along some axes.

use onnx_kiln_kernels::decode_position;

use super::*;
use crate::backend::Norm;

#[derive(Clone, Copy)]
pub struct Reduce {
    pub reduction: Reduction,
    pub keep_dims: bool,
    /// Whether no axes means none, rather than all.
    pub none_if_empty: bool,
}

type Kernel<'a> = &'a dyn Fn(&[usize], &[usize]) -> Result<Value>;

impl Reduce {
    /// Handles the axes and empty tensors. `kernel` gets the axes, and the dimensions of its result.
    pub(super) fn run(
        self,
        cx: &Context<'_>,
        x: &Value,
        axes: &Value,
        kernel: Kernel<'_>,
    ) -> Result<Value> {
        let named = resolve_axes(&axes.ints(), x.rank())?;
        let is_reduced =
            |axis: &usize| named.contains(axis) || named.is_empty() && !self.none_if_empty;
        let axes: Vec<usize> = (0..x.rank()).filter(is_reduced).collect();
        let size = |axis: usize| if is_reduced(&axis) { 1 } else { x.dims()[axis] };
        let kept: Vec<usize> = (0..x.rank()).map(size).collect();
        let dims: Vec<usize> = (0..x.rank())
            .filter(|axis| self.keep_dims || !is_reduced(axis))
            .map(size)
            .collect();
        if axes.is_empty() {
            return Ok(x.clone());
        }
        if !x.is_empty() {
            return reshaped(cx, &kernel(&axes, &kept)?, &dims);
        }
        let (lowest, highest) = x.dtype().range();
        let bound = |integer: i128, float: f64| match x.dtype().is_float() {
            true => filled(x.dtype(), &dims, float),
            false => broadcast(
                &Value::from_integers(x.dtype(), &[], std::iter::once(integer))?,
                &dims,
            ),
        };
        match self.reduction {
            Reduction::Sum => bound(0, 0.0),
            Reduction::Mean => bound(0, f64::NAN),
            Reduction::Max => bound(lowest, f64::NEG_INFINITY),
            Reduction::Min => bound(highest, f64::INFINITY),
            Reduction::Product => bound(1, 1.0),
            Reduction::ArgMax if dims.contains(&0) => Ok(Value::empty(Dtype::I64, &dims)),
            Reduction::ArgMax => bail!(ShapeMismatch, "an empty axis has no largest element."),
        }
    }
}

/// `axes` is on the host. ArgMax gives floats, for `positions`.
pub fn reduce(cx: &Context<'_>, x: Value, axes: Value, how: Reduce) -> Result<Value> {
    how.run(cx, &x, &axes, &|axes, _| {
        let finds_position = how.reduction == Reduction::ArgMax;
        let reduced = call!(cx.engine, reduce(&cx.view(&x)?, how.reduction, axes))?;
        Ok(Value::from_view(
            if finds_position {
                Dtype::F32
            } else {
                x.dtype()
            },
            reduced,
        ))
    })
}

/// Takes what ArgMax gave, on the host.
pub fn positions(_: &Context<'_>, encoded: Value) -> Result<Value> {
    let positions = encoded
        .floats()
        .map(|encoded| decode_position(encoded as f32).into());
    Value::from_integers(Dtype::I64, encoded.dims(), positions)
}

pub fn softmax(cx: &Context<'_>, x: Value, axis: i64) -> Result<Value> {
    let axis = resolve_axis(axis, x.rank())?;
    if x.is_empty() {
        return Ok(x);
    }
    let rows = cx.view(&swap_with_last(&x, axis))?;
    Ok(swap_with_last(
        &float(call!(cx.engine, softmax(&rows))?),
        axis,
    ))
}

/// Layer or RMS normalisation over the axes from `axis` on. `scale` and `bias` may be absent, or broadcast.
pub fn normalize(
    cx: &Context<'_>,
    x: Value,
    scale: Value,
    bias: Value,
    axis: i64,
    epsilon: f32,
    centered: bool,
) -> Result<Value> {
    let (outer, inner) = x.dims().split_at(resolve_axis(axis, x.rank())?);
    let width = inner.iter().product();
    let is_row = |value: &&Value| {
        value.rank() <= x.rank() && value.len() == width && value.dims().ends_with(inner)
    };
    let in_kernel = [&scale, &bias]
        .into_iter()
        .filter_map(Value::present)
        .all(|value| is_row(&value));
    let row = |value: &Value| {
        let value = value.present().filter(|_| in_kernel);
        value
            .map(|value| cx.contiguous_view(&reshaped(cx, value, &[width])?))
            .transpose()
    };
    let mut y = x.clone();
    if !x.is_empty() {
        let norm = Norm {
            centered,
            epsilon,
            scale: row(&scale)?,
            bias: row(&bias)?,
        };
        let rows = cx.view(&reshaped(cx, &x, &[outer, &[width]].concat())?)?;
        y = reshaped(
            cx,
            &float(call!(cx.engine, normalize(&rows, &norm))?),
            x.dims(),
        )?;
    }
    if in_kernel {
        return Ok(y);
    }
    const AFFINE: &[Step] = &[
        Step::Load(0),
        Step::Load(1),
        Step::Load(2),
        Step::Binary(Binary::Mul, 0, 1),
        Step::Binary(Binary::Add, 3, 2),
    ];
    let or = |value: &Value, default| {
        value
            .present()
            .cloned()
            .map_or_else(|| filled(Dtype::F32, &[], default), Ok)
    };
    map(
        cx,
        vec![y, or(&scale, 1.0)?, or(&bias, 0.0)?],
        AFFINE,
        Dtype::F32,
    )
}
