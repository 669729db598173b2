//! Quantised operators. Most become quantisation around float products, which a pass turns into integer kernels.

pub mod conversion;
pub mod float_results;
pub mod integer;
pub mod qlinear;
