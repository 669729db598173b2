//! NonZero.

use crate::Layout;
use crate::ops::*;

impl Run for call::NonZero {
    fn run(&self, _: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::NonZero { data: x } = inputs;
        byte_count(
            Dtype::I64,
            &[x.rank(), x.floats().filter(|value| *value != 0.0).count()],
        )?;
        let found: Vec<usize> = x
            .floats()
            .enumerate()
            .filter(|(_, value)| *value != 0.0)
            .map(|(at, _)| at)
            .collect();
        let Layout { dims, strides, .. } =
            Layout::contiguous(if x.rank() == 0 { &[1] } else { x.dims() });
        let along = |axis: usize| {
            found
                .iter()
                .map(|at| at / strides[axis] as usize % dims[axis])
                .collect::<Vec<_>>()
        };
        Value::from_indices(
            &[dims.len(), found.len()],
            &(0..dims.len()).flat_map(along).collect::<Vec<_>>(),
        )
    }
}
