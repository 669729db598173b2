//! Queries, keys and values that are split into heads, with their masks and their attention.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::{Adjustment, MAIN_BODY, call, inputs};

use crate::ir::Value;
use crate::lower::operators::padding::padded;
use crate::lower::operators::softmax::softmax;
use crate::lower::{Site, require};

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

/// Heads of which only a run knows whether they are joined, in 3 dimensions, or split, in 4.
#[derive(Clone, Copy)]
pub struct JoinedOrSplit<'g>(pub Value<'g>);

impl<'g> JoinedOrSplit<'g> {
    pub fn is_split(self) -> Value<'g> {
        self.0.shape().size().equal(4.0)
    }

    /// Joined heads become one wide head.
    fn in_four_axes(self) -> Value<'g> {
        let Self(x) = self;
        x.reshape_to_sizes(&[
            x.size_of(BATCH),
            x.graph.ints(&[-1]),
            x.shape_between(-2, i64::MAX),
        ])
    }

    pub fn joined(self) -> Value<'g> {
        join_heads(self.in_four_axes())
    }

    /// Gives joined heads the form that these have.
    pub fn restore(self, joined: Value<'g>) -> Value<'g> {
        let by_token = joined.reshape_like(swap_heads_and_length(self.in_four_axes()));
        swap_heads_and_length(by_token).reshape_like(self.0)
    }
}

pub fn append_to_cache<'g>(past: Option<Value<'g>>, new: Value<'g>) -> Value<'g> {
    past.map_or(new, |past| Value::concat(&[past, new], LENGTH))
}

/// How many tokens `x` has. It is read from one of the model's inputs if that has as many, so that all layers share
/// what is computed from it.
pub fn token_count<'g>(site: &Site<'_, 'g>, x: Value<'g>) -> Value<'g> {
    let from_input = |&id| {
        let input = site.lowerer.value(id)?;
        let axis = input.dims()?.iter().position(|dim| dim.is(x.dim(LENGTH)))?;
        Some(input.size_of(axis as i64))
    };
    let inputs = &site.graph.model.bodies[MAIN_BODY].inputs;
    inputs
        .iter()
        .find_map(from_input)
        .unwrap_or_else(|| x.size_of(LENGTH))
}

/// Keys or values, with those of the new tokens.
pub struct Cached<'g> {
    /// What the next run takes as its past.
    pub present: Value<'g>,
    /// What this run attends to.
    pub in_use: Value<'g>,
}

impl<'g> Cached<'g> {
    pub fn whole(present: Value<'g>) -> Self {
        Self {
            present,
            in_use: present,
        }
    }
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

/// The run of keys that each query sees, which is never empty. Both bounds broadcast to `[batch, 1, queries, 1]`, and may
/// lie beyond the keys.
#[derive(Clone, Copy)]
pub struct Span<'g> {
    pub first_keys: Option<Value<'g>>,
    pub last_keys: Value<'g>,
}

impl<'g> Span<'g> {
    /// Each query sees the keys up to its own position.
    pub fn causal(positions: Value<'g>) -> Self {
        Self {
            first_keys: None,
            last_keys: positions,
        }
    }

    pub fn contains(self, keys: Value<'g>) -> Value<'g> {
        let is_due = keys.less_or_equal(self.last_keys);
        let from = |first_keys: Value<'g>| is_due.min(first_keys.less_or_equal(keys));
        self.first_keys.map_or(is_due, from)
    }
}

/// Keys and values may have fewer heads than the queries.
pub struct Heads<'g> {
    pub query: Value<'g>,
    pub key: Value<'g>,
    pub value: Value<'g>,
    /// Added to the scores.
    pub mask: Option<Value<'g>>,
    /// Hides keys as a mask of -∞ would, but the kernel skips them.
    pub span: Option<Span<'g>>,
    /// For each head, or for all: one more score in each row, whose share of the attention goes to no value.
    pub sink: Option<Value<'g>>,
    pub softmax_dtype: Dtype,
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
            span: None,
            sink: None,
            softmax_dtype: query.dtype(),
        }
    }

    pub fn add_bias(&mut self, bias: Value<'g>) {
        self.mask = Some(self.mask.map_or(bias, |earlier| earlier + bias));
    }

    /// Adds `penalty` to each score that is not allowed.
    pub fn allow(&mut self, is_allowed: Value<'g>, penalty: f64) {
        let zero = is_allowed.graph.scalar(self.query.dtype(), 0.0);
        self.add_bias(is_allowed.select(zero, penalty));
    }

    /// The same, with the span as a part of the mask.
    fn without_span(&self) -> Self {
        let mut masked = Self {
            span: None,
            ..*self
        };
        if let Some(span) = self.span {
            masked.allow(span.contains(self.key_positions()), f64::NEG_INFINITY);
        }
        masked
    }

    /// A column, which counts from zero.
    pub fn query_positions(&self) -> Value<'g> {
        self.query.size_of(LENGTH).count_up().unsqueeze(&[1])
    }

    pub fn key_positions(&self) -> Value<'g> {
        self.key.size_of(LENGTH).count_up()
    }

    /// True for the keys in each query's window, unless that has no bounds. `queries` is a column of their
    /// positions among the keys.
    pub fn is_in_window(&self, queries: Value<'g>, window: Window) -> Option<Value<'g>> {
        let keys = self.key_positions();
        let is_recent = window
            .behind
            .map(|behind| (queries - behind as f64).less_or_equal(keys));
        let is_due = window
            .ahead
            .map(|ahead| keys.less_or_equal(queries + ahead as f64));
        is_recent.into_iter().chain(is_due).reduce(Value::min)
    }

    /// Repeats each head of keys or values for the query heads that share it.
    fn repeated(&self, shared: Value<'g>) -> Value<'g> {
        let query_heads = self.query.size_of(HEADS);
        let group_size = query_heads / shared.size_of(HEADS);
        shared.gather(query_heads.count_up() / group_size, HEADS)
    }

    /// The attribute `scale`, or its default, and the query to use with it. The kernel's scale is a setting, so one
    /// that only a run knows goes into the query.
    fn query_and_scale(&self, site: &Site<'_, 'g>) -> (Value<'g>, f64) {
        let query = self.query;
        match (site.number("scale", 0.0), query.dim(DEPTH).known()) {
            (0.0, Some(depth)) => (query, (depth as f64).sqrt().recip()),
            (0.0, None) => (query / query.size_of(DEPTH).cast(query.dtype()).sqrt(), 1.0),
            (stated, _) => (query, stated),
        }
    }

    /// Reads the attribute `scale`.
    pub fn scores(&self, site: &Site<'_, 'g>) -> Value<'g> {
        let (query, scale) = self.query_and_scale(site);
        query.matmul(transposed(self.repeated(self.key))) * scale
    }

    pub fn weigh_values(&self, probabilities: Value<'g>) -> Value<'g> {
        probabilities.matmul(self.repeated(self.value).cast(probabilities.dtype()))
    }

    /// Reads the attributes `scale` and `softcap`.
    pub fn attend(&self, site: &Site<'_, 'g>) -> Attended<'g> {
        let Some(sink) = self.sink else {
            return self.attend_with(site, self.mask.as_slice());
        };
        let masked = self.without_span();
        // The sink is the bias of one more key, whose key and value are zeros.
        let graph = site.graph;
        let [zero, one] = [0, 1].map(|count| graph.ints(&[count]));
        let extended = |x: Value<'g>, axis: i64| padded(x, zero, one, &[axis], 0.0);
        let keys = self.key.size_of(LENGTH);
        let with_sink = Self {
            key: extended(self.key, LENGTH),
            value: extended(self.value, LENGTH),
            ..masked
        };
        let sink_bias = padded(sink.reshape(&[-1, 1, 1]), keys, zero, &[-1], 0.0);
        let mask = masked.mask.map(|mask| extended(mask, -1));
        let biases: Vec<Value<'g>> = mask.into_iter().chain([sink_bias]).collect();
        let attended = with_sink.attend_with(site, &biases);

        let of_real_keys = |x: Value<'g>| x.slice_between(-1, zero, keys);
        Attended {
            scores: of_real_keys(attended.scores),
            capped_scores: of_real_keys(attended.capped_scores),
            masked_scores: of_real_keys(attended.masked_scores),
            probabilities: of_real_keys(attended.probabilities),
            ..attended
        }
    }

    /// Each of `biases` is added to the scores.
    fn attend_with(&self, site: &Site<'_, 'g>, biases: &[Value<'g>]) -> Attended<'g> {
        let softcap = site.number("softcap", 0.0);
        let is_capped = softcap > 0.0;

        let scores = self.scores(site);
        let capped_scores = if is_capped {
            (scores / softcap).tanh() * softcap
        } else {
            scores
        };
        let mut masked_scores = biases.iter().fold(capped_scores, |sum, &bias| sum + bias);
        if let Some(span) = self.span {
            let is_seen = span.contains(self.key_positions());
            masked_scores = is_seen.select(masked_scores, f64::NEG_INFINITY);
        }
        let probabilities =
            softmax(masked_scores.cast(self.softmax_dtype), -1).cast(scores.dtype());
        let stepwise_output = self.weigh_values(probabilities);

        let is_single = [scores.dtype(), self.softmax_dtype, self.value.dtype()] == [Dtype::F32; 3];
        let output = if is_capped || !is_single {
            stepwise_output
        } else {
            let (query, scale) = self.query_and_scale(site);
            let call = call::Attention {
                query_scale: 1.0,
                scale: scale as f32,
                adjustments: vec![Adjustment::Add; biases.len()].into(),
                grouped: true,
                clears_nan: false,
            };
            let absent = site.graph.absent();
            let inputs = inputs::Attention {
                query,
                key: transposed(self.key),
                value: self.value,
                first_keys: self.span.and_then(|span| span.first_keys).unwrap_or(absent),
                last_keys: self.span.map_or(absent, |span| span.last_keys),
                operands: biases.to_vec(),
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

/// Keys, as MatMul takes them.
fn transposed(key: Value<'_>) -> Value<'_> {
    key.transpose(&[BATCH, HEADS, DEPTH, LENGTH])
}

/// The inputs `Q`, `K` and `V` of ONNX's own operators.
pub fn standard_inputs<'g>(site: &Site<'_, 'g>) -> Result<[Value<'g>; 3], String> {
    let [query, key, value] = [site.input("Q")?, site.input("K")?, site.input("V")?];
    require(
        query.dtype().is_float() && value.dtype().is_float(),
        "it takes floats",
    )?;
    require(
        key.dtype() == query.dtype(),
        "its Q and K have different types",
    )?;
    Ok([query, key, value])
}

/// What the attribute `softmax_precision` asks for. float32 stands in for float16.
pub fn softmax_dtype(site: &Site<'_, '_>, default: Dtype) -> Result<Dtype, String> {
    match site.dtype("softmax_precision")?.unwrap_or(default) {
        Dtype::F16 | Dtype::F32 => Ok(Dtype::F32),
        Dtype::F64 => Ok(Dtype::F64),
        other => Err(format!("a softmax in {other} is not supported")),
    }
}
