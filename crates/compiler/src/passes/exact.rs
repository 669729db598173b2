//! Turns the element-wise primitives that the host computes into exact programs, a chain of them into one.
//!
//! The host has all that a device would round. It also compares, selects and reduces what it holds already, so that a mask or an
//! 8-bit image is not widened to floats for that.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::program::MAX_STEPS;
use onnx_kiln_plan::{Arithmetic, Binary, Call, Effort, Lanes, MAIN_BODY, call, inputs, placement};

use super::chain::{Chain, Rules};
use crate::ir::{ExactProgram, Graph, Node, NodeId, Op, Value};

/// Where a node's result can be computed.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// Not by an exact program.
    Elsewhere,
    /// It gives or compares a few floats, which is worth the host's while only in a chain.
    Either,
    Host,
}

struct Places<'g> {
    /// These two are by node.
    places: Vec<Place>,
    gives_host_bytes: Vec<bool>,
    /// The model's inputs. Facts are silent on their bytes, which only a GPU's handle puts on the device.
    given: Vec<Value<'g>>,
}

fn is_byte(dtype: Dtype) -> bool {
    matches!(dtype, Dtype::BOOL | Dtype::U8 | Dtype::I8)
}

/// `has_inputs` says whether all of them lie on the host.
fn place(node: &Node<'_>, has_inputs: bool) -> Place {
    let result = node.outputs[0];
    let only_picks = match *node.op {
        Op::Bitwise(_) | Op::Call(Call::Cast(_)) => return Place::Host,
        Op::Retype | Op::Select => true,
        Op::Binary(Binary::Min | Binary::Max) => is_byte(result.dtype()),
        Op::Unary(_) | Op::Binary(_) => result.dtype() == Dtype::BOOL,
        _ => return Place::Elsewhere,
    };
    let types = || node.inputs.iter().chain([&result]).map(|it| it.dtype());
    // A device computes on 8-bit integers as floats, which do not wrap around.
    let may_wrap = is_byte(result.dtype()) && !only_picks;
    if may_wrap || !types().all(Dtype::fits_device) {
        return Place::Host;
    }
    if !only_picks || !has_inputs {
        return Place::Elsewhere;
    }
    let dims = result.fact().known_dims();
    let compares_few =
        !types().all(is_byte) && placement::map_stays_on_host(result.dtype(), dims.as_deref());
    if compares_few || !is_byte(result.dtype()) {
        Place::Either
    } else {
        Place::Host
    }
}

impl<'g> Places<'g> {
    fn new(graph: &'g Graph<'g>, order: &[NodeId]) -> Self {
        let mut this = Self {
            places: vec![Place::Elsewhere; graph.node_count()],
            gives_host_bytes: vec![false; graph.node_count()],
            given: graph.body(MAIN_BODY).inputs,
        };
        for &id in order {
            let node = graph.node(id);
            let place = place(&node, node.inputs.iter().all(|&input| this.holds(input)));
            let is_view =
                matches!(&*node.op, Op::Call(call) if call.declaration().effort == Effort::View);
            let views_host = is_view && node.inputs.first().is_some_and(|&data| this.holds(data));
            this.places[id.index()] = place;
            this.gives_host_bytes[id.index()] =
                is_byte(node.outputs[0].dtype()) && (place == Place::Host || views_host);
        }
        this
    }

    /// Whether the host does.
    fn holds(&self, value: Value<'g>) -> bool {
        match value.node_id() {
            _ if value.is_on_host() => true,
            Some(id) => self.gives_host_bytes.get(id.index()) == Some(&true),
            None => is_byte(value.dtype()) && self.given.contains(&value),
        }
    }

    fn of(&self, value: Value<'_>) -> Place {
        let place = value.node_id().and_then(|id| self.places.get(id.index()));
        place.copied().unwrap_or(Place::Elsewhere)
    }

    /// A choice of floats ends a chain if its test can join it.
    fn ends_chain(&self, value: Value<'_>) -> bool {
        let has_own_test = || {
            let test = value.as_select().and_then(|[test, ..]| test.single_use());
            test.is_some_and(|test| self.of(test) == Place::Host)
        };
        match self.of(value) {
            Place::Elsewhere => false,
            Place::Either => has_own_test(),
            Place::Host => true,
        }
    }
}

/// Whether this is a division of integers by what may be zero.
fn may_fail(value: &&Value<'_>) -> bool {
    let division = value
        .as_binary(Binary::Div)
        .or_else(|| value.as_binary(Binary::Fmod));
    division.is_some_and(|[_, divisor]| {
        !value.dtype().is_float() && divisor.ints().is_none_or(|all| all.contains(&0))
    })
}

/// An error names one node, so a chain holds at most one that may fail.
fn fits(chain: &Chain<'_>) -> bool {
    let divisions = chain.members().iter().filter(may_fail).count();
    divisions <= 1 && program(chain).steps.len() <= MAX_STEPS
}

/// The same reduction on the host, if its bytes lie there.
fn reduce_on_host<'g>(value: Value<'g>, places: &Places<'g>) -> Option<Value<'g>> {
    let decoded = value.as_call::<call::DecodePositions>();
    let reduced = decoded.map_or(value, |(_, inputs)| inputs.encoded);
    let (call::Reduce { how }, inputs::Reduce { data, axes }) = reduced.as_call()?;
    // ArgMax gives floats until they are decoded.
    if !is_byte(data.dtype()) || !places.holds(data) || value.dtype() == Dtype::F32 {
        return None;
    }
    let arithmetic = Arithmetic::Integer;
    Some(value.graph.call(
        call::ExactReduce { arithmetic, how },
        inputs::ExactReduce { data, axes },
        value.like().on_host(true),
    ))
}

fn program<'g>(chain: &Chain<'g>) -> ExactProgram<'g> {
    ExactProgram::new(chain.result(), &|value| chain.contains(value))
}

/// Returns how many chains were fused.
pub async fn build<'g>(graph: &'g Graph<'g>, fuse: bool) -> usize {
    let mut order = graph.order();
    let places = Places::new(graph, &order);
    let mut fused = 0;
    let mut to_program = |result: Value<'g>| {
        if !places.ends_chain(result) {
            return reduce_on_host(result, &places);
        }
        let mut chain = Chain::new(result);
        if fuse {
            chain.grow(&Rules {
                admits: &|next| places.of(next) != Place::Elsewhere,
                fits: &fits,
            });
        }
        let is_cast = result.as_call::<call::Cast>().is_some();
        if chain.is_single() && (is_cast || places.of(result) == Place::Either) {
            return None;
        }
        if !chain.is_single() && !result.is_constant() {
            fused += 1;
        }

        if let Some(division) = chain.members().iter().find(may_fail) {
            division.lend_name();
        }
        let ExactProgram {
            steps, operands, ..
        } = program(&chain);
        let map = call::ExactMap {
            lanes: Lanes::of(&steps),
            program: steps.into(),
        };
        let fact = result.fact().on_host(true);
        Some(graph.call(map, inputs::ExactMap { operands }, fact))
    };
    // From the outputs backwards, so that each chain is met at its end.
    order.reverse();
    graph.sweep(order, &mut to_program).await;
    fused
}
