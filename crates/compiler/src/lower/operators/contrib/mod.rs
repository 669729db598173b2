//! ONNX Runtime's own operators.

mod fused_activation;
mod fused_layers;

use crate::lower::Table;

pub const TABLES: &[Table] = &[fused_layers::TABLE];
