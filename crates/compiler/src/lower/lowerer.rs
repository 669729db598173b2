//! Walks the nodes of bodies, and keeps what each of the model's values has become.

use std::cell::{Cell, RefCell};

use onnx_kiln_onnx::{Dtype, Id, Node};
use onnx_kiln_plan::MAIN_BODY;

use super::site::unsupported_type;
use super::table::{Index, Lowering, Operator};
use super::{Outcome, Site, slots};
use crate::ir::{Body, Cursor, Fact, Graph, Source, Value};
use crate::{Problem, pause};

const NOT_A_TENSOR: &str =
    "it reads an input of the model that is not a tensor, which the worker's messages cannot carry";

/// One of the model's values.
#[derive(Clone, Default)]
struct Binding<'g> {
    /// `None` if its type is not supported, or if a refused node would have given it.
    value: Cell<Option<Value<'g>>>,
    /// As the file has it, for a tensor or an input of the model.
    declared_dtype: Option<Dtype>,
    is_used: bool,
    is_weight: bool,
}

impl<'g> Binding<'g> {
    fn set_if_supported(&self, value: Value<'g>) {
        self.value.set(value.dtype().is_wire().then_some(value));
    }
}

pub struct Lowerer<'g> {
    pub graph: &'g Graph<'g>,
    operators: Index,
    /// By the model's numbers.
    bindings: Vec<Binding<'g>>,
    /// The numbers of each body's nodes, in order.
    body_nodes: Vec<Vec<usize>>,
    /// A node counts each time that its body is lowered.
    nodes_lowered: Cell<usize>,
    problems: RefCell<Vec<Problem>>,
}

impl<'g> Lowerer<'g> {
    pub fn new(graph: &'g Graph<'g>) -> Self {
        let model = graph.model;
        let mut lowerer = Self {
            graph,
            operators: Index::new(),
            bindings: vec![Binding::default(); model.names.len()],
            body_nodes: vec![Vec::new(); model.bodies.len()],
            nodes_lowered: Cell::default(),
            problems: RefCell::default(),
        };
        lowerer.index_ports();
        lowerer.index_nodes();
        lowerer.bind_slots();
        lowerer
    }

    fn index_ports(&mut self) {
        let model = self.graph.model;
        let main = &model.bodies[MAIN_BODY];
        for (&id, port) in main.inputs.iter().zip(&model.inputs) {
            self.bindings[id].declared_dtype = Some(port.dtype);
        }
        for &id in &main.outputs {
            self.bindings[id].is_used = true;
        }
    }

    fn index_nodes(&mut self) {
        let model = self.graph.model;
        for (number, node) in model.nodes.iter().enumerate() {
            self.body_nodes[node.body].push(number);
            let operator = self.operators.find(node);
            let reads_weights = operator.is_some_and(|operator| operator.has_integer_weights);
            for id in node.reads(&model.bodies) {
                self.bindings[id].is_used = true;
                self.bindings[id].is_weight |= reads_weights;
            }
        }
    }

    fn bind_slots(&mut self) {
        let graph = self.graph;
        for (number, slot) in graph.model.slots.iter().enumerate() {
            let binding = &mut self.bindings[slot.value];
            let literal = if binding.is_weight {
                None
            } else {
                slots::as_literal(graph, number)
            };
            binding.set_if_supported(literal.unwrap_or_else(|| slots::as_weight(graph, number)));
            binding.declared_dtype = Some(slot.dtype);
        }
    }

    pub fn value(&self, id: Id) -> Option<Value<'g>> {
        self.bindings[id].value.get()
    }

    pub fn is_used(&self, id: Id) -> bool {
        self.bindings[id].is_used
    }

    pub fn nodes_of(&self, body: usize) -> &[usize] {
        &self.body_nodes[body]
    }

    /// How many primitives there are so far, or how many nodes were lowered if those are more.
    pub fn work_done(&self) -> usize {
        self.graph.node_count().max(self.nodes_lowered.get())
    }

    pub fn refusal_count(&self) -> usize {
        self.problems.borrow().len()
    }

    /// Forgets all later refusals, for nodes that will be lowered again.
    pub fn keep_refusals(&self, count: usize) {
        self.problems.borrow_mut().truncate(count);
    }

    /// The nodes that were refused, then those of any body that have no lowering.
    pub fn take_problems(&self) -> Vec<Problem> {
        let mut problems = self.problems.take();
        for node in &self.graph.model.nodes {
            if self.operators.find(node).is_none() {
                problems.push(Problem::new(node, why_unknown(node)));
            }
        }
        problems
    }

    /// Makes a value for each of a body's inputs, given what is known of them.
    pub fn bind_inputs(&self, body: usize, facts: Vec<Fact>) -> Vec<Value<'g>> {
        let mut inputs = Vec::new();
        for (&id, fact) in self.graph.model.bodies[body].inputs.iter().zip(facts) {
            let input = self.graph.add_value(Source::Input, fact);
            self.bindings[id].set_if_supported(input);
            inputs.push(input);
        }
        inputs
    }

    /// Gives the body's results, unless a node was refused.
    pub async fn lower_body(&self, body: usize, inputs: Vec<Fact>) -> Option<Vec<Value<'g>>> {
        let inputs = self.bind_inputs(body, inputs);
        let outputs = self.lower_nodes(body, body).await?;
        let lowered = Body { inputs, outputs };
        self.graph.set_body(body, &lowered);
        Some(lowered.outputs)
    }

    /// Like `lower_body`, for a body without inputs whose nodes join those around it.
    pub async fn inline_body(&self, body: usize) -> Option<Vec<Value<'g>>> {
        self.lower_nodes(body, self.graph.cursor.get().body).await
    }

    /// Like `inline_body`, for a body that takes these values and gives tensors. It does not pause.
    pub fn apply_body(&self, body: usize, inputs: &[Value<'g>]) -> Option<Vec<Value<'g>>> {
        for (&id, &input) in self.graph.model.bodies[body].inputs.iter().zip(inputs) {
            self.bindings[id].value.set(Some(input));
        }
        let results = pause::skipping(self.inline_body(body))?;
        let tensors: Option<_> = results.into_iter().map(Value::into_tensor).collect();
        if tensors.is_none() {
            let node = &self.graph.model.nodes[self.graph.cursor.get().origin];
            let problem = Problem::new(node, "its body gives a sequence, not a tensor");
            self.problems.borrow_mut().push(problem);
        }
        tensors
    }

    async fn lower_nodes(&self, body: usize, into_body: usize) -> Option<Vec<Value<'g>>> {
        let outer = self.graph.cursor.get();
        for &node in self.nodes_of(body) {
            self.lower_node(node, into_body).await;
        }
        self.graph.cursor.set(outer);
        let outputs = &self.graph.model.bodies[body].outputs;
        outputs.iter().map(|&id| self.value(id)).collect()
    }

    pub async fn lower_node(&self, number: usize, into_body: usize) {
        pause::after(self.nodes_lowered.get()).await;
        let node = &self.graph.model.nodes[number];
        self.graph.cursor.set(Cursor {
            origin: number,
            body: into_body,
        });
        self.nodes_lowered.update(|count| count + 1);
        let results = self.results(node).await.unwrap_or_else(|reason| {
            self.problems.borrow_mut().push(Problem::new(node, reason));
            Vec::new()
        });
        for (position, &id) in node.outputs.iter().enumerate() {
            let result = results.get(position).and_then(|result| result.present());
            self.bindings[id].value.set(result);
        }
    }

    async fn results(&self, node: &'g Node) -> Outcome<'g> {
        let Some(operator) = self.operators.find(node) else {
            return Ok(Vec::new());
        };
        let input = |id: &Option<Id>| match *id {
            Some(id) => self.value(id),
            None => Some(self.graph.absent()),
        };
        let Some(inputs) = node.inputs.iter().map(input).collect() else {
            return self.blame_input_types(node);
        };
        let site = Site::new(self, node, operator, admit(operator, inputs)?);
        site.check_string_inputs()?;
        let results = match operator.lowering {
            Lowering::Plain(lower) => lower(&site),
            Lowering::WithBodies(lower) => lower(&site).await,
        };
        site.checked(results?)
    }

    /// An input has no value. Unless its type is the cause, the node that should give it has been refused.
    fn blame_input_types(&self, node: &Node) -> Outcome<'g> {
        let mut lacking = node
            .inputs
            .iter()
            .flatten()
            .filter(|&&id| self.value(id).is_none());
        match lacking.find_map(|&id| self.bindings[id].declared_dtype) {
            Some(Dtype::UNDEFINED) => Err(NOT_A_TENSOR.into()),
            Some(dtype) => Err(unsupported_type(dtype)),
            None => Ok(Vec::new()),
        }
    }
}

/// Makes sure that only the inputs which an operator's entry allows are sequences or optionals.
fn admit<'g>(operator: &Operator, mut inputs: Vec<Value<'g>>) -> Result<Vec<Value<'g>>, String> {
    for (position, input) in inputs.iter_mut().enumerate() {
        if !operator.takes_container_at(position) {
            *input = input.into_tensor().ok_or_else(|| {
                format!("its input number {position} is a sequence, not a tensor")
            })?;
        }
    }
    Ok(inputs)
}

/// What to say of a node that has no lowering.
fn why_unknown(node: &Node) -> &'static str {
    match node.op.as_str() {
        "ai.onnx.ml.ZipMap" => {
            "it gives a list of maps, which is no tensor. Export the model with `zipmap=False`: in skl2onnx, `options={'zipmap': False}`"
        }
        "ai.onnx.ml.DictVectorizer" | "ai.onnx.ml.CastMap" => {
            "it takes a map, which is no tensor. Export the model without this step, and give it the features as a tensor"
        }
        op if op.starts_with("com.microsoft.nchwc.") => {
            "ONNX Runtime laid this operator out for one processor; save the model at its optimisation level 'extended', not 'all'"
        }
        _ => "this operator is not supported",
    }
}
