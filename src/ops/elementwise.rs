//! Element-wise programs on the types that a device holds.

use onnx_kiln_plan::placement;
use onnx_kiln_plan::program::evaluate;

use super::*;
use crate::PerAxis;
use crate::backend::{Epilogue, Operand};

pub(super) fn common_dims(operands: &[Value], start: &[usize]) -> Result<PerAxis<usize>> {
    let mut dims = PerAxis::from(start);
    for operand in operands {
        if dims.is_empty() {
            dims.clone_from(&operand.layout().dims);
        } else if operand.rank() > 0 && dims != operand.layout().dims {
            dims = broadcast_dims(&dims, operand.dims())?.into();
        }
    }
    Ok(dims)
}

/// A single element that comes straight from the file or the caller is a number at any rank.
fn operand(cx: &Context<'_>, value: &Value, dims: &[usize]) -> Result<Operand> {
    let is_number =
        placement::is_number(value.dims()) || value.len() == 1 && value.name().is_some();
    if value.is_on_host() && is_number {
        return Ok(Operand::Scalar(value.scalar()? as f32));
    }
    if value.layout().dims == dims {
        return Ok(Operand::Tensor(cx.view(value)?));
    }
    Ok(Operand::Tensor(cx.view(&broadcast(value, dims)?)?))
}

fn operands(cx: &Context<'_>, values: &[Value], dims: &[usize]) -> Result<Vec<Operand>> {
    let mut operands = Vec::with_capacity(values.len());
    for value in values {
        operands.push(operand(cx, value, dims)?);
    }
    Ok(operands)
}

impl Run for call::Map {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        if self.dtype.bits() == 8
            && let Some(found) = map_by_table(cx, &inputs.operands, &self.program, self.dtype)?
        {
            return Ok(found);
        }
        map(cx, inputs.operands, &self.program, self.dtype)
    }
}

pub(super) fn map(
    cx: &Context<'_>,
    values: Vec<Value>,
    program: Program<'_>,
    dtype: Dtype,
) -> Result<Value> {
    #[cfg(feature = "cpu")]
    if dtype == Dtype::F32
        && call!(cx.engine, computes_on_host())
        && let Some(result) = super::few::try_map(&values, program)?
    {
        return Ok(result);
    }
    let dims = common_dims(&values, &[])?;
    let stays_on_host =
        values.iter().all(Value::is_on_host) && placement::map_stays_on_host(dtype, Some(&dims));
    if dims.contains(&0) || stays_on_host {
        return map_on_host(&values, program, dtype, &dims);
    }
    let operands = operands(cx, &values, &dims)?;
    // A backend may compute in place, in a buffer that nothing else holds.
    drop(values);
    let view = call!(cx.engine, map(program, operands, &dims))?;
    Ok(Value::from_view(dtype, view))
}

fn map_on_host(
    values: &[Value],
    program: Program<'_>,
    dtype: Dtype,
    dims: &[usize],
) -> Result<Value> {
    let len: usize = dims.iter().product();
    let mut columns: Vec<f32> = Vec::new();
    for value in values {
        if len == 1 {
            columns.push(value.scalar()? as f32);
        } else {
            columns.extend(broadcast(value, dims)?.floats().map(|x| x as f32));
        }
    }
    let result = |at: usize| evaluate(program, |operand| columns[operand * len + at]).into();
    Value::from_floats(dtype, dims, (0..len).map(result))
}

/// What follows a product: a bias, which may be absent, and a program on the sum and further operands.
pub(super) struct Tail<'a> {
    bias: Value,
    operands: Vec<Value>,
    program: Program<'a>,
}

impl<'a> Tail<'a> {
    pub fn new(bias: Value, operands: Vec<Value>, program: Program<'a>) -> Self {
        Self {
            bias,
            operands,
            program,
        }
    }

    /// Runs `product`, whose result has these dimensions and its columns or channels on `axis`, and then the tail.
    /// `product` gets the dimensions with a unit height added if `lifted`.
    pub(super) fn after(
        self,
        cx: &Context<'_>,
        (dims, axis, lifted): (&[usize], usize, bool),
        product: &dyn Fn(&Epilogue) -> Result<View>,
    ) -> Result<Value> {
        let bias = self.bias.present().map(|bias| match bias.dims() {
            &[len] if len == dims[axis] => Ok(bias.clone()),
            _ => broadcast(&reshaped(cx, bias, &[bias.len()])?, &[dims[axis]]),
        });
        let bias = bias.transpose()?;
        let whole = common_dims(&self.operands, dims)?;
        if whole.contains(&0) {
            return Ok(Value::empty(Dtype::F32, &whole));
        }
        let mut epilogue = Epilogue {
            bias: bias.map(|bias| cx.contiguous_view(&bias)).transpose()?,
            ..Epilogue::NONE
        };
        if whole != dims {
            let sums = reshaped(cx, &float(product(&epilogue)?), dims)?;
            return map(
                cx,
                [vec![sums], self.operands].concat(),
                self.program,
                Dtype::F32,
            );
        }
        (epilogue.program, epilogue.operands) = (self.program, operands(cx, &self.operands, dims)?);
        for operand in epilogue.operands.iter_mut().filter(|_| lifted) {
            if let Operand::Tensor(View { layout, .. }) = operand {
                layout.dims.insert(2, 1);
                layout.strides.insert(2, 0);
            }
        }
        let result = float(product(&epilogue)?);
        if lifted {
            reshaped(cx, &result, dims)
        } else {
            Ok(result)
        }
    }
}
