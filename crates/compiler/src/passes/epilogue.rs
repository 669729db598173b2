//! Runs the program that follows a product inside it, while each sum is still in a register or in the cache.

use onnx_kiln_plan::program::MAX_EPILOGUE_TENSORS;
use onnx_kiln_plan::{Step, call, inputs};

use super::programs::tensor_count;
use crate::ir::{Factors, Value};

/// The same program, with one operand moved ahead of the others.
fn with_operand_first(program: &[Step], moved: u8) -> Vec<Step> {
    let renumber = |step: &Step| match *step {
        Step::Load(number) if number == moved => Step::Load(0),
        Step::Load(number) if number < moved => Step::Load(number + 1),
        other => other,
    };
    program.iter().map(renumber).collect()
}

pub fn absorb(value: Value<'_>) -> Option<Value<'_>> {
    let (call::Map { program, .. }, inputs::Map { mut operands }) = value.float()?.as_call()?;
    if tensor_count(&operands) > MAX_EPILOGUE_TENSORS + 1 {
        return None;
    }
    let (position, mut product, factors) =
        operands.iter().enumerate().find_map(|(position, sums)| {
            let (product, factors) = Factors::of(sums.single_use()?)?;
            let is_free = product.program.is_empty() && sums.is_constant() == value.is_constant();
            is_free.then_some((position, product, factors))
        })?;

    let sums = operands.remove(position);
    product.program = with_operand_first(&program, position as u8);
    sums.lend_name();
    Some(
        Factors {
            operands,
            ..factors
        }
        .build_as(product, value.dims()),
    )
}
