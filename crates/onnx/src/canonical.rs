//! Renumbers a graph in the order of a walk from its outputs.

use std::mem::take;

use crate::resolve::Resolved;
use crate::{Attribute, Body, Graph, Id, ReadError};

#[derive(Clone, Copy)]
enum Source {
    Nothing,
    Alias(Id),
    Slot(usize),
    Node(usize),
    Input { body: usize },
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Unseen,
    Open,
    Done(Id),
}

struct Walk {
    old: Graph,
    new: Graph,
    states: Vec<State>,
}

pub fn order(Resolved { graph, aliases }: Resolved) -> Result<Graph, ReadError> {
    let mut sources: Vec<Source> = aliases
        .iter()
        .map(|alias| alias.map_or(Source::Nothing, Source::Alias))
        .collect();
    graph
        .slots
        .iter()
        .enumerate()
        .for_each(|(at, slot)| sources[slot.value] = Source::Slot(at));
    for (at, node) in graph.nodes.iter().enumerate() {
        node.outputs
            .iter()
            .for_each(|&value| sources[value] = Source::Node(at));
    }
    for (body, Body { inputs, .. }) in graph.bodies.iter().enumerate() {
        inputs
            .iter()
            .for_each(|&value| sources[value] = Source::Input { body });
    }

    let mut walk = Walk {
        states: vec![State::Unseen; sources.len()],
        new: Graph::default(),
        old: graph,
    };
    walk.number_inputs(0);
    // An explicit stack, since a model is thousands of nodes deep and a worker's stack is small.
    let mut stack: Vec<(Id, bool)> = walk.old.bodies[0]
        .outputs
        .iter()
        .rev()
        .map(|&value| (value, false))
        .collect();
    while let Some((value, ready)) = stack.pop() {
        let invalid = |what| {
            Err(ReadError::malformed(format!(
                "the value '{}' {what}",
                walk.old.names[value]
            )))
        };
        match (walk.states[value], sources[value]) {
            (State::Done(_), _) => {}
            (_, Source::Nothing) => return invalid("is never computed"),
            (_, Source::Input { body }) => walk.number_inputs(body),
            (_, Source::Slot(at)) => {
                let data =
                    std::mem::replace(&mut walk.old.slots[at].data, crate::Data::Bytes(Vec::new()));
                let slot = crate::Slot {
                    value: walk.number(value),
                    data,
                    ..walk.old.slots[at].clone()
                };
                walk.new.slots.push(slot);
            }
            (State::Open, Source::Alias(to)) if ready => walk.states[value] = walk.states[to],
            (State::Open, Source::Node(at)) if ready => walk.finish_node(at),
            (State::Open, _) => return invalid("depends on itself"),
            (State::Unseen, source) => {
                walk.states[value] = State::Open;
                stack.push((value, true));
                let reads = match source {
                    Source::Node(at) => walk.old.nodes[at].reads(&walk.old.bodies),
                    Source::Alias(to) => vec![to],
                    _ => Vec::new(),
                };
                stack.extend(reads.into_iter().rev().map(|read| (read, false)));
            }
        }
    }
    walk.finish()
}

impl Walk {
    fn number(&mut self, value: Id) -> Id {
        if let State::Done(number) = self.states[value] {
            return number;
        }
        self.states[value] = State::Done(self.new.names.len());
        self.new.names.push(take(&mut self.old.names[value]));
        self.new.names.len() - 1
    }

    fn number_all(&mut self, values: &[Id]) -> Vec<Id> {
        values.iter().map(|&value| self.number(value)).collect()
    }

    fn number_inputs(&mut self, body: usize) {
        self.number_all(&self.old.bodies[body].inputs.clone());
    }

    fn finish_node(&mut self, at: usize) {
        let mut node = take(&mut self.old.nodes[at]);
        for value in node.inputs.iter_mut().flatten().chain(&mut node.outputs) {
            *value = self.number(*value);
        }
        for (_, attribute) in &mut node.attributes {
            if let Attribute::Tensor(value) = attribute {
                *value = self.number(*value);
            }
        }
        self.new.nodes.push(node);
    }

    /// Numbers the bodies, in the order of the nodes that own them.
    fn finish(mut self) -> Result<Graph, ReadError> {
        let mut numbers = vec![None; self.old.bodies.len()];
        let mut nodes = take(&mut self.new.nodes);
        let mut main = 0;
        let owned = nodes
            .iter_mut()
            .flat_map(|node| &mut node.attributes)
            .filter_map(|(_, attribute)| match attribute {
                Attribute::Body(body) => Some(body),
                _ => None,
            });
        for body in std::iter::once(&mut main).chain(owned) {
            if numbers[*body].replace(self.new.bodies.len()).is_some() {
                return Err(ReadError::malformed("two nodes share one subgraph"));
            }
            let Body { inputs, outputs } = take(&mut self.old.bodies[*body]);
            let renumbered = Body {
                inputs: self.number_all(&inputs),
                outputs: self.number_all(&outputs),
            };
            *body = self.new.bodies.len();
            self.new.bodies.push(renumbered);
        }
        for node in &mut nodes {
            node.body = numbers[node.body].ok_or(ReadError::malformed(
                "a node lies in a subgraph that nothing runs",
            ))?;
        }
        Ok(Graph {
            inputs: self.old.inputs,
            outputs: self.old.outputs,
            nodes,
            ..self.new
        })
    }
}
