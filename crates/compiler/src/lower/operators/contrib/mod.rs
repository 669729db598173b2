//! ONNX Runtime's own operators.

mod biased;
mod distances;
mod experts;
mod fused_activation;
mod fused_layers;
mod gated;
mod group_norm;
mod position_bias;
mod rearranging;

use crate::lower::Table;

pub const TABLES: &[Table] = &[
    biased::TABLE,
    distances::TABLE,
    experts::TABLE,
    fused_layers::TABLE,
    gated::TABLE,
    group_norm::TABLE,
    position_bias::TABLE,
    rearranging::TABLE,
];
