//! Decides which of the host's calls a GPU is offered, so that it need not hand their inputs back. Other engines run the
//! same plan, and pass over the offers.

use onnx_kiln_plan::program::{MAX_EPILOGUE_TENSORS, MAX_TENSORS};
use onnx_kiln_plan::{Binary, Call, Dtype, MAIN_BODY, Reduction, Residence, offers};

use super::chain::is_repeated;
use super::programs::tensor_count;
use crate::ir::{Graph, Node, NodeId, Op, Value};

/// What a call asks of one input, on a GPU.
#[derive(Clone, Copy, PartialEq)]
pub enum Demand {
    Shape,
    /// If the call is offered, the input may lie anywhere.
    Offered,
    /// It may lie anywhere, as floats may.
    Anywhere,
    Host,
}

/// Whether the GPU's form of the call, if it has one, takes this input wherever it lies.
fn gpu_takes(call: &Call, node: &Node<'_>, position: usize) -> bool {
    let data = node.inputs[0];
    let takes = match call {
        Call::Concat(_) | Call::Scatter(_) => true,
        Call::Gather(_) | Call::GatherElements(_) | Call::GatherNd(_) => {
            let is_large = data.len().is_some_and(|len| len > offers::MOST_TABLE);
            position == 0 || !(data.is_on_host() && is_large)
        }
        Call::Accumulate(_) => data.dtype() == Dtype::F32 && position != 1,
        Call::ExactMap(map) => {
            offers::can_compute(&map.program) && tensor_count(&node.inputs) <= MAX_TENSORS
        }
        _ if position > 0 => false,
        Call::Cast(cast) => offers::can_cast(data.dtype(), cast.to),
        Call::Cumulate(cumulate) => cumulate.op == Binary::Add,
        Call::ExactReduce(reduce) => {
            !matches!(reduce.how.reduction, Reduction::Mean | Reduction::Product)
        }
        Call::Align(_)
        | Call::Compress(_)
        | Call::DecodePositions(_)
        | Call::Expand(_)
        | Call::Flatten(_)
        | Call::OneHot(_)
        | Call::Reshape(_)
        | Call::Slice(_)
        | Call::Split(_)
        | Call::Squeeze(_)
        | Call::Tile(_)
        | Call::TopIndices(_)
        | Call::Transpose(_)
        | Call::Unsqueeze(_) => true,
        _ => false,
    };
    takes && offers::can_carry(data.dtype()) && offers::can_carry(node.outputs[0].dtype())
}

/// What a call asks of an input when it is not offered.
fn ordinary_demand(call: &Call, node: &Node<'_>, position: usize) -> Demand {
    let input = node.inputs[position];
    let declaration = call.declaration();
    // A program has room for so many tensors, and was made on the promise that the host's numbers are none.
    let is_crowded = node.inputs.len() - declaration.inputs.len() > MAX_EPILOGUE_TENSORS
        && !matches!(call, Call::Concat(_))
        && tensor_count(&[input]) == 0;
    let is_promised = input.is_on_host() && !call.bodies().is_empty() || is_crowded;
    match (call, position) {
        (Call::Shape(_) | Call::Size(_) | Call::Triangle(_), 0) | (Call::Align(_), 1) => {
            Demand::Shape
        }
        _ if declaration.residence(position) == Residence::Host => Demand::Host,
        _ if is_promised || !input.dtype().fits_device() => Demand::Host,
        _ => Demand::Anywhere,
    }
}

/// Whether the call makes a large mask of a few elements, which are cheaper to upload than it is.
fn spreads(call: &Call, node: &Node<'_>) -> bool {
    let result = node.outputs[0];
    let is_spread = |&input: &Value<'_>| {
        let is_view = input
            .producer()
            .is_some_and(|node| matches!(*node.op, Op::Call(Call::Expand(_) | Call::Triangle(_))));
        is_view || is_repeated(input, result)
    };
    let may_be_large = result.rank().is_some_and(|rank| rank >= 2)
        && result.len().is_none_or(|len| len >= offers::LEAST_MASK);
    let grows = match call {
        Call::OneHot(_) => true,
        Call::ExactMap(_) => node.inputs.iter().all(is_spread),
        _ => false,
    };
    grows && may_be_large && result.dtype().fits_device() && gpu_takes(call, node, 0)
}

/// What is known of a node's results.
#[derive(Clone, Copy, Default)]
struct Outcome {
    /// They would be on the host without offers, and a call there needs them. Computing them on the GPU would only move
    /// the wait.
    is_wanted: bool,
    /// They may be on a GPU, though their facts put them on the host.
    is_carried: bool,
}

pub struct Offers<'g> {
    graph: &'g Graph<'g>,
    /// By node.
    outcomes: Vec<Outcome>,
    /// The model's inputs.
    given: Vec<Value<'g>>,
}

impl<'g> Offers<'g> {
    pub fn new(graph: &'g Graph<'g>, order: &[NodeId]) -> Self {
        let mut this = Self {
            graph,
            outcomes: vec![Outcome::default(); graph.node_count()],
            given: graph.body(MAIN_BODY).inputs,
        };
        for &id in order.iter().rev() {
            this.note_wants(id);
        }
        this
    }

    fn want(&mut self, value: Value<'_>) {
        if let Some(id) = value.node_id().filter(|_| value.is_on_host()) {
            self.outcomes[id.index()].is_wanted = true;
        }
    }

    fn note_wants(&mut self, id: NodeId) {
        let node = self.graph.node(id);
        let Op::Call(call) = &*node.op else { return };
        let is_wanted = self.is_wanted(id, call);
        for (position, &input) in node.inputs.iter().enumerate() {
            let is_needed = match ordinary_demand(call, &node, position) {
                Demand::Shape => false,
                Demand::Host if !gpu_takes(call, &node, position) => true,
                _ => is_wanted,
            };
            if is_needed {
                self.want(input);
            }
        }
        for body in call.bodies() {
            for output in self.graph.body(body).outputs {
                self.want(output);
            }
        }
    }

    /// The best few positions are less to read than all that they are chosen from.
    fn is_wanted(&self, id: NodeId, call: &Call) -> bool {
        self.outcomes[id.index()].is_wanted && !matches!(call, Call::TopIndices(_))
    }

    pub fn is_carried(&self, value: Value<'_>) -> bool {
        let outcome = value.node_id().and_then(|id| self.outcomes.get(id.index()));
        outcome.is_some_and(|outcome| outcome.is_carried)
    }

    /// Whether reading it back would make a GPU wait in every run. A constant is read at load, and of the inputs only
    /// floats are uploaded.
    pub fn would_wait(&self, value: Value<'g>) -> bool {
        let is_given_bytes = value.dtype() != Dtype::F32 && self.given.contains(&value);
        self.is_carried(value) || !(value.is_on_host() || value.is_constant() || is_given_bytes)
    }

    /// Offers the node if that saves a wait or an upload, and gives what it then asks of each input. The nodes must come
    /// in order.
    pub fn decide(&mut self, id: NodeId, node: &Node<'g>, call: &Call) -> Vec<Demand> {
        let positions = 0..node.inputs.len();
        let demand = |position| ordinary_demand(call, node, position);
        let mut demands: Vec<Demand> = positions.clone().map(demand).collect();
        let saves_wait = |position: usize| {
            demands[position] == Demand::Host
                && self.would_wait(node.inputs[position])
                && gpu_takes(call, node, position)
        };
        let is_offered = !self.is_wanted(id, call)
            && !node.outputs[0].is_constant()
            && (positions.clone().any(saves_wait) || spreads(call, node));
        if is_offered {
            self.graph.offer(id);
            for position in positions.filter(|&position| gpu_takes(call, node, position)) {
                demands[position] = Demand::Offered;
            }
        }
        // The reduction alone knows the size of its axis.
        if is_offered && let Call::DecodePositions(_) = call {
            node.inputs[0].node_id().inspect(|&id| self.graph.offer(id));
        }

        let mut inputs = node.inputs.iter().zip(&demands);
        let follows_input =
            inputs.any(|(&input, &demand)| demand == Demand::Anywhere && self.is_carried(input));
        self.outcomes[id.index()].is_carried =
            (is_offered || follows_input) && node.outputs.iter().any(|it| it.is_on_host());
        demands
    }
}
