//! Walks the graph, and puts new values in the place of old ones.

use std::mem::{replace, take};

use onnx_kiln_plan::MAIN_BODY;

use super::{Graph, NodeId, Source, Value, ValueId};
use crate::pause::Pacer;

/// What is left to do in a walk from the outputs. The stack is explicit, since a model is thousands of nodes deep and
/// a worker's own is small.
enum Visit {
    Use(ValueId),
    Finish(NodeId),
}

impl Graph<'_> {
    /// The nodes that the outputs need, each after those that it reads. Counts the uses of each value afresh.
    pub fn order(&self) -> Vec<NodeId> {
        for entry in self.entries.borrow_mut().iter_mut() {
            entry.uses = 0;
        }
        let mut order = Vec::new();
        let mut is_seen = vec![false; self.node_count()];
        let mut stack = Vec::new();
        push_uses(&mut stack, &self.bodies.borrow()[MAIN_BODY].outputs);
        while let Some(visit) = stack.pop() {
            let value = match visit {
                Visit::Use(id) => self.value(id),
                Visit::Finish(node) => {
                    order.push(node);
                    continue;
                }
            };
            self.entries.borrow_mut()[value.id.0].uses += 1;
            if let Some(node) = value.node_id()
                && !replace(&mut is_seen[node.0], true)
            {
                stack.push(Visit::Finish(node));
                push_uses(&mut stack, &self.reads(node));
            }
        }
        order
    }

    /// A node's inputs, and the results of its bodies.
    fn reads(&self, id: NodeId) -> Vec<ValueId> {
        let node = &self.nodes.borrow()[id.0];
        let mut reads = node.inputs.clone();
        for body in node.op.bodies() {
            reads.extend(&self.bodies.borrow()[body].outputs);
        }
        reads
    }

    pub fn set_input(&self, node: NodeId, position: usize, value: Value<'_>) {
        self.nodes.borrow_mut()[node.0].inputs[position] = value.id;
    }

    pub fn add_input(&self, node: NodeId, value: Value<'_>) {
        self.nodes.borrow_mut()[node.0].inputs.push(value.id);
    }

    pub fn offer(&self, node: NodeId) {
        self.nodes.borrow_mut()[node.0].is_offered = true;
    }

    /// Whatever used `old` now uses `new`.
    pub fn replace(&self, old: Value<'_>, new: Value<'_>) {
        let producer = old.node_id();
        let known_dims = new.dims().or_else(|| old.dims());
        {
            let mut entries = self.entries.borrow_mut();
            entries[new.id.0].uses += take(&mut entries[old.id.0].uses);
            entries[new.id.0].fact.dims = known_dims;
            entries[old.id.0].source = Source::Replaced(new.id);
        }
        self.release_inputs(producer);
    }

    /// If nothing uses the node's results, it no longer counts as a use of its inputs, and so on upwards.
    fn release_inputs(&self, node: Option<NodeId>) {
        let mut unneeded: Vec<NodeId> = node.into_iter().collect();
        while let Some(id) = unneeded.pop() {
            let node = self.node(id);
            if node.outputs.iter().any(|output| output.uses() > 0) {
                continue;
            }
            for input in node.inputs {
                let uses = input.uses();
                self.entries.borrow_mut()[input.id.0].uses = uses.saturating_sub(1);
                if uses == 1 {
                    unneeded.extend(input.node_id());
                }
            }
        }
    }

    /// Gives each needed node's first result to `rewrite`, in this order, and puts what it returns in its place.
    /// Returns how many were replaced.
    pub async fn sweep<'g>(
        &'g self,
        order: Vec<NodeId>,
        rewrite: &mut dyn FnMut(Value<'g>) -> Option<Value<'g>>,
    ) -> usize {
        let mut pacer = Pacer::default();
        let mut replaced = 0;
        for id in order {
            pacer.step().await;
            let node = self.node(id);
            let old = node.outputs[0];
            if old.uses() == 0 {
                continue;
            }
            self.cursor.set(node.cursor);
            self.forget_peeked();
            if let Some(new) = rewrite(old).filter(|new| *new != old) {
                self.pin_peeked();
                self.replace(old, new);
                replaced += 1;
            }
        }
        replaced
    }
}

/// So that the first is visited first.
fn push_uses(stack: &mut Vec<Visit>, values: &[ValueId]) {
    stack.extend(values.iter().rev().copied().map(Visit::Use));
}
