//! Tensors of 4- and 2-bit integers. They stay as the file has them, and are computed with as 8-bit ones.

use super::*;
use crate::Layout;
use crate::memory::zeroed;

/// A tensor that consists of equally long runs of elements, which begin at these positions of `bytes`.
fn widened_runs(
    bytes: &Value,
    dtype: Dtype,
    starts: &mut dyn Iterator<Item = usize>,
    run: usize,
    dims: &[usize],
) -> Result<Value> {
    let (bytes, bits) = (bytes.buffer(), dtype.bits());
    let (wide_dtype, sign) = if dtype.is_signed_integer() {
        (Dtype::I8, 1 << (bits - 1))
    } else {
        (Dtype::U8, 0)
    };
    let mut wide: Vec<u8> = zeroed(element_count(dims)?)?;
    for (elements, start) in wide.chunks_exact_mut(run.max(1)).zip(starts) {
        for (position, element) in (start..).zip(elements) {
            *element = (code_at(bytes, bits, position) ^ sign).wrapping_sub(sign);
        }
    }
    Ok(Value::from_bytes(wide_dtype, dims, wide))
}

impl Run for call::Widen {
    fn run(&self, _: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let len = element_count(&self.dims)?;
        widened_runs(&inputs.bytes, self.dtype, &mut (0..1), len, &self.dims)
    }
}

impl Run for call::GatherNarrow {
    fn run(&self, _: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::GatherNarrow { bytes, indices } = inputs;
        let (outer, rest) = self.dims.split_at(self.axis);
        let (size, inner) = (rest[0], &rest[1..]);

        // Messages speak of the table by its name and its own shape.
        let mut table = bytes.with_layout(Layout {
            dims: self.dims[..].into(),
            strides: vec![0; self.dims.len()].into(),
            offset: 0,
        });
        if let Some(name) = bytes.name() {
            table = table.named(name);
        }
        let positions = checked_positions(&table, &indices, self.axis)?;

        let dims = [outer, indices.dims(), inner].concat();
        element_count(&dims)?;
        let run: usize = inner.iter().product();
        let start = |slab: usize, position: u32| (slab * size + position as usize) * run;
        let slabs = 0..outer.iter().product();
        let mut starts =
            slabs.flat_map(|slab| positions.iter().map(move |&position| start(slab, position)));
        widened_runs(&bytes, self.dtype, &mut starts, run, &dims)
    }
}
