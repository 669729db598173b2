//! What Loop and Scan share: a state that each iteration hands to the next, and outputs that collect a slice from each.

use onnx_kiln_onnx::limits;
use onnx_kiln_plan::{Collected, List, Scanned};

use super::{lower_body, require_tensors};
use crate::ir::{Dim, Fact, Form, Value};
use crate::lower::{Site, require};

/// A body may be lowered several times, so the work can multiply with each level of nesting. Past this many nodes, it is not.
const WORK_LIMIT: usize = 2 * limits::NODES;
/// Sizes of the state are good to know, but not worth much work. They are given up past either of these.
const PASSES_WITH_SIZES: usize = 3;
const WORK_LIMIT_WITH_SIZES: usize = 50_000;

/// How a body is called. It takes `inputs_ahead`, the state, and `inputs_behind`. It gives `outputs_ahead` values, the
/// next state, and the slices to collect.
pub struct Iteration<'a> {
    pub body: usize,
    pub inputs_ahead: &'a [Fact],
    pub initial_state: Vec<Fact>,
    pub inputs_behind: &'a [Fact],
    pub outputs_ahead: usize,
}

pub struct LoweredIteration<'g> {
    /// What holds in every iteration.
    state: Vec<Fact>,
    slices: Vec<Value<'g>>,
}

impl Iteration<'_> {
    /// The state may change its shape from one iteration to the next. Its shapes are taken to hold, and the body is
    /// lowered again while it gives a state that the facts do not cover. `None` if a node inside is refused.
    pub async fn lower<'g>(
        self,
        site: &Site<'_, 'g>,
    ) -> Result<Option<LoweredIteration<'g>>, String> {
        require(
            site.output_count() >= self.initial_state.len(),
            "it has fewer outputs than states",
        )?;
        let mut state: Vec<Fact> = self
            .initial_state
            .iter()
            .map(Fact::without_symbols)
            .collect();
        let mut passes = 0;
        loop {
            let sizeless: Vec<Fact> = state.iter().cloned().map(without_sizes).collect();
            if passes >= PASSES_WITH_SIZES || site.lowerer.work_done() > WORK_LIMIT_WITH_SIZES {
                state.clone_from(&sizeless);
            }
            passes += 1;

            let earlier_refusals = site.lowerer.refusal_count();
            let inputs = [self.inputs_ahead, &state, self.inputs_behind].concat();
            let output_count = self.outputs_ahead + site.output_count();
            let results = lower_body(site, self.body, inputs, output_count).await?;
            // The first sizes need not suit a node that only later iterations reach.
            if site.lowerer.refusal_count() > earlier_refusals && state != sizeless {
                site.lowerer.keep_refusals(earlier_refusals);
                passes = PASSES_WITH_SIZES;
                continue;
            }
            let Some(results) = results else {
                return Ok(None);
            };
            let (ahead, rest) = results.split_at(self.outputs_ahead);
            let (next_state, slices) = rest.split_at(state.len());
            require_tensors(ahead)?;
            require_tensors(slices)?;

            let widened = widen(&state, next_state)?;
            if widened == state {
                return Ok(Some(LoweredIteration {
                    state,
                    slices: slices.to_vec(),
                }));
            }
            require(
                site.lowerer.work_done() <= WORK_LIMIT,
                "too many nested loops change the rank of their state",
            )?;
            state = widened;
        }
    }
}

/// An empty sequence stays so, since only then does the first tensor that a body adds
/// tell the rank of all.
fn without_sizes(fact: Fact) -> Fact {
    let form = match fact.form {
        Form::Tensor | Form::EMPTY_SEQUENCE => fact.form,
        Form::Sequence { .. } => Form::Sequence {
            length: Dim::Unknown,
        },
    };
    Fact {
        form,
        presence: fact.presence,
        ..Fact::of_rank(fact.dtype, fact.dims.map(|dims| dims.len()))
    }
}

/// What holds both for the state that a body took and for the one that it gave.
fn widen(state: &[Fact], next_state: &[Value<'_>]) -> Result<Vec<Fact>, String> {
    let mut widened = Vec::new();
    let mut ranks_hold = true;
    for (assumed, next) in state.iter().zip(next_state) {
        let next = next.fact();
        require(next.has_type_of(assumed), "its state changes its type")?;
        let both = assumed.either(&next);
        ranks_hold &= assumed.dims.is_none() || both.dims.is_some();
        widened.push(both);
    }
    // One lost rank may cost another in each pass, so all go at once.
    if !ranks_hold {
        for fact in &mut widened {
            fact.dims = None;
        }
    }
    Ok(widened)
}

impl LoweredIteration<'_> {
    pub fn require_tensor_state(&self) -> Result<(), String> {
        require(
            self.state.iter().all(Fact::is_tensor),
            "its state must be tensors",
        )
    }

    /// What is known of the node's outputs: the final state, then each stack of slices.
    pub fn output_facts(&self) -> Vec<Fact> {
        let stacked =
            |slice: &Value<'_>| Fact::of_rank(slice.dtype(), slice.rank().map(|rank| rank + 1));
        let mut facts = self.state.clone();
        facts.extend(self.slices.iter().map(stacked));
        facts
    }

    pub fn collected(&self, orders: Orders<'_>) -> List<Collected> {
        let size = |dim: Dim| dim.known().unwrap_or(0).clamp(0, i32::MAX.into()) as usize;
        let collect = |(position, slice): (usize, &Value<'_>)| {
            let Scanned { axis, reverse } = orders.get(position);
            let dims = slice
                .dims()
                .unwrap_or_default()
                .into_iter()
                .map(size)
                .collect();
            Collected {
                axis,
                reverse,
                dtype: slice.dtype(),
                dims,
            }
        };
        self.slices.iter().enumerate().map(collect).collect()
    }
}

/// How the slices of several tensors are ordered. By default, they go forwards along the first axis.
#[derive(Clone, Copy, Default)]
pub struct Orders<'a> {
    pub axes: &'a [i64],
    pub directions: &'a [i64],
}

impl Orders<'_> {
    pub fn get(self, position: usize) -> Scanned {
        let axis = self.axes.get(position).copied().unwrap_or(0);
        let reverse = self
            .directions
            .get(position)
            .is_some_and(|&direction| direction != 0);
        Scanned { axis, reverse }
    }
}
