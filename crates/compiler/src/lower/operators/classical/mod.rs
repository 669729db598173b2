//! Classical models (`ai.onnx.ml`).

use crate::lower::Table;

pub const TABLES: &[Table] = &[];
