//! `d / √(mean(d²) + ε)` over the last axis, where `d` is `x - mean(x)`, or `x` itself for RMS normalisation.

use onnx_kiln_plan::{Binary, Reduction, Unary, call, inputs};

use crate::ir::Value;

/// `x`, if this is its mean over the last axis.
pub(super) fn mean_of(value: Value<'_>) -> Option<Value<'_>> {
    let (call::Reduce { how }, inputs::Reduce { data, axes }) = value.as_call()?;
    let is_mean = how.reduction == Reduction::Mean && how.keep_dims;
    let is_over_last_axis = matches!(axes.ints()?[..], [axis] if data.is_last_axis(axis));
    (is_mean && is_over_last_axis).then_some(data)
}

/// The value divided and its divisor, also where it is multiplied by a reciprocal.
fn quotient(value: Value<'_>) -> Option<[Value<'_>; 2]> {
    value.as_binary(Binary::Div).or_else(|| {
        value.either_way(Binary::Mul, |dividend, reciprocal| {
            let [one, divisor] = reciprocal.as_binary(Binary::Div)?;
            one.is_about(1.0, dividend).then_some([dividend, divisor])
        })
    })
}

/// `ε`, if this is `√(mean(d²) + ε)`.
fn epsilon_of<'g>(deviation: Value<'g>, d: Value<'g>) -> Option<f64> {
    let sum = deviation.as_unary(Unary::Sqrt)?;
    sum.either_way(Binary::Add, |variance, epsilon| {
        if mean_of(variance)?.as_binary(Binary::Mul)? != [d, d] {
            return None;
        }
        epsilon.number_beside(d)
    })
}

/// `x`, if this is `x - mean(x)`.
fn before_centering(d: Value<'_>) -> Option<Value<'_>> {
    let [x, mean] = d.as_binary(Binary::Sub)?;
    (mean_of(mean)? == x).then_some(x)
}

pub fn fuse(value: Value<'_>) -> Option<Value<'_>> {
    let [d, deviation] = quotient(value.float()?)?;
    let epsilon = epsilon_of(deviation, d)? as f32;
    let x = before_centering(d);
    let how = call::Normalize {
        axis: -1,
        epsilon,
        centered: x.is_some(),
    };
    let absent = value.graph.absent();
    Some(x.unwrap_or(d).normalize(absent, absent, how))
}

/// The normalisation, if it has no bias yet and `row` is a constant for each element that it normalises over.
fn open_to<'g>(
    row: Value<'g>,
    normalized: Value<'g>,
) -> Option<(call::Normalize, inputs::Normalize<Value<'g>>)> {
    let (how, inputs) = normalized.single_use()?.as_call::<call::Normalize>()?;
    let is_row = row.is_constant() && row.rank() == Some(1) && row.len() > Some(1);
    (is_row && normalized.is_last_axis(how.axis) && inputs.bias.is_absent())
        .then_some((how, inputs))
}

/// Moves a constant scale, and then a constant bias, into the normalisation ahead of them.
pub fn absorb_affine(value: Value<'_>) -> Option<Value<'_>> {
    let scaled = value.either_way(Binary::Mul, |normalized, scale| {
        let (how, inputs) =
            open_to(scale, normalized).filter(|(_, inputs)| inputs.scale.is_absent())?;
        normalized.lend_name();
        Some(inputs.data.normalize(scale, inputs.bias, how))
    });
    scaled.or_else(|| {
        value.either_way(Binary::Add, |normalized, bias| {
            let (how, inputs) = open_to(bias, normalized)?;
            normalized.lend_name();
            Some(inputs.data.normalize(inputs.scale, bias, how))
        })
    })
}
