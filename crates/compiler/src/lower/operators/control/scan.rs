//! Scan.

use onnx_kiln_plan::{call, inputs};

use super::iteration::{Iteration, Orders};
use crate::ir::{Dim, Fact, Value};
use crate::lower::{Outcome, Site, require};

pub fn lower<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    require(site.opset() >= 9, "the form of opset 8 is not supported")?;
    let body = site.body("body")?;
    let state_and_sources = site.variadic_input("initial_state_and_scan_inputs")?;
    let num_scan_inputs = site.size("num_scan_inputs")?;
    let state_len = state_and_sources
        .len()
        .checked_sub(num_scan_inputs)
        .ok_or("it has too few inputs")?;
    let (initial_state, sources) = state_and_sources.split_at(state_len);
    let input_orders = Orders {
        axes: site.ints("scan_input_axes").unwrap_or_default(),
        directions: site.ints("scan_input_directions").unwrap_or_default(),
    };
    let output_orders = Orders {
        axes: site.ints("scan_output_axes").unwrap_or_default(),
        directions: site.ints("scan_output_directions").unwrap_or_default(),
    };

    let mut scanned = Vec::new();
    let mut slices = Vec::new();
    for (position, &source) in sources.iter().enumerate() {
        let order = input_orders.get(position);
        scanned.push(order);
        slices.push(Fact::new(source.dtype(), dims_without(source, order.axis)));
    }
    let iteration = Iteration {
        body,
        inputs_ahead: &[],
        initial_state,
        inputs_behind: &slices,
        outputs_ahead: 0,
    };
    let Some(lowered) = iteration.lower(site)? else {
        return Ok(Vec::new());
    };

    let call = call::Scan {
        body,
        scanned: scanned.into(),
        collected: lowered.collected(output_orders),
    };
    let inputs = inputs::Scan { state_and_sources };
    Ok(site
        .graph
        .call_with_results(call, inputs, lowered.output_facts()))
}

fn dims_without(source: Value<'_>, axis: i64) -> Option<Vec<Dim>> {
    let mut dims = source.dims()?;
    dims.remove(source.axis(axis)?);
    Some(dims)
}
