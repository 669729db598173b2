//! Writes a formula of element-wise primitives as steps.

use std::collections::HashMap;

use super::{Op, Source, Step, Value};

pub struct Program<'g> {
    pub steps: Vec<Step>,
    pub operands: Vec<Value<'g>>,
    /// By value: its step.
    positions: HashMap<usize, usize>,
}

/// Whether a program computes a value itself, rather than taking it as an operand.
type IsMember<'a, 'g> = &'a dyn Fn(Value<'g>) -> bool;

impl<'g> Program<'g> {
    pub fn new(result: Value<'g>, is_member: IsMember<'_, 'g>) -> Self {
        let mut program = Self {
            steps: Vec::new(),
            operands: Vec::new(),
            positions: HashMap::new(),
        };
        program.step(result, is_member);
        program
    }

    fn step(&mut self, value: Value<'g>, is_member: IsMember<'_, 'g>) -> usize {
        if let Some(&position) = self.positions.get(&value.id) {
            return position;
        }
        let is_constant = matches!(value.source(), Source::Literal(_))
            && value.rank() == Some(0)
            && value.dtype().fits_device();
        let step = if let Some((op, inputs)) = value.producer().filter(|_| is_member(value)) {
            let at: Vec<usize> = inputs
                .into_iter()
                .map(|input| self.step(input, is_member))
                .collect();
            match op {
                Op::Unary("Retype") => return at[0],
                Op::Unary(op) => Step::Unary(op, at[0]),
                Op::Binary(op) => Step::Binary(op, at[0], at[1]),
                _ => Step::Select(at[0], at[1], at[2]),
            }
        } else if let Some(numbers) = is_constant.then(|| value.numbers()).flatten() {
            Step::Const(numbers[0] as f32)
        } else {
            self.operands.push(value);
            Step::Load(self.operands.len() - 1)
        };
        self.steps.push(step);
        self.positions.insert(value.id, self.steps.len() - 1);
        self.steps.len() - 1
    }
}
