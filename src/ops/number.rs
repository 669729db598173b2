//! The two kinds of arithmetic on the host.

use onnx_kiln_plan::{Binary, Dtype, Unary};

use crate::error::bail;
use crate::{Result, Value};

/// `i128`, which holds every integer type, or `f64`.
pub trait Number: Copy + PartialOrd + From<u8> {
    fn elements(x: &Value) -> Vec<Self>;
    fn collect(dtype: Dtype, dims: &[usize], elements: Vec<Self>) -> Result<Value>;
    fn from_f32(constant: f32) -> Self;
    fn unary(op: Unary, x: Self) -> Self;
    fn binary(op: Binary, a: Self, b: Self) -> Result<Self>;
}

impl Number for i128 {
    fn elements(x: &Value) -> Vec<Self> {
        x.integers().collect()
    }

    fn collect(dtype: Dtype, dims: &[usize], elements: Vec<Self>) -> Result<Value> {
        Value::from_integers(dtype, dims, elements.into_iter())
    }

    fn from_f32(constant: f32) -> Self {
        (constant as i64).into()
    }

    fn unary(op: Unary, x: Self) -> Self {
        match op {
            Unary::Abs => x.abs(),
            Unary::Neg => -x,
            Unary::Relu => x.max(0),
            Unary::Sign => x.signum(),
            _ => unreachable!("the compiler takes other functions of integers in float64"),
        }
    }

    fn binary(op: Binary, a: Self, b: Self) -> Result<Self> {
        Ok(match op {
            Binary::Div | Binary::Fmod if b == 0 => {
                bail!(InvalidValue, "the integer {a} is divided by zero.")
            }
            Binary::Add => a.wrapping_add(b),
            Binary::Div => a / b,
            Binary::Equal => (a == b).into(),
            Binary::Fmod => a % b,
            Binary::Less => (a < b).into(),
            Binary::LessOrEqual => (a <= b).into(),
            Binary::Max => a.max(b),
            Binary::Min => a.min(b),
            Binary::Pow if a.abs() == 1 => a.pow((b & 1) as u32),
            Binary::Pow if b < 0 => 0,
            Binary::Pow => a.wrapping_pow(b.min(u32::MAX.into()) as u32),
            Binary::PRelu if a >= 0 => a,
            Binary::Mul | Binary::PRelu => a.wrapping_mul(b),
            Binary::Sub => a.wrapping_sub(b),
        })
    }
}

impl Number for f64 {
    fn elements(x: &Value) -> Vec<Self> {
        x.floats().collect()
    }

    fn collect(dtype: Dtype, dims: &[usize], elements: Vec<Self>) -> Result<Value> {
        Value::from_floats(dtype, dims, elements.into_iter())
    }

    fn from_f32(constant: f32) -> Self {
        constant.into()
    }

    fn unary(op: Unary, x: Self) -> Self {
        match op {
            Unary::Abs => x.abs(),
            Unary::Acos => x.acos(),
            Unary::Acosh if x < 1.0 => f64::NAN,
            Unary::Acosh => libm::acosh(x),
            Unary::Asin => x.asin(),
            Unary::Asinh => libm::asinh(x),
            Unary::Atan => x.atan(),
            Unary::Atanh => libm::atanh(x),
            Unary::Ceil => x.ceil(),
            Unary::Cos => x.cos(),
            Unary::Cosh => x.cosh(),
            Unary::Erf => libm::erf(x),
            Unary::Exp => x.exp(),
            Unary::Floor => x.floor(),
            Unary::Gelu => 0.5 * x * (1.0 + libm::erf(x * std::f64::consts::FRAC_1_SQRT_2)),
            Unary::GeluTanh => {
                0.5 * x * (1.0 + (0.797_884_560_802_865_4 * (x + 0.044_715 * x * x * x)).tanh())
            }
            Unary::IsNan => x.is_nan().into(),
            Unary::Log => x.ln(),
            Unary::Neg => -x,
            Unary::Relu => x.clamp(0.0, f64::INFINITY),
            Unary::Round => x.round_ties_even(),
            Unary::RoundToHalf => half::f16::from_f64(x).into(),
            Unary::Sigmoid => 1.0 / (1.0 + (-x).exp()),
            Unary::Sign if x == 0.0 => 0.0,
            Unary::Sign => x.signum(),
            Unary::Sin => x.sin(),
            Unary::Sinh => x.sinh(),
            Unary::Softplus => x.max(0.0) + (-x.abs()).exp().ln_1p(),
            Unary::Sqrt => x.sqrt(),
            Unary::Tan => x.tan(),
            Unary::Tanh => x.tanh(),
        }
    }

    fn binary(op: Binary, a: Self, b: Self) -> Result<Self> {
        Ok(match op {
            Binary::Add => a + b,
            Binary::Div => a / b,
            Binary::Equal => (a == b).into(),
            Binary::Fmod => a % b,
            Binary::Less => (a < b).into(),
            Binary::LessOrEqual => (a <= b).into(),
            Binary::Max | Binary::Min if a.is_nan() || b.is_nan() => f64::NAN,
            Binary::Max => a.max(b),
            Binary::Min => a.min(b),
            Binary::Pow => a.powf(b),
            Binary::PRelu if a >= 0.0 => a,
            Binary::Mul | Binary::PRelu => a * b,
            Binary::Sub => a - b,
        })
    }
}
