//! What a GPU can do of the calls that are declared for the host. The compiler *offers* it those that meet these rules.
//! It takes an offer if it can prove the result exact, and else reads the inputs back.

use crate::{Binary, Dtype, ExactOp, ExactProgram};

/// A mask with fewer elements is not worth a dispatch.
pub const LEAST_MASK: usize = 1 << 12;
/// The most elements of a table on the host that is uploaded for indices on the GPU. There it takes four bytes for each.
pub const MOST_TABLE: usize = 1 << 20;

/// Whether float32 holds a tensor of this type exactly, if its integers are small.
pub fn can_carry(dtype: Dtype) -> bool {
    !matches!(dtype, Dtype::F64 | Dtype::STRING | Dtype::UNDEFINED) && !dtype.is_narrow_integer()
}

/// Whether the result of this cast is as small as its input. Nothing bounds a float.
pub fn can_cast(from: Dtype, to: Dtype) -> bool {
    can_carry(from) && can_carry(to) && !from.is_float()
}

/// Whether the bounds of each step follow from those of the operands.
pub fn can_compute(program: ExactProgram<'_>) -> bool {
    program.iter().all(|step| match step.op {
        ExactOp::Cast(x) => can_cast(program[usize::from(x)].dtype, step.dtype),
        ExactOp::Bitwise(..) | ExactOp::Binary(Binary::Pow | Binary::PRelu, ..) => false,
        _ => can_carry(step.dtype),
    })
}
