//! Rotary position embeddings.

use super::heads::{DEPTH, HEADS, LENGTH, join_heads, split_heads, swap_heads_and_length};
use crate::ir::Value;
use crate::lower::operators::UNKNOWN_RANK;
use crate::lower::{Outcome, Site};

pub const STANDARD_INPUTS: &[&str] = &["X", "cos_cache", "sin_cache", "position_ids"];
pub const MICROSOFT_INPUTS: &[&str] = &["input", "position_ids", "cos_cache", "sin_cache"];

/// The last axis has one angle for each pair of features.
#[derive(Clone, Copy)]
pub struct Angles<'g> {
    pub cos: Value<'g>,
    pub sin: Value<'g>,
}

impl<'g> Angles<'g> {
    /// Looks up tables that have a row for each position.
    pub fn at(self, positions: Value<'g>) -> Self {
        Self {
            cos: self.cos.gather(positions, 0),
            sin: self.sin.gather(positions, 0),
        }
    }

    /// For as many tokens as `x` has, which may be none.
    pub fn for_tokens_of(self, x: Value<'g>) -> Self {
        let cut =
            |angles: Value<'g>| angles.slice_between(1, x.graph.ints(&[0]), x.size_of(LENGTH));
        Self {
            cos: cut(self.cos),
            sin: cut(self.sin),
        }
    }

    fn first(self, pairs: i64) -> Self {
        Self {
            cos: self.cos.slice(-1, 0, pairs),
            sin: self.sin.slice(-1, 0, pairs),
        }
    }

    fn pairs(self) -> Value<'g> {
        self.cos.size_of(-1)
    }

    /// Turns pairs of features of `[batch, heads, length, depth]` by angles of `[batch, length, pairs]`. Features past
    /// the pairs stay.
    pub fn rotate(self, x: Value<'g>, interleaved: bool) -> Value<'g> {
        let list = |number| x.graph.ints(&[number]);
        let cos = self.cos.unsqueeze(&[HEADS]);
        let sin = self.sin.unsqueeze(&[HEADS]);
        let turn = |real: Value<'g>, imaginary: Value<'g>| {
            [real * cos - imaginary * sin, real * sin + imaginary * cos]
        };
        let middle = self.pairs();
        let end = middle * 2.0;
        let rest = x.slice_between(DEPTH, end, list(i64::MAX));

        if interleaved {
            let every_other = |start| x.slice_by(list(start), end, list(DEPTH), list(2));
            let [even, odd] = turn(every_other(0), every_other(1));
            let pair_axis = DEPTH + 1;
            let pairs = Value::concat(
                &[even.unsqueeze(&[pair_axis]), odd.unsqueeze(&[pair_axis])],
                pair_axis,
            );
            Value::concat(&[pairs.reshape(&[0, 0, 0, -1]), rest], DEPTH)
        } else {
            let first_half = x.slice_between(DEPTH, list(0), middle);
            let second_half = x.slice_between(DEPTH, middle, end);
            let [first_half, second_half] = turn(first_half, second_half);
            Value::concat(&[first_half, second_half, rest], DEPTH)
        }
    }
}

pub fn standard<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    embed(
        site,
        site.float_input("X")?,
        site.optional_input("position_ids"),
    )
}

pub fn microsoft<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    // Neither changes what ONNX Runtime computes.
    site.ignore(&["scale", "is_packed_batching"]);
    embed(
        site,
        site.float_input("input")?,
        Some(site.input("position_ids")?),
    )
}

fn embed<'g>(
    site: &Site<'_, 'g>,
    input: Value<'g>,
    position_ids: Option<Value<'g>>,
) -> Outcome<'g> {
    let mut angles = Angles {
        cos: site.input("cos_cache")?,
        sin: site.input("sin_cache")?,
    };
    if let Some(rotary_embedding_dim @ 1..) = site.int("rotary_embedding_dim") {
        angles = angles.first(rotary_embedding_dim / 2);
    }

    let has_joined_heads = input.rank().ok_or(UNKNOWN_RANK)? == 3;
    let x = match site.int("num_heads") {
        _ if !has_joined_heads => input,
        Some(num_heads @ 1..) => split_heads(input, num_heads),
        // All of a head's features turn.
        _ => {
            let shape = Value::concat(&[site.graph.ints(&[0, 0, -1]), angles.pairs() * 2.0], 0);
            swap_heads_and_length(input.reshape_to(shape, false))
        }
    };
    if let Some(position_ids) = position_ids {
        angles = angles.at(token_positions(position_ids, x.size_of(LENGTH))?);
    }
    let turned = angles.rotate(x, site.flag("interleaved", false));
    Ok(vec![if has_joined_heads {
        join_heads(turned)
    } else {
        turned
    }])
}

/// As `[batch, length]`. A single number is the position of the first token.
fn token_positions<'g>(position_ids: Value<'g>, length: Value<'g>) -> Result<Value<'g>, String> {
    match position_ids.rank() {
        Some(2) => Ok(position_ids),
        Some(0 | 1) => Ok((length.count_up() + position_ids.reshape(&[])).unsqueeze(&[0])),
        _ => Err("the rank of its positions is not known".into()),
    }
}
