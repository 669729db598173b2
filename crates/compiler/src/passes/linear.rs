//! A MatMul by a constant matrix, whose weights can be packed at load.

use crate::ir::{Factors, Product, ProductShape, Value, Weights};

/// The two factors, if this is a MatMul of floats by a matrix that holds elements.
pub(super) fn by_matrix(value: Value<'_>) -> Option<[Value<'_>; 2]> {
    value.as_matmul().filter(|[_, weights]| is_matrix(*weights))
}

pub(super) fn is_matrix(weights: Value<'_>) -> bool {
    weights.rank() == Some(2) && weights.len() > Some(0)
}

pub fn from_matmul(value: Value<'_>) -> Option<Value<'_>> {
    let [x, weights] = by_matrix(value).filter(|[_, weights]| weights.is_constant())?;
    Some(Factors::new(x, weights).build(Product::new(ProductShape::Linear, Weights::Float)))
}
