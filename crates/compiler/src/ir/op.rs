//! The primitives: calls of the runtime, and the few that passes still have to turn into calls.

use onnx_kiln_plan::{Binary, BitOp, Blocks, Bnb4, Call, Geometry, Step, Unary};

use super::Granularity;

#[derive(Clone, PartialEq)]
pub enum Op {
    Call(Call),
    Unary(Unary),
    /// The same number under another type that a device holds.
    Retype,
    Binary(Binary),
    Bitwise(BitOp),
    Select,
    /// Takes the fields of `Factors`.
    Product(Product),
    /// These two take the tensors of `Quantization`.
    Quantize(Granularity),
    Dequantize(Granularity),
    /// Gives the tensors of `Quantization`.
    DynamicQuantize,
    /// Takes the tensors of `IntegerProduct`.
    IntegerProduct(Option<Geometry>),
}

impl Op {
    /// Whether equal inputs give equal results, with no other values involved.
    pub fn is_pure(&self) -> bool {
        !matches!(self, Self::Call(call) if !call.is_pure())
    }

    pub fn bodies(&self) -> Vec<usize> {
        match self {
            Self::Call(call) => call.bodies(),
            _ => Vec::new(),
        }
    }
}

/// A product with weights that are packed first, and the bias and program that follow it.
#[derive(Clone, PartialEq)]
pub struct Product {
    pub shape: ProductShape,
    pub weights: Weights,
    /// Empty until a pass moves one here. `Load(0)` is the sum.
    pub program: Vec<Step>,
}

impl Product {
    pub fn new(shape: ProductShape, weights: Weights) -> Self {
        Self {
            shape,
            weights,
            program: Vec::new(),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum ProductShape {
    Linear,
    Conv(Geometry),
    ConvTranspose(Geometry),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Weights {
    Float,
    /// 8-bit weights times 8-bit activations.
    Quantized,
    /// Few-bit weights times float activations.
    Blocks(BlockFormat, Blocks),
    /// 4-bit codes for uneven levels, times float activations.
    Codes(Bnb4),
}

/// The operator whose inputs hold the blocks.
#[derive(Clone, Copy, PartialEq)]
pub enum BlockFormat {
    MatMulNBits,
    DequantizeLinear,
}

/// The most products of 8-bit integers whose sum is sure to be exact as a float32.
pub const EXACT_DEPTH: usize = (1 << f32::MANTISSA_DIGITS) / (255 * 255);
