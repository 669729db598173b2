//! Chains of element-wise operators that the host computes, each step in its own type.

use serde::Serialize;

use crate::{Binary, BitOp, Dtype, Unary};

/// Steps in order, at most `MAX_STEPS`. Each refers to earlier ones by position, and the last is the result.
pub type ExactProgram<'a> = &'a [ExactStep];

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct ExactStep {
    pub op: ExactOp,
    /// Of the step's result.
    pub dtype: Dtype,
}

/// Operands have the step's own type, unless a variant says otherwise. Integers wrap around.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum ExactOp {
    /// The operand with this number.
    Load(u8),
    /// From any type.
    Cast(u8),
    /// `IsNan` takes float32 or float64. Of the others, integers have those that `keeps_integers`, and float64 has all.
    Unary(Unary, u8),
    /// A comparison takes two operands of any one type, and the exponent of an integer is an int64. float32 has
    /// comparisons alone.
    Binary(Binary, u8, u8),
    Bitwise(BitOp, u8, u8),
    /// The second where the first, a bool, is true, else the third.
    Select(u8, u8, u8),
}

impl Unary {
    /// Whether it is computed on integers as they are. Any other function takes them as float64.
    pub fn keeps_integers(self) -> bool {
        matches!(self, Self::Abs | Self::Neg | Self::Relu | Self::Sign)
    }
}

impl Binary {
    pub fn compares(self) -> bool {
        matches!(self, Self::Equal | Self::Less | Self::LessOrEqual)
    }
}

/// The types that a program computes in, which decide how much code a compiled engine links for it. Each includes
/// those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Lanes {
    /// Integers of 64 and 8 bits, which are all that shapes and masks need.
    Indices,
    /// All integers, and float32.
    Words,
    Doubles,
}

impl Lanes {
    pub fn of(program: ExactProgram<'_>) -> Self {
        let of_step = |step: &ExactStep| match step.op {
            ExactOp::Load(_) | ExactOp::Cast(_) | ExactOp::Select(..) => Self::Indices,
            ExactOp::Unary(_, x) | ExactOp::Binary(_, x, _) | ExactOp::Bitwise(_, x, _) => {
                match program[usize::from(x)].dtype {
                    Dtype::F64 => Self::Doubles,
                    dtype if matches!(dtype.bits(), 8 | 64) => Self::Indices,
                    _ => Self::Words,
                }
            }
        };
        program.iter().map(of_step).fold(Self::Indices, Self::max)
    }
}
