//! Operators that run subgraphs.

mod branch;
mod iteration;
mod map;
mod repeat;
mod scan;

use crate::ir::{Fact, Value};
use crate::lower::{Site, Table, require, with_bodies};

const MAP_INPUTS: &[&str] = &["input_sequence", "additional_inputs"];

pub const TABLE: Table = &[
    with_bodies("If", &["cond"], |site| Box::pin(branch::lower(site))),
    with_bodies("Loop", &["M", "cond", "v_initial"], |site| {
        Box::pin(repeat::lower(site))
    })
    .with_containers(&["v_initial"]),
    with_bodies(
        "Scan",
        &["sequence_lens", "initial_state_and_scan_inputs"],
        |site| Box::pin(scan::lower_batched(site)),
    ),
    with_bodies("Scan", &["initial_state_and_scan_inputs"], |site| {
        Box::pin(scan::lower(site))
    })
    .since(9),
    with_bodies("SequenceMap", MAP_INPUTS, |site| Box::pin(map::lower(site)))
        .with_containers(MAP_INPUTS),
];

const BODY_DOES_NOT_FIT: &str = "its body does not fit it";

fn require_tensors(results: &[Value<'_>]) -> Result<(), String> {
    require(
        results.iter().all(|result| result.is_tensor()),
        "its body gives a sequence or an optional in the place of a tensor",
    )
}

/// Gives the body's results, or `None` if a node inside is refused, which has been reported.
async fn lower_body<'g>(
    site: &Site<'_, 'g>,
    body: usize,
    inputs: Vec<Fact>,
    output_count: usize,
) -> Result<Option<Vec<Value<'g>>>, String> {
    let declared = &site.graph.model.bodies[body];
    require(declared.inputs.len() == inputs.len(), BODY_DOES_NOT_FIT)?;
    require(declared.outputs.len() == output_count, BODY_DOES_NOT_FIT)?;
    Ok(site.lowerer.lower_body(body, inputs).await)
}
