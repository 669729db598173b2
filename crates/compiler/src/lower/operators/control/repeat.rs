//! Loop.

use std::collections::BTreeSet;

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::{call, inputs};

use super::iteration::{Iteration, Orders};
use crate::ir::{Body, Fact, Graph};
use crate::lower::{Outcome, Site};

pub async fn lower<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let body = site.body("body")?;
    let trip_count = site.input_or_absent("M");
    let condition = site.input_or_absent("cond");
    let state = site.variadic_input("v_initial")?;

    let iteration_num = Fact::fixed(Dtype::I64, &[]);
    let condition_in = Fact::new(Dtype::BOOL, None);
    let iteration = Iteration {
        body,
        inputs_ahead: &[iteration_num, condition_in],
        initial_state: state.iter().map(|value| value.fact()).collect(),
        inputs_behind: &[],
        // The condition for the next iteration.
        outputs_ahead: 1,
    };
    let Some(lowered) = iteration.lower(site).await? else {
        return Ok(Vec::new());
    };

    let call = call::Loop {
        body,
        is_steady: is_steady(site.graph, body),
        collected: lowered.collected(Orders::default()),
    };
    let inputs = inputs::Loop {
        trip_count,
        condition,
        state,
    };
    Ok(site
        .graph
        .call_with_results(call, inputs, lowered.output_facts()))
}

/// Whether a body gives the same condition in every iteration. The condition that it takes is always true, so only the
/// iteration's number, the state and what is not pure can make a difference.
fn is_steady(graph: &Graph<'_>, body: usize) -> bool {
    let Body { inputs, outputs } = graph.body(body);
    let ([iteration_num, _condition_in, state @ ..], [condition_out, ..]) =
        (&inputs[..], &outputs[..])
    else {
        return false;
    };

    let mut sources = BTreeSet::new();
    let mut unseen = vec![*condition_out];
    while let Some(value) = unseen.pop() {
        if !sources.insert(value.id) {
            continue;
        }
        if let Some(node) = value.producer().filter(|node| node.cursor.body == body) {
            if !node.op.is_pure() {
                return false;
            }
            unseen.extend(node.inputs);
        }
    }
    let mut varying = state.iter().chain([iteration_num]);
    !varying.any(|input| sources.contains(&input.id))
}
