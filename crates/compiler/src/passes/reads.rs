//! Awaits a read of each tensor that the host needs and that may be on the device.

use std::collections::{BTreeSet, HashMap};

use onnx_kiln_plan::{Residence, call, inputs};

use crate::Problem;
use crate::ir::{Graph, Op, Source, Value};

fn read(data: Value<'_>) -> Value<'_> {
    let fact = data.like().on_host(true);
    data.graph.call(call::Read {}, inputs::Read { data }, fact)
}

/// Returns the nodes that make a GPU wait in every run.
pub fn insert<'g>(graph: &'g Graph<'g>) -> Vec<Problem> {
    let mut reads_by_body = HashMap::new();
    let mut waiting_nodes = BTreeSet::new();
    for id in graph.order() {
        let node = graph.node(id);
        let Op::Call(call) = &*node.op else { continue };
        graph.cursor.set(node.cursor);
        for (position, &input) in node.inputs.iter().enumerate() {
            if input.is_on_host() || call.declaration().residence(position) == Residence::Any {
                continue;
            }
            let on_host = reads_by_body
                .entry((input.id, node.cursor.body))
                .or_insert_with(|| {
                    if !input.is_constant() && input.source() != Source::Input {
                        waiting_nodes.insert(node.cursor.origin);
                    }
                    read(input)
                });
            graph.set_input(id, position, *on_host);
        }
    }
    let problem = |origin: usize| {
        Problem::new(
            &graph.model.nodes[origin],
            "it needs a tensor's values on the CPU",
        )
    };
    waiting_nodes.into_iter().map(problem).collect()
}
