//! The transpositions of FusedMatMul, where only a run knows the rank.

use crate::ops::*;

impl Run for call::ArrangeFactor {
    fn run(&self, _: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        Ok(permuted(&inputs.factor, &self.axes(inputs.factor.rank())))
    }
}
