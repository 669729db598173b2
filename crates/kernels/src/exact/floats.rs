//! The passes on float64, and the comparisons of float32.

use core::f64::consts::FRAC_1_SQRT_2;

use onnx_kiln_plan::{Binary, Unary};

use super::{Chunk, Function, power};

/// # Safety
/// As `Passes::run`.
pub unsafe fn compare<T: Copy + PartialOrd>(function: Function, chunk: &Chunk) {
    // SAFETY: the caller's promise.
    unsafe {
        match function {
            Function::Unary(Unary::IsNan) => {
                chunk.map_to_bytes(|x: T| u8::from(x.partial_cmp(&x).is_none()))
            }
            Function::Binary(Binary::Equal) => chunk.zip_to_bytes(|a: T, b: T| u8::from(a == b)),
            Function::Binary(Binary::Less) => chunk.zip_to_bytes(|a: T, b: T| u8::from(a < b)),
            Function::Binary(Binary::LessOrEqual) => {
                chunk.zip_to_bytes(|a: T, b: T| u8::from(a <= b))
            }
            _ => panic!("this type has no such function"),
        }
    }
}

/// # Safety
/// As `Passes::run`.
pub unsafe fn of_doubles(function: Function, chunk: &Chunk) {
    // SAFETY: the caller's promise.
    unsafe {
        match function {
            Function::Unary(op) if op != Unary::IsNan => unary(op, chunk),
            Function::Binary(op) if !op.compares() => binary(op, chunk),
            _ => compare::<f64>(function, chunk),
        }
    }
}

/// # Safety
/// As `Passes::run`.
unsafe fn unary(op: Unary, chunk: &Chunk) {
    // SAFETY: the caller's promise.
    unsafe {
        match op {
            Unary::Abs => chunk.map(f64::abs),
            Unary::Ceil => chunk.map(f64::ceil),
            Unary::Exp => chunk.map(power::exp()),
            Unary::Sigmoid => {
                let exp = power::exp();
                chunk.map(move |x: f64| 1.0 / (1.0 + exp(-x)))
            }
            Unary::Floor => chunk.map(f64::floor),
            Unary::Neg => chunk.map(|x: f64| -x),
            Unary::Relu => chunk.map(|x: f64| if x < 0.0 { 0.0 } else { x }),
            Unary::Round => chunk.map(f64::round_ties_even),
            Unary::Sign => chunk.map(|x: f64| if x == 0.0 { 0.0 } else { x.signum() }),
            Unary::Sqrt => chunk.map(f64::sqrt),
            _ => chunk.map(by_element(op)),
        }
    }
}

/// The functions that have no vector form.
fn by_element(op: Unary) -> fn(f64) -> f64 {
    match op {
        Unary::Acos => f64::acos,
        Unary::Acosh => |x| if x < 1.0 { f64::NAN } else { libm::acosh(x) },
        Unary::Asin => f64::asin,
        Unary::Asinh => libm::asinh,
        Unary::Atan => f64::atan,
        Unary::Atanh => libm::atanh,
        Unary::Cos => f64::cos,
        Unary::Cosh => f64::cosh,
        Unary::Erf => libm::erf,
        Unary::Gelu => |x| 0.5 * x * (1.0 + libm::erf(x * FRAC_1_SQRT_2)),
        Unary::GeluTanh => {
            |x| 0.5 * x * (1.0 + (0.797_884_560_802_865_4 * (x + 0.044_715 * x * x * x)).tanh())
        }
        Unary::Log => f64::ln,
        Unary::RoundToHalf => |x| ::half::f16::from_f64(x).into(),
        Unary::Sin => f64::sin,
        Unary::Sinh => f64::sinh,
        Unary::Softplus => |x| x.max(0.0) + (-x.abs()).exp().ln_1p(),
        Unary::Tan => f64::tan,
        Unary::Tanh => f64::tanh,
        Unary::Abs
        | Unary::Ceil
        | Unary::Exp
        | Unary::Floor
        | Unary::IsNan
        | Unary::Neg
        | Unary::Relu
        | Unary::Round
        | Unary::Sigmoid
        | Unary::Sign
        | Unary::Sqrt => unreachable!("these have passes of their own"),
    }
}

/// # Safety
/// As `Passes::run`.
unsafe fn binary(op: Binary, chunk: &Chunk) {
    // SAFETY: the caller's promise.
    unsafe {
        match op {
            Binary::Add => chunk.zip(|a: f64, b: f64| a + b),
            Binary::Div => chunk.zip(|a: f64, b: f64| a / b),
            Binary::Fmod => chunk.zip(|a: f64, b: f64| a % b),
            Binary::Max => chunk.zip(|a: f64, b: f64| if (a < b) | b.is_nan() { b } else { a }),
            Binary::Min => chunk.zip(|a: f64, b: f64| if (b < a) | b.is_nan() { b } else { a }),
            Binary::Mul => chunk.zip(|a: f64, b: f64| a * b),
            Binary::Pow => chunk.zip(f64::powf),
            Binary::PRelu => chunk.zip(|x: f64, slope: f64| if x >= 0.0 { x } else { x * slope }),
            Binary::Sub => chunk.zip(|a: f64, b: f64| a - b),
            Binary::Equal | Binary::Less | Binary::LessOrEqual => {
                unreachable!("these give no float")
            }
        }
    }
}
