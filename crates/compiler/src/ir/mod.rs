//! The graph that passes work on: primitives with what is known of their results, in no order until one is asked for.

mod arithmetic;
mod fact;
mod factors;
mod op;
mod program;
mod shapes;
mod value;

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use onnx_kiln_onnx::{self as onnx, Data};

pub use self::arithmetic::Operand;
pub use self::fact::{Dim, Fact};
pub use self::factors::Factors;
pub use self::op::*;
pub use self::program::Program;
pub use self::value::Value;

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    Absent,
    Slot(usize),
    Literal(Vec<u8>),
    /// Of the model or of a body.
    Input,
    Node(usize),
    /// A pass replaced it with this value.
    Replaced(usize),
}

struct Entry {
    source: Source,
    fact: Fact,
    uses: usize,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub op: Op,
    pub inputs: Vec<usize>,
    pub outputs: Vec<usize>,
    /// The ONNX node that messages and profiles name for it.
    pub origin: usize,
    pub body: usize,
}

/// Values are handles that can add nodes, so that lowerings and passes read like formulas. Hence the cells.
pub struct Graph<'m> {
    pub model: &'m onnx::Graph,
    entries: RefCell<Vec<Entry>>,
    nodes: RefCell<Vec<Node>>,
    /// Numbered as the model's.
    pub bodies: RefCell<Vec<onnx::Body>>,
    /// The origin and body of the nodes that are added next.
    pub place: Cell<(usize, usize)>,
    symbols: Cell<u32>,
    /// Slots whose values were looked at since the last `pin` or `forget`.
    peeked: RefCell<Vec<usize>>,
    pinned: RefCell<BTreeSet<usize>>,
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
            entries: RefCell::new(vec![absent]),
            nodes: RefCell::default(),
            bodies: RefCell::new(vec![onnx::Body::default(); model.bodies.len()]),
            place: Cell::default(),
            symbols: Cell::default(),
            peeked: RefCell::default(),
            pinned: RefCell::default(),
        }
    }

    pub fn value(&self, mut id: usize) -> Value<'_> {
        while let Source::Replaced(by) = self.entries.borrow()[id].source {
            id = by;
        }
        Value { graph: self, id }
    }

    pub fn values(&self, ids: &[usize]) -> Vec<Value<'_>> {
        ids.iter().map(|&id| self.value(id)).collect()
    }

    pub fn absent(&self) -> Value<'_> {
        self.value(0)
    }

    pub fn add_value(&self, source: Source, mut fact: Fact) -> Value<'_> {
        for dim in fact
            .dims
            .iter_mut()
            .flatten()
            .filter(|dim| !matches!(dim, Dim::Known(0..) | Dim::Symbol(_)))
        {
            *dim = Dim::Symbol(self.symbols.replace(self.symbols.get() + 1));
        }
        fact.on_host |= !fact.dtype.fits_device();
        let mut entries = self.entries.borrow_mut();
        entries.push(Entry {
            source,
            fact,
            uses: 0,
        });
        Value {
            graph: self,
            id: entries.len() - 1,
        }
    }

    pub fn add_nodes(&self, op: Op, inputs: &[Value<'_>], facts: Vec<Fact>) -> Vec<Value<'_>> {
        let constant = op.is_pure() && inputs.iter().all(|input| input.is_constant());
        let number = self.nodes.borrow().len();
        let add = |fact: Fact| self.add_value(Source::Node(number), Fact { constant, ..fact });
        let outputs: Vec<Value<'_>> = facts.into_iter().map(add).collect();
        inputs
            .iter()
            .for_each(|input| self.entries.borrow_mut()[input.id].uses += 1);
        let ids = |values: &[Value<'_>]| values.iter().map(|value| value.id).collect();
        let (origin, body) = self.place.get();
        self.nodes.borrow_mut().push(Node {
            op,
            inputs: ids(inputs),
            outputs: ids(&outputs),
            origin,
            body,
        });
        outputs
    }

    /// A result whose elements are all known becomes a literal instead.
    pub fn add_node(&self, op: Op, inputs: &[Value<'_>], fact: Fact) -> Value<'_> {
        match (fact.known_elements(), fact.known_dims()) {
            (Some(elements), Some(dims)) => self.integers(fact.dtype, &dims, &elements),
            _ => self.add_nodes(op, inputs, vec![fact])[0],
        }
    }

    pub fn node(&self, number: usize) -> Node {
        let mut node = self.nodes.borrow()[number].clone();
        node.inputs
            .iter_mut()
            .for_each(|input| *input = self.value(*input).id);
        node
    }

    pub fn set_input(&self, node: usize, at: usize, value: Value<'_>) {
        self.nodes.borrow_mut()[node].inputs[at] = value.id;
    }

    /// A node's inputs, and the results of its bodies.
    fn reads(&self, node: &Node) -> Vec<usize> {
        let bodies = self.bodies.borrow();
        let results = node
            .op
            .bodies()
            .iter()
            .flat_map(|&body| &bodies[body].outputs);
        node.inputs
            .iter()
            .chain(results)
            .map(|&id| self.value(id).id)
            .collect()
    }

    /// The nodes that the outputs need, each after those that it reads. Counts the uses of each value afresh.
    pub fn order(&self) -> Vec<usize> {
        self.entries
            .borrow_mut()
            .iter_mut()
            .for_each(|entry| entry.uses = 0);
        let (mut order, mut seen) = (Vec::new(), vec![false; self.nodes.borrow().len()]);
        let mut stack: Vec<Result<usize, usize>> = self.bodies.borrow()[0]
            .outputs
            .iter()
            .rev()
            .map(|&id| Ok(id))
            .collect();
        while let Some(step) = stack.pop() {
            match step.map(|id| self.value(id)) {
                Err(finished) => order.push(finished),
                Ok(value) => {
                    self.entries.borrow_mut()[value.id].uses += 1;
                    if let Source::Node(number) = value.source()
                        && !std::mem::replace(&mut seen[number], true)
                    {
                        stack.push(Err(number));
                        stack.extend(
                            self.reads(&self.nodes.borrow()[number])
                                .into_iter()
                                .rev()
                                .map(Ok),
                        );
                    }
                }
            }
        }
        order
    }

    /// Whatever used `old` now uses `new`.
    pub fn replace(&self, old: Value<'_>, new: Value<'_>) {
        let producer = old.node_number();
        {
            let mut entries = self.entries.borrow_mut();
            entries[new.id].uses += std::mem::take(&mut entries[old.id].uses);
            entries[old.id].source = Source::Replaced(new.id);
            if entries[new.id].fact.dims.is_none() {
                entries[new.id].fact.dims = entries[old.id].fact.dims.clone();
            }
        }
        let mut dying: Vec<usize> = producer.into_iter().collect();
        while let Some(number) = dying.pop() {
            let node = self.node(number);
            if node
                .outputs
                .iter()
                .all(|&id| self.entries.borrow()[id].uses == 0)
            {
                for input in self.values(&node.inputs) {
                    let uses = input.uses();
                    self.entries.borrow_mut()[input.id].uses = uses.saturating_sub(1);
                    dying.extend(input.node_number().filter(|_| uses == 1));
                }
            }
        }
    }

    /// Gives each live node's first result to `rewrite`, in this order, and puts what it returns in its place.
    /// Returns how many were replaced.
    pub fn sweep<'g>(
        &'g self,
        order: Vec<usize>,
        mut rewrite: impl FnMut(Value<'g>) -> Option<Value<'g>>,
    ) -> usize {
        let mut replaced = 0;
        for number in order {
            let node = self.node(number);
            let old = Value {
                graph: self,
                id: node.outputs[0],
            };
            if old.uses() == 0 {
                continue;
            }
            self.place.set((node.origin, node.body));
            self.peeked.take();
            if let Some(new) = rewrite(old).filter(|new| *new != old) {
                self.pin();
                self.replace(old, new);
                replaced += 1;
            }
        }
        replaced
    }

    /// The code now depends on the slots that were looked at, so a file must hold the same values in them.
    pub fn pin(&self) {
        self.pinned.borrow_mut().extend(self.peeked.take());
    }

    fn peek(&self, slot: usize) -> Option<&'m [u8]> {
        let Data::Bytes(bytes) = &self.model.slots[slot].data else {
            return None;
        };
        self.peeked.borrow_mut().push(slot);
        Some(bytes.as_slice()).filter(|bytes| bytes.len() <= onnx::SMALL_BYTES)
    }

    pub fn pinned(&self) -> Vec<(usize, &'m [u8])> {
        let slots = self.pinned.borrow().clone();
        slots
            .into_iter()
            .filter_map(|slot| Some((slot, self.peek(slot)?)))
            .collect()
    }
}
