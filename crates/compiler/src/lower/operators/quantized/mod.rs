//! Quantised operators. Most become quantisation around float products, which a pass turns into integer kernels.

mod bits;
mod blocks;
mod conversion;
mod float_results;
mod functions;
mod gguf;
mod integer;
mod operands;
mod products;

use crate::lower::Table;

pub const TABLES: &[Table] = &[
    bits::TABLE,
    blocks::TABLE,
    conversion::TABLE,
    float_results::TABLE,
    functions::TABLE,
    gguf::TABLE,
    integer::TABLE,
    products::TABLE,
];
