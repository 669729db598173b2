//! Cuts a function into parts, since rustc's time grows faster than a function does. A value that lives and dies in
//! one part is a variable there, and stays out of the frame.

use std::collections::HashMap;

use onnx_kiln_plan::{Argument, Instruction, Place};

const PART_LINES: usize = 48;

/// A result, by its number in the part.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Variable(usize);

impl Variable {
    pub fn name(self) -> String {
        format!("v{}", self.0)
    }
}

#[derive(Debug, PartialEq)]
pub enum Operand {
    Variable(Variable),
    /// As the plan has it.
    Planned(Argument),
}

pub struct Binding {
    pub variable: Variable,
    /// Where it goes if it outlives the part.
    pub place: Option<Place>,
}

pub struct Line {
    pub instruction: Instruction,
    /// One for each of the instruction's arguments, and for each of its results.
    pub operands: Vec<Operand>,
    pub bindings: Vec<Binding>,
}

fn lines(part: &[Instruction]) -> Vec<Line> {
    let mut lines = Vec::new();
    let mut variables = (0..).map(Variable);
    let mut in_variables: HashMap<Place, Variable> = HashMap::new();
    for (position, instruction) in part.iter().enumerate() {
        let operand = |argument: &Argument| {
            let variable = match argument {
                Argument::Clone(place) => in_variables.get(place).copied(),
                Argument::Move(place) => in_variables.remove(place),
                Argument::Absent | Argument::Literal(_) => None,
            };
            variable.map_or_else(|| Operand::Planned(argument.clone()), Operand::Variable)
        };
        let operands = instruction.arguments.iter().map(operand).collect();

        let later = &part[position + 1..];
        let dies_here = |place: Place| {
            later
                .iter()
                .any(|user| user.arguments.contains(&Argument::Move(place)))
        };
        let binding = |(result, variable): (&Option<Place>, Variable)| match *result {
            Some(place) if dies_here(place) => {
                in_variables.insert(place, variable);
                Binding {
                    variable,
                    place: None,
                }
            }
            place => Binding { variable, place },
        };
        let bindings = instruction
            .results
            .iter()
            .zip(&mut variables)
            .map(binding)
            .collect();
        lines.push(Line {
            instruction: instruction.clone(),
            operands,
            bindings,
        });
    }
    lines
}

pub fn cut(function: &[Instruction]) -> impl Iterator<Item = Vec<Line>> {
    function.chunks(PART_LINES).map(lines)
}

#[cfg(test)]
mod tests {
    use onnx_kiln_plan::call;

    use super::*;

    #[test]
    fn only_a_value_that_leaves_its_part_goes_through_the_frame() {
        let pass_on = Instruction {
            call: call::Identity {}.into(),
            node: None,
            arguments: vec![Argument::Move(7)],
            results: vec![Some(7)],
            ends_in_checkpoint: false,
            is_offered: false,
        };
        let lines: Vec<Line> = cut(&vec![pass_on; PART_LINES + 2]).flatten().collect();
        let positions = |holds: fn(&Line) -> bool| {
            (0..lines.len())
                .filter(|&at| holds(&lines[at]))
                .collect::<Vec<_>>()
        };
        let loads = positions(|line| line.operands == [Operand::Planned(Argument::Move(7))]);
        let stores = positions(|line| line.bindings[0].place == Some(7));
        assert_eq!(loads, [0, PART_LINES]);
        assert_eq!(stores, [PART_LINES - 1, PART_LINES + 1]);
    }
}
