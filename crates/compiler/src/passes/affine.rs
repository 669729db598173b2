//! Folds a constant scale or shift of each output channel into the product ahead of it. That covers biases and batch
//! normalisation, and costs nothing after the load.

use crate::ir::{Dim, Factors, ProductShape, Value, Weights};

/// Whether `constant` holds one value for each channel of `sums`, or one for all.
pub(super) fn is_per_channel(constant: Value<'_>, sums: Value<'_>, shape: &ProductShape) -> bool {
    let from_end = match shape {
        ProductShape::Linear => 0,
        ProductShape::Conv(geometry) | ProductShape::ConvTranspose(geometry) => geometry.spatial_rank,
    };
    let channels = sums.dim(-1 - from_end as i64);
    let fits = |(at, dim): (usize, &Dim)| *dim == Dim::ONE || at == from_end && dim.is(channels);
    constant
        .dims()
        .is_some_and(|dims| dims.len() <= sums.rank().unwrap_or(0) && dims.iter().rev().enumerate().all(fits))
}

pub fn fold(value: Value<'_>) -> Option<Value<'_>> {
    ["Add", "Mul"].into_iter().find_map(|op| {
        value.either_way(op, |sums, constant| {
            let (product, mut factors) = Factors::of(sums.single_use()?)?;
            if !constant.is_constant() || !factors.bias.is_constant() || !is_per_channel(constant, sums, &product.shape)
            {
                return None;
            }
            let vector = if constant.rank() == Some(1) { constant } else { constant.reshape(&[-1]) };
            if op == "Mul" {
                let axis = match &product.shape {
                    _ if product.weights != Weights::Float || !factors.weights.is_constant() => return None,
                    ProductShape::Conv(_) => 0,
                    ProductShape::ConvTranspose(geometry) if geometry.groups > 1 => return None,
                    _ => 1,
                };
                factors.weights = factors.weights * vector.along(factors.weights, axis);
            }
            factors.bias = match factors.bias.present() {
                Some(bias) => bias.binary(op, vector),
                None => {
                    if op == "Add" {
                        vector
                    } else {
                        factors.bias
                    }
                }
            };
            sums.lend_name();
            Some(factors.build_as(product, sums.dims()))
        })
    })
}
