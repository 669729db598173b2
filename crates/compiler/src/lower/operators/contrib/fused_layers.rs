//! Convolutions and products that ONNX Runtime has joined with what follows them. They come apart here, and the passes
//! join them again.

use onnx_kiln_plan::Unary;

use super::fused_activation::{Parameters, activate};
use crate::ir::{Factors, Value};
use crate::lower::operators::convolution::{conv_factors, convolve};
use crate::lower::operators::elementwise::with_bias;
use crate::lower::operators::products::gemm;
use crate::lower::operators::window::spatial_rank;
use crate::lower::{Outcome, Site, Table, operator, require};

const FUSED_CONV_INPUTS: &[&str] = &["X", "W", "B", "Z"];

pub const TABLE: Table = &[
    operator("com.microsoft.FusedConv", FUSED_CONV_INPUTS, fused_conv),
    operator(
        "com.microsoft.NhwcFusedConv",
        FUSED_CONV_INPUTS,
        nhwc_fused_conv,
    ),
    operator("com.microsoft.NhwcConv", &["X", "W", "B"], nhwc_conv),
    operator("com.microsoft.FusedGemm", &["A", "B", "C"], |site| {
        site.float_input("A")?;
        Ok(vec![activate(site, gemm(site)?, Parameters::Named)?])
    }),
    operator(
        "com.microsoft.GemmFastGelu",
        &["X", "W", "bias"],
        gemm_fast_gelu,
    ),
];

fn add_and_activate<'g>(site: &Site<'_, 'g>, convolved: Value<'g>) -> Outcome<'g> {
    let sum = with_bias(convolved, site.optional_float_input("Z"));
    Ok(vec![activate(site, sum, Parameters::Listed)?])
}

fn fused_conv<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    add_and_activate(site, convolve(site, conv_factors(site)?)?)
}

/// The orders of axes that move the channels from the end to the second place, and back.
struct ChannelMoves {
    to_front: Vec<i64>,
    to_end: Vec<i64>,
}

impl ChannelMoves {
    fn of(site: &Site<'_, '_>, factors: &Factors<'_>) -> Result<Self, String> {
        let spatial_rank = spatial_rank(site, factors.x, factors.weights)? as i64;
        require(spatial_rank <= 3, "it has more than 3 spatial axes")?;
        let last = spatial_rank + 1;
        Ok(Self {
            to_front: [0, last].into_iter().chain(1..last).collect(),
            to_end: [0].into_iter().chain(2..=last).chain([1]).collect(),
        })
    }

    fn convolve<'g>(&self, site: &Site<'_, 'g>, factors: Factors<'g>) -> Result<Value<'g>, String> {
        let x = factors.x.transpose(&self.to_front);
        Ok(convolve(site, Factors { x, ..factors })?.transpose(&self.to_end))
    }
}

/// Its filter lies as Conv's does.
fn nhwc_fused_conv<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let factors = conv_factors(site)?;
    let moves = ChannelMoves::of(site, &factors)?;
    add_and_activate(site, moves.convolve(site, factors)?)
}

/// Its filter has the channels last too.
fn nhwc_conv<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let factors = conv_factors(site)?;
    let moves = ChannelMoves::of(site, &factors)?;
    let weights = factors.weights.transpose(&moves.to_front);
    Ok(vec![moves.convolve(site, Factors { weights, ..factors })?])
}

fn gemm_fast_gelu<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let product = site.float_input("X")?.matmul(site.float_input("W")?);
    let sum = with_bias(product, site.optional_float_input("bias"));
    Ok(vec![sum.unary(Unary::GeluTanh)])
}
