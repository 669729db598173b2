//! Which tensors live on the host. The runtime places them by these rules, so the compiler can tell where a `Read` is
//! needed.

use onnx_kiln_onnx::{Dtype, SMALL_BYTES};

/// The most elements of a vector or a mask that `Map` computes on the host. Such floats are often scales for shapes.
const HOST_VECTOR: usize = 64;

/// Whether one of a file's tensors streams to the device.
pub fn weight_goes_to_device(dtype: Dtype, byte_len: usize) -> bool {
    matches!(dtype, Dtype::F32 | Dtype::F16) && byte_len > SMALL_BYTES
}

/// Whether `Map` leaves its result on the host, given that all of its operands are there. `dims` is `None` when they
/// are not known.
pub fn map_stays_on_host(dtype: Dtype, dims: Option<&[usize]>) -> bool {
    let is_few = |dims: &[usize]| {
        let len = dims.iter().copied().try_fold(1, usize::checked_mul);
        len.is_some_and(|len| len <= HOST_VECTOR)
    };
    dims.is_some_and(|dims| (dims.len() <= 1 || dtype == Dtype::BOOL) && is_few(dims))
}

/// Whether a program takes an operand from the host as a number, rather than as a tensor. One element at a higher rank
/// stays a tensor, so that a GPU needs no new pipeline when a length happens to be 1.
pub fn is_number(dims: &[usize]) -> bool {
    matches!(dims, [] | [1])
}
