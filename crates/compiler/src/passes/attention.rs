//! `softmax(scale · (query · key) + mask) · value`, which then never holds the whole matrix of scores.

use onnx_kiln_onnx::Dtype;

use crate::ir::{Op, Value};

/// A score this low is lost in any float32 sum with it, so replacing a score by it is the same as adding it.
const MASKED: f64 = -1e20;

struct Scores<'g> {
    query: Value<'g>,
    key: Value<'g>,
    scale: f64,
    masks: Vec<Mask<'g>>,
}

enum Mask<'g> {
    Added(Value<'g>),
    /// The condition, and what is added where it holds and where it does not.
    Chosen(Value<'g>, [f64; 2]),
}

/// Looks through at most `depth` scalings and maskings for the product of query and key.
fn scores(value: Value<'_>, depth: usize) -> Option<Scores<'_>> {
    let (op, inputs) = value.single_use()?.producer()?;
    if op == Op::MatMul {
        return Some(Scores { query: inputs[0], key: inputs[1], scale: 1.0, masks: Vec::new() });
    }
    let inner = |value| scores(value, depth.checked_sub(1)?);
    let masked = |value, mask| {
        inner(value).map(|mut scores: Scores<'_>| {
            scores.masks.push(mask);
            scores
        })
    };
    if let Some((unscaled, factor)) = value.as_scaled() {
        return inner(unscaled).filter(|it| it.masks.is_empty()).map(|it| Scores { scale: it.scale * factor, ..it });
    }
    match op {
        Op::Binary("Add") => value.either_way("Add", |sum, mask| masked(sum, Mask::Added(mask))),
        // A factor that only a run knows, such as one computed from a shape, goes to the query.
        Op::Binary(op @ ("Mul" | "Div")) if inputs[1].is_scalar_beside(inputs[0]) => inner(inputs[0])
            .filter(|it| it.masks.is_empty())
            .map(|it| Scores { query: it.query.binary(op, inputs[1]), ..it }),
        Op::Select => [1, 2].into_iter().find_map(|filled| {
            let fill = inputs[filled].number_beside(inputs[3 - filled]).filter(|&fill| fill <= MASKED)?;
            masked(inputs[3 - filled], Mask::Chosen(inputs[0], if filled == 1 { [fill, 0.0] } else { [0.0, fill] }))
        }),
        _ => None,
    }
}

/// The scores, if this is their softmax over the last axis.
pub(super) fn softmax_of(value: Value<'_>) -> Option<Value<'_>> {
    let (Op::Softmax { axis }, inputs) = value.producer()? else { return None };
    value.is_last_axis(axis).then_some(inputs[0])
}

pub fn fuse(value: Value<'_>) -> Option<Value<'_>> {
    let (Op::MatMul, inputs) = value.float()?.producer()? else { return None };
    let Scores { query, key, scale, masks } = scores(softmax_of(inputs[0].single_use()?)?, 4)?;
    if [query, key, inputs[1]].iter().any(|it| it.rank() == Some(1)) || key.is_constant() {
        return None;
    }
    let graph = value.graph;
    let additive = |mask| match mask {
        Mask::Added(mask) => mask,
        Mask::Chosen(test, [a, b]) => test.select(graph.scalar(Dtype::F32, a), b),
    };
    let mask = masks.into_iter().map(additive).reduce(|a, b| a + b).unwrap_or(graph.absent());
    let [(query, of_query), (key, of_key)] = [query, key].map(|it| it.as_scaled().unwrap_or((it, 1.0)));
    inputs[0].lend_name();
    Some(value.as_attention([query, key, inputs[1], mask], scale * of_query * of_key, false))
}
