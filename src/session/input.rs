//! A caller's tensor becomes a value. The browser's bindings and the native host check and copy it the same way.

use onnx_kiln_kernels::{Bytes, Writer, exact};
use onnx_kiln_onnx::{Dtype, limits};
use onnx_kiln_plan::placement;

use crate::backend::{Engine, View, call};
use crate::error::ensure;
use crate::memory::{byte_count, element_count};
use crate::{Layout, Result, Value};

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

/// `write` puts the elements, row-major and little-endian, in the place where they stay.
pub fn import(engine: &Engine, dtype: Dtype, dims: &[usize], write: Writer<'_>) -> Result<Value> {
    let len = byte_count(dtype, dims)?;
    if len == 0 {
        return Ok(Value::empty(dtype, dims));
    }
    let mut bytes = Bytes::written_by(len, write)?;
    if placement::weight_goes_to_device(dtype, len) {
        if dtype != Dtype::F32 {
            bytes = exact::cast(&bytes, dtype, Dtype::F32)?;
        }
        let buffer = call!(engine, upload(bytes.into_floats()))?;
        return Ok(Value::from_view(dtype, View::contiguous(buffer, dims)));
    }
    if dtype == Dtype::BOOL {
        exact::make_truth_values(&mut bytes);
    }
    Ok(Value::from_memory(dtype, Layout::contiguous(dims), bytes))
}
