//! What Loop and Scan share: a state that each iteration hands to the next, and outputs that collect a slice from each.

use onnx_kiln_onnx::limits;
use onnx_kiln_plan::{Collected, List, Scanned};

use super::lower_body;
use crate::ir::{Dim, Fact, Value};
use crate::lower::{Site, require};

/// A body may be lowered twice, so the work can double with each level of nesting. Past this many nodes, it is not.
const WORK_LIMIT: usize = 2 * limits::NODES;

/// How a body is called. It takes `inputs_ahead`, the state, and `inputs_behind`. It gives `outputs_ahead` values, the
/// next state, and the slices to collect.
pub struct Iteration<'a, 'g> {
    pub body: usize,
    pub inputs_ahead: &'a [Fact],
    pub initial_state: &'a [Value<'g>],
    pub inputs_behind: &'a [Fact],
    pub outputs_ahead: usize,
}

pub struct LoweredIteration<'g> {
    /// What holds in every iteration.
    state: Vec<Fact>,
    slices: Vec<Value<'g>>,
}

impl<'g> Iteration<'_, 'g> {
    /// The state may change its shape from one iteration to the next. Its ranks are taken to hold, and given up if the
    /// body changes them. `None` if a node inside is refused.
    pub fn lower(&self, site: &Site<'_, 'g>) -> Result<Option<LoweredIteration<'g>>, String> {
        require(
            site.output_count() >= self.initial_state.len(),
            "it has fewer outputs than states",
        )?;
        let of_same_rank = |value: &Value<'_>| Fact::of_rank(value.dtype(), value.rank());
        let mut state: Vec<Fact> = self.initial_state.iter().map(of_same_rank).collect();
        loop {
            let inputs = [self.inputs_ahead, &state, self.inputs_behind].concat();
            let output_count = self.outputs_ahead + site.output_count();
            let Some(results) = lower_body(site, self.body, inputs, output_count)? else {
                return Ok(None);
            };
            let (next_state, slices) = results[self.outputs_ahead..].split_at(state.len());

            let mut ranks_hold = true;
            for (assumed, next) in state.iter().zip(next_state) {
                require(next.dtype() == assumed.dtype, "its state changes its type")?;
                ranks_hold &= assumed
                    .dims
                    .as_ref()
                    .is_none_or(|dims| next.rank() == Some(dims.len()));
            }
            if ranks_hold {
                return Ok(Some(LoweredIteration {
                    state,
                    slices: slices.to_vec(),
                }));
            }

            require(
                site.lowerer.work_done() <= WORK_LIMIT,
                "too many nested loops change the rank of their state",
            )?;
            for fact in &mut state {
                fact.dims = None;
            }
        }
    }
}

impl LoweredIteration<'_> {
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
