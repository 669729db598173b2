//! Holds the values and the nodes, and adds to them.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;

use onnx_kiln_onnx as onnx;
use onnx_kiln_plan::{NamedInputs, TypedCall};

use super::{Dim, Fact, Form, Op, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ValueId(pub(super) usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(pub(super) usize);

impl NodeId {
    /// Under `Graph::node_count`.
    pub fn index(self) -> usize {
        self.0
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    Absent,
    Slot(usize),
    /// Little-endian.
    Literal(Rc<[u8]>),
    /// Of the model or of a body.
    Input,
    Node(NodeId),
    /// A pass replaced it with this value.
    Replaced(ValueId),
}

pub(super) struct Entry {
    pub source: Source,
    pub fact: Fact,
    pub uses: usize,
}

/// Where a node belongs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cursor {
    /// The ONNX node that messages and profiles name for it, by number.
    pub origin: usize,
    pub body: usize,
}

pub(super) struct StoredNode {
    pub op: Rc<Op>,
    pub inputs: Vec<ValueId>,
    pub outputs: Vec<ValueId>,
    pub cursor: Cursor,
    pub is_offered: bool,
}

/// A node as it stands now.
pub struct Node<'g> {
    pub op: Rc<Op>,
    pub inputs: Vec<Value<'g>>,
    /// The values that it was made with, also those that a pass has replaced.
    pub outputs: Vec<Value<'g>>,
    pub cursor: Cursor,
    /// Whether a GPU may make this call of the host's.
    pub is_offered: bool,
}

#[derive(Clone, Default)]
pub struct Body<'g> {
    pub inputs: Vec<Value<'g>>,
    pub outputs: Vec<Value<'g>>,
}

#[derive(Clone, Default)]
pub(super) struct StoredBody {
    pub inputs: Vec<ValueId>,
    pub outputs: Vec<ValueId>,
}

/// Values are handles that can add nodes, so that lowerings and passes read like formulas. Hence the cells.
pub struct Graph<'m> {
    pub model: &'m onnx::Graph,
    /// Of the nodes that are added next.
    pub cursor: Cell<Cursor>,
    pub(super) entries: RefCell<Vec<Entry>>,
    pub(super) nodes: RefCell<Vec<StoredNode>>,
    /// Numbered as the model's.
    pub(super) bodies: RefCell<Vec<StoredBody>>,
    next_symbol: Cell<u32>,
    /// Slots whose values were looked at, and may yet be pinned.
    pub(super) peeked: RefCell<Vec<usize>>,
    pub(super) pinned: RefCell<BTreeSet<usize>>,
}

const ABSENT: ValueId = ValueId(0);

fn ids(values: &[Value<'_>]) -> Vec<ValueId> {
    values.iter().map(|value| value.id).collect()
}

impl<'m> Graph<'m> {
    pub fn new(model: &'m onnx::Graph) -> Self {
        let absent = Entry {
            source: Source::Absent,
            fact: Fact::absent(),
            uses: 0,
        };
        Self {
            model,
            cursor: Cell::default(),
            entries: RefCell::new(vec![absent]),
            nodes: RefCell::default(),
            bodies: RefCell::new(vec![StoredBody::default(); model.bodies.len()]),
            next_symbol: Cell::default(),
            peeked: RefCell::default(),
            pinned: RefCell::default(),
        }
    }

    /// The value that now stands for this one.
    pub fn value(&self, mut id: ValueId) -> Value<'_> {
        while let Source::Replaced(by) = self.entries.borrow()[id.0].source {
            id = by;
        }
        Value { graph: self, id }
    }

    fn values(&self, ids: &[ValueId]) -> Vec<Value<'_>> {
        ids.iter().map(|&id| self.value(id)).collect()
    }

    /// Stands for an optional input that is left out.
    pub fn absent(&self) -> Value<'_> {
        self.value(ABSENT)
    }

    pub fn node(&self, id: NodeId) -> Node<'_> {
        let stored = &self.nodes.borrow()[id.0];
        let output = |&id| Value { graph: self, id };
        Node {
            op: stored.op.clone(),
            inputs: self.values(&stored.inputs),
            outputs: stored.outputs.iter().map(output).collect(),
            cursor: stored.cursor,
            is_offered: stored.is_offered,
        }
    }

    /// How many nodes have been added, whether or not anything needs them.
    pub fn node_count(&self) -> usize {
        self.nodes.borrow().len()
    }

    pub fn body(&self, number: usize) -> Body<'_> {
        let stored = &self.bodies.borrow()[number];
        Body {
            inputs: self.values(&stored.inputs),
            outputs: self.values(&stored.outputs),
        }
    }

    pub fn set_body(&self, number: usize, body: &Body<'_>) {
        self.bodies.borrow_mut()[number] = StoredBody {
            inputs: ids(&body.inputs),
            outputs: ids(&body.outputs),
        };
    }

    /// Each dimension that is not known gets a symbol of its own, except in a sequence, whose tensors may differ in it.
    pub fn add_value(&self, source: Source, mut fact: Fact) -> Value<'_> {
        for dim in fact.dims.iter_mut().flatten() {
            if matches!(dim, Dim::Known(0..) | Dim::Symbol(_)) {
                continue;
            }
            *dim = Dim::Unknown;
            if fact.form == Form::Tensor {
                *dim = Dim::Symbol(self.next_symbol.get());
                self.next_symbol.update(|symbol| symbol + 1);
            }
        }
        fact.on_host |= !fact.dtype.fits_device();

        let mut entries = self.entries.borrow_mut();
        let id = ValueId(entries.len());
        entries.push(Entry {
            source,
            fact,
            uses: 0,
        });
        Value { graph: self, id }
    }

    /// Adds a node with one result for each fact.
    pub(super) fn add_with_results(
        &self,
        op: Op,
        inputs: &[Value<'_>],
        facts: Vec<Fact>,
    ) -> Vec<Value<'_>> {
        let id = NodeId(self.node_count());
        let constant = op.is_pure() && inputs.iter().all(|input| input.is_constant());
        let add_result = |fact: Fact| {
            // A sequence that outlived a run would keep the tensors that the run appended to its list.
            let constant = constant && fact.is_tensor();
            self.add_value(Source::Node(id), Fact { constant, ..fact })
        };
        let outputs: Vec<Value<'_>> = facts.into_iter().map(add_result).collect();
        for input in inputs {
            self.entries.borrow_mut()[input.id.0].uses += 1;
        }
        self.nodes.borrow_mut().push(StoredNode {
            op: Rc::new(op),
            inputs: ids(inputs),
            outputs: ids(&outputs),
            cursor: self.cursor.get(),
            is_offered: false,
        });
        outputs
    }

    /// Adds a node with one result. If all of its elements are known, it becomes a literal instead.
    pub(super) fn add(&self, op: Op, inputs: &[Value<'_>], fact: Fact) -> Value<'_> {
        match (fact.known_elements(), fact.known_dims()) {
            (Some(elements), Some(dims)) => self.integers(fact.dtype, &dims, &elements),
            _ => self.add_with_results(op, inputs, vec![fact])[0],
        }
    }

    /// Adds a call of the runtime. `fact` is what is known of its result.
    pub fn call<'g, C: TypedCall>(
        &'g self,
        call: C,
        inputs: C::Inputs<Value<'g>>,
        fact: Fact,
    ) -> Value<'g> {
        self.add(Op::Call(call.into()), &inputs.into_list(), fact)
    }

    /// Like `call`, with one result for each fact.
    pub fn call_with_results<'g, C: TypedCall>(
        &'g self,
        call: C,
        inputs: C::Inputs<Value<'g>>,
        facts: Vec<Fact>,
    ) -> Vec<Value<'g>> {
        self.add_with_results(Op::Call(call.into()), &inputs.into_list(), facts)
    }
}
