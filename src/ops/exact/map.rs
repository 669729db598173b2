//! Chains of element-wise operators.

use onnx_kiln_kernels::exact::{Chain, Fault, Operand, Passes};
use onnx_kiln_kernels::{Elements, OutOfMemory};
use onnx_kiln_onnx::SMALL_BYTES;
use onnx_kiln_plan::{ExactOp, ExactProgram};

use crate::ops::*;
use crate::{Error, ErrorKind, Layout, PerAxis};

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::OutOfMemory => OutOfMemory.into(),
            Fault::DivisionByZero { dividend } => Self::new(
                ErrorKind::InvalidValue,
                format!("the integer {dividend} is divided by zero."),
            ),
        }
    }
}

impl Run for call::ExactMap {
    #[inline(always)]
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        exact_map(cx, inputs.operands, &self.program, Passes::of(self.lanes))
    }
}

/// The result lies in memory as the first operand does that has all of its elements, which is then read in one run.
fn result_order(values: &[Value], dims: &[usize]) -> PerAxis<usize> {
    let is_whole = |value: &&Value| {
        let Layout {
            dims: own, strides, ..
        } = value.layout();
        let mut axes = own.iter().zip(strides.iter());
        **own == *dims && axes.all(|(&size, &stride)| size == 1 || stride != 0)
    };
    match values.iter().find(is_whole) {
        Some(value) => value.layout().order(),
        None => (0..dims.len()).collect(),
    }
}

/// Where an operand's elements lie, in the result's order.
fn aligned(value: &Value, dims: &[usize], order: &[usize]) -> Layout {
    let layout = value.layout().broadcast(dims);
    layout
        .expect("these are the common dimensions")
        .permute(order)
}

fn operand<'a>(value: &'a Value, dims: &[usize], order: &[usize]) -> Operand<'a> {
    if value.len() == 1 {
        return Operand::Scalar(value.dense_bytes());
    }
    let layout = aligned(value, dims, order);
    if layout.is_contiguous() {
        return Operand::Dense(value.dense_bytes());
    }
    let Layout {
        dims,
        strides,
        offset,
    } = layout;
    Operand::strided(&Elements::new(
        value.buffer(),
        value.width(),
        offset,
        &dims,
        &strides,
    ))
}

/// Whether the result can take the place of this operand: it is all of a buffer, which nothing else holds.
fn can_overwrite(value: &mut Value, bytes: usize, dims: &[usize], order: &[usize]) -> bool {
    bytes > SMALL_BYTES
        && value.len() == dims.iter().product::<usize>()
        && value.len() * value.width() == bytes
        && aligned(value, dims, order).is_contiguous()
        && value.buffer_mut().is_some_and(|all| all.len() == bytes)
}

#[inline(never)]
fn exact_map(
    cx: &Context<'_>,
    mut values: Vec<Value>,
    program: ExactProgram<'_>,
    passes: Passes,
) -> Result<Value> {
    let dtype = program[program.len() - 1].dtype;
    let dims = common_dims(&values, &[])?;
    let bytes = byte_count(dtype, &dims)?;
    if bytes == 0 {
        return Ok(Value::empty(dtype, &dims));
    }
    for step in program {
        // A sequence or a loop of a malformed model may hand over another type than it declares.
        if let ExactOp::Load(number) = step.op
            && let value = &mut values[usize::from(number)]
            && value.dtype() != step.dtype
        {
            *value = value.cast(step.dtype)?;
        }
    }

    let order = result_order(&values, &dims);
    let layout = Layout::in_order(&dims, &order);
    let overwritten = values
        .iter_mut()
        .position(|value| can_overwrite(value, bytes, &dims, &order))
        .map(|position| (position, values.remove(position)));
    let mut operands: Vec<Operand> = values
        .iter()
        .map(|value| operand(value, &dims, &order))
        .collect();
    if let Some((position, _)) = overwritten {
        operands.insert(position, Operand::Overwritten);
    }
    let chain = Chain {
        program,
        passes,
        operands: &operands,
        len: layout.len(),
    };
    match overwritten {
        Some((_, mut result)) => {
            chain.run_in_place(result.buffer_mut().expect("nothing else holds it"))?;
            Ok(result.overwritten(dtype, layout))
        }
        None => Value::from_result(cx.engine, dtype, layout, chain.run()?),
    }
}
