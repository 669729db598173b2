//! Element-wise programs, one Burn operator at a time.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use burn_tensor::{DType, Tensor, TensorData};
use onnx_kiln_plan::program::{Binary, Program, Step, Unary};

use super::Plain;
use super::flat;
use crate::Result;
use crate::backend::{Buffer, Epilogue, Operand, View};

fn unary(op: Unary, x: Tensor<1>) -> Tensor<1> {
    match op {
        Unary::Abs => x.abs(),
        Unary::Acos => x.acos(),
        Unary::Acosh => x.acosh(),
        Unary::Asin => x.asin(),
        Unary::Asinh => x.asinh(),
        Unary::Atan => x.atan(),
        Unary::Atanh => x.atanh(),
        Unary::Ceil => x.ceil(),
        Unary::Cos => x.cos(),
        Unary::Cosh => x.cosh(),
        Unary::Erf => x.erf(),
        Unary::Exp => x.exp(),
        Unary::Floor => x.floor(),
        // Burn's own forms halve last, and so overflow on the largest numbers.
        Unary::Gelu => x.clone() * 0.5 * ((x * FRAC_1_SQRT_2).erf() + 1.0),
        Unary::GeluTanh => {
            let cubic = x.clone() + x.clone().square() * x.clone() * 0.044_715;
            x * 0.5 * ((cubic * FRAC_2_PI.sqrt()).tanh() + 1.0)
        }
        Unary::IsNan => x.is_nan().float(),
        Unary::Log => x.log(),
        Unary::Neg => x.neg(),
        Unary::Relu => x.clone().mask_fill(x.lower_elem(0.0), 0.0),
        Unary::Round => x.round(),
        Unary::RoundToHalf => round_to_half(x),
        Unary::Sigmoid => (x.neg().exp() + 1.0).recip(),
        Unary::Sign => x.clone().sign().mask_fill(x.is_nan(), f32::NAN),
        Unary::Sin => x.sin(),
        Unary::Sinh => x.sinh(),
        Unary::Softplus => unary(Unary::Relu, x.clone()) + x.abs().neg().exp().log1p(),
        Unary::Sqrt => x.sqrt(),
        Unary::Tan => x.tan(),
        Unary::Tanh => x.tanh(),
    }
}

/// ndarray has no float16 tensors, so the data itself is converted.
fn round_to_half(x: Tensor<1>) -> Tensor<1> {
    let device = x.device();
    Tensor::from_data(
        x.into_data()
            .convert_dtype(DType::F16)
            .convert_dtype(DType::F32),
        &device,
    )
}

/// Burn's `fmod` subtracts a rounded multiple, which loses a large dividend's remainder. The shapes must be equal.
fn remainder<const D: usize>(a: Tensor<D>, b: Tensor<D>) -> Tensor<D> {
    let (device, dims) = (a.device(), a.dims());
    let (dividends, divisors) = (a.into_data(), b.into_data());
    let pairs = dividends.iter::<f32>().zip(divisors.iter::<f32>());
    let remainders: Vec<f32> = pairs.map(|(a, b)| a % b).collect();
    Tensor::from_data(TensorData::new(remainders, dims), &device)
}

pub(super) fn binary<const D: usize>(op: Binary, a: Tensor<D>, b: Tensor<D>) -> Tensor<D> {
    match op {
        Binary::Add => a + b,
        Binary::Div => a / b,
        Binary::Equal => a.equal(b).float(),
        Binary::Fmod => remainder(a, b),
        Binary::Less => a.lower(b).float(),
        Binary::LessOrEqual => a.lower_equal(b).float(),
        Binary::Max => a
            .clone()
            .mask_where(a.lower(b.clone()).bool_or(b.clone().is_nan()), b),
        Binary::Min => a
            .clone()
            .mask_where(a.greater(b.clone()).bool_or(b.clone().is_nan()), b),
        Binary::Mul => a * b,
        Binary::Pow => a.powf(b),
        Binary::PRelu => a.clone().mask_where(a.clone().lower_elem(0.0), a * b),
        Binary::Sub => a - b,
    }
}

pub fn map(
    backend: &Plain,
    program: Program<'_>,
    operands: &[Operand],
    dims: &[usize],
) -> Result<View> {
    let full = |value: f32| Tensor::full([dims.iter().product::<usize>()], value, backend.device());
    let mut values: Vec<Tensor<1>> = Vec::with_capacity(program.len());
    for step in program {
        let value = |at: u8| values[usize::from(at)].clone();
        values.push(match *step {
            Step::Load(number) => match &operands[usize::from(number)] {
                Operand::Scalar(scalar) => full(*scalar),
                Operand::Tensor(view) => flat(backend, view),
            },
            Step::Const(constant) => full(constant),
            Step::Unary(op, x) => unary(op, value(x)),
            Step::Binary(op, a, b) => binary(op, value(a), value(b)),
            Step::Select(condition, a, b) => {
                value(a).mask_where(value(condition).equal_elem(0.0), value(b))
            }
        });
    }
    Ok(View::contiguous(
        Buffer::Burn(values.swap_remove(program.len() - 1)),
        dims,
    ))
}

/// Applies an epilogue to sums whose columns or channels lie along `axis`.
pub(super) fn finish(
    backend: &Plain,
    sums: View,
    axis: usize,
    epilogue: &Epilogue,
) -> Result<View> {
    let sums = match &epilogue.bias {
        Some(bias) => {
            let bias = super::dense(backend, bias, [1, bias.layout.len(), 1]);
            super::restore(super::around(backend, &sums, axis) + bias, &sums, axis)
        }
        None => sums,
    };
    let operands = [
        &[Operand::Tensor(sums.clone())],
        epilogue.operands.as_slice(),
    ]
    .concat();
    map(backend, epilogue.program, &operands, sums.dims())
}
