//! `softmax(scores) · value`, which then never holds the whole matrix of scores. Those are `query · key`, scaled and
//! masked. The kernel does to each score what the graph did, in the same order.

use std::ops::RangeInclusive;

use crate::ir::{Adjustment, Op, Scoring, Value};

/// The kernels' own limit, which a test below ties this to.
const MAX_ADJUSTMENTS: usize = 4;
/// A key's factor of this size can go to the query, with no new overflow and no digits lost.
const MODERATE: RangeInclusive<f64> = 1e-3..=1.0;

struct Scores<'g> {
    query: Value<'g>,
    key: Value<'g>,
    scale: f32,
    adjustments: Vec<(Adjustment, Value<'g>)>,
}

impl<'g> Scores<'g> {
    fn product(value: Value<'g>) -> Option<Self> {
        let (Op::MatMul, inputs) = value.single_use()?.producer()? else {
            return None;
        };
        Some(Self {
            query: inputs[0],
            key: inputs[1],
            scale: 1.0,
            adjustments: Vec::new(),
        })
    }

    fn scaled_product(value: Value<'g>) -> Option<Self> {
        let (product, factor) = value.single_use()?.as_scaled()?;
        let scale = Some(factor as f32).filter(|scale| scale.is_normal())?;
        Some(Self {
            scale,
            ..Self::product(product)?
        })
    }

    /// Looks through at most `room` adjustments for the product of query and key.
    fn of(value: Value<'g>, room: usize) -> Option<Self> {
        if let Some(unadjusted) = Self::product(value).or_else(|| Self::scaled_product(value)) {
            return Some(unadjusted);
        }
        let adjusted = |earlier: Value<'g>, adjustment: Adjustment, operand: Value<'g>| {
            let mut scores = Self::of(earlier, room.checked_sub(1)?)?;
            scores.adjustments.push((adjustment, operand));
            Some(scores)
        };
        let (op, inputs) = value.single_use()?.producer()?;
        match (op, &inputs[..]) {
            (Op::Binary("Add"), _) => value.either_way("Add", |scores, term| {
                adjusted(scores, Adjustment::Add, term)
            }),
            (Op::Binary("Mul"), _) => value.either_way("Mul", |scores, by| {
                adjusted(scores, Adjustment::Multiply, by)
            }),
            (Op::Binary("Div"), &[scores, by]) => adjusted(scores, Adjustment::Divide, by),
            (Op::Select, &[test, then, otherwise]) => match then.number_beside(otherwise) {
                Some(fill) => adjusted(otherwise, Adjustment::ReplaceWhere(fill as f32), test),
                None => adjusted(
                    then,
                    Adjustment::ReplaceUnless(otherwise.number_beside(then)? as f32),
                    test,
                ),
            },
            _ => None,
        }
    }
}

/// The scores, if this is their softmax over the last axis.
pub(super) fn softmax_of(value: Value<'_>) -> Option<Value<'_>> {
    let (Op::Softmax { axis }, inputs) = value.producer()? else {
        return None;
    };
    value.is_last_axis(axis).then_some(inputs[0])
}

/// Takes a moderate, known factor off a query or a key.
fn unscaled(value: Value<'_>) -> (Value<'_>, f64) {
    value
        .as_scaled()
        .filter(|(_, factor)| MODERATE.contains(factor))
        .unwrap_or((value, 1.0))
}

pub fn fuse(result: Value<'_>) -> Option<Value<'_>> {
    let (Op::MatMul, inputs) = result.float()?.producer()? else {
        return None;
    };
    let (shares, value) = (inputs[0].single_use()?, inputs[1]);
    let Scores {
        query,
        key,
        scale,
        adjustments,
    } = Scores::of(softmax_of(shares)?, MAX_ADJUSTMENTS)?;
    if [query, key, value].iter().any(|it| it.rank() == Some(1)) || key.is_constant() {
        return None;
    }
    let (query, of_query) = unscaled(query);
    let (key, of_key) = unscaled(key);
    let (adjustments, operands): (Vec<_>, Vec<_>) = adjustments.into_iter().unzip();
    let scoring = Scoring {
        query_scale: (of_query * of_key) as f32,
        scale,
        adjustments,
        grouped: false,
    };
    shares.lend_name();
    Some(result.as_attention([query, key, value], &operands, scoring))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_most_adjustments_are_the_most_that_kernels_take() {
        assert_eq!(super::MAX_ADJUSTMENTS, onnx_kiln_kernels::MAX_ADJUSTMENTS);
    }
}
