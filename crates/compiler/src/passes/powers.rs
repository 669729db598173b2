//! Squares and cubes are products, which are faster than `Pow` and leave other patterns one form to match.

use onnx_kiln_plan::Binary;

use crate::ir::Value;

pub fn multiply_out(value: Value<'_>) -> Option<Value<'_>> {
    let [x, exponent] = value.as_binary(Binary::Pow)?;
    // An integer's power of a float is computed in float64, which does not wrap around.
    if exponent.dtype().is_float() != x.dtype().is_float() {
        return None;
    }
    match exponent.number_beside(x)? {
        2.0 => Some(x * x),
        3.0 => Some(x * x * x),
        _ => None,
    }
}
