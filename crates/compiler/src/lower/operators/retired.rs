//! Operators that ONNX has dropped.

use crate::lower::Table;

pub const TABLE: Table = &[];
