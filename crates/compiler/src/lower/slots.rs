//! The values that stand for a file's tensors.

use onnx_kiln_onnx::{Data, Dtype};
use onnx_kiln_plan::placement;

use crate::ir::{Fact, Graph, Source, Value};

/// The plan will work with whatever elements a file has there.
pub fn as_weight<'g>(graph: &'g Graph<'g>, number: usize) -> Value<'g> {
    if let Some(packed) = graph.narrow_weight(number) {
        return packed;
    }
    let slot = &graph.model.slots[number];
    let fact = Fact {
        constant: true,
        on_host: !placement::weight_goes_to_device(slot.dtype, slot.byte_len()),
        is_half: slot.dtype == Dtype::F16,
        ..Fact::fixed(slot.dtype, &slot.dims)
    };
    graph.add_value(Source::Slot(number), fact)
}

/// Short vectors of integers are shapes and axes. As literals they can be folded, and their slots are pinned.
pub fn as_literal<'g>(graph: &'g Graph<'g>, number: usize) -> Option<Value<'g>> {
    let slot = &graph.model.slots[number];
    let is_integer = matches!(slot.dtype, Dtype::I64 | Dtype::I32 | Dtype::BOOL);
    let is_short = matches!(slot.dims[..], [] | [..=Fact::MAX_ELEMENTS]);
    let Data::Bytes(bytes) = &slot.data else {
        return None;
    };
    if !is_integer || !is_short {
        return None;
    }
    // Looking at the numbers pins the slot. They are floats, which would round large integers.
    let count = as_weight(graph, number).numbers()?.len();
    let elements: Vec<i64> = (0..count)
        .map(|position| slot.dtype.integer_at(bytes, position))
        .collect();
    Some(graph.integers(slot.dtype, &slot.dims, &elements))
}
