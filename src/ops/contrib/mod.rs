//! Operators that began as ONNX Runtime's own.

mod bounds;
mod experts;
mod factors;
mod linear_attention;
