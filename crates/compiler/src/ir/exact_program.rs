//! Writes a formula of element-wise primitives as typed steps, with the casts that each needs.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::{Binary, Call, ExactOp, ExactStep, Unary};

use super::program::IsMember;
use super::{Node, Op, Value};

pub struct ExactProgram<'g> {
    pub steps: Vec<ExactStep>,
    pub operands: Vec<Value<'g>>,
    /// The values that have a step, with its position.
    results: Vec<(Value<'g>, u8)>,
}

/// The type in which a function takes its inputs. Integers stay exact, unless it takes them to fractions.
fn input_type(node: &Node<'_>) -> Dtype {
    let first = node.inputs[0].dtype();
    let has_floats = node.inputs.iter().any(|input| input.dtype().is_float());
    let agree = node.inputs.iter().all(|input| input.dtype() == first);
    match *node.op {
        Op::Binary(op) if op.compares() && agree => first,
        Op::Unary(Unary::IsNan) if has_floats => first,
        Op::Unary(op) if !op.keeps_integers() => Dtype::F64,
        _ if has_floats => Dtype::F64,
        Op::Binary(Binary::Min | Binary::Max) if agree => first,
        // The result may be neither zero nor one.
        _ if first == Dtype::BOOL => Dtype::I64,
        Op::Binary(Binary::Pow) => first,
        _ if agree => first,
        _ => Dtype::I64,
    }
}

impl<'g> ExactProgram<'g> {
    /// All members but one must fit `MAX_STEPS`. Positions then fit a byte.
    pub fn new(result: Value<'g>, is_member: IsMember<'_, 'g>) -> Self {
        let mut program = Self {
            steps: Vec::new(),
            operands: Vec::new(),
            results: Vec::new(),
        };
        program.position(result, result.dtype(), is_member);
        program
    }

    fn push(&mut self, op: ExactOp, dtype: Dtype) -> u8 {
        self.steps.push(ExactStep { op, dtype });
        self.steps.len() as u8 - 1
    }

    fn cast(&mut self, position: u8, to: Dtype) -> u8 {
        if self.steps[usize::from(position)].dtype == to {
            return position;
        }
        self.push(ExactOp::Cast(position), to)
    }

    /// Of the step that gives `value` as a `dtype`, which is added if there is none.
    fn position(&mut self, value: Value<'g>, dtype: Dtype, is_member: IsMember<'_, 'g>) -> u8 {
        if let Some(&(_, position)) = self.results.iter().find(|(known, _)| *known == value) {
            return self.cast(position, dtype);
        }
        let position = if let Some(node) = value.producer().filter(|_| is_member(value)) {
            let computed = self.compute(&node, is_member);
            self.cast(computed, value.dtype())
        } else {
            self.operands.push(value);
            self.push(ExactOp::Load(self.operands.len() as u8 - 1), value.dtype())
        };
        self.results.push((value, position));
        self.cast(position, dtype)
    }

    fn compute(&mut self, node: &Node<'g>, is_member: IsMember<'_, 'g>) -> u8 {
        let (own, taken) = (node.outputs[0].dtype(), input_type(node));
        let mut input = |number: usize, dtype| self.position(node.inputs[number], dtype, is_member);
        let (op, dtype) = match *node.op {
            Op::Retype | Op::Call(Call::Cast(_)) => return input(0, own),
            Op::Unary(Unary::IsNan) => (ExactOp::Unary(Unary::IsNan, input(0, taken)), own),
            Op::Unary(op) => (ExactOp::Unary(op, input(0, taken)), taken),
            Op::Binary(op) => {
                let is_integer_power = op == Binary::Pow && !taken.is_float();
                let second = if is_integer_power { Dtype::I64 } else { taken };
                let step = ExactOp::Binary(op, input(0, taken), input(1, second));
                (step, if op.compares() { own } else { taken })
            }
            Op::Bitwise(op) => (
                ExactOp::Bitwise(op, input(0, taken), input(1, taken)),
                taken,
            ),
            Op::Select => {
                let test = input(0, Dtype::BOOL);
                (ExactOp::Select(test, input(1, own), input(2, own)), own)
            }
            _ => unreachable!("members are element-wise"),
        };
        self.push(op, dtype)
    }
}
