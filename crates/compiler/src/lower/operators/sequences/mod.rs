//! Sequences and optionals.

use crate::lower::Table;

pub const TABLES: &[Table] = &[];
