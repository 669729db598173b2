//! Runs the program that follows a product inside it, while each sum is still in a register or in the cache.

use super::programs::is_number;
use crate::ir::{Factors, Op, Product, Step, Value};

/// The runtime's limit.
const MAX_TENSORS: usize = 4;

pub fn absorb(value: Value<'_>) -> Option<Value<'_>> {
    let (Op::Map(steps), operands) = value.float()?.producer()? else {
        return None;
    };
    if operands.iter().filter(|it| !is_number(**it)).count() > MAX_TENSORS + 1 {
        return None;
    }
    operands.iter().enumerate().find_map(|(at, sums)| {
        let (product, factors) = Factors::of(sums.single_use()?)?;
        if !product.program.is_empty() || sums.is_constant() != value.is_constant() {
            return None;
        }
        let renumber = |step: &Step| match *step {
            Step::Load(number) if number == at => Step::Load(0),
            Step::Load(number) if number < at => Step::Load(number + 1),
            _ => step.clone(),
        };
        sums.lend_name();
        let factors = Factors {
            operands: [&operands[..at], &operands[at + 1..]].concat(),
            ..factors
        };
        Some(factors.build_as(
            Product {
                program: steps.iter().map(renumber).collect(),
                ..product
            },
            value.dims(),
        ))
    })
}
