//! Gathers the element-wise primitives that one program can compute.

use onnx_kiln_plan::program::MAX_STEPS;

use crate::ir::{Dim, Value};

/// Whether `part` is known to be broadcast in `whole`. Computing it there would repeat the work.
pub(super) fn is_repeated(part: Value<'_>, whole: Value<'_>) -> bool {
    let Some(own) = part.dims() else {
        return false;
    };
    let Some(dims) = whole.dims() else {
        return part.len() == Some(1);
    };
    let own_from_end = own.into_iter().rev().chain(std::iter::repeat(Dim::ONE));
    let mut pairs = own_from_end.zip(dims.into_iter().rev());
    pairs.any(|(own, dim)| own == Dim::ONE && dim != Dim::ONE)
}

/// What one kind of program can do.
pub struct Rules<'a, 'g> {
    /// Whether it computes this value.
    pub admits: &'a dyn Fn(Value<'g>) -> bool,
    /// Whether it stays within the kernels' limits with these members.
    pub fits: &'a dyn Fn(&Chain<'g>) -> bool,
}

/// Nothing but the result depends on the other members.
pub struct Chain<'g> {
    /// The result comes first.
    members: Vec<Value<'g>>,
    /// The members' inputs, once for each use.
    used: Vec<Value<'g>>,
}

impl<'g> Chain<'g> {
    pub fn new(result: Value<'g>) -> Self {
        let mut chain = Self {
            members: vec![result],
            used: Vec::new(),
        };
        chain.use_inputs_of(result);
        chain
    }

    pub fn result(&self) -> Value<'g> {
        self.members[0]
    }

    pub fn members(&self) -> &[Value<'g>] {
        &self.members
    }

    pub fn contains(&self, value: Value<'g>) -> bool {
        self.members.contains(&value)
    }

    pub fn is_single(&self) -> bool {
        self.members.len() == 1
    }

    fn use_inputs_of(&mut self, member: Value<'g>) {
        let node = member.producer().expect("a member is a primitive");
        self.used.extend(node.inputs);
    }

    /// Adds `next` if that saves work and the rules allow it.
    fn try_to_add(&mut self, next: Value<'g>, rules: &Rules<'_, 'g>) -> bool {
        let own_uses = self.used.iter().filter(|used| **used == next).count();
        let suits = !self.contains(next)
            && next.is_nearby()
            && next.uses() == own_uses
            && next.is_constant() == self.result().is_constant()
            && !is_repeated(next, self.result())
            && (rules.admits)(next);
        if !suits {
            return false;
        }

        self.members.push(next);
        if !(rules.fits)(self) {
            self.members.pop();
            return false;
        }
        self.use_inputs_of(next);
        true
    }

    pub fn grow(&mut self, rules: &Rules<'_, 'g>) {
        while self.members.len() < MAX_STEPS {
            let candidates = self.used.clone();
            let has_grown = candidates
                .into_iter()
                .any(|next| self.try_to_add(next, rules));
            if !has_grown {
                return;
            }
        }
    }
}
