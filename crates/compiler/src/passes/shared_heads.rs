//! Where several query heads share their keys and values, exporters repeat those, which copies the whole cache for each
//! token. The kernel reads them where they lie instead.

use onnx_kiln_plan::{Call, call, inputs};

use crate::ir::{Dim, Op, Value};

/// Exchanges the last two of `[batch, heads, length, depth]`.
const TRANSPOSED: [i64; 4] = [0, 1, 3, 2];

fn are_same(dims: Option<Vec<Dim>>, expected: &[Dim]) -> bool {
    let is_same = |(dim, expected): (&Dim, &Dim)| dim.is(*expected);
    dims.is_some_and(|dims| dims.len() == expected.len() && dims.iter().zip(expected).all(is_same))
}

/// `x`, if this has each of its heads several times in a row.
fn before_repeating(repeated: Value<'_>) -> Option<Value<'_>> {
    let (_, inputs::Reshape { data: spread, .. }) = repeated.as_call::<call::Reshape>()?;
    let node = spread.producer()?;
    if !matches!(*node.op, Op::Call(Call::Expand(_) | Call::Tile(_))) {
        return None;
    }
    let widened = node.inputs[0];
    let (_, inputs::Unsqueeze { data: x, .. }) = widened.as_call::<call::Unsqueeze>()?;
    let &[batch, heads, length, depth] = &x.dims()?[..] else {
        return None;
    };
    let repeats = spread.dim(2);
    let all_heads = Dim::Known(heads.known()?.checked_mul(repeats.known()?)?);
    let repeats_heads = are_same(widened.dims(), &[batch, heads, Dim::ONE, length, depth])
        && are_same(spread.dims(), &[batch, heads, repeats, length, depth])
        && are_same(repeated.dims(), &[batch, all_heads, length, depth]);
    repeats_heads.then_some(x)
}

pub fn read_in_place(result: Value<'_>) -> Option<Value<'_>> {
    let (mut attention, mut inputs) = result.as_call::<call::Attention>()?;
    let (call::Transpose { perm }, inputs::Transpose { data: repeated }) = inputs.key.as_call()?;
    let key = before_repeating(repeated).filter(|_| *perm == TRANSPOSED)?;
    let value = before_repeating(inputs.value)?;
    let heads_agree = key.dim(1) == value.dim(1)
        && inputs.query.dim(-3) == repeated.dim(1)
        && inputs.value.dim(1) == repeated.dim(1);
    if !heads_agree {
        return None;
    }
    attention.grouped = true;
    inputs.key = key.transpose(&TRANSPOSED);
    inputs.value = value;
    Some(result.graph.call(attention, inputs, result.like()))
}
