//! NonZero.

use onnx_kiln_kernels as kernels;

use crate::Layout;
use crate::ops::*;

/// The row-major positions of the elements that are not zero.
pub fn true_positions(x: &Value) -> Result<Vec<u32>> {
    let flags = convert(x, Dtype::BOOL)?;
    Ok(kernels::true_positions(&flags.elements()?)?)
}

impl Run for call::NonZero {
    fn run(&self, _: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::NonZero { data: x } = inputs;
        let positions = true_positions(&x)?;
        let sizes = if x.rank() == 0 { &[1] } else { x.dims() };
        let dims = [sizes.len(), positions.len()];
        if byte_count(Dtype::I64, &dims)? == 0 {
            return Ok(Value::empty(Dtype::I64, &dims));
        }
        let found = kernels::coordinates(positions, sizes)?;
        Ok(Value::from_memory(
            Dtype::I64,
            Layout::contiguous(&dims),
            found,
        ))
    }
}
