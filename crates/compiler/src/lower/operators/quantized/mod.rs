//! Quantised operators. Most become quantisation around float products, which a pass turns into integer kernels.

pub mod conversion;
pub mod float_results;
pub mod integer;
pub mod qlinear;

use crate::lower::Table;

pub const TABLES: &[Table] = &[
    conversion::TABLE,
    float_results::TABLE,
    integer::TABLE,
    qlinear::TABLE,
];
