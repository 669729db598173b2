//! Operators that run subgraphs.

mod branch;
mod iteration;
mod repeat;
mod scan;

use crate::ir::{Fact, Value};
use crate::lower::{Site, Table, operator, require};

pub const TABLE: Table = &[
    operator("If", &["cond"], branch::lower),
    operator("Loop", &["M", "cond", "v_initial"], repeat::lower),
    operator("Scan", &["initial_state_and_scan_inputs"], scan::lower),
];

const BODY_DOES_NOT_FIT: &str = "its body does not fit it";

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
