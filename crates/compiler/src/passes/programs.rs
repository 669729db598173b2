//! Turns the element-wise primitives that are left for the device into programs. A chain of them becomes one, which is
//! one pass over memory.

use onnx_kiln_plan::program::{MAX_STEPS, MAX_TENSORS};
use onnx_kiln_plan::{call, inputs, placement};

use super::chain::{Chain, Rules};
use crate::ir::{Graph, Op, Program, Value};

fn is_elementwise(value: Value<'_>) -> bool {
    value.producer().is_some_and(|node| {
        matches!(
            *node.op,
            Op::Retype | Op::Unary(_) | Op::Binary(_) | Op::Select
        )
    })
}

/// How many of a program's operands the runtime passes as tensors, rather than as numbers.
pub(super) fn tensor_count(operands: &[Value<'_>]) -> usize {
    let is_number = |operand: &Value<'_>| {
        let dims = operand.fact().known_dims();
        operand.is_on_host() && dims.is_some_and(|dims| placement::is_number(&dims))
    };
    operands
        .iter()
        .filter(|operand| !is_number(operand))
        .count()
}

fn program<'g>(chain: &Chain<'g>) -> Program<'g> {
    Program::new(chain.result(), &|value| chain.contains(value))
}

fn fits(chain: &Chain<'_>) -> bool {
    let program = program(chain);
    program.steps.len() <= MAX_STEPS && tensor_count(&program.operands) <= MAX_TENSORS
}

/// Returns how many chains were fused.
pub async fn build<'g>(graph: &'g Graph<'g>, fuse: bool) -> usize {
    let mut fused = 0;
    let mut to_program = |result: Value<'g>| {
        let mut chain = is_elementwise(result).then(|| Chain::new(result))?;
        if fuse {
            chain.grow(&Rules {
                admits: &is_elementwise,
                fits: &fits,
            });
        }
        if !chain.is_single() && !result.is_constant() {
            fused += 1;
        }

        let Program {
            steps, operands, ..
        } = program(&chain);
        let map = call::Map {
            program: steps.into(),
            dtype: result.dtype(),
        };
        Some(graph.call(map, inputs::Map { operands }, result.fact()))
    };
    // From the outputs backwards, so that each chain is met at its end.
    let mut order = graph.order();
    order.reverse();
    graph.sweep(order, &mut to_program).await;
    fused
}
