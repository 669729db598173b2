//! Operators that began as ONNX Runtime's own.

mod bounds;
mod experts;
mod linear_attention;
