//! `softmax(scores) · value`, which then never holds the whole matrix of scores. Those are `query · key`, scaled and
//! masked. The kernel does to each score what the graph did, in the same order.

use std::ops::RangeInclusive;

use onnx_kiln_plan::{Adjustment, Binary, MAX_ADJUSTMENTS, call, inputs};

use crate::ir::{Op, Value};

/// A key's factor of this size can go to the query, with no new overflow and no digits lost.
const MODERATE: RangeInclusive<f64> = 1e-3..=1.0;

struct Scores<'g> {
    query: Value<'g>,
    key: Value<'g>,
    scale: f32,
    adjustments: Vec<Adjustment>,
    /// One for each adjustment.
    operands: Vec<Value<'g>>,
}

impl<'g> Scores<'g> {
    fn product(value: Value<'g>) -> Option<Self> {
        let [query, key] = value.single_use()?.as_matmul()?;
        Some(Self {
            query,
            key,
            scale: 1.0,
            adjustments: Vec::new(),
            operands: Vec::new(),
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
            scores.adjustments.push(adjustment);
            scores.operands.push(operand);
            Some(scores)
        };
        match *value.single_use()?.producer()?.op {
            Op::Binary(op @ Binary::Add) => {
                value.either_way(op, |scores, term| adjusted(scores, Adjustment::Add, term))
            }
            Op::Binary(op @ Binary::Mul) => value.either_way(op, |scores, factor| {
                adjusted(scores, Adjustment::Multiply, factor)
            }),
            Op::Binary(op @ Binary::Div) => {
                let [scores, divisor] = value.as_binary(op)?;
                adjusted(scores, Adjustment::Divide, divisor)
            }
            _ => {
                let [test, then, otherwise] = value.as_select()?;
                if let Some(fill) = then.number_beside(otherwise) {
                    return adjusted(otherwise, Adjustment::ReplaceWhere(fill as f32), test);
                }
                let fill = otherwise.number_beside(then)?;
                adjusted(then, Adjustment::ReplaceUnless(fill as f32), test)
            }
        }
    }
}

/// The scores, if this is their softmax over the last axis.
pub(super) fn softmax_of(value: Value<'_>) -> Option<Value<'_>> {
    let (call::Softmax { axis }, inputs::Softmax { data }) = value.as_call()?;
    value.is_last_axis(axis).then_some(data)
}

/// Takes a moderate, known factor off a query or a key.
fn unscaled(value: Value<'_>) -> (Value<'_>, f64) {
    let scaled = value
        .as_scaled()
        .filter(|(_, factor)| MODERATE.contains(factor));
    scaled.unwrap_or((value, 1.0))
}

pub fn fuse(result: Value<'_>) -> Option<Value<'_>> {
    let [shares, value] = result.as_matmul()?;
    let scores = Scores::of(softmax_of(shares.single_use()?)?, MAX_ADJUSTMENTS)?;
    let has_vector = [scores.query, scores.key, value]
        .iter()
        .any(|factor| factor.rank() == Some(1));
    if has_vector || scores.key.is_constant() {
        return None;
    }

    let (query, query_factor) = unscaled(scores.query);
    let (key, key_factor) = unscaled(scores.key);
    let attention = call::Attention {
        query_scale: (query_factor * key_factor) as f32,
        scale: scores.scale,
        adjustments: scores.adjustments.into(),
        grouped: false,
    };
    let inputs = inputs::Attention {
        query,
        key,
        value,
        first_keys: result.graph.absent(),
        last_keys: result.graph.absent(),
        operands: scores.operands,
    };
    shares.lend_name();
    Some(result.graph.call(attention, inputs, result.like()))
}
