//! TopK's indices.

use onnx_kiln_kernels as kernels;

use super::Widened;
use crate::ops::*;
use crate::{Layout, PerAxis};

impl Run for call::TopIndices {
    fn run(&self, _: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::TopIndices { data: x, count } = inputs;
        let Self { axis, largest } = *self;
        let (axis, count) = (resolve_axis(axis, x.rank())?, count.int()?);
        let size = x.dims()[axis];
        ensure!(
            (0..=size as i64).contains(&count),
            InvalidValue,
            "there is no top {count} of {size} elements."
        );
        let count = count as usize;
        let dims = with_size(x.dims(), axis, count);
        if byte_count(Dtype::I64, &dims)? == 0 {
            return Ok(Value::empty(Dtype::I64, &dims));
        }
        let others = (0..x.rank()).filter(|&other| other != axis);
        let order: PerAxis<usize> = others.chain([axis]).collect();
        let rows = permuted(&x, &order).row_major()?;
        // The search is over floats. Where they round, the elements themselves decide among the few that it leaves.
        let rounded = convert(&rows, Dtype::F32)?;
        let is_rounded = x.dtype() != Dtype::F32 && x.width() >= size_of::<f32>();
        let exact = is_rounded.then(|| Widened::new(&rows)).transpose()?;
        let exact = exact.as_ref().map(Widened::numbers);
        let top = kernels::top_k(&rounded.elements()?, exact, size, count, largest)?;
        Ok(Value::from_memory(
            Dtype::I64,
            Layout::in_order(&dims, &order),
            top,
        ))
    }
}
