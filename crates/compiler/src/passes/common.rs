//! Computes equal expressions once.

use std::collections::HashMap;

use crate::ir::{Graph, Source, Value};

pub fn merge<'g>(graph: &'g Graph<'g>) {
    let mut seen: HashMap<String, Value<'g>> = HashMap::new();
    graph.sweep(graph.order(), |value| {
        let node = graph.node(value.node_number()?);
        if !node.op.is_pure() || node.outputs.len() > 1 {
            return None;
        }
        let describe = |input: &Value<'_>| match input.source() {
            Source::Literal(bytes) => format!("{}{:?}{bytes:?}", input.dtype(), input.dims()),
            _ => input.id.to_string(),
        };
        let inputs: Vec<String> = graph.values(&node.inputs).iter().map(describe).collect();
        Some(
            *seen
                .entry(format!(
                    "{:?} {inputs:?} {} {}",
                    node.op,
                    value.dtype(),
                    node.body
                ))
                .or_insert(value),
        )
    });
}
