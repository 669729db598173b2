//! A handle on one value: what it is, and how it was made.

use half::f16;
use onnx_kiln_onnx::{Dtype, resolve_axis};

use super::{Call, Dim, Fact, Graph, Op, Source};

#[derive(Clone, Copy)]
pub struct Value<'g> {
    pub graph: &'g Graph<'g>,
    pub id: usize,
}

impl PartialEq for Value<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Graph<'_> {
    fn literal(&self, fact: Fact, bytes: Vec<u8>) -> Value<'_> {
        self.add_value(
            Source::Literal(bytes),
            Fact {
                constant: true,
                on_host: true,
                ..fact
            },
        )
    }

    pub fn integers(&self, dtype: Dtype, dims: &[usize], elements: &[i64]) -> Value<'_> {
        let bytes = elements
            .iter()
            .flat_map(|element| element.to_le_bytes().into_iter().take(dtype.bits() / 8));
        let fact = Fact::fixed(dtype, dims)
            .with_elements(Some(elements.iter().copied().map(Dim::Known).collect()));
        self.literal(fact, bytes.collect())
    }

    /// An int64 vector.
    pub fn ints(&self, elements: &[i64]) -> Value<'_> {
        self.integers(Dtype::I64, &[elements.len()], elements)
    }

    pub fn floats(&self, elements: &[f32]) -> Value<'_> {
        self.literal(
            Fact::fixed(Dtype::F32, &[elements.len()]),
            elements.iter().flat_map(|x| x.to_le_bytes()).collect(),
        )
    }

    pub fn scalar(&self, dtype: Dtype, value: f64) -> Value<'_> {
        match dtype {
            Dtype::F32 | Dtype::F16 => {
                self.literal(Fact::fixed(dtype, &[]), (value as f32).to_le_bytes().into())
            }
            Dtype::F64 => self.literal(Fact::fixed(dtype, &[]), value.to_le_bytes().into()),
            _ => self.integers(dtype, &[], &[value as i64]),
        }
    }

    /// Calls a function of the runtime with each input, then the settings.
    pub fn call(
        &self,
        function: &str,
        inputs: &[Value<'_>],
        settings: &str,
        host: std::ops::Range<usize>,
        fact: Fact,
    ) -> Value<'_> {
        self.add_node(
            Op::Call(Call::of(function, inputs.len(), settings, host)),
            inputs,
            fact,
        )
    }
}

impl<'g> Value<'g> {
    pub fn source(self) -> Source {
        self.graph.entries.borrow()[self.id].source.clone()
    }

    pub fn fact(self) -> Fact {
        self.graph.entries.borrow()[self.id].fact.clone()
    }

    pub fn uses(self) -> usize {
        self.graph.entries.borrow()[self.id].uses
    }

    pub fn dtype(self) -> Dtype {
        self.fact().dtype
    }

    pub fn dims(self) -> Option<Vec<Dim>> {
        self.fact().dims
    }

    pub fn rank(self) -> Option<usize> {
        self.dims().map(|dims| dims.len())
    }

    /// An axis that may count from the end, if the rank is known and has it.
    pub fn axis(self, axis: i64) -> Option<usize> {
        resolve_axis(axis, self.rank()?)
    }

    pub fn dim(self, axis: i64) -> Dim {
        self.axis(axis)
            .zip(self.dims())
            .map_or(Dim::Unknown, |(axis, dims)| dims[axis])
    }

    /// The same type and shape.
    pub fn like(self) -> Fact {
        Fact::new(self.dtype(), self.dims())
    }

    pub fn is_constant(self) -> bool {
        self.fact().constant
    }

    pub fn is_on_host(self) -> bool {
        self.fact().on_host
    }

    pub fn present(self) -> Option<Self> {
        (self.source() != Source::Absent).then_some(self)
    }

    pub fn node_number(self) -> Option<usize> {
        if let Source::Node(number) = self.source() {
            Some(number)
        } else {
            None
        }
    }

    /// The primitive that gives this value, and its inputs.
    pub fn producer(self) -> Option<(Op, Vec<Self>)> {
        let node = self.graph.node(self.node_number()?);
        Some((node.op, self.graph.values(&node.inputs)))
    }

    /// Whether a node of the body being rewritten gives it. Fusing any other would move work into a loop.
    pub fn is_nearby(self) -> bool {
        self.node_number().is_some_and(|number| {
            self.graph.nodes.borrow()[number].body == self.graph.place.get().1
        })
    }

    /// `Some` if one node alone uses the value, so that a fusion can make it vanish.
    pub fn single_use(self) -> Option<Self> {
        (self.uses() == 1 && self.is_nearby()).then_some(self)
    }

    /// New nodes go by the name of the node that gives this value.
    pub fn lend_name(self) {
        if let Some(number) = self.node_number() {
            self.graph
                .place
                .set((self.graph.node(number).origin, self.graph.place.get().1));
        }
    }

    /// The type as the file has it, if this is one of its tensors.
    pub fn stored_dtype(self) -> Option<Dtype> {
        if let Source::Slot(slot) = self.source() {
            Some(self.graph.model.slots[slot].dtype)
        } else {
            None
        }
    }

    /// The elements of a literal or a small slot. A rewrite that looks at a slot pins it.
    pub fn numbers(self) -> Option<Vec<f64>> {
        let (dtype, bytes) = match self.source() {
            Source::Literal(bytes) => (self.dtype(), bytes),
            Source::Slot(slot) => (self.stored_dtype()?, self.graph.peek(slot)?.to_vec()),
            _ => return None,
        };
        let number = |at: usize| match dtype {
            Dtype::F16 => f16::from_le_bytes(bytes.as_chunks().0[at]).into(),
            Dtype::F32 => f32::from_le_bytes(bytes.as_chunks().0[at]).into(),
            Dtype::F64 => f64::from_le_bytes(bytes.as_chunks().0[at]),
            _ => dtype.integer_at(&bytes, at) as f64,
        };
        Some((0..self.fact().len()?).map(number).collect())
    }

    /// Whether it has one element, and adds no axes when it is broadcast with `other`.
    pub fn is_scalar_beside(self, other: Self) -> bool {
        self.fact().len() == Some(1) && self.rank() <= other.rank().or(Some(0))
    }

    /// Its value, if it is a known scalar beside `other`.
    pub fn number_beside(self, other: Self) -> Option<f64> {
        self.is_scalar_beside(other)
            .then(|| self.numbers())?
            .map(|numbers| numbers[0])
    }

    /// The elements of a small integer tensor, if they are all known.
    pub fn ints(self) -> Option<Vec<i64>> {
        self.fact().known_elements()
    }

    /// The elements of a vector of integers, as far as they are known, if at least its length is.
    pub fn elements(self) -> Option<Vec<Dim>> {
        let fact = self.fact();
        let len = fact
            .len()
            .filter(|&len| len <= onnx_kiln_onnx::limits::RANK);
        fact.elements.or(len.map(|len| vec![Dim::Unknown; len]))
    }
}
