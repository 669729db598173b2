//! Determinants and inverses.

use crate::lower::Table;

pub const TABLE: Table = &[];
