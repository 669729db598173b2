//! Awaits a read of each tensor that the host needs and that may be on the device.

use std::collections::{BTreeSet, HashMap};

use onnx_kiln_plan::{Call, Residence, call, inputs};

use super::offers::{Demand, Offers};
use crate::Problem;
use crate::ir::{Graph, Node, NodeId, Op, Source, Value, ValueId};

/// The most tensors that share a wait. All of them are computed ahead of it, and take memory until they are used.
const MOST_TOGETHER: usize = 8;

/// A read that later ones can join.
#[derive(Clone, Copy)]
struct Wait {
    read: NodeId,
    body: usize,
    tensors: usize,
}

struct Reads<'g> {
    graph: &'g Graph<'g>,
    offers: Offers<'g>,
    /// By tensor, body and `is_optional`.
    made: HashMap<(ValueId, usize, bool), Value<'g>>,
    /// By node: how many reads, one after the other, its results depend on.
    depths: Vec<usize>,
    /// By depth. Tensors of one depth do not depend on each other's reads.
    waits: Vec<Option<Wait>>,
    /// The ONNX nodes that make a GPU wait in every run.
    waiting_nodes: BTreeSet<usize>,
}

impl<'g> Reads<'g> {
    fn depth(&self, value: Value<'_>) -> usize {
        value.node_id().map_or(0, |id| self.depths[id.index()])
    }

    /// The tensor on the host, for the node at the graph's cursor.
    fn read(&mut self, data: Value<'g>, is_optional: bool) -> Value<'g> {
        let cursor = self.graph.cursor.get();
        let key = (data.id, cursor.body, is_optional);
        if let Some(&known) = self.made.get(&key) {
            return known;
        }
        let others = Vec::new();
        let read = self.graph.call(
            call::Read { is_optional },
            inputs::Read { data, others },
            data.like().on_host(true),
        );
        self.made.insert(key, read);

        let waits = !is_optional && self.offers.would_wait(data);
        self.depths.push(self.depth(data) + usize::from(waits));
        if waits && let Some(id) = read.node_id() {
            self.share_wait(id, data, cursor.body);
        }
        if waits && data.source() != Source::Input {
            self.waiting_nodes.insert(cursor.origin);
        }
        read
    }

    fn share_wait(&mut self, read: NodeId, data: Value<'g>, body: usize) {
        let depth = self.depth(data);
        self.waits.resize(self.waits.len().max(depth + 1), None);
        match &mut self.waits[depth] {
            Some(wait) if wait.body == body && wait.tensors < MOST_TOGETHER => {
                self.graph.add_input(wait.read, data);
                wait.tensors += 1;
            }
            other => {
                *other = Some(Wait {
                    read,
                    body,
                    tensors: 1,
                });
            }
        }
    }

    /// Gives the depth of the node's inputs.
    fn read_inputs(&mut self, id: NodeId, node: &Node<'g>, call: &Call) -> usize {
        let demands = self.offers.decide(id, node, call);
        let mut depth = 0;
        for (position, (&input, demand)) in node.inputs.iter().zip(demands).enumerate() {
            let is_declared =
                !input.is_on_host() && call.declaration().residence(position) == Residence::Host;
            let is_for_gpu = demand == Demand::Host && self.offers.is_carried(input);
            let mut taken = input;
            if is_declared || is_for_gpu {
                taken = self.read(input, demand == Demand::Offered);
                self.graph.set_input(id, position, taken);
            }
            depth = depth.max(self.depth(taken));
        }
        depth
    }

    /// A body's caller goes by the facts of its outputs. Gives their depth.
    fn read_outputs(&mut self, number: usize) -> usize {
        self.graph.cursor.update(|mut cursor| {
            cursor.body = number;
            cursor
        });
        let mut body = self.graph.body(number);
        let mut depth = 0;
        for output in &mut body.outputs {
            if self.offers.is_carried(*output) {
                *output = self.read(*output, false);
            }
            depth = depth.max(self.depth(*output));
        }
        self.graph.set_body(number, &body);
        depth
    }
}

/// Returns the nodes that make a GPU wait in every run.
pub fn insert<'g>(graph: &'g Graph<'g>) -> Vec<Problem> {
    let order = graph.order();
    let mut reads = Reads {
        graph,
        offers: Offers::new(graph, &order),
        made: HashMap::new(),
        depths: vec![0; graph.node_count()],
        waits: Vec::new(),
        waiting_nodes: BTreeSet::new(),
    };
    for id in order {
        let node = graph.node(id);
        let Op::Call(call) = &*node.op else { continue };
        graph.cursor.set(node.cursor);
        let mut depth = reads.read_inputs(id, &node, call);
        for body in call.bodies() {
            depth = depth.max(reads.read_outputs(body));
        }
        reads.depths[id.index()] = depth;
    }
    let problem = |origin: usize| {
        Problem::new(
            &graph.model.nodes[origin],
            "it needs a tensor's values on the CPU",
        )
    };
    reads.waiting_nodes.into_iter().map(problem).collect()
}
