//! Queries, keys and values that are split into heads, with their masks and their attention.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::{Adjustment, call, inputs};

use crate::ir::Value;
use crate::lower::Site;

/// The axes of `[batch, heads, length, depth]`, which is the shape of all tensors here.
pub const BATCH: i64 = 0;
pub const HEADS: i64 = 1;
pub const LENGTH: i64 = 2;
pub const DEPTH: i64 = 3;

pub fn swap_heads_and_length(x: Value<'_>) -> Value<'_> {
    x.transpose(&[BATCH, LENGTH, HEADS, DEPTH])
}

/// From `[batch, length, heads · depth]`.
pub fn split_heads(x: Value<'_>, heads: i64) -> Value<'_> {
    swap_heads_and_length(x.reshape(&[0, 0, heads, -1]))
}

pub fn join_heads(x: Value<'_>) -> Value<'_> {
    swap_heads_and_length(x).reshape(&[0, 0, -1])
}

pub fn append_to_cache<'g>(past: Option<Value<'g>>, new: Value<'g>) -> Value<'g> {
    past.map_or(new, |past| Value::concat(&[past, new], LENGTH))
}

/// One integer for each element of the batch, ready to be broadcast with scores.
pub fn per_batch(x: Value<'_>) -> Value<'_> {
    x.cast(Dtype::I64).reshape(&[-1, 1, 1, 1])
}

/// How far from its own position a query sees keys. `None` is any distance.
pub struct Window {
    pub behind: Option<i64>,
    pub ahead: Option<i64>,
}

/// Keys and values may have fewer heads than the queries.
pub struct Heads<'g> {
    pub query: Value<'g>,
    pub key: Value<'g>,
    pub value: Value<'g>,
    /// Added to the scores.
    pub mask: Option<Value<'g>>,
}

/// Attention, step by step.
pub struct Attended<'g> {
    pub scores: Value<'g>,
    pub capped_scores: Value<'g>,
    pub masked_scores: Value<'g>,
    pub probabilities: Value<'g>,
    /// Computed from the steps above, for a node that gives one of them too.
    stepwise_output: Value<'g>,
    /// The same, by one kernel where there is one.
    pub output: Value<'g>,
}

impl<'g> Attended<'g> {
    /// The output, without computing the scores twice where the node gives them too.
    pub fn output_beside_scores(&self, gives_scores: bool) -> Value<'g> {
        if gives_scores {
            self.stepwise_output
        } else {
            self.output
        }
    }
}

impl<'g> Heads<'g> {
    pub fn new(query: Value<'g>, key: Value<'g>, value: Value<'g>) -> Self {
        Self {
            query,
            key,
            value,
            mask: None,
        }
    }

    pub fn add_bias(&mut self, bias: Value<'g>) {
        self.mask = Some(self.mask.map_or(bias, |earlier| earlier + bias));
    }

    /// Adds `penalty` to each score that is not allowed.
    pub fn allow(&mut self, is_allowed: Value<'g>, penalty: f64) {
        let zero = is_allowed.graph.scalar(Dtype::F32, 0.0);
        self.add_bias(is_allowed.select(zero, penalty));
    }

    /// A column, which counts from zero.
    pub fn query_positions(&self) -> Value<'g> {
        self.query.size_of(LENGTH).count_up().unsqueeze(&[1])
    }

    pub fn key_positions(&self) -> Value<'g> {
        self.key.size_of(LENGTH).count_up()
    }

    /// `first_query` is its position among the keys.
    pub fn allow_window(&mut self, first_query: Value<'g>, window: Window) {
        let queries = self.query_positions() + first_query;
        let keys = self.key_positions();
        let is_recent = window
            .behind
            .map(|behind| (queries - behind as f64).less_or_equal(keys));
        let is_due = window
            .ahead
            .map(|ahead| keys.less_or_equal(queries + ahead as f64));
        if let Some(is_allowed) = is_recent.into_iter().chain(is_due).reduce(Value::min) {
            self.allow(is_allowed, f64::NEG_INFINITY);
        }
    }

    /// Repeats each head of keys or values for the query heads that share it.
    fn repeated(&self, shared: Value<'g>) -> Value<'g> {
        let query_heads = self.query.size_of(HEADS);
        let group_size = query_heads / shared.size_of(HEADS);
        shared.gather(query_heads.count_up() / group_size, HEADS)
    }

    /// Reads the attributes `scale` and `softcap`.
    pub fn attend(&self, site: &Site<'_, 'g>) -> Attended<'g> {
        let mut query = self.query;
        let scale = match (site.number("scale", 0.0), query.dim(DEPTH).known()) {
            (0.0, Some(depth)) => (depth as f64).sqrt().recip(),
            // The kernel's scale is a setting, so one that only a run knows goes into the query.
            (0.0, None) => {
                query = query / query.size_of(DEPTH).cast(Dtype::F32).sqrt();
                1.0
            }
            (stated, _) => stated,
        };
        let softcap = site.number("softcap", 0.0);
        let is_capped = softcap > 0.0;
        let transposed = |key: Value<'g>| key.transpose(&[BATCH, HEADS, DEPTH, LENGTH]);

        let scores = query.matmul(transposed(self.repeated(self.key))) * scale;
        let capped_scores = if is_capped {
            (scores / softcap).tanh() * softcap
        } else {
            scores
        };
        let masked_scores = self.mask.map_or(capped_scores, |mask| capped_scores + mask);
        let probabilities = masked_scores.softmax(-1);
        let stepwise_output = probabilities.matmul(self.repeated(self.value));

        let output = if is_capped {
            stepwise_output
        } else {
            let operands = self.mask.as_slice().to_vec();
            let adjustments = vec![Adjustment::Add; operands.len()].into();
            let call = call::Attention {
                query_scale: 1.0,
                scale: scale as f32,
                adjustments,
                grouped: true,
            };
            let inputs = inputs::Attention {
                query,
                key: transposed(self.key),
                value: self.value,
                operands,
            };
            site.graph.call(call, inputs, stepwise_output.like())
        };
        Attended {
            scores,
            capped_scores,
            masked_scores,
            probabilities,
            stepwise_output,
            output,
        }
    }
}
