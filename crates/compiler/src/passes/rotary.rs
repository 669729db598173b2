//! `x · cos + [-second half of x, first half of x] · sin`, which is a rotary embedding. It becomes one pass.

use onnx_kiln_plan::{Binary, Unary, call, inputs};

use crate::ir::Value;

/// `x`, and where the slice starts and ends, if this is a slice of its last axis, whose size is known.
fn slice_of_last_axis(value: Value<'_>) -> Option<(Value<'_>, [i64; 2])> {
    let (x, start, end) = value.as_slice_of_last_axis()?;
    let depth = x.dim(-1).known()?;
    let position = |bound: Value<'_>| match bound.ints()?[..] {
        [from_end] if from_end < 0 => Some(from_end.saturating_add(depth)),
        [position] => Some(position.min(depth)),
        _ => None,
    };
    Some((x, [position(start)?, position(end)?]))
}

/// `x`, if this has its halves exchanged, and the new first one negated.
fn before_quarter_turn(value: Value<'_>) -> Option<Value<'_>> {
    let (call::Concat { axis }, inputs::Concat { parts }) = value.single_use()?.as_call()?;
    let &[negated, first_half] = &parts[..] else {
        return None;
    };
    let (x, [0, middle]) = slice_of_last_axis(first_half)? else {
        return None;
    };
    let second_half = slice_of_last_axis(negated.as_unary(Unary::Neg)?)?;
    let depth = x.dim(-1).known()?;
    let are_halves = second_half == (x, [middle, depth]) && middle > 0 && depth - middle == middle;
    (are_halves && x.is_last_axis(axis)).then_some(x)
}

pub fn fuse(value: Value<'_>) -> Option<Value<'_>> {
    value.float()?.either_way(Binary::Add, |straight, turned| {
        let (x, sin) = turned.either_way(Binary::Mul, |turned, sin| {
            Some((before_quarter_turn(turned)?, sin))
        })?;
        let cos = straight.either_way(Binary::Mul, |own, cos| (own == x).then_some(cos))?;
        let has_all_angles = |angles: Value<'_>| angles.dim(-1) == x.dim(-1);
        (has_all_angles(cos) && has_all_angles(sin)).then(|| x.rotate(cos, sin, true))
    })
}
