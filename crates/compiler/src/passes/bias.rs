//! A constant for each output channel that is added to a product becomes its bias.
//!
//! A scale stays behind the product, in its epilogue. The weights and the scale are known only at load, and their
//! product can overflow or vanish where the model's own order does not. For the same reason two biases are not summed.

use onnx_kiln_plan::Binary;

use crate::ir::{Dim, Factors, ProductShape, Value};

/// Whether `constant` holds one value for each channel of `sums`, or one for all.
pub(super) fn is_per_channel(constant: Value<'_>, sums: Value<'_>, shape: ProductShape) -> bool {
    let axes_after_channels = match shape {
        ProductShape::Linear => 0,
        ProductShape::Conv(geometry) | ProductShape::ConvTranspose(geometry) => {
            geometry.spatial_rank
        }
    };
    let channels = sums.dim(-1 - axes_after_channels as i64);
    let Some(dims) = constant.dims() else {
        return false;
    };
    let fits = |(from_end, dim): (usize, &Dim)| {
        *dim == Dim::ONE || from_end == axes_after_channels && dim.is(channels)
    };
    dims.len() <= sums.rank().unwrap_or(0) && dims.iter().rev().enumerate().all(fits)
}

pub fn absorb(value: Value<'_>) -> Option<Value<'_>> {
    value.either_way(Binary::Add, |sums, constant| {
        let (product, factors) = Factors::of(sums.single_use()?)?;
        let is_bias = constant.is_constant() && is_per_channel(constant, sums, product.shape);
        if !is_bias || !factors.bias.is_absent() {
            return None;
        }
        let bias = if constant.rank() == Some(1) {
            constant
        } else {
            constant.reshape(&[-1])
        };
        sums.lend_name();
        Some(Factors { bias, ..factors }.build_as(product, sums.dims()))
    })
}
