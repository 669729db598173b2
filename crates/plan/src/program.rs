//! Chains of element-wise operators, as data that every backend can run in one pass.

use core::f32::consts::FRAC_1_SQRT_2;

use serde::Serialize;

/// Steps in order. Each step refers to earlier ones by position, and the last is the result.
pub type Program<'a> = &'a [Step];

/// The longest program that kernels run.
pub const MAX_STEPS: usize = 48;
/// The most operands of a `Map` that are tensors. With the output, this stays within the eight storage buffers that any
/// WebGPU device binds.
pub const MAX_TENSORS: usize = 6;
/// The same for the program that follows a product, not counting the sum.
pub const MAX_EPILOGUE_TENSORS: usize = 4;

/// The program that leaves its operand as it is.
pub const IDENTITY: Program<'static> = &[Step::Load(0)];

/// Truth values are 0.0 and 1.0.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Step {
    /// The operand with this number.
    Load(u8),
    Const(f32),
    Unary(Unary, u8),
    Binary(Binary, u8, u8),
    /// The second where the first is not zero, else the third.
    Select(u8, u8, u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Unary {
    Abs,
    Acos,
    Acosh,
    Asin,
    Asinh,
    Atan,
    Atanh,
    Ceil,
    Cos,
    Cosh,
    Erf,
    Exp,
    Floor,
    Gelu,
    GeluTanh,
    IsNan,
    Log,
    Neg,
    Relu,
    /// To the nearest integer, ties to even.
    Round,
    /// To the nearest float16 value.
    RoundToHalf,
    Sigmoid,
    Sign,
    Sin,
    Sinh,
    Softplus,
    Sqrt,
    Tan,
    Tanh,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Binary {
    Add,
    Div,
    Equal,
    /// The remainder with the sign of the dividend.
    Fmod,
    Less,
    LessOrEqual,
    Max,
    Min,
    Mul,
    /// A negative base with a whole exponent has a real result.
    Pow,
    /// The first where it is not negative, else the product.
    PRelu,
    Sub,
}

impl Unary {
    /// The definition that every fast form is tested against. NaN passes through.
    #[inline]
    pub fn apply(self, x: f32) -> f32 {
        match self {
            Self::Abs => x.abs(),
            Self::Acos => x.acos(),
            Self::Acosh if x < 1.0 => f32::NAN,
            Self::Acosh => libm::acoshf(x),
            Self::Asin => x.asin(),
            Self::Asinh => libm::asinhf(x),
            Self::Atan => x.atan(),
            Self::Atanh => libm::atanhf(x),
            Self::Ceil => x.ceil(),
            Self::Cos => x.cos(),
            Self::Cosh => x.cosh(),
            Self::Erf => libm::erff(x),
            Self::Exp => x.exp(),
            Self::Floor => x.floor(),
            Self::Gelu => 0.5 * x * (1.0 + libm::erff(x * FRAC_1_SQRT_2)),
            Self::GeluTanh => 0.5 * x * (1.0 + (0.797_884_6 * (x + 0.044_715 * x * x * x)).tanh()),
            Self::IsNan => x.is_nan().into(),
            Self::Log => x.ln(),
            Self::Neg => -x,
            Self::Relu => Binary::Max.apply(x, 0.0),
            Self::Round => x.round_ties_even(),
            Self::RoundToHalf => half::f16::from_f32(x).to_f32(),
            Self::Sigmoid => 1.0 / (1.0 + (-x).exp()),
            Self::Sign if x == 0.0 => 0.0,
            Self::Sign => x.signum(),
            Self::Sin => x.sin(),
            Self::Sinh => x.sinh(),
            Self::Softplus => x.max(0.0) + (-x.abs()).exp().ln_1p(),
            Self::Sqrt => x.sqrt(),
            Self::Tan => x.tan(),
            Self::Tanh => x.tanh(),
        }
    }
}

impl Binary {
    /// The definition that every fast form is tested against. NaN passes through.
    #[inline]
    pub fn apply(self, a: f32, b: f32) -> f32 {
        match self {
            Self::Add => a + b,
            Self::Div => a / b,
            Self::Equal => (a == b).into(),
            Self::Fmod => a % b,
            Self::Less => (a < b).into(),
            Self::LessOrEqual => (a <= b).into(),
            Self::Max | Self::Min if a.is_nan() || b.is_nan() => f32::NAN,
            Self::Max => a.max(b),
            Self::Min => a.min(b),
            Self::Mul => a * b,
            Self::Pow => a.powf(b),
            Self::PRelu if a < 0.0 => a * b,
            Self::PRelu => a,
            Self::Sub => a - b,
        }
    }
}

/// Runs a program on one element of each operand.
pub fn evaluate(program: Program<'_>, operand: impl Fn(usize) -> f32) -> f32 {
    let mut values = [0.0; MAX_STEPS];
    for (position, step) in program.iter().enumerate() {
        let value = |at: u8| values[usize::from(at)];
        values[position] = match *step {
            Step::Load(number) => operand(number.into()),
            Step::Const(constant) => constant,
            Step::Unary(op, x) => op.apply(value(x)),
            Step::Binary(op, a, b) => op.apply(value(a), value(b)),
            Step::Select(condition, a, b) => value(if value(condition) != 0.0 { a } else { b }),
        };
    }
    values[program.len() - 1]
}
