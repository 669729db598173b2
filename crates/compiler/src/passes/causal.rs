//! A mask that adds -∞ where `key's position > query's position` becomes each query's last key. No mask of queries by keys
//! is then built, and the kernel skips the hidden half.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::{Adjustment, Binary, call, inputs};

use crate::ir::{Dim, Value, within};

/// A mask is seldom made of more than three.
const MAX_CONDITIONS: usize = 8;

/// The first of some consecutive integers, if this holds them, with any number of single axes.
fn first_of_range(mut value: Value<'_>) -> Option<Dim> {
    while let Some((_, inputs::Unsqueeze { data, .. })) = value.as_call::<call::Unsqueeze>() {
        value = data;
    }
    let (_, inputs::Range { start, delta, .. }) = value.as_call::<call::Range>()?;
    let counts_up = value.dtype() == Dtype::I64 && delta.ints()? == [1];
    start.elements()?.pop().filter(|_| counts_up)
}

/// Whether only this axis, which counts from the end, may have several elements.
fn lies_along(value: Value<'_>, axis: usize) -> bool {
    let is_fine = |(from_end, dim): (usize, &Dim)| from_end == axis || *dim == Dim::ONE;
    let fits = |dims: Vec<Dim>| dims.len() <= 4 && (1..).zip(dims.iter().rev()).all(is_fine);
    value.dims().is_some_and(fits)
}

/// The positions of the keys and of the queries, if this says which keys are not ahead of each query.
fn as_causal(condition: Value<'_>) -> Option<[Value<'_>; 2]> {
    let [keys, queries] = condition.as_binary(Binary::LessOrEqual)?;
    let are_keys = first_of_range(keys)? == Dim::Known(0) && lies_along(keys, 1);
    let sees_first_key = matches!(first_of_range(queries)?, Dim::Known(0..) | Dim::Symbol(_));
    (are_keys && sees_first_key && lies_along(queries, 2)).then_some([keys, queries])
}

/// The truth values that must all hold for this one to.
fn conditions_of(mask: Value<'_>) -> Option<Vec<Value<'_>>> {
    let mut conditions = Vec::new();
    let mut unvisited = vec![mask];
    while let Some(condition) = unvisited.pop() {
        match condition.as_binary(Binary::Min) {
            _ if conditions.len() + unvisited.len() > MAX_CONDITIONS => return None,
            Some(both) => unvisited.extend(both),
            None => conditions.push(condition),
        }
    }
    conditions.retain(|condition| condition.rank() != Some(0) || condition.ints() != Some(vec![1]));
    Some(conditions)
}

/// Truth values of `[batch, 1, queries, keys]`, taken apart.
struct Mask<'g> {
    key_positions: Value<'g>,
    last_keys: Value<'g>,
    /// Such as which keys are padding.
    other_conditions: Vec<Value<'g>>,
    /// Whether it may have more columns than there are keys, and is cut to those.
    is_cut: bool,
}

impl<'g> Mask<'g> {
    fn of(mut mask: Value<'g>, key_count: Dim) -> Option<Self> {
        let cut = mask.as_slice_of_last_axis();
        if let Some((whole, start, end)) = cut {
            let keeps_keys = start.ints()? == [0] && end.elements()?.pop()?.is(key_count);
            mask = keeps_keys.then_some(whole)?;
        }
        let spread = mask.as_call::<call::Expand>().map(|(_, inputs)| inputs);
        let mut conditions = conditions_of(spread.as_ref().map_or(mask, |spread| spread.data))?;
        let position = conditions.iter().position(|&it| as_causal(it).is_some())?;
        let [key_positions, mut last_keys] = as_causal(conditions.swap_remove(position))?;
        if let Some(inputs::Expand { shape, .. }) = spread {
            let [_, Dim::ONE, _, _] = shape.elements()?[..] else {
                return None;
            };
            let one_column = [shape.slice(0, 0, -1), mask.graph.ints(&[1])];
            last_keys = last_keys.expand(Value::concat(&one_column, 0));
        }
        Some(Self {
            key_positions,
            last_keys,
            other_conditions: conditions,
            is_cut: cut.is_some(),
        })
    }
}

pub fn skip_later_keys(result: Value<'_>) -> Option<Value<'_>> {
    let graph = result.graph;
    let (mut attention, mut inputs) = result.as_call::<call::Attention>()?;
    let (Adjustment::Add, earlier) = attention.adjustments.split_last()? else {
        return None;
    };
    let [is_seen, zero, penalty] = inputs.operands.pop()?.as_select()?;
    let hides =
        zero.number_beside(is_seen)? == 0.0 && penalty.number_beside(is_seen)? == f64::NEG_INFINITY;
    if !hides || result.rank() != Some(4) || !inputs.last_keys.is_absent() {
        return None;
    }
    let mask = Mask::of(is_seen, inputs.key.dim(-1))?;

    let columns = mask.key_positions.size_of(-1);
    let fewest = if mask.is_cut {
        graph.ints(&[0])
    } else {
        columns
    };
    let key_count = within(
        "the number of keys",
        inputs.key.size_of(-1),
        fewest,
        columns,
    );
    inputs.last_keys = mask.last_keys.min(key_count - 1.0);
    match mask.other_conditions.into_iter().reduce(Value::min) {
        Some(is_allowed) => {
            let bias = is_allowed.select(graph.scalar(Dtype::F32, 0.0), f64::NEG_INFINITY);
            let cut = || bias.slice_between(-1, graph.ints(&[0]), key_count);
            let has_columns = mask.is_cut && bias.rank()? > 0;
            inputs.operands.push(if has_columns { cut() } else { bias });
        }
        None => attention.adjustments = earlier.to_vec().into(),
    }
    Some(graph.call(attention, inputs, result.like()))
}
