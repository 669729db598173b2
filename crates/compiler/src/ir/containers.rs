//! Tells tensors from sequences and optionals, and takes values out of optionals.

use onnx_kiln_plan::{call, inputs};

use super::{Dim, Fact, Form, Presence, Value};

impl Value<'_> {
    /// Whether it is sure to be a tensor: not a sequence, and not an optional that may be empty.
    pub fn is_tensor(self) -> bool {
        self.fact().is_tensor()
    }

    /// `None` unless it is a sequence.
    pub fn sequence_length(self) -> Option<Dim> {
        match self.fact().form {
            Form::Sequence { length } => Some(length),
            Form::Tensor => None,
        }
    }

    /// What an optional holds, or else the value itself. A run fails here if the optional is empty.
    pub fn held(self) -> Self {
        let fact = self.fact();
        if fact.presence == Presence::Always {
            return self;
        }
        let fact = Fact {
            presence: Presence::Always,
            ..fact
        };
        let inputs = inputs::OptionalGetElement { optional: self };
        self.graph.call(call::OptionalGetElement {}, inputs, fact)
    }

    /// For a place that needs a tensor; `None` for a sequence. An optional will do, since ONNX takes the final state of
    /// a Loop to have the type that the body gives, even if the initial state is an optional.
    pub fn into_tensor(self) -> Option<Self> {
        self.sequence_length().is_none().then(|| self.held())
    }
}
