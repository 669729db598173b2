//! A caller's tensor becomes a value. The browser's bindings and the native host check and copy it the same way.

use onnx_kiln_onnx::{Dtype, SMALL_BYTES, limits};

use crate::backend::{Engine, View, call};
use crate::error::ensure;
use crate::memory::{byte_count, element_count, zeroed};
use crate::{Result, Value};

/// Checks that an input of these dimensions is within the limits.
pub fn check_dims(name: &str, dims: &[usize]) -> Result<()> {
    ensure!(
        dims.len() <= limits::RANK,
        LimitExceeded,
        "Input '{name}' has more than {} dimensions.",
        limits::RANK
    );
    element_count(dims)
        .map(drop)
        .map_err(|error| error.at(format_args!("Input '{name}'")))
}

/// Checks that `len` elements fill dimensions which have passed `check_dims`.
pub fn check_length(name: &str, dims: &[usize], len: usize) -> Result<()> {
    let needed = dims.iter().product::<usize>();
    ensure!(
        len == needed,
        InputLength,
        "Input '{name}' holds {len} elements, but its dims {dims:?} need {needed}."
    );
    Ok(())
}

/// `fill` writes the elements, row-major and little-endian, to the place where they stay.
pub fn import(
    engine: &Engine,
    dtype: Dtype,
    dims: &[usize],
    fill: &dyn Fn(&mut [u8]),
) -> Result<Value> {
    let len = dims.iter().product::<usize>();
    if len == 0 {
        return Ok(Value::empty(dtype, dims));
    }
    if dtype == Dtype::F32 && len * size_of::<f32>() > SMALL_BYTES {
        let mut values: Vec<f32> = zeroed(len)?;
        fill(bytemuck::cast_slice_mut(&mut values));
        return Ok(Value::from_view(
            dtype,
            View::contiguous(call!(engine, upload(values))?, dims),
        ));
    }
    let mut values = zeroed(byte_count(dtype, dims)?)?;
    fill(&mut values);
    if dtype == Dtype::BOOL {
        values
            .iter_mut()
            .for_each(|value| *value = (*value != 0).into());
    }
    Ok(Value::from_bytes(dtype, dims, values))
}
