//! One ONNX node, as a lowering sees it. An input or attribute that the lowering did not ask for has the node refused,
//! and so has a used output that it did not give.

mod attributes;
mod inputs;
mod strings;

use std::cell::Cell;

use onnx_kiln_onnx::{Dtype, Node, limits};

use super::Lowerer;
use super::table::Operator;
use crate::ir::{Graph, Value};

/// A node's results in the spec's order, or why it is refused. There are no results, and no reason, when the fault
/// lies with another node.
pub type Outcome<'g> = Result<Vec<Value<'g>>, String>;

pub fn require(holds: bool, otherwise: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}

pub fn unsupported_type(dtype: Dtype) -> String {
    format!("the type {dtype} is not supported")
}

pub struct Site<'a, 'g> {
    pub lowerer: &'a Lowerer<'g>,
    pub graph: &'g Graph<'g>,
    node: &'g Node,
    operator: &'static Operator,
    inputs: Vec<Value<'g>>,
    /// Whether the lowering asked for each input, and for each attribute.
    seen_inputs: Vec<Cell<bool>>,
    seen_attributes: Vec<Cell<bool>>,
}

impl<'a, 'g> Site<'a, 'g> {
    pub fn new(
        lowerer: &'a Lowerer<'g>,
        node: &'g Node,
        operator: &'static Operator,
        inputs: Vec<Value<'g>>,
    ) -> Self {
        Self {
            lowerer,
            graph: lowerer.graph,
            node,
            operator,
            seen_inputs: vec![Cell::new(false); inputs.len()],
            seen_attributes: vec![Cell::new(false); node.attributes.len()],
            inputs,
        }
    }

    /// Passes a lowering's results on, unless it has overlooked part of the node.
    pub fn checked(&self, results: Vec<Value<'g>>) -> Outcome<'g> {
        if !results.is_empty() {
            self.refuse_unseen_inputs()?;
            self.refuse_unseen_attributes()?;
            self.check_results(&results)?;
        }
        Ok(results)
    }

    fn check_results(&self, results: &[Value<'g>]) -> Result<(), String> {
        for position in (0..self.output_count()).filter(|&position| self.is_output_used(position)) {
            let Some(result) = results.get(position).and_then(|result| result.present()) else {
                return Err(format!("its output number {position} is not supported"));
            };
            // A Gather can nearly double a rank, so a short chain of them would exhaust memory.
            if result.rank() > Some(limits::RANK) {
                return Err(format!(
                    "its result has more than {} dimensions",
                    limits::RANK
                ));
            }
        }
        Ok(())
    }

    /// The version of the operator's domain.
    pub fn opset(&self) -> i64 {
        self.node.opset
    }

    pub fn output_count(&self) -> usize {
        self.node.outputs.len()
    }

    pub fn is_output_used(&self, position: usize) -> bool {
        let output = self.node.outputs.get(position);
        output.is_some_and(|&id| self.lowerer.is_used(id))
    }
}
