//! Rotary position embeddings.

use super::join_heads;
use crate::ir::Value;
use crate::lower::site::require;
use crate::lower::{Outcome, Site};

/// Turns pairs of features of `[batch, heads, length, depth]` by angles whose cosines and sines are
/// `[batch, length, pairs]`. Features past the pairs stay.
pub fn rotate<'g>(x: Value<'g>, angles: [Value<'g>; 2], interleaved: bool) -> Value<'g> {
    let number = |value| x.graph.ints(&[value]);
    let ([cos, sin], pairs) = (
        angles.map(|table| table.unsqueeze(&[1])),
        angles[0].size_of(-1),
    );
    let [a, b] = match interleaved {
        true => [0, 1].map(|first| x.slice_by([number(first), pairs * 2.0, number(3), number(2)])),
        false => [
            x.slice_between(3, number(0), pairs),
            x.slice_between(3, pairs, pairs * 2.0),
        ],
    };
    let (turned, rest) = (
        [a * cos - b * sin, a * sin + b * cos],
        x.slice_between(3, pairs * 2.0, number(i64::MAX)),
    );
    match interleaved {
        true => Value::concat(
            &[
                Value::concat(&turned.map(|half| half.unsqueeze(&[4])), 4).reshape(&[0, 0, 0, -1]),
                rest,
            ],
            3,
        ),
        false => Value::concat(&[turned[0], turned[1], rest], 3),
    }
}

pub fn embedding<'g>(s: &Site<'_, 'g>) -> Outcome<'g> {
    require(
        s.float("scale", 1.0) == 1.0 && !s.flag("is_packed_batching", false),
        "scaling and packed batches are not supported",
    )?;
    let ([x], is_standard) = (s.floats()?, s.node.op == "RotaryEmbedding");
    let (mut tables, positions) = if is_standard {
        ([s.input(1)?, s.input(2)?], s.optional(3))
    } else {
        ([s.input(2)?, s.input(3)?], s.input(1)?)
    };
    if let Some(turned) = s.int("rotary_embedding_dim").filter(|&size| size > 0) {
        tables = tables.map(|table| table.slice(-1, 0, turned / 2));
    }
    let is_flat = x.rank().ok_or("its input's rank is not known")? == 3;
    let split = match s.int("num_heads").filter(|&count| count > 0) {
        _ if !is_flat => x,
        Some(count) => super::split_heads(x, count),
        None => {
            let shape = Value::concat(&[s.graph.ints(&[0, 0, -1]), tables[0].size_of(-1) * 2.0], 0);
            x.reshape_to(shape, false).transpose(&[0, 2, 1, 3])
        }
    };
    let angles = match positions.present().map(Value::rank) {
        None => tables,
        Some(Some(2)) => tables.map(|table| table.gather(positions, 0)),
        // The position of the first token.
        Some(Some(0 | 1)) => tables.map(|table| {
            table.gather(
                (split.size_of(2).count_up() + positions.reshape(&[])).unsqueeze(&[0]),
                0,
            )
        }),
        Some(_) => return Err("the rank of its positions is not known".into()),
    };
    let turned = rotate(split, angles, s.flag("interleaved", false));
    Ok(vec![if is_flat { join_heads(turned) } else { turned }])
}
