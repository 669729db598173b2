//! `Cast(sums + Cast(Floor(b))) · scale` becomes `Cast(sums) · scale + Floor(b) · scale`, where the sums are an integer
//! product's.
//!
//! Some quantisers round a bias to int32 in every run, by the scale of that run's input. Once it is out of the way, the
//! product is a dynamically quantised one, and no integers are left for the host to add.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::{Binary, Unary, call, inputs};

use crate::ir::Value;

/// The floats that were cast to these integers, if they are whole numbers. ONNX leaves the cast of one that is out of
/// range undefined.
fn before_cast(integers: Value<'_>) -> Option<Value<'_>> {
    let (_, inputs::Cast { data }) = integers.as_call::<call::Cast>()?;
    let is_whole = [Unary::Floor, Unary::Ceil, Unary::Round]
        .into_iter()
        .any(|rounding| data.as_unary(rounding).is_some());
    data.float().filter(|_| is_whole)
}

/// The same, also when the integers were then reshaped to lie along the channels.
fn as_floats(bias: Value<'_>) -> Option<Value<'_>> {
    match bias.as_call::<call::Reshape>() {
        Some((call::Reshape { allow_zero }, inputs::Reshape { data, shape })) => {
            Some(before_cast(data)?.reshape_to(shape, allow_zero))
        }
        None => before_cast(bias),
    }
}

pub fn move_out(value: Value<'_>) -> Option<Value<'_>> {
    value.either_way(Binary::Mul, |floats, scale| {
        let biased = floats.single_use()?.as_cast_to_float()?.single_use()?;
        biased.either_way(Binary::Add, |sums, bias| {
            sums.as_integer_product()?;
            let bias = as_floats(bias)?;
            Some(sums.cast(Dtype::F32) * scale + bias * scale)
        })
    })
}
