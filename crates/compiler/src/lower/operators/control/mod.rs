//! Operators that run subgraphs.

mod branch;
mod iteration;
mod map;
mod repeat;
mod scan;

use crate::ir::{Fact, Value};
use crate::lower::{Site, Table, operator, require};

const MAP_INPUTS: &[&str] = &["input_sequence", "additional_inputs"];

pub const TABLE: Table = &[
    operator("If", &["cond"], branch::lower),
    operator("Loop", &["M", "cond", "v_initial"], repeat::lower).with_containers(&["v_initial"]),
    operator(
        "Scan",
        &["sequence_lens", "initial_state_and_scan_inputs"],
        scan::lower_batched,
    ),
    operator("Scan", &["initial_state_and_scan_inputs"], scan::lower).since(9),
    operator("SequenceMap", MAP_INPUTS, map::lower).with_containers(MAP_INPUTS),
];

const BODY_DOES_NOT_FIT: &str = "its body does not fit it";

fn require_tensors(results: &[Value<'_>]) -> Result<(), String> {
    require(
        results.iter().all(|result| result.is_tensor()),
        "its body gives a sequence or an optional in the place of a tensor",
    )
}

/// Gives the body's results, or `None` if a node inside is refused, which has been reported.
fn lower_body<'g>(
    site: &Site<'_, 'g>,
    body: usize,
    inputs: Vec<Fact>,
    output_count: usize,
) -> Result<Option<Vec<Value<'g>>>, String> {
    let declared = &site.graph.model.bodies[body];
    require(declared.inputs.len() == inputs.len(), BODY_DOES_NOT_FIT)?;
    require(declared.outputs.len() == output_count, BODY_DOES_NOT_FIT)?;
    Ok(site.lowerer.lower_body(body, inputs))
}
