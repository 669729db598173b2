//! Rotary position embeddings.

use onnx_kiln_plan::Binary;

use super::heads::{DEPTH, HEADS, JoinedOrSplit, join_heads, split_heads, swap_heads_and_length};
use crate::ir::{Value, within};
use crate::lower::operators::shape::pick;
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
    /// The node's tables, as far as it uses them.
    fn of(site: &Site<'_, 'g>) -> Result<Self, String> {
        let tables = Self {
            cos: site.float_input("cos_cache")?,
            sin: site.float_input("sin_cache")?,
        };
        Ok(match site.int("rotary_embedding_dim") {
            Some(rotary_embedding_dim @ 1..) => tables.first(rotary_embedding_dim / 2),
            _ => tables,
        })
    }

    /// Looks up tables that have a row for each position.
    pub fn at(self, positions: Value<'g>) -> Self {
        Self {
            cos: self.cos.gather(positions, 0),
            sin: self.sin.gather(positions, 0),
        }
    }

    /// For the first tokens, which may be none.
    pub fn for_tokens(self, count: Value<'g>) -> Self {
        let cut = |angles: Value<'g>| angles.slice_between(1, count.graph.ints(&[0]), count);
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
        let cos = self.cos.unsqueeze(&[HEADS]);
        let sin = self.sin.unsqueeze(&[HEADS]);
        if let Some(pairs @ 1..) = cos.dim(-1).known()
            && !interleaved
            && x.dim(DEPTH).known() == pairs.checked_mul(2)
        {
            return x.rotate(cos, sin, false);
        }
        let list = |number| x.graph.ints(&[number]);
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
    let tables = Angles::of(site)?;
    let position_ids = site.optional_input("position_ids");
    embed(site, site.float_input("X")?, &|length| match position_ids {
        Some(position_ids) => tables.at(token_positions(position_ids, length)),
        None => tables,
    })
}

pub fn microsoft<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    // Neither changes what ONNX Runtime computes.
    site.ignore(&["scale", "is_packed_batching"]);
    let tables = Angles::of(site)?;
    let position_ids = site.input("position_ids")?;
    embed(site, site.float_input("input")?, &|length| {
        tables.at(token_positions(position_ids, length))
    })
}

/// Each token has a position in time, height and width, and each pair of features turns by one of the three.
pub fn multimodal<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    const MAX_SECTION: i64 = 1 << 15;
    site.ignore(&["is_packed_batching"]);
    let tables = Angles::of(site)?;
    let are_sizes = |sizes: &&[i64]| sizes.iter().all(|size| (0..=MAX_SECTION).contains(size));
    let Some(&[time, height, width]) = site.ints("mrope_section").filter(are_sizes) else {
        return Err(format!(
            "its mrope_section must be 3 numbers from 0 to {MAX_SECTION}"
        ));
    };
    let stated_pairs = site.graph.ints(&[time + height + width]);
    let pairs = within(
        "the sum of mrope_section",
        stated_pairs,
        tables.pairs(),
        tables.pairs(),
    )
    .count_up();
    let (is_height, is_width) = match site.int("mrope_layout").unwrap_or(0) {
        0 => (
            pairs.greater((time - 1) as f64),
            pairs.greater((time + height - 1) as f64),
        ),
        1 => {
            let every_third = |first: f64, count: i64| {
                let is_turn = pairs.binary(Binary::Fmod, 3.0).equal(first);
                is_turn.min(pairs.less(3.0 * count as f64))
            };
            (every_third(1.0, height), every_third(2.0, width))
        }
        _ => return Err("its mrope_layout must be 0 or 1".into()),
    };

    let all_three = tables.at(site.input("position_ids")?);
    let scale = site.number("scale", 1.0);
    let merged = |angles: Value<'g>| {
        let [by_time, by_height, by_width] = [0, 1, 2].map(|stream| pick(angles, 0, stream));
        is_width.select(by_width, is_height.select(by_height, by_time)) * scale
    };
    let angles = Angles {
        cos: merged(all_three.cos),
        sin: merged(all_three.sin),
    };
    embed(site, site.float_input("input")?, &|_| angles)
}

/// `angles_for` takes the number of tokens in a sequence.
fn embed<'g>(
    site: &Site<'_, 'g>,
    input: Value<'g>,
    angles_for: &dyn Fn(Value<'g>) -> Angles<'g>,
) -> Outcome<'g> {
    // The length is the last axis but one, whether the heads are joined or split.
    let angles = angles_for(input.size_of(-2));
    let joined_depth = |joined: Value<'g>| match site.int("num_heads") {
        Some(num_heads @ 1..) => joined.size_of(-1) / num_heads as f64,
        // All of a head's features turn.
        _ => angles.pairs() * 2.0,
    };
    let split = |joined: Value<'g>, depth: Value<'g>| {
        let shape = Value::concat(&[site.graph.ints(&[0, 0, -1]), depth], 0);
        swap_heads_and_length(joined.reshape_to(shape, false))
    };
    let turn = |x: Value<'g>| angles.rotate(x, site.flag("interleaved", false));
    let output = match (input.rank(), site.int("num_heads")) {
        (Some(4), _) => turn(input),
        (Some(3), Some(num_heads @ 1..)) => join_heads(turn(split_heads(input, num_heads))),
        (Some(3), _) => join_heads(turn(split(input, joined_depth(input)))),
        (Some(_), _) => return Err("its input must have 3 or 4 dimensions".into()),
        (None, _) => {
            let either = JoinedOrSplit(input);
            let depth = either
                .is_split()
                .select(input.size_of(-1), joined_depth(input));
            either.restore(join_heads(turn(split(either.joined(), depth))))
        }
    };
    Ok(vec![output])
}

/// As `[batch, length]`. A single number is the position of the first token.
fn token_positions<'g>(position_ids: Value<'g>, length: Value<'g>) -> Value<'g> {
    match position_ids.rank() {
        Some(0 | 1) => (length.count_up() + position_ids.reshape(&[])).unsqueeze(&[0]),
        Some(_) => position_ids,
        None => {
            let is_single = position_ids.size().equal(1.0);
            let row_len = is_single.is_zero().select(length, 1.0);
            let rows = position_ids.reshape_to_sizes(&[length.graph.ints(&[-1]), row_len]);
            rows + is_single.select(length.count_up(), 0.0)
        }
    }
}
