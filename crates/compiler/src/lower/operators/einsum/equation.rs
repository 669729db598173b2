//! Reads an Einsum's equation.

use onnx_kiln_onnx::limits;

use crate::ir::Value;
use crate::lower::operators::UNKNOWN_RANK;
use crate::lower::require;

pub const NOT_VALID: &str = "its equation is not valid";

/// A letter, or for an axis of the ellipsis a negative number that counts from its end.
pub type Label = i64;

/// Where a label occurs among the inputs.
struct Occurrences {
    label: Label,
    first_input: usize,
    last_input: usize,
    count: usize,
}

pub struct Equation {
    /// A label for each axis of each input.
    pub inputs: Vec<Vec<Label>>,
    pub output: Vec<Label>,
    /// In the order of the labels.
    occurrences: Vec<Occurrences>,
}

/// `ellipsis_rank` says how many axes an ellipsis stands for, beside some number of letters.
fn parse_term(
    text: &str,
    ellipsis_rank: &dyn Fn(usize) -> Option<usize>,
) -> Result<Vec<Label>, String> {
    let (ahead, behind) = text.split_once("...").unwrap_or((text, ""));
    let letters = ahead.len() + behind.len();
    let is_alphabetic = ahead
        .bytes()
        .chain(behind.bytes())
        .all(|byte| byte.is_ascii_alphabetic());
    require(is_alphabetic && letters <= limits::RANK, NOT_VALID)?;

    let mut labels: Vec<Label> = ahead.bytes().map(Label::from).collect();
    if letters < text.len() {
        let hidden_axes = ellipsis_rank(letters).ok_or(UNKNOWN_RANK)?;
        labels.extend(-(hidden_axes as Label)..0);
    }
    labels.extend(behind.bytes().map(Label::from));
    Ok(labels)
}

impl Equation {
    /// There is then at least one input.
    pub fn parse(text: &str, inputs: &[Value<'_>]) -> Result<Self, String> {
        let text = text.replace(' ', "");
        let (left, right) = match text.split_once("->") {
            Some((left, right)) => (left, Some(right)),
            None => (text.as_str(), None),
        };
        require(
            left.split(',').count() == inputs.len(),
            "its equation does not fit its inputs",
        )?;

        let mut equation = Self {
            inputs: Vec::new(),
            output: Vec::new(),
            occurrences: Vec::new(),
        };
        for (term, input) in left.split(',').zip(inputs) {
            equation.push_input(parse_term(term, &|letters| {
                input.rank()?.checked_sub(letters)
            })?);
        }
        equation.output = match right {
            Some(term) => {
                let ellipsis = equation.labels_where(&|found| found.label < 0);
                parse_term(term, &|_| Some(ellipsis.len()))?
            }
            None => equation.labels_where(&|found| found.label < 0 || found.count == 1),
        };
        Ok(equation)
    }

    fn push_input(&mut self, labels: Vec<Label>) {
        let input = self.inputs.len();
        for &label in &labels {
            match self
                .occurrences
                .binary_search_by_key(&label, |found| found.label)
            {
                Ok(position) => {
                    self.occurrences[position].last_input = input;
                    self.occurrences[position].count += 1;
                }
                Err(position) => {
                    let first = Occurrences {
                        label,
                        first_input: input,
                        last_input: input,
                        count: 1,
                    };
                    self.occurrences.insert(position, first);
                }
            }
        }
        self.inputs.push(labels);
    }

    fn labels_where(&self, holds: &dyn Fn(&Occurrences) -> bool) -> Vec<Label> {
        let chosen = self.occurrences.iter().filter(|found| holds(found));
        chosen.map(|found| found.label).collect()
    }

    /// The labels of the output and of all inputs but this one.
    pub fn needed_besides(&self, input: usize) -> Vec<Label> {
        let mut needed =
            self.labels_where(&|found| found.first_input != input || found.last_input != input);
        needed.extend(&self.output);
        needed
    }

    /// The labels of the output and of the inputs after this one.
    pub fn needed_after(&self, input: usize) -> Vec<Label> {
        let mut needed = self.labels_where(&|found| found.last_input > input);
        needed.extend(&self.output);
        needed
    }
}
