//! What can be done with a sequence: at compile time if its tensors and the position are known, or else in a run. A
//! position that is out of range is left to the run too, since the branch that has it may never be taken.

use onnx_kiln_onnx::{Dtype, resolve_axis};
use onnx_kiln_plan::{call, inputs};

use super::split::Splitting;
use crate::ir::{Dim, Fact, Graph, Value};
use crate::lower::Site;

/// The most tensors that are followed one by one.
const MAX_LISTED: usize = 128;
/// Each operator on such a list may copy it. In a graph that has grown past this many nodes, none does.
const LISTING_WORK_LIMIT: usize = 100_000;

pub fn construct<'g>(graph: &'g Graph<'g>, dtype: Dtype, tensors: Vec<Value<'g>>) -> Value<'g> {
    let facts = tensors.iter().map(|tensor| tensor.like());
    let common = facts.reduce(|common, next| common.either(&next));
    let length = Dim::Known(tensors.len() as i64);
    let fact = common.unwrap_or(Fact::new(dtype, None)).sequence_of(length);
    graph.call(
        call::SequenceConstruct {},
        inputs::SequenceConstruct { tensors },
        fact,
    )
}

/// A position among `count`, if it is known and in range. Negative ones count back from `len`.
fn known_position(position: Value<'_>, len: usize, count: usize) -> Option<usize> {
    let &[position] = &position.ints()?[..] else {
        return None;
    };
    let from_start = if position < 0 {
        position + len as i64
    } else {
        position
    };
    usize::try_from(from_start)
        .ok()
        .filter(|&position| position < count)
}

#[derive(Clone, Copy)]
pub struct Sequence<'g> {
    value: Value<'g>,
    length: Dim,
    may_list: bool,
}

impl<'g> Sequence<'g> {
    pub fn input_of(site: &Site<'_, 'g>) -> Result<Self, String> {
        let value = site.input("input_sequence")?.held();
        let length = value.sequence_length();
        Ok(Self {
            value,
            length: length.ok_or("its input 'input_sequence' is not a sequence")?,
            may_list: site.lowerer.work_done() <= LISTING_WORK_LIMIT,
        })
    }

    pub fn dtype(self) -> Dtype {
        self.value.dtype()
    }

    fn listed_len(self) -> Option<usize> {
        let len = usize::try_from(self.length.known()?).ok()?;
        (self.may_list && len <= MAX_LISTED).then_some(len)
    }

    fn known_tensors(self) -> Option<Vec<Value<'g>>> {
        let len = self.listed_len()?;
        if let Some(splitting) = Splitting::of(self.value) {
            return (0..len).map(|position| splitting.part(position)).collect();
        }
        let (call::SequenceConstruct {}, inputs) = self.value.as_call()?;
        Some(inputs.tensors)
    }

    fn known_tensor(self, position: Value<'g>) -> Option<Value<'g>> {
        let len = self.listed_len()?;
        let position = known_position(position, len, len)?;
        match Splitting::of(self.value) {
            Some(splitting) => splitting.part(position),
            None => Some(self.known_tensors()?[position]),
        }
    }

    pub fn length(self) -> Value<'g> {
        let fact = Fact::fixed(Dtype::I64, &[]).with_elements(Some(vec![self.length]));
        let inputs = inputs::SequenceLength {
            sequence: self.value,
        };
        self.value.graph.call(call::SequenceLength {}, inputs, fact)
    }

    pub fn at(self, position: Value<'g>) -> Value<'g> {
        if let Some(tensor) = self.known_tensor(position) {
            return tensor;
        }
        let sequence = self.value;
        let inputs = inputs::SequenceAt { sequence, position };
        sequence
            .graph
            .call(call::SequenceAt {}, inputs, sequence.like())
    }

    fn listed_with(self, tensor: Value<'g>, position: Value<'g>) -> Option<Vec<Value<'g>>> {
        let len = self.listed_len()?;
        let position = match position.present() {
            Some(position) => known_position(position, len, len + 1)?,
            None => len,
        };
        let mut tensors = self.known_tensors()?;
        tensors.insert(position, tensor);
        Some(tensors)
    }

    pub fn insert(self, tensor: Value<'g>, position: Value<'g>) -> Value<'g> {
        let sequence = self.value;
        if let Some(tensors) = self.listed_with(tensor, position) {
            return construct(sequence.graph, self.dtype(), tensors);
        }
        let common = sequence.fact().either(&tensor.like().sequence_of(Dim::ONE));
        let fact = common.sequence_of(self.length.map(|length| length.checked_add(1)));
        let inputs = inputs::SequenceInsert {
            sequence,
            tensor,
            position,
        };
        sequence.graph.call(call::SequenceInsert {}, inputs, fact)
    }

    fn listed_without(self, position: Value<'g>) -> Option<Vec<Value<'g>>> {
        let len = self.listed_len()?;
        let position = match position.present() {
            Some(position) => known_position(position, len, len)?,
            None => len.checked_sub(1)?,
        };
        let mut tensors = self.known_tensors()?;
        tensors.remove(position);
        Some(tensors)
    }

    pub fn erase(self, position: Value<'g>) -> Value<'g> {
        let sequence = self.value;
        if let Some(tensors) = self.listed_without(position) {
            return construct(sequence.graph, self.dtype(), tensors);
        }
        let length = self.length.map(|length| (length > 0).then(|| length - 1));
        let fact = sequence.like().sequence_of(length);
        let inputs = inputs::SequenceErase { sequence, position };
        sequence.graph.call(call::SequenceErase {}, inputs, fact)
    }

    fn stacked_dims(self, axis: i64) -> Option<Vec<Dim>> {
        let mut dims = self.value.dims()?;
        dims.insert(resolve_axis(axis, dims.len() + 1)?, self.length);
        Some(dims)
    }

    pub fn concat(self, axis: i64, new_axis: bool) -> Value<'g> {
        if let Some(mut parts) = self.known_tensors().filter(|parts| !parts.is_empty()) {
            if new_axis {
                parts = parts.iter().map(|part| part.unsqueeze(&[axis])).collect();
            }
            return Value::concat(&parts, axis);
        }
        let sequence = self.value;
        let dims = if new_axis {
            self.stacked_dims(axis)
        } else {
            sequence.with_dim(axis, Dim::Unknown)
        };
        sequence.graph.call(
            call::ConcatFromSequence { axis, new_axis },
            inputs::ConcatFromSequence { sequence },
            Fact::new(self.dtype(), dims),
        )
    }
}
