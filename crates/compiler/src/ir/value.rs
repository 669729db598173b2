//! A handle on one value: what it is, and how it was made.

use onnx_kiln_onnx::{Dtype, limits, resolve_axis};
use onnx_kiln_plan::{NamedInputs, TypedCall};

use super::graph::Entry;
use super::{Cursor, Dim, Fact, Graph, Node, NodeId, Op, Source, ValueId};

#[derive(Clone, Copy)]
pub struct Value<'g> {
    pub graph: &'g Graph<'g>,
    pub id: ValueId,
}

impl PartialEq for Value<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl<'g> Value<'g> {
    fn read<T>(self, part: impl FnOnce(&Entry) -> T) -> T {
        part(&self.graph.entries.borrow()[self.id.0])
    }

    pub fn source(self) -> Source {
        self.read(|entry| entry.source.clone())
    }

    pub fn fact(self) -> Fact {
        self.read(|entry| entry.fact.clone())
    }

    pub fn uses(self) -> usize {
        self.read(|entry| entry.uses)
    }

    pub fn dtype(self) -> Dtype {
        self.read(|entry| entry.fact.dtype)
    }

    pub fn dims(self) -> Option<Vec<Dim>> {
        self.read(|entry| entry.fact.dims.clone())
    }

    pub fn rank(self) -> Option<usize> {
        self.read(|entry| entry.fact.dims.as_ref().map(Vec::len))
    }

    /// The number of elements, if it is known.
    pub fn len(self) -> Option<usize> {
        self.read(|entry| entry.fact.len())
    }

    /// An axis that may count from the end, if the rank is known and has it.
    pub fn axis(self, axis: i64) -> Option<usize> {
        resolve_axis(axis, self.rank()?)
    }

    pub fn dim(self, axis: i64) -> Dim {
        let found = self.read(|entry| {
            let dims = entry.fact.dims.as_ref()?;
            Some(dims[resolve_axis(axis, dims.len())?])
        });
        found.unwrap_or(Dim::Unknown)
    }

    /// Its dimensions, but for one.
    pub fn with_dim(self, axis: i64, size: Dim) -> Option<Vec<Dim>> {
        let mut dims = self.dims()?;
        dims[self.axis(axis)?] = size;
        Some(dims)
    }

    /// The same type and shape.
    pub fn like(self) -> Fact {
        Fact::new(self.dtype(), self.dims())
    }

    /// A result that holds some of this value's elements, and so lies where they do.
    pub fn moved(self, dims: Option<Vec<Dim>>) -> Fact {
        let Fact {
            dtype,
            on_host,
            is_half,
            ..
        } = self.fact();
        Fact {
            on_host,
            is_half,
            ..Fact::new(dtype, dims)
        }
    }

    pub fn is_constant(self) -> bool {
        self.read(|entry| entry.fact.constant)
    }

    pub fn is_on_host(self) -> bool {
        self.read(|entry| entry.fact.on_host)
    }

    pub fn is_absent(self) -> bool {
        self.source() == Source::Absent
    }

    pub fn present(self) -> Option<Self> {
        (!self.is_absent()).then_some(self)
    }

    /// The elements of a small integer tensor, if they are all known.
    pub fn ints(self) -> Option<Vec<i64>> {
        self.read(|entry| entry.fact.known_elements())
    }

    /// The elements of a vector of integers, as far as they are known, if at least its length is.
    pub fn elements(self) -> Option<Vec<Dim>> {
        self.fact().elements.or_else(|| {
            let len = self.len().filter(|&len| len <= limits::RANK)?;
            Some(vec![Dim::Unknown; len])
        })
    }

    pub fn node_id(self) -> Option<NodeId> {
        match self.source() {
            Source::Node(id) => Some(id),
            _ => None,
        }
    }

    /// The node that gives this value.
    pub fn producer(self) -> Option<Node<'g>> {
        Some(self.graph.node(self.node_id()?))
    }

    /// The settings and inputs of the call that gives this value, if it is a `C`.
    pub fn as_call<C: TypedCall>(self) -> Option<(C, C::Inputs<Self>)> {
        let node = self.producer()?;
        let Op::Call(call) = &*node.op else {
            return None;
        };
        let call = C::from_call(call)?.clone();
        Some((call, NamedInputs::from_list(node.inputs.into_iter())))
    }

    fn cursor(self) -> Option<Cursor> {
        Some(self.graph.nodes.borrow()[self.node_id()?.0].cursor)
    }

    /// Whether a node of the body being rewritten gives it. Fusing any other would move work into a loop.
    pub fn is_nearby(self) -> bool {
        let body = self.graph.cursor.get().body;
        self.cursor().is_some_and(|own| own.body == body)
    }

    /// `Some` if one node alone uses the value, so that a fusion can make it vanish.
    pub fn single_use(self) -> Option<Self> {
        (self.uses() == 1 && self.is_nearby()).then_some(self)
    }

    /// New nodes go by the name of the node that gives this value.
    pub fn lend_name(self) {
        if let Some(Cursor { origin, .. }) = self.cursor() {
            self.graph
                .cursor
                .update(|cursor| Cursor { origin, ..cursor });
        }
    }
}
