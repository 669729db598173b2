//! Which tensors live on the host. The runtime places them by these rules, so the compiler can tell where a `Read` is
//! needed.

use onnx_kiln_onnx::{Dtype, SMALL_BYTES};

/// The most elements of a vector that `Map` computes on the host. Such floats are often scales for shapes.
const HOST_VECTOR: usize = 64;

/// Whether one of a file's tensors streams to the device.
pub fn weight_goes_to_device(dtype: Dtype, byte_len: usize) -> bool {
    matches!(dtype, Dtype::F32 | Dtype::F16) && byte_len > SMALL_BYTES
}

/// Whether `Map` leaves its result on the host, given that all of its operands are there. `dims` is `None` when they
/// are not known.
pub fn map_stays_on_host(dtype: Dtype, dims: Option<&[usize]>) -> bool {
    dtype == Dtype::BOOL || matches!(dims, Some([] | [0..=HOST_VECTOR]))
}

/// Whether a program takes an operand from the host as a number, rather than as a tensor. One element at a higher rank
/// stays a tensor, so that a GPU needs no new pipeline when a length happens to be 1.
pub fn is_number(dims: &[usize]) -> bool {
    matches!(dims, [] | [1])
}
