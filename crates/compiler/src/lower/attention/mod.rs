//! Attention operators. They differ in how they pass heads, masks and caches, and share `Heads`.

mod microsoft;
mod rotary;
mod standard;

use onnx_kiln_onnx::Dtype;

use super::{Site, Table};
use crate::ir::{Adjustment, Scoring, Value};

pub const TABLE: Table = &[
    ("Attention", standard::attention),
    ("TensorScatter", standard::tensor_scatter),
    (
        "RotaryEmbedding com.microsoft.RotaryEmbedding",
        rotary::embedding,
    ),
    ("com.microsoft.Attention", microsoft::projected),
    ("com.microsoft.MultiHeadAttention", microsoft::multi_head),
    ("com.microsoft.GroupQueryAttention", microsoft::group_query),
];

/// `[batch, length, heads · depth]` to `[batch, heads, length, depth]`.
fn split_heads(x: Value<'_>, heads: i64) -> Value<'_> {
    x.reshape(&[0, 0, heads, -1]).transpose(&[0, 2, 1, 3])
}

fn join_heads(x: Value<'_>) -> Value<'_> {
    x.transpose(&[0, 2, 1, 3]).reshape(&[0, 0, -1])
}

/// Puts a cache, if there is one, ahead of new keys or values.
fn extended<'g>(past: Value<'g>, new: Value<'g>) -> Value<'g> {
    past.present()
        .map_or(new, |past| Value::concat(&[past, new], 2))
}

/// One value for each element of the batch, ready to be broadcast with scores.
fn per_batch(x: Value<'_>) -> Value<'_> {
    x.cast(Dtype::I64).reshape(&[-1, 1, 1, 1])
}

/// All are `[batch, heads, length, depth]`. Keys and values may have fewer heads.
struct Heads<'g> {
    query: Value<'g>,
    key: Value<'g>,
    value: Value<'g>,
    /// Added to the scores.
    mask: Option<Value<'g>>,
}

impl<'g> Heads<'g> {
    fn new(query: Value<'g>, key: Value<'g>, value: Value<'g>) -> Self {
        Self {
            query,
            key,
            value,
            mask: None,
        }
    }

    fn add(&mut self, mask: Value<'g>) {
        self.mask = mask
            .present()
            .map(|mask| self.mask.map_or(mask, |earlier| earlier + mask))
            .or(self.mask);
    }

    /// Adds `penalty` to each score that is not allowed.
    fn allow(&mut self, allowed: Value<'g>, penalty: f64) {
        self.add(allowed.select(allowed.graph.scalar(Dtype::F32, 0.0), penalty));
    }

    fn key_positions(&self) -> Value<'g> {
        self.key.size_of(2).count_up()
    }

    /// Lets a query see keys up to these distances behind and ahead of it. The first query is at `start`.
    fn window(&mut self, start: Value<'g>, behind: Option<i64>, ahead: Option<i64>) {
        let (queries, keys) = (
            self.query.size_of(2).count_up().unsqueeze(&[1]) + start,
            self.key_positions(),
        );
        let early = behind.map(|behind| (queries - behind as f64).binary("LessOrEqual", keys));
        let late = ahead.map(|ahead| keys.binary("LessOrEqual", queries + ahead as f64));
        if let Some(allowed) = early.into_iter().chain(late).reduce(Value::min) {
            self.allow(allowed, f64::NEG_INFINITY);
        }
    }

    /// Repeats each head for the query heads that share it.
    fn repeated(&self, x: Value<'g>) -> Value<'g> {
        let heads = self.query.size_of(1);
        x.gather(heads.count_up() / (heads / x.size_of(1)), 1)
    }

    /// The result, and for those who ask the scores: raw, capped, masked, and after the softmax.
    fn attend(&self, s: &Site<'_, 'g>, needs_scores: bool) -> (Value<'g>, [Value<'g>; 4]) {
        let (query, scale) = match (s.float("scale", 0.0), self.query.dim(3).known()) {
            (0.0, Some(depth)) => (self.query, (depth as f64).sqrt().recip()),
            (0.0, None) => (
                self.query / self.query.size_of(3).cast(Dtype::F32).unary("Sqrt"),
                1.0,
            ),
            (scale, _) => (self.query, scale),
        };
        let turned = |key: Value<'g>| key.transpose(&[0, 1, 3, 2]);
        let (raw, cap) = (
            query.matmul(turned(self.repeated(self.key))) * scale,
            s.float("softcap", 0.0),
        );
        let capped = if cap > 0.0 {
            (raw / cap).unary("Tanh") * cap
        } else {
            raw
        };
        let masked = self.mask.map_or(capped, |mask| capped + mask);
        let shares = masked.softmax(-1);
        let unfused = shares.matmul(self.repeated(self.value));
        let adjustments = self.mask.iter().map(|_| Adjustment::Add).collect();
        let scoring = Scoring {
            query_scale: 1.0,
            scale: scale as f32,
            adjustments,
            grouped: true,
        };
        let fused = unfused.as_attention(
            [query, turned(self.key), self.value],
            self.mask.as_slice(),
            scoring,
        );
        (
            if needs_scores || cap > 0.0 {
                unfused
            } else {
                fused
            },
            [raw, capped, masked, shares],
        )
    }
}
