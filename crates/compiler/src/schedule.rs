//! Shares the calls out among functions, and gives each value a place in the frame for as long as it lives.

use std::collections::HashMap;
use std::mem::take;

use onnx_kiln_plan::{
    Argument, Call, Effort, Function, Instruction, Interface, Literal, MAIN_BODY, Place, call,
};

use crate::ir::{Graph, Node, Op, Source, Value, ValueId};

/// No call is slow on tensors of at most this many elements.
const FEW_ELEMENTS: usize = 1 << 10;
/// A checkpoint follows each product. Each takes about 130 bytes of compiled code, so passes share one.
const PASSES_PER_CHECKPOINT: usize = 4;
/// How far back an equal literal is looked for. Each layer of a model repeats those of the one before.
const RECENT_LITERALS: usize = 128;

pub struct Schedule {
    pub prepare: Function,
    pub bodies: Vec<Function>,
    pub interfaces: Vec<Interface>,
    pub frame_len: usize,
    /// The places that outlive `prepare`.
    pub kept: Vec<Place>,
}

/// The function that a call or a value belongs to.
#[derive(Clone, Copy, Default, PartialEq)]
enum Owner {
    #[default]
    Prepare,
    Body(usize),
}

impl Owner {
    fn of(node: &Node<'_>) -> Self {
        if node.outputs[0].is_constant() {
            Self::Prepare
        } else {
            Self::Body(node.cursor.body)
        }
    }
}

#[derive(Default)]
struct Life {
    owner: Owner,
    place: Option<Place>,
    /// In the owner's instructions that are still to be written.
    uses_left: usize,
    /// Whether another function uses it, or it is computed in an output's place. Either way it stays there.
    is_shared: bool,
}

#[derive(Default)]
struct Frame {
    lives: HashMap<ValueId, Life>,
    len: usize,
    kept: Vec<Place>,
    /// Places that the function being written has emptied.
    free: Vec<Place>,
    /// Those that bodies use. `prepare` makes them, so that no run allocates or uploads one.
    literals: Vec<(Literal, Place)>,
}

impl Frame {
    fn new_place(&mut self) -> Place {
        self.len += 1;
        self.len - 1
    }

    fn life(&mut self, value: Value<'_>) -> &mut Life {
        self.lives.entry(value.id).or_default()
    }

    fn note_use(&mut self, value: Value<'_>, user: Owner) {
        match value.source() {
            Source::Absent | Source::Literal(_) => return,
            Source::Slot(slot) => self.life(value).place = Some(slot),
            _ => {}
        }
        let Life {
            owner,
            place,
            is_shared,
            ..
        } = *self.life(value);
        if owner == user {
            self.life(value).uses_left += 1;
        } else if !is_shared {
            let place = place.unwrap_or_else(|| self.new_place());
            let life = self.life(value);
            life.place = Some(place);
            life.is_shared = true;
            if owner == Owner::Prepare {
                self.kept.push(place);
            }
        }
    }

    fn argument(&mut self, value: Value<'_>) -> Argument {
        match value.source() {
            Source::Absent => return Argument::Absent,
            Source::Literal(bytes) => {
                return Argument::Literal(Literal {
                    dtype: value.dtype(),
                    dims: value.fact().known_dims().unwrap_or_default().into(),
                    bytes: bytes.to_vec().into(),
                });
            }
            _ => {}
        }
        let life = self.life(value);
        let place = life.place.expect("a value is computed before it is used");
        if life.is_shared {
            return Argument::Clone(place);
        }
        life.uses_left -= 1;
        if life.uses_left > 0 {
            return Argument::Clone(place);
        }
        self.free.push(place);
        Argument::Move(place)
    }

    fn keep_literal(&mut self, literal: Literal) -> Place {
        let mut recent = self.literals.iter().rev().take(RECENT_LITERALS);
        if let Some(&(_, place)) = recent.find(|(earlier, _)| *earlier == literal) {
            return place;
        }
        let place = self.new_place();
        self.kept.push(place);
        self.literals.push((literal, place));
        place
    }

    /// Makes a body take its literals from the frame.
    fn keep_literals(&mut self, body: &mut Function) {
        for argument in body.iter_mut().flat_map(|user| &mut user.arguments) {
            if let Argument::Literal(literal) = argument {
                *argument = Argument::Clone(self.keep_literal(literal.clone()));
            }
        }
    }

    fn result(&mut self, value: Value<'_>) -> Option<Place> {
        let life = self.life(value);
        if life.is_shared || life.uses_left == 0 {
            return life.place;
        }
        let place = self.free.pop().unwrap_or_else(|| self.new_place());
        self.life(value).place = Some(place);
        Some(place)
    }

    /// Has a node put its result in an output's place and leave it there, unless the value has a place already.
    fn compute_in(&mut self, output: Value<'_>, place: Place) -> bool {
        let life = self.life(output);
        let is_free = life.place.is_none() && output.node_id().is_some();
        if is_free {
            life.place = Some(place);
            life.is_shared = true;
        }
        is_free
    }

    /// Writes the nodes, and then hands the remaining outputs to their places.
    fn function(
        &mut self,
        nodes: &[Node<'_>],
        outputs: &[Value<'_>],
        output_places: &[Place],
    ) -> Function {
        self.free.clear();
        let mut handed_over = Vec::new();
        for (&output, &place) in outputs.iter().zip(output_places) {
            if !self.compute_in(output, place) {
                handed_over.push((output, place));
            }
        }
        let mut function = Function::new();
        let mut passes_since_checkpoint = 0;
        for node in nodes {
            let Op::Call(call) = &*node.op else {
                unreachable!("the passes leave nothing but calls")
            };
            passes_since_checkpoint += cost_in_passes(call, node);
            let ends_in_checkpoint = passes_since_checkpoint >= PASSES_PER_CHECKPOINT;
            if ends_in_checkpoint {
                passes_since_checkpoint = 0;
            }
            function.push(Instruction {
                call: call.clone(),
                node: Some(node.cursor.origin),
                arguments: node
                    .inputs
                    .iter()
                    .map(|&input| self.argument(input))
                    .collect(),
                results: node
                    .outputs
                    .iter()
                    .map(|&output| self.result(output))
                    .collect(),
                ends_in_checkpoint,
                is_offered: node.is_offered,
            });
        }
        for (output, place) in handed_over {
            function.push(store(self.argument(output), place));
        }
        function
    }

    /// Gives places to a body's inputs and outputs.
    fn interface(&mut self, graph: &Graph<'_>, number: usize) -> Interface {
        let body = graph.body(number);
        let inputs: Vec<Place> = body.inputs.iter().map(|_| self.new_place()).collect();
        let outputs: Vec<Place> = body.outputs.iter().map(|_| self.new_place()).collect();
        for (&input, &place) in body.inputs.iter().zip(&inputs) {
            let life = self.life(input);
            life.owner = Owner::Body(number);
            life.place = Some(place);
        }
        Interface {
            inputs: inputs.into(),
            outputs: outputs.into(),
        }
    }
}

fn store(argument: Argument, place: Place) -> Instruction {
    Instruction {
        call: call::Identity {}.into(),
        node: None,
        arguments: vec![argument],
        results: vec![Some(place)],
        ends_in_checkpoint: false,
        is_offered: false,
    }
}

fn cost_in_passes(call: &Call, node: &Node<'_>) -> usize {
    let is_small =
        |value: &Value<'_>| value.is_absent() || value.len().is_some_and(|len| len <= FEW_ELEMENTS);
    if node.inputs.iter().chain(&node.outputs).all(is_small) {
        return 0;
    }
    match call.declaration().effort {
        Effort::View => 0,
        Effort::Pass | Effort::Wait => 1,
        Effort::Product => PASSES_PER_CHECKPOINT,
    }
}

pub fn schedule<'g>(graph: &'g Graph<'g>) -> Schedule {
    let nodes: Vec<Node<'g>> = graph.order().into_iter().map(|id| graph.node(id)).collect();
    let mut running_bodies = vec![MAIN_BODY];
    running_bodies.extend(nodes.iter().flat_map(|node| node.op.bodies()));

    let body_count = graph.model.bodies.len();
    let mut frame = Frame {
        len: graph.model.slots.len(),
        ..Frame::default()
    };
    let mut interfaces = vec![Interface::default(); body_count];
    for &number in &running_bodies {
        interfaces[number] = frame.interface(graph, number);
    }

    let mut constant_nodes = Vec::new();
    let mut nodes_by_body: Vec<Vec<Node<'g>>> = (0..body_count).map(|_| Vec::new()).collect();
    for node in nodes {
        let owner = Owner::of(&node);
        for &input in &node.inputs {
            frame.note_use(input, owner);
        }
        for &output in &node.outputs {
            frame.life(output).owner = owner;
        }
        match owner {
            Owner::Prepare => constant_nodes.push(node),
            Owner::Body(number) => nodes_by_body[number].push(node),
        }
    }
    for &number in &running_bodies {
        for output in graph.body(number).outputs {
            frame.note_use(output, Owner::Body(number));
        }
    }

    let mut prepare = frame.function(&constant_nodes, &[], &[]);
    let mut bodies = vec![Function::new(); body_count];
    for &number in &running_bodies {
        let outputs = graph.body(number).outputs;
        bodies[number] = frame.function(
            &take(&mut nodes_by_body[number]),
            &outputs,
            &interfaces[number].outputs,
        );
        frame.keep_literals(&mut bodies[number]);
    }
    for (literal, place) in frame.literals {
        prepare.push(store(Argument::Literal(literal), place));
    }
    Schedule {
        prepare,
        bodies,
        interfaces,
        frame_len: frame.len,
        kept: frame.kept,
    }
}
