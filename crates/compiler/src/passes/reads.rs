//! Awaits a read of each tensor that the host needs and that may be on the device.

use std::collections::HashMap;

use crate::Problem;
use crate::ir::{Call, Graph, NONE, Op, Source, Value};

/// Returns the nodes that make a GPU wait in every run.
pub fn insert<'g>(graph: &'g Graph<'g>) -> Vec<Problem> {
    let (mut read, mut problems) = (HashMap::<_, Value<'g>>::new(), Vec::new());
    for number in graph.order() {
        let node = graph.node(number);
        let Op::Call(call) = &node.op else { continue };
        graph.place.set((node.origin, node.body));
        let inputs = graph.values(&node.inputs).into_iter().enumerate();
        for (at, input) in
            inputs.filter(|(at, input)| call.host.contains(at) && !input.is_on_host())
        {
            let on_host = read.entry((input.id, node.body)).or_insert_with(|| {
                let problem = Problem::new(
                    &graph.model.nodes[node.origin],
                    "it needs a tensor's values on the CPU",
                );
                if !input.is_constant()
                    && input.source() != Source::Input
                    && !problems.contains(&problem)
                {
                    problems.push(problem);
                }
                let call = Call::new("ops::read(cx, _0).await?".into(), NONE);
                graph.add_node(Op::Call(call), &[input], input.like().on_host(true))
            });
            graph.set_input(number, at, *on_host);
        }
    }
    problems
}
