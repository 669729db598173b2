//! A model's input with more rows behind it, which the model gives back, is a cache. It then grows in place.

use std::collections::BTreeSet;

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::{MAIN_BODY, Unary, call, inputs};

use crate::ir::{Graph, Value, ValueId};

/// The model's outputs, and what the branches of an If give for them.
fn returned<'g>(graph: &'g Graph<'g>) -> BTreeSet<ValueId> {
    let mut found = BTreeSet::new();
    let mut unvisited = graph.body(MAIN_BODY).outputs;
    while let Some(value) = unvisited.pop() {
        if found.insert(value.id)
            && let Some((call, _)) = value.as_call::<call::If>()
            && let Some(node) = value.producer()
            && let Some(position) = node.outputs.iter().position(|&result| result == value)
        {
            let branches = [call.then_branch, call.else_branch];
            unvisited.extend(branches.map(|branch| graph.body(branch).outputs[position]));
        }
    }
    found
}

/// The new rows as the caller will get them, if `past` is a float input. A cache that stays in the engine then holds
/// the same numbers as one that has been out and back.
fn as_stored<'g>(new: Value<'g>, past: Value<'g>) -> Option<Value<'g>> {
    let inputs = past.graph.body(MAIN_BODY).inputs;
    let position = inputs.iter().position(|&input| input == past)?;
    match past.graph.model.inputs[position].dtype {
        Dtype::F32 => Some(new),
        Dtype::F16 => Some(new.unary(Unary::RoundToHalf)),
        _ => None,
    }
}

fn from_concat(present: Value<'_>) -> Option<Value<'_>> {
    let (call::Concat { axis }, inputs::Concat { parts }) = present.as_call()?;
    let &[past, new] = &parts[..] else {
        return None;
    };
    let is_free = past.dim(axis).known().is_none();
    let axis = past.axis(axis).or(usize::try_from(axis).ok());
    let axis = axis.filter(|_| is_free)?;
    let new = as_stored(new, past)?;
    let inputs = inputs::Append { past, new };
    Some(
        present
            .graph
            .call(call::Append { axis }, inputs, present.like()),
    )
}

fn from_group_query(present: Value<'_>) -> Option<Value<'_>> {
    let (call, mut inputs) = present.as_call::<call::WriteCache>()?;
    inputs.new = as_stored(inputs.new, inputs.past)?;
    Some(present.graph.call(call, inputs, present.like()))
}

/// Returns how many there are.
pub async fn find<'g>(graph: &'g Graph<'g>) -> usize {
    let returned = returned(graph);
    let mut rewrite = |value: Value<'g>| {
        returned.get(&value.id)?;
        from_concat(value).or_else(|| from_group_query(value))
    };
    graph.sweep(graph.order(), &mut rewrite).await
}
