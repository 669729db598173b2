//! SequenceMap.

use onnx_kiln_plan::{call, inputs};

use super::{lower_body, require_tensors};
use crate::ir::Value;
use crate::lower::{Outcome, Site};

pub async fn lower<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let body = site.body("body")?;
    let length = site.input("input_sequence")?.sequence_length();
    let length = length.ok_or("its input 'input_sequence' is not a sequence")?;
    let arguments = site.variadic_input("input_sequence")?;
    let arguments: Vec<Value<'g>> = arguments.into_iter().map(Value::held).collect();

    let tensors = arguments.iter().map(|argument| argument.like()).collect();
    let Some(results) = lower_body(site, body, tensors, site.output_count()).await? else {
        return Ok(Vec::new());
    };
    require_tensors(&results)?;

    let sequence_of = |result: &Value<'_>| result.fact().without_symbols().sequence_of(length);
    let facts = results.iter().map(sequence_of).collect();
    let is_sequence = |argument: &Value<'_>| argument.sequence_length().is_some();
    let call = call::SequenceMap {
        body,
        is_sequence: arguments.iter().map(is_sequence).collect(),
        result_count: results.len(),
    };
    Ok(site
        .graph
        .call_with_results(call, inputs::SequenceMap { arguments }, facts))
}
