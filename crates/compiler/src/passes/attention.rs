//! `softmax(scores) · value`, which then never holds the whole matrix of scores. Those are `query · key`, scaled and
//! masked. The kernel does to each score what the graph did, in the same order.

use std::ops::RangeInclusive;

use onnx_kiln_plan::{Adjustment, Binary, MAX_ADJUSTMENTS, Unary, call, inputs};

use crate::ir::{Op, Value};

/// A key's factor of this size can go to the query, with no new overflow and no digits lost.
const MODERATE: RangeInclusive<f64> = 1e-3..=1.0;

/// Exporters work out a factor from the heads' depth in about four steps.
const MAX_FORMULA_DEPTH: usize = 6;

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

/// The softmax, if this is that with zeros in the place of NaN. PyTorch so treats a query that sees no key.
fn before_clearing_nan(value: Value<'_>) -> Option<Value<'_>> {
    let [is_nan, zero, softmax] = value.as_select()?;
    let clears = is_nan.single_use()?.as_unary(Unary::IsNan)? == softmax
        && zero.number_beside(softmax)? == 0.0;
    (clears && softmax.uses() == 2 && softmax.is_nearby()).then_some(softmax)
}

/// The one element of a known tensor, or of a formula of such.
fn number_of(value: Value<'_>, depth: usize) -> Option<f32> {
    let Some(node) = value.producer() else {
        return Some(*value.numbers()?.first()? as f32);
    };
    let input = |position: usize| number_of(node.inputs[position], depth.checked_sub(1)?);
    match *node.op {
        _ if value.float().is_none() => None,
        Op::Unary(op @ Unary::Sqrt) => Some(op.apply(input(0)?)),
        Op::Binary(op @ (Binary::Mul | Binary::Div)) => Some(op.apply(input(0)?, input(1)?)),
        _ => value.as_cast_to_float().and_then(|_| input(0)),
    }
}

/// Takes a moderate, known factor off a query or a key.
fn unscaled(value: Value<'_>) -> (Value<'_>, f64) {
    let by_formula = || {
        value.either_way(Binary::Mul, |x, factor| {
            let is_scalar = factor.len()? == 1 && factor.rank()? <= x.rank()?;
            let factor = Some(factor).filter(|_| is_scalar)?;
            Some((x, number_of(factor, MAX_FORMULA_DEPTH)?.into()))
        })
    };
    let scaled = value.as_scaled().or_else(by_formula);
    let moderate = scaled.filter(|(_, factor)| MODERATE.contains(factor));
    moderate.unwrap_or((value, 1.0))
}

pub fn fuse(result: Value<'_>) -> Option<Value<'_>> {
    let [shares, value] = result.as_matmul()?;
    let uncleared = before_clearing_nan(shares.single_use()?);
    let softmax = uncleared.unwrap_or(shares);
    let scores = Scores::of(softmax_of(softmax)?, MAX_ADJUSTMENTS)?;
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
        clears_nan: uncleared.is_some(),
    };
    let inputs = inputs::Attention {
        query,
        key,
        value,
        first_keys: result.graph.absent(),
        last_keys: result.graph.absent(),
        operands: scores.operands,
    };
    softmax.lend_name();
    Some(result.graph.call(attention, inputs, result.like()))
}
