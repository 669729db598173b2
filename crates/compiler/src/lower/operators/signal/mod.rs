//! Sound and spectra.

use crate::lower::Table;

pub const TABLES: &[Table] = &[];
