//! Turns element-wise primitives into programs. A chain of them becomes one, which is one pass over memory.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::program::{MAX_STEPS, MAX_TENSORS};
use onnx_kiln_plan::{Arithmetic, Binary, Step, Unary, call, inputs, placement};

use crate::ir::{Dim, Graph, Op, Program, Value};

/// An element-wise primitive.
struct Elementwise<'g> {
    inputs: Vec<Value<'g>>,
    fits_device: bool,
}

impl<'g> Elementwise<'g> {
    fn of(value: Value<'g>) -> Option<Self> {
        let node = value.producer()?;
        // A device computes on 8-bit integers as floats, which do not wrap around.
        let may_wrap = match *node.op {
            Op::Retype | Op::Binary(Binary::Min | Binary::Max) | Op::Select => false,
            Op::Unary(_) | Op::Binary(_) => matches!(value.dtype(), Dtype::U8 | Dtype::I8),
            _ => return None,
        };
        let types_fit = node
            .inputs
            .iter()
            .chain([&value])
            .all(|value| value.dtype().fits_device());
        Some(Self {
            inputs: node.inputs,
            fits_device: types_fit && !may_wrap,
        })
    }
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

/// Whether `part` is known to be broadcast in `whole`. Computing it there would repeat the work.
fn is_repeated(part: Value<'_>, whole: Value<'_>) -> bool {
    let Some(own) = part.dims() else {
        return false;
    };
    let Some(dims) = whole.dims() else {
        return part.len() == Some(1);
    };
    let own_from_end = own.into_iter().rev().chain(std::iter::repeat(Dim::ONE));
    let mut pairs = own_from_end.zip(dims.into_iter().rev());
    pairs.any(|(own, dim)| own == Dim::ONE && dim != Dim::ONE)
}

/// The primitives that one program computes. The first is its result, and nothing but it depends on the others.
struct Chain<'g> {
    members: Vec<Value<'g>>,
    /// The members' inputs, once for each use.
    used: Vec<Value<'g>>,
}

impl<'g> Chain<'g> {
    fn program(&self) -> Program<'g> {
        Program::new(self.members[0], &|value| self.members.contains(&value))
    }

    /// Adds `next` if that saves work and the program stays within the kernels' limits.
    fn try_to_add(&mut self, next: Value<'g>) -> bool {
        let result = self.members[0];
        let own_uses = self.used.iter().filter(|used| **used == next).count();
        let suits = !self.members.contains(&next)
            && next.is_nearby()
            && next.uses() == own_uses
            && next.is_constant() == result.is_constant()
            && !is_repeated(next, result);
        let Some(primitive) =
            Elementwise::of(next).filter(|primitive| suits && primitive.fits_device)
        else {
            return false;
        };

        self.members.push(next);
        let program = self.program();
        if program.steps.len() > MAX_STEPS || tensor_count(&program.operands) > MAX_TENSORS {
            self.members.pop();
            return false;
        }
        self.used.extend(primitive.inputs);
        true
    }

    fn grow(&mut self) {
        while self.members.len() < MAX_STEPS {
            let has_grown = self
                .used
                .clone()
                .into_iter()
                .any(|next| self.try_to_add(next));
            if !has_grown {
                return;
            }
        }
    }
}

/// Integers stay exact, unless a function takes them to fractions.
fn arithmetic(steps: &[Step], inputs: &[Value<'_>]) -> Arithmetic {
    let gives_integers = |step: &Step| match step {
        Step::Unary(op, _) => matches!(op, Unary::Abs | Unary::Neg | Unary::Relu | Unary::Sign),
        _ => true,
    };
    let takes_integers = inputs.iter().all(|input| !input.dtype().is_float());
    if takes_integers && steps.iter().all(gives_integers) {
        Arithmetic::Integer
    } else {
        Arithmetic::Double
    }
}

/// Returns how many chains were fused.
pub async fn build<'g>(graph: &'g Graph<'g>, fuse: bool) -> usize {
    let mut fused = 0;
    let mut to_program = |result: Value<'g>| {
        let primitive = Elementwise::of(result)?;
        let mut chain = Chain {
            members: vec![result],
            used: primitive.inputs,
        };
        if fuse && primitive.fits_device {
            chain.grow();
        }
        if chain.members.len() > 1 && !result.is_constant() {
            fused += 1;
        }

        let Program {
            steps, operands, ..
        } = chain.program();
        let dtype = result.dtype();
        if primitive.fits_device {
            let map = call::Map {
                program: steps.into(),
                dtype,
            };
            return Some(graph.call(map, inputs::Map { operands }, result.fact()));
        }
        let map = call::ExactMap {
            arithmetic: arithmetic(&steps, &chain.used),
            program: steps.into(),
            dtype,
        };
        Some(graph.call(
            map,
            inputs::ExactMap { operands },
            result.fact().on_host(true),
        ))
    };
    // From the outputs backwards, so that each chain is met at its end.
    let mut order = graph.order();
    order.reverse();
    graph.sweep(order, &mut to_program).await;
    fused
}
