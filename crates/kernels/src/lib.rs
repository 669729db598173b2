//! SIMD kernels over slices, each beside a naive reference.

pub mod program;
