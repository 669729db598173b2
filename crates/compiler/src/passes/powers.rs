//! Squares and cubes are products, which are faster than `Pow` and leave other patterns one form to match.

use onnx_kiln_plan::Binary;

use crate::ir::Value;

pub fn multiply_out(value: Value<'_>) -> Option<Value<'_>> {
    let [x, exponent] = value.float()?.as_binary(Binary::Pow)?;
    match exponent.number_beside(x)? {
        2.0 => Some(x * x),
        3.0 => Some(x * x * x),
        _ => None,
    }
}
