//! Literals, and the slots whose values the compiler looks at.

use half::f16;
use onnx_kiln_onnx::{Data, Dtype, SMALL_BYTES};
use onnx_kiln_plan::Pinned;

use super::{Dim, Fact, Graph, Source, Value};

impl<'m> Graph<'m> {
    fn literal(&self, fact: Fact, bytes: &[u8]) -> Value<'_> {
        let fact = Fact {
            constant: true,
            on_host: true,
            ..fact
        };
        self.add_value(Source::Literal(bytes.into()), fact)
    }

    pub fn integers(&self, dtype: Dtype, dims: &[usize], elements: &[i64]) -> Value<'_> {
        let width = dtype.bits() / 8;
        let narrowed = |element: &i64| element.to_le_bytes().into_iter().take(width);
        let bytes: Vec<u8> = elements.iter().flat_map(narrowed).collect();
        let known = elements.iter().copied().map(Dim::Known).collect();
        self.literal(Fact::fixed(dtype, dims).with_elements(Some(known)), &bytes)
    }

    /// An int64 vector.
    pub fn ints(&self, elements: &[i64]) -> Value<'_> {
        self.integers(Dtype::I64, &[elements.len()], elements)
    }

    /// A float32 vector.
    pub fn floats(&self, elements: &[f32]) -> Value<'_> {
        let bytes: Vec<u8> = elements.iter().flat_map(|x| x.to_le_bytes()).collect();
        self.literal(Fact::fixed(Dtype::F32, &[elements.len()]), &bytes)
    }

    pub fn scalar(&self, dtype: Dtype, value: f64) -> Value<'_> {
        let fact = Fact::fixed(dtype, &[]);
        match dtype {
            Dtype::F32 | Dtype::F16 => self.literal(fact, &(value as f32).to_le_bytes()),
            Dtype::F64 => self.literal(fact, &value.to_le_bytes()),
            _ => self.integers(dtype, &[], &[value as i64]),
        }
    }

    fn small_slot(&self, slot: usize) -> Option<&'m [u8]> {
        match &self.model.slots[slot].data {
            Data::Bytes(bytes) if bytes.len() <= SMALL_BYTES => Some(bytes),
            _ => None,
        }
    }

    /// The bytes of a small slot. Whoever relies on them calls `pin_peeked`.
    fn peek(&self, slot: usize) -> Option<&'m [u8]> {
        let bytes = self.small_slot(slot)?;
        self.peeked.borrow_mut().push(slot);
        Some(bytes)
    }

    /// The plan now depends on the slots that were looked at, so a file must hold the same values in them.
    pub fn pin_peeked(&self) {
        self.pinned.borrow_mut().extend(self.peeked.take());
    }

    pub(super) fn forget_peeked(&self) {
        self.peeked.borrow_mut().clear();
    }

    pub fn pinned(&self) -> Vec<Pinned> {
        let with_bytes = |&slot: &usize| {
            let bytes = self.small_slot(slot)?.to_vec().into();
            Some(Pinned { slot, bytes })
        };
        self.pinned.borrow().iter().filter_map(with_bytes).collect()
    }
}

fn number_at(dtype: Dtype, bytes: &[u8], position: usize) -> f64 {
    match dtype {
        Dtype::F16 => f16::from_le_bytes(bytes.as_chunks().0[position]).into(),
        Dtype::F32 => f32::from_le_bytes(bytes.as_chunks().0[position]).into(),
        Dtype::F64 => f64::from_le_bytes(bytes.as_chunks().0[position]),
        _ => dtype.integer_at(bytes, position) as f64,
    }
}

impl Value<'_> {
    /// The type as the file has it, if this is one of its tensors.
    pub fn stored_dtype(self) -> Option<Dtype> {
        match self.source() {
            Source::Slot(slot) => Some(self.graph.model.slots[slot].dtype),
            _ => None,
        }
    }

    /// The elements of a literal or a small slot. A rewrite that looks at a slot pins it.
    pub fn numbers(self) -> Option<Vec<f64>> {
        let source = self.source();
        let (dtype, bytes) = match &source {
            Source::Literal(bytes) => (self.dtype(), &**bytes),
            Source::Slot(slot) => (self.stored_dtype()?, self.graph.peek(*slot)?),
            _ => return None,
        };
        let positions = 0..self.len()?;
        Some(
            positions
                .map(|position| number_at(dtype, bytes, position))
                .collect(),
        )
    }

    /// Its value, if it is known, has one element, and adds no axes when it is broadcast with `other`.
    pub fn number_beside(self, other: Self) -> Option<f64> {
        let is_scalar = self.len() == Some(1) && self.rank()? <= other.rank().unwrap_or(0);
        if !is_scalar {
            return None;
        }
        Some(self.numbers()?[0])
    }
}
