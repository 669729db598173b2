//! The check of lengths and positions that only a run knows.

use crate::ops::*;

impl Run for call::CheckBounds {
    fn run(&self, _: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let (least, most) = (inputs.least.int()?, inputs.most.int()?);
        for number in inputs.x.ints() {
            ensure!(
                (least..=most).contains(&number),
                InvalidValue,
                "{} is {number}, but must lie between {least} and {most}.",
                self.what
            );
        }
        Ok(inputs.x)
    }
}
