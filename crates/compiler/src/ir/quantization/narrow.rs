//! Tensors of 4- and 2-bit integers. The compiler sees them as 8-bit ones, which a call makes from the file's bytes.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::{Packing, call, inputs};

use crate::ir::{Dim, Fact, Graph, Op, Source, Value};

/// How many calls that move elements may lie between a narrow tensor and a node that asks for its type.
const MAX_MOVES: usize = 64;

/// The type that a narrow one is computed in.
pub(super) fn widened_dtype(dtype: Dtype) -> Dtype {
    match dtype {
        Dtype::I4 | Dtype::I2 => Dtype::I8,
        Dtype::U4 | Dtype::U2 => Dtype::U8,
        other => other,
    }
}

impl Graph<'_> {
    /// The value of a slot, if it has a narrow type.
    pub fn narrow_weight(&self, number: usize) -> Option<Value<'_>> {
        let slot = &self.model.slots[number];
        if !slot.dtype.is_narrow_integer() {
            return None;
        }
        let packed = Fact {
            constant: true,
            on_host: true,
            ..Fact::fixed(Dtype::U8, &[slot.byte_len()])
        };
        let bytes = self.add_value(Source::Slot(number), packed);
        let widen = call::Widen {
            dtype: slot.dtype,
            dims: slot.dims.clone().into(),
        };
        let fact = Fact::fixed(widened_dtype(slot.dtype), &slot.dims).on_host(true);
        Some(self.call(widen, inputs::Widen { bytes }, fact))
    }
}

impl Value<'_> {
    /// The type as the file has it, if this is one of its narrow tensors.
    pub fn stored_narrow_dtype(self) -> Option<Dtype> {
        let (call::Widen { dtype, .. }, _) = self.as_call()?;
        Some(dtype)
    }

    /// The type that ONNX gives it: a narrow one also where a file's tensor was reshaped, sliced or joined since.
    pub fn onnx_dtype(self) -> Dtype {
        let moved_from = |value: &Self| {
            let node = value.producer()?;
            let is_move =
                matches!(*node.op, Op::Call(_)) && value.as_call::<call::Cast>().is_none();
            let source = *node.inputs.first()?;
            (is_move && source.dtype() == value.dtype()).then_some(source)
        };
        let mut sources = std::iter::successors(Some(self), moved_from).take(MAX_MOVES);
        sources
            .find_map(Self::stored_narrow_dtype)
            .unwrap_or(self.dtype())
    }

    /// As Gather. From a narrow tensor, only the elements that are taken are widened.
    pub fn gather_packed(self, indices: Self, axis: i64) -> Self {
        let gathered = self.gather(indices, axis);
        let (Some((call::Widen { dtype, dims }, inputs::Widen { bytes })), Some(axis)) =
            (self.as_call(), self.axis(axis))
        else {
            return gathered;
        };
        let gather = call::GatherNarrow { dtype, dims, axis };
        self.graph.call(
            gather,
            inputs::GatherNarrow { bytes, indices },
            gathered.fact(),
        )
    }

    /// As Unpack.
    pub fn unpack(self, packing: Packing, axis: i64, count: Self) -> Self {
        let size = count
            .elements()
            .and_then(|elements| elements.first().copied());
        let fact = Fact::new(Dtype::U8, self.with_dim(axis, size.unwrap_or(Dim::Unknown)));
        let inputs = inputs::UnpackCodes { words: self, count };
        self.graph.call(
            call::UnpackCodes { packing, axis },
            inputs,
            fact.on_host(true),
        )
    }
}
