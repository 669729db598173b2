//! Operators that began as ONNX Runtime's own.

mod linear_attention;
