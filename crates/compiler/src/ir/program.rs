//! Writes a formula of element-wise primitives as steps.

use onnx_kiln_plan::Step;

use super::{Op, Source, Value};

pub struct Program<'g> {
    pub steps: Vec<Step>,
    pub operands: Vec<Value<'g>>,
    /// The value that each step gives.
    results: Vec<Value<'g>>,
}

/// Whether a program computes a value itself, rather than taking it as an operand.
pub(super) type IsMember<'a, 'g> = &'a dyn Fn(Value<'g>) -> bool;

/// A literal that a step can hold.
fn as_constant(value: Value<'_>) -> Option<f32> {
    let is_literal = matches!(value.source(), Source::Literal(_));
    if !is_literal || value.rank() != Some(0) || !value.dtype().fits_device() {
        return None;
    }
    Some(value.numbers()?[0] as f32)
}

impl<'g> Program<'g> {
    /// There may be at most `MAX_STEPS` members. With their operands, positions then fit a byte.
    pub fn new(result: Value<'g>, is_member: IsMember<'_, 'g>) -> Self {
        let mut program = Self {
            steps: Vec::new(),
            operands: Vec::new(),
            results: Vec::new(),
        };
        program.position(result, is_member);
        program
    }

    /// Of the step that gives `value`, which is added if there is none.
    fn position(&mut self, value: Value<'g>, is_member: IsMember<'_, 'g>) -> u8 {
        if let Some(position) = self.results.iter().position(|result| *result == value) {
            return position as u8;
        }
        let step = if let Some(node) = value.producer().filter(|_| is_member(value)) {
            let mut input = |number: usize| self.position(node.inputs[number], is_member);
            match *node.op {
                Op::Retype => return input(0),
                Op::Unary(op) => Step::Unary(op, input(0)),
                Op::Binary(op) => Step::Binary(op, input(0), input(1)),
                Op::Select => Step::Select(input(0), input(1), input(2)),
                _ => unreachable!("members are element-wise"),
            }
        } else if let Some(constant) = as_constant(value) {
            Step::Const(constant)
        } else {
            self.operands.push(value);
            Step::Load(self.operands.len() as u8 - 1)
        };
        self.steps.push(step);
        self.results.push(value);
        self.steps.len() as u8 - 1
    }
}
