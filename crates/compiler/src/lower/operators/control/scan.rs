//! Scan.

use onnx_kiln_plan::{call, inputs};

use super::iteration::{Iteration, Orders};
use crate::ir::{Dim, Fact, Value};
use crate::lower::{Outcome, Site};

/// How many of the inputs are states. The others are scanned.
fn state_len(site: &Site<'_, '_>, state_and_sources: &[Value<'_>]) -> Result<usize, String> {
    let num_scan_inputs = site.size("num_scan_inputs")?;
    let state_len = state_and_sources.len().checked_sub(num_scan_inputs);
    state_len.ok_or_else(|| "it has too few inputs".into())
}

pub async fn lower<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let body = site.body("body")?;
    let state_and_sources = site.variadic_input("initial_state_and_scan_inputs")?;
    let (initial_state, sources) = state_and_sources.split_at(state_len(site, &state_and_sources)?);
    let initial_state = initial_state.iter().map(|value| value.fact()).collect();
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
    let Some(lowered) = iteration.lower(site).await? else {
        return Ok(Vec::new());
    };
    lowered.require_tensor_state()?;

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

/// The form of opset 8, in which the first axis of every input and output is a batch, and the second is scanned.
pub async fn lower_batched<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let body = site.body("body")?;
    let sequence_lens = site.input_or_absent("sequence_lens");
    let state_and_sources = site.variadic_input("initial_state_and_scan_inputs")?;
    let (initial_state, sources) = state_and_sources.split_at(state_len(site, &state_and_sources)?);
    let orders = Orders {
        axes: &[],
        directions: site.ints("directions").unwrap_or_default(),
    };

    let behind = |value: &Value<'_>, axes: usize| {
        let dims = value
            .dims()
            .and_then(|dims| Some(dims.get(axes..)?.to_vec()));
        Fact::new(value.dtype(), dims)
    };
    let slices: Vec<Fact> = sources.iter().map(|source| behind(source, 2)).collect();
    let iteration = Iteration {
        body,
        inputs_ahead: &[],
        initial_state: initial_state.iter().map(|state| behind(state, 1)).collect(),
        inputs_behind: &slices,
        outputs_ahead: 0,
    };
    let Some(lowered) = iteration.lower(site).await? else {
        return Ok(Vec::new());
    };
    lowered.require_tensor_state()?;

    let call = call::BatchedScan {
        body,
        scanned: (0..sources.len())
            .map(|position| orders.get(position))
            .collect(),
        collected: lowered.collected(Orders::default()),
    };
    let inputs = inputs::BatchedScan {
        sequence_lens,
        state_and_sources,
    };
    let batched = |fact: Fact| Fact::of_rank(fact.dtype, fact.dims.map(|dims| dims.len() + 1));
    let facts = lowered.output_facts().into_iter().map(batched).collect();
    Ok(site.graph.call_with_results(call, inputs, facts))
}

fn dims_without(source: Value<'_>, axis: i64) -> Option<Vec<Dim>> {
    let mut dims = source.dims()?;
    dims.remove(source.axis(axis)?);
    Some(dims)
}
