//! The lowerings. Each file begins with a table of its operators, and an entry reads
//!
//! ```text
//! operator("Softsign", &["input"], |site| of_one(site, |x| x / (x.abs() + 1.0))),
//! ```
//!
//! with the operator's name, the names of its inputs in the spec, and its lowering.

mod activations;
mod attention;
mod bitwise;
mod classical;
mod contrib;
mod control;
mod convolution;
mod einsum;
mod elementwise;
mod generators;
mod indexing;
mod losses;
mod matrices;
mod normalization;
mod padding;
mod pooling;
mod products;
mod quantized;
mod random;
mod recurrent;
mod reduction;
mod resize;
mod retired;
mod sampling;
mod search;
mod sequences;
mod shape;
mod signal;
mod skip_normalization;
mod softmax;
mod vision;
mod window;

use super::Table;

/// A family with several tables lists them in its own folder.
pub const FAMILIES: &[&[Table]] = &[
    COMMON,
    classical::TABLES,
    contrib::TABLES,
    quantized::TABLES,
    sequences::TABLES,
    signal::TABLES,
    vision::TABLES,
];

const COMMON: &[Table] = &[
    activations::TABLE,
    attention::TABLE,
    bitwise::TABLE,
    control::TABLE,
    convolution::TABLE,
    einsum::TABLE,
    elementwise::TABLE,
    generators::TABLE,
    indexing::TABLE,
    losses::TABLE,
    matrices::TABLE,
    normalization::TABLE,
    padding::TABLE,
    pooling::TABLE,
    products::TABLE,
    random::TABLE,
    recurrent::TABLE,
    reduction::TABLE,
    resize::TABLE,
    retired::TABLE,
    sampling::TABLE,
    search::TABLE,
    shape::TABLE,
    skip_normalization::TABLE,
    softmax::TABLE,
];

const UNKNOWN_RANK: &str = "its input's rank is not known";
