//! A node's inputs, by the names that its operator's entry lists.

use onnx_kiln_onnx::Dtype;

use super::{Site, unsupported_type};
use crate::ir::Value;

impl<'g> Site<'_, 'g> {
    fn position(&self, name: &str) -> usize {
        let position = self
            .operator
            .inputs
            .iter()
            .position(|&listed| listed == name);
        position.expect("a lowering asks only for inputs that its entry lists")
    }

    fn take(&self, position: usize) -> Option<Value<'g>> {
        self.seen_inputs.get(position)?.set(true);
        self.inputs[position].present()
    }

    fn take_required(&self, position: usize) -> Result<Value<'g>, String> {
        self.take(position)
            .ok_or_else(|| self.input_refusal(position, "is missing"))
    }

    fn input_refusal(&self, position: usize, fault: &str) -> String {
        match self.operator.inputs.get(position) {
            Some(name) => format!("its input '{name}' {fault}"),
            None => format!("its input number {position} {fault}"),
        }
    }

    pub(super) fn refuse_unseen_inputs(&self) -> Result<(), String> {
        for (position, input) in self.inputs.iter().enumerate() {
            if !input.is_absent() && !self.seen_inputs[position].get() {
                return Err(self.input_refusal(position, "is not supported"));
            }
        }
        Ok(())
    }

    pub fn input(&self, name: &str) -> Result<Value<'g>, String> {
        self.take_required(self.position(name))
    }

    pub fn optional_input(&self, name: &str) -> Option<Value<'g>> {
        self.take(self.position(name))
    }

    /// For calls, which take an absent value in the place of an optional input.
    pub fn input_or_absent(&self, name: &str) -> Value<'g> {
        self.optional_input(name).unwrap_or(self.graph.absent())
    }

    /// For an input that makes no difference here.
    pub fn ignore_input(&self, name: &str) {
        self.optional_input(name);
    }

    /// For kernels that exist for float32 and float16 alone.
    pub fn float_input(&self, name: &str) -> Result<Value<'g>, String> {
        let input = self.input(name)?;
        match input.dtype() {
            Dtype::F32 => Ok(input),
            other => Err(unsupported_type(other)),
        }
    }

    /// Cast to the type of those kernels.
    pub fn optional_float_input(&self, name: &str) -> Option<Value<'g>> {
        Some(self.optional_input(name)?.cast(Dtype::F32))
    }

    pub fn float_input_or_absent(&self, name: &str) -> Value<'g> {
        self.optional_float_input(name)
            .unwrap_or(self.graph.absent())
    }

    /// All inputs from this one on. There may be none.
    pub fn variadic_input(&self, name: &str) -> Result<Vec<Value<'g>>, String> {
        let positions = self.position(name)..self.inputs.len();
        positions
            .map(|position| self.take_required(position))
            .collect()
    }

    /// For a formula of one value, whose name differs among the operators that share it.
    pub fn operand(&self) -> Result<Value<'g>, String> {
        self.take_required(0)
    }

    /// The same for a formula of two.
    pub fn operands(&self) -> Result<[Value<'g>; 2], String> {
        Ok([self.take_required(0)?, self.take_required(1)?])
    }

    /// Integers that older opsets have in an attribute, and newer ones in an input of the same name. May be absent.
    pub fn ints_or_input(&self, name: &str) -> Value<'g> {
        match self.ints(name) {
            Some(ints) => self.graph.ints(ints),
            None => self.input_or_absent(name),
        }
    }
}
