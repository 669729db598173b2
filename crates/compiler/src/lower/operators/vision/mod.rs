//! Regions, grids and unpooling.

use crate::lower::Table;

pub const TABLES: &[Table] = &[];
