//! What the host computes under every engine: integers, booleans and float64, each in its own width, and the
//! conversions between all types.
//!
//! These are plain loops, which LLVM vectorises. A signed type shares them with its unsigned twin.

mod cast;
mod chain;
mod chunk;
mod floats;
mod half;
mod integers;
pub(crate) mod power;
mod product;
mod reduce;

use onnx_kiln_plan::{Binary, BitOp, Dtype, Lanes, Unary};

pub use self::cast::{cast, look_up, make_truth_values};
pub use self::chain::{Chain, Fault, Merged, Operand};
use self::chunk::Chunk;
pub use self::product::{Matrices, Product};
pub use self::reduce::{arg_max, fold, integer_mean};

/// What a pass does to each element.
#[derive(Clone, Copy)]
enum Function {
    Unary(Unary),
    Binary(Binary),
    Bitwise(BitOp),
}

/// The position in a chunk of the first divisor that is zero.
struct ZeroDivisor(usize);

type Outcome = Result<(), ZeroDivisor>;

/// The loops for some types. An engine links only those that its calls ask for.
#[derive(Clone, Copy)]
pub struct Passes(unsafe fn(Function, Dtype, &Chunk) -> Outcome);

impl Passes {
    #[inline(always)]
    pub fn of(lanes: Lanes) -> Self {
        Self(match lanes {
            Lanes::Indices => on_indices,
            Lanes::Words => on_words,
            Lanes::Doubles => on_any,
        })
    }

    /// # Safety
    /// The chunk's types must be those that `ExactOp` gives for this function, where the first operand is a `dtype`.
    unsafe fn run(self, function: Function, dtype: Dtype, chunk: &Chunk) -> Outcome {
        // SAFETY: the caller's promise.
        unsafe { self.0(function, dtype, chunk) }
    }
}

/// # Safety
/// As `Passes::run`.
unsafe fn on_indices(function: Function, dtype: Dtype, chunk: &Chunk) -> Outcome {
    let is_signed = dtype.is_signed_integer();
    // SAFETY: the caller's promise.
    unsafe {
        match dtype {
            Dtype::BOOL | Dtype::U8 | Dtype::I8 => integers::of_8_bits(function, is_signed, chunk),
            Dtype::U64 | Dtype::I64 => integers::of_64_bits(function, is_signed, chunk),
            _ => panic!("a program computes outside its lanes"),
        }
    }
}

/// # Safety
/// As `Passes::run`.
unsafe fn on_words(function: Function, dtype: Dtype, chunk: &Chunk) -> Outcome {
    let is_signed = dtype.is_signed_integer();
    // SAFETY: the caller's promise.
    unsafe {
        match dtype {
            Dtype::U16 | Dtype::I16 => integers::of_16_bits(function, is_signed, chunk),
            Dtype::U32 | Dtype::I32 | Dtype::STRING => {
                integers::of_32_bits(function, is_signed, chunk)
            }
            Dtype::F32 => {
                floats::compare::<f32>(function, chunk);
                Ok(())
            }
            _ => on_indices(function, dtype, chunk),
        }
    }
}

/// # Safety
/// As `Passes::run`.
unsafe fn on_any(function: Function, dtype: Dtype, chunk: &Chunk) -> Outcome {
    // SAFETY: the caller's promise.
    unsafe {
        if dtype != Dtype::F64 {
            return on_words(function, dtype, chunk);
        }
        floats::of_doubles(function, chunk);
    }
    Ok(())
}

fn width(dtype: Dtype) -> usize {
    dtype.bits() / 8
}

/// How many elements of this type the bytes hold.
fn count_in(bytes: &[u8], dtype: Dtype) -> usize {
    let width = width(dtype);
    assert!(
        dtype.is_wire() && (bytes.as_ptr().addr() | bytes.len()).is_multiple_of(width),
        "the bytes are no array of their type"
    );
    bytes.len() / width
}
