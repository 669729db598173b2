//! Operators that combine the elements along some axes.

use onnx_kiln_kernels::decode_positions;

use super::*;
use crate::backend::Norm;

type Kernel<'a> = &'a dyn Fn(&[usize], &[usize]) -> Result<Value>;

/// Handles the axes and empty tensors. `kernel` gets the axes, and the dimensions of its result.
pub(super) fn reduce_with(
    cx: &Context<'_>,
    x: &Value,
    axes: &Value,
    how: Reducing,
    kernel: Kernel<'_>,
) -> Result<Value> {
    let named = resolve_axes(&axes.ints(), x.rank())?;
    let is_reduced = |axis: &usize| named.contains(axis) || named.is_empty() && !how.none_if_empty;
    let axes: Vec<usize> = (0..x.rank()).filter(is_reduced).collect();
    let size = |axis: usize| if is_reduced(&axis) { 1 } else { x.dims()[axis] };
    let kept: Vec<usize> = (0..x.rank()).map(size).collect();
    let dims: Vec<usize> = (0..x.rank())
        .filter(|axis| how.keep_dims || !is_reduced(axis))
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
    match how.reduction {
        Reduction::Sum => bound(0, 0.0),
        Reduction::Mean => bound(0, f64::NAN),
        Reduction::Max => bound(lowest, f64::NEG_INFINITY),
        Reduction::Min => bound(highest, f64::INFINITY),
        Reduction::Product => bound(1, 1.0),
        Reduction::ArgMax if dims.contains(&0) => Ok(Value::empty(Dtype::I64, &dims)),
        Reduction::ArgMax => bail!(ShapeMismatch, "an empty axis has no largest element."),
    }
}

impl Run for call::Reduce {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::Reduce { data: x, axes } = inputs;
        let Self { how } = *self;
        reduce_with(cx, &x, &axes, how, &|axes, _| {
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
}

impl Run for call::DecodePositions {
    fn run(&self, _: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::DecodePositions { encoded } = inputs;
        let positions = decode_positions(&encoded.elements()?)?;
        Ok(Value::from_vec(Dtype::I64, encoded.dims(), positions))
    }
}

impl Run for call::Softmax {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::Softmax { data: x } = inputs;
        let Self { axis } = *self;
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
}

impl Run for call::Normalize {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::Normalize {
            data: x,
            scale,
            bias,
        } = inputs;
        let Self {
            axis,
            epsilon,
            centered,
        } = *self;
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
}
