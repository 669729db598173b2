//! Allocation that fails with an error instead of a trap, and the limit on a tensor's size.

use bytemuck::Zeroable;
use onnx_kiln_onnx::Dtype;

use crate::error::bail;
use crate::{Error, ErrorKind, Result};

/// The most bytes in one tensor, which is all that one wasm allocation holds.
pub const MAX_BYTES: usize = (1 << 31) - 1;
/// A device holds every element as a float32.
pub const MAX_ELEMENTS: usize = MAX_BYTES / size_of::<f32>();

/// How many elements a tensor of these dimensions has, if that is within the limit.
pub fn element_count(dims: &[usize]) -> Result<usize> {
    // Zeros are skipped so that strides, which multiply the other dimensions, cannot overflow either.
    match dims
        .iter()
        .try_fold(1_usize, |count, &size| count.checked_mul(size.max(1)))
    {
        Some(count) if count <= MAX_ELEMENTS => Ok(if dims.contains(&0) { 0 } else { count }),
        _ => bail!(
            LimitExceeded,
            "a tensor of shape {dims:?} is past the limit of {MAX_ELEMENTS} elements."
        ),
    }
}

/// How many bytes such a tensor takes on the host, if that is within the limit.
pub fn byte_count(dtype: Dtype, dims: &[usize]) -> Result<usize> {
    match element_count(dims)?.checked_mul(dtype.bits() / 8) {
        Some(bytes) if bytes <= MAX_BYTES => Ok(bytes),
        _ => bail!(
            LimitExceeded,
            "a tensor of {dtype} with the shape {dims:?} is past the limit of 2 GiB."
        ),
    }
}

pub fn zeroed<T: Zeroable>(len: usize) -> Result<Vec<T>> {
    bytemuck::allocation::try_zeroed_vec(len).map_err(|()| {
        let mebibytes = (len as u64 * size_of::<T>() as u64) >> 20;
        Error::new(
            ErrorKind::OutOfMemory,
            format!("There is no memory left for a tensor of {mebibytes} MiB."),
        )
    })
}

/// The elements of a tensor whose `dtype` is `T`, all zero.
pub fn zeroed_tensor<T: Zeroable>(dtype: Dtype, dims: &[usize]) -> Result<Vec<T>> {
    zeroed(byte_count(dtype, dims)? / size_of::<T>())
}
