//! `d / √(mean(d²) + ε)` over the last axis, where `d` is `x - mean(x)`, or `x` itself for RMS normalisation.

use crate::ir::{Op, Value};

/// `x`, if this is its mean over the last axis.
pub(super) fn mean_of(value: Value<'_>) -> Option<Value<'_>> {
    let (
        Op::Reduce {
            reduction: "Mean",
            keep_dims: true,
            ..
        },
        inputs,
    ) = value.producer()?
    else {
        return None;
    };
    matches!(inputs[1].ints()?[..], [axis] if inputs[0].is_last_axis(axis)).then_some(inputs[0])
}

/// The value divided and its divisor, also where it is multiplied by a reciprocal.
fn quotient(value: Value<'_>) -> Option<[Value<'_>; 2]> {
    value.as_binary("Div").or_else(|| {
        value.either_way("Mul", |d, inverse| {
            inverse
                .as_binary("Div")
                .filter(|[one, _]| one.is_about(1.0, d))
                .map(|[_, by]| [d, by])
        })
    })
}

pub fn fuse(value: Value<'_>) -> Option<Value<'_>> {
    let [d, deviation] = quotient(value.float()?)?;
    let epsilon = deviation
        .as_unary("Sqrt")?
        .either_way("Add", |variance, epsilon| {
            (mean_of(variance)?.as_binary("Mul")? == [d, d]).then(|| epsilon.number_beside(d))?
        })?;
    let x = d
        .as_binary("Sub")
        .filter(|[x, mean]| mean_of(*mean) == Some(*x))
        .map(|[x, _]| x);
    Some(
        x.unwrap_or(d)
            .normalize([d.graph.absent(); 2], -1, epsilon as f32, x.is_some()),
    )
}

/// Moves a constant scale, and then a constant bias, into the normalisation ahead of them.
pub fn absorb_affine(value: Value<'_>) -> Option<Value<'_>> {
    ["Mul", "Add"]
        .into_iter()
        .enumerate()
        .find_map(|(place, op)| {
            value.either_way(op, |normal, row| {
                let (
                    Op::Normalize {
                        axis,
                        epsilon,
                        centered,
                    },
                    inputs,
                ) = normal.single_use()?.producer()?
                else {
                    return None;
                };
                let mut affine = [inputs[1], inputs[2]];
                let is_free = affine[place..].iter().all(|it| it.present().is_none());
                let is_row = row.is_constant()
                    && row.rank() == Some(1)
                    && row.fact().len() > Some(1)
                    && normal.is_last_axis(axis);
                affine[place] = row;
                (is_free && is_row).then(|| {
                    normal.lend_name();
                    inputs[0].normalize(affine, axis, epsilon, centered)
                })
            })
        })
}
