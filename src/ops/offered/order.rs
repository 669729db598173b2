//! Reductions, the best elements of an axis, and running sums.

use super::*;

/// Of the sums of up to `count` integers.
fn sum_bounds(each: Bounds, count: usize) -> Option<Bounds> {
    let count = count as i64;
    Bounds::new(each.low.min(0) * count, each.high.max(0) * count)
}

/// Small positions are encoded as themselves, and only those have bounds.
pub fn decode_positions(encoded: &Value) -> Answer {
    let bounds = (*encoded.notes().bounds.get()?)?;
    let positions = Value::from_view(Dtype::I64, encoded.device_view()?);
    Some(Ok(positions.bounded_by(Some(bounds))))
}

fn reversed(x: &Value) -> Value {
    let last = x.rank() - 1;
    let length = x.dims()[last];
    x.with_layout(x.layout().slice(last, length - 1, length, -1))
}

impl Device<'_, '_> {
    pub(super) fn reduce(self, how: Reducing, inputs: inputs::Reduce<Value>) -> Answer {
        let data = inputs.data.clone();
        if data.is_empty() {
            return None;
        }
        let own = carried_bounds(&data)?;
        let result = match (call::Reduce { how }).run(self.cx, inputs) {
            Ok(result) => result,
            failed => return Some(failed),
        };
        let count = data.len() / result.len();
        let bounds = match how.reduction {
            // Without bounds, it is `DecodePositions` that declines.
            Reduction::ArgMax => Bounds::below(count),
            Reduction::Max | Reduction::Min => own,
            Reduction::Sum => Some(sum_bounds(own?, count)?.within(data.dtype())?),
            _ => return None,
        };
        Some(Ok(result.bounded_by(bounds)))
    }

    /// Like `reduce`, where ArgMax gives integers.
    pub(super) fn reduce_exactly(self, how: Reducing, inputs: inputs::Reduce<Value>) -> Answer {
        if !is_on_gpu(&inputs.data) {
            return None;
        }
        match self.reduce(how, inputs)? {
            Ok(encoded) if how.reduction == Reduction::ArgMax => decode_positions(&encoded),
            other => Some(other),
        }
    }

    pub(super) fn top_indices(
        self,
        call: &call::TopIndices,
        inputs: inputs::TopIndices<Value>,
    ) -> Answer {
        let inputs::TopIndices { data, count } = inputs;
        let axis = resolve_axis(call.axis, data.rank()).ok()?;
        let rows = swap_with_last(&data, axis).device_view()?;
        let size = data.dims()[axis];
        let count = usize::try_from(count.int().ok()?).ok()?;
        let bounds = Bounds::below(size)?;
        if !(1..=size).contains(&count) || !self.gpu.can_rank(data.dims()) {
            return None;
        }
        let positions = self.gpu.top_positions(&rows, count, call.largest);
        Some(positions.map(|positions| {
            swap_with_last(&Value::from_view(Dtype::I64, positions), axis).bounded_by(Some(bounds))
        }))
    }

    pub(super) fn cumulate(self, call: &call::Cumulate, inputs: inputs::Cumulate<Value>) -> Answer {
        let inputs::Cumulate { data, axis } = inputs;
        if !is_on_gpu(&data) || call.op != Binary::Add || !self.gpu.can_hold(data.dims()) {
            return None;
        }
        let axis = resolve_axis(axis.int().ok()?, data.rank()).ok()?;
        let bounds = match carried_bounds(&data)? {
            Some(each) => Some(sum_bounds(each, data.dims()[axis])?.within(data.dtype())?),
            None => None,
        };
        let directed = |rows: Value| if call.reverse { reversed(&rows) } else { rows };
        let rows = directed(swap_with_last(&data, axis)).device_view()?;
        Some(self.gpu.running_sums(&rows, call.exclusive).map(|sums| {
            let sums = directed(Value::from_view(data.dtype(), sums));
            swap_with_last(&sums, axis).bounded_by(bounds)
        }))
    }
}
