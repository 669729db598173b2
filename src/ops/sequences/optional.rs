//! Optionals, which are the values that they hold, or else absent.

use super::*;

impl Run for call::OptionalHasElement {
    fn run(&self, _: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let has_element = inputs.optional.present().is_some();
        Ok(Value::from_bytes(
            Dtype::BOOL,
            &[],
            vec![has_element.into()],
        ))
    }
}

impl Run for call::OptionalGetElement {
    fn run(&self, _: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        ensure!(
            inputs.optional.present().is_some(),
            InvalidValue,
            "an optional is empty, but its element is needed."
        );
        Ok(inputs.optional)
    }
}
