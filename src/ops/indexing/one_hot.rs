//! OneHot.

use onnx_kiln_kernels as kernels;

use crate::Layout;
use crate::ops::*;

impl Run for call::OneHot {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::OneHot {
            indices,
            depth,
            off_value,
            on_value,
        } = inputs;
        let axis = resolve_axis(self.axis, indices.rank() + 1)?;
        let depth = depth.int()?.clamp(0, u32::MAX.into()) as usize;
        let (outer, inner) = indices.dims().split_at(axis);
        let (dtype, dims) = (on_value.dtype(), [outer, &[depth], inner].concat());
        if byte_count(dtype, &dims)? == 0 {
            return Ok(Value::empty(dtype, &dims));
        }
        let split = [outer.iter().product(), depth, inner.iter().product()];
        let (off, on) = (element(&off_value, dtype)?, element(&on_value, dtype)?);
        let marked = kernels::one_hot(&indices.elements()?, split, &off, &on)?;
        Value::from_result(cx.engine, dtype, Layout::contiguous(&dims), marked)
    }
}
