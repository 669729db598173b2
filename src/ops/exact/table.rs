//! A function of one byte has only 256 results, so a large tensor looks them up.

use onnx_kiln_kernels::exact::look_up;

use crate::ops::*;
use crate::{Layout, PerAxis};

/// With fewer elements, making the table takes too large a share.
const LEAST_FOR_TABLE: usize = 2048;

/// As `map` on the CPU, if the program takes one tensor of bytes on the host to bytes, and all else is numbers.
pub fn map_by_table(
    cx: &Context<'_>,
    values: &[Value],
    program: Program<'_>,
    dtype: Dtype,
) -> Result<Option<Value>> {
    let is_large = |x: &Value| x.len() >= LEAST_FOR_TABLE && x.width() == 1 && x.is_on_host();
    let Some(position) = values.iter().position(is_large) else {
        return Ok(None);
    };
    let x = &values[position];
    let is_number = |value: &&Value| value.len() == 1 && value.rank() <= x.rank();
    let others_are_numbers = values.iter().filter(is_number).count() == values.len() - 1;
    if !others_are_numbers || !call!(cx.engine, computes_on_host()) {
        return Ok(None);
    }

    let mut dims = PerAxis::filled(x.rank(), 1);
    dims[0] = 256;
    let mut operands = values.to_vec();
    operands[position] = Value::from_vec(x.dtype(), &dims, (0..=u8::MAX).collect());
    let results = map(cx, operands, program, Dtype::F32)?;
    let results = results.shared_with_host().unwrap_or(results);
    let table = results.cast(dtype)?.row_major()?;
    let table = table.dense_bytes().first_chunk();
    let found = look_up(
        x.row_major()?.dense_bytes(),
        table.expect("one result for each byte"),
    )?;
    let layout = Layout::contiguous(x.dims());
    Ok(Some(Value::from_memory(dtype, layout, found)))
}
