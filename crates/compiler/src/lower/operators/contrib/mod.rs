//! ONNX Runtime's own operators.

use crate::lower::Table;

pub const TABLES: &[Table] = &[];
