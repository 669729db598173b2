//! Operators that read images along grids and in regions.

mod grid;
mod regions;

use crate::lower::Table;

pub const TABLES: &[Table] = &[grid::TABLE, regions::TABLE];
