//! Arithmetic on the host, for the types that a device would round: integers and float64. All inputs are on the host.
//!
//! The choice of kernels is inlined, so that a compiled engine links only those that its model uses.

mod map;
mod product;
mod range;
mod reduction;
mod table;

pub(super) use self::table::map_by_table;
use super::*;

pub(super) fn convert(x: &Value, to: Dtype) -> Result<Value> {
    x.cast(to)
}

impl Run for call::Cast {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::Cast { data } = inputs;
        if data.dtype() == self.to || data.is_empty() {
            return data.cast(self.to);
        }
        let (layout, bytes) = data.cast_elements(self.to)?;
        Value::from_result(cx.engine, self.to, layout, bytes)
    }
}
