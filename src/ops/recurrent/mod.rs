//! One direction of an RNN, a GRU or an LSTM. A backend only runs forwards through whole sequences, so the order of
//! the steps and the lengths of the sequences are settled here.

mod quantized;

use super::*;
use crate::backend::{Recurrence, Remap};

/// When each sequence of a batch takes each of its steps.
struct Schedule {
    steps: usize,
    lengths: Vec<usize>,
    reverse: bool,
}

impl Schedule {
    fn new(sequence_lens: &Value, [steps, batch]: [usize; 2], reverse: bool) -> Result<Self> {
        let lengths = match sequence_lens.present() {
            Some(given) => given.sizes("list of sequence lengths")?,
            None => vec![steps; batch],
        };
        ensure!(
            lengths.len() == batch,
            ShapeMismatch,
            "{} sequence lengths do not fit a batch of {batch}.",
            lengths.len()
        );
        let longest = lengths.iter().copied().max().unwrap_or(0);
        ensure!(
            longest <= steps,
            InvalidValue,
            "a sequence length of {longest} is past the input's {steps} steps."
        );
        Ok(Self {
            steps,
            lengths,
            reverse,
        })
    }

    fn is_padded(&self) -> bool {
        self.lengths.iter().any(|&length| length < self.steps)
    }

    /// Takes the element of `x`, which is `[steps, batch, width]`, at the step that `pick` gives for each of `count`
    /// positions and each sequence's length. Where it gives none, the result is zero.
    fn pick(
        &self,
        cx: &Context<'_>,
        x: &Value,
        count: usize,
        pick: &dyn Fn(usize, usize) -> Option<usize>,
    ) -> Result<Value> {
        let (batch, width) = (self.lengths.len(), x.dims()[2]);
        let row = |at: usize| {
            let sequence = at % batch;
            pick(at / batch, self.lengths[sequence])
                .map_or(Remap::FILL, |step| (step * batch + sequence) as u32)
        };
        let rows = reshaped(cx, x, &[self.steps * batch, width])?;
        let picked = select(cx, &rows, 0, (0..count * batch).map(row).collect())?;
        reshaped(cx, &picked, &[count, batch, width])
    }

    /// From the order of time to the order of the steps, or back. Zeros follow each sequence's end.
    fn reorder(&self, cx: &Context<'_>, x: &Value) -> Result<Value> {
        if self.is_padded() {
            let source = |at: usize, length: usize| {
                (at < length).then(|| if self.reverse { length - 1 - at } else { at })
            };
            return self.pick(cx, x, self.steps, &source);
        }
        Ok(if self.reverse {
            x.with_layout(x.layout().slice(0, self.steps - 1, self.steps, -1))
        } else {
            x.clone()
        })
    }

    /// Each sequence's state after its last step: `[1, batch, size]`. As in ONNX Runtime, an empty one gives zeros.
    fn last(&self, cx: &Context<'_>, states: &Value) -> Result<Value> {
        if self.is_padded() {
            return self.pick(cx, states, 1, &|_, length| length.checked_sub(1));
        }
        Ok(states.with_layout(states.layout().slice(0, self.steps - 1, 1, 1)))
    }
}

fn projected_dims(projected: &Value) -> Result<[usize; 3]> {
    match *projected.dims() {
        [steps, batch, width] => Ok([steps, batch, width]),
        _ => bail!(
            ShapeMismatch,
            "X must have 3 dimensions, not {}.",
            projected.rank()
        ),
    }
}

/// One direction's part of an optional input, which must have these dimensions.
fn optional_view(
    cx: &Context<'_>,
    name: &str,
    value: &Value,
    dims: &[usize],
) -> Result<Option<View>> {
    let Some(value) = value.present() else {
        return Ok(None);
    };
    let found = value.dims();
    ensure!(
        found == dims,
        ShapeMismatch,
        "{name} has the shape {found:?} for each direction, not {dims:?}."
    );
    (!value.is_empty())
        .then(|| cx.contiguous_view(value))
        .transpose()
}

/// The results for an empty input.
fn without_steps(dims @ [_, batch, size]: [usize; 3]) -> Result<[Value; 3]> {
    let zeros = filled(Dtype::F32, &[1, batch, size], 0.0)?;
    Ok([Value::empty(Dtype::F32, &dims), zeros.clone(), zeros])
}

impl Run<[Value; 3]> for call::Recur {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<[Value; 3]> {
        let Self { ref cell, reverse } = *self;
        let [steps, batch, width] = projected_dims(&inputs.projected)?;
        let size = inputs.candidate_weights.dims()[0];
        let gates = cell.gates();
        let fits = width == (gates + 1) * size
            && inputs.candidate_weights.dims() == [size, size]
            && inputs
                .gate_weights
                .present()
                .is_none_or(|weights| weights.dims() == [size, gates * size]);
        ensure!(
            fits,
            ShapeMismatch,
            "W and R do not both have {} rows for a hidden size of {size}.",
            (gates + 1) * size
        );
        let optional = |name, value, dims: &[usize]| optional_view(cx, name, value, dims);
        let initial_h = optional("initial_h", &inputs.initial_h, &[batch, size])?;
        let initial_c = optional("initial_c", &inputs.initial_c, &[batch, size])?;
        let schedule = Schedule::new(&inputs.sequence_lens, [steps, batch], reverse)?;
        if inputs.projected.is_empty() {
            return without_steps([steps, batch, size]);
        }

        let recurrence = Recurrence {
            cell,
            projected: cx.view(&schedule.reorder(cx, &inputs.projected)?)?,
            gate_weights: inputs
                .gate_weights
                .present()
                .map(Value::packed)
                .transpose()?,
            candidate_weights: inputs.candidate_weights.packed()?,
            reset_bias: optional("the last part of B", &inputs.reset_bias, &[size])?,
            peepholes: optional("P", &inputs.peepholes, &[3 * size])?,
            initial_h,
            initial_c,
        };
        let states = float(call!(cx.engine, recur(&recurrence))?);
        let state = |position: usize| states.with_layout(states.layout().at(0, position));
        let hidden = state(0);
        let last_cell = if cell.states() > 1 {
            schedule.last(cx, &state(1))?
        } else {
            Value::absent()
        };
        Ok([
            schedule.reorder(cx, &hidden)?,
            schedule.last(cx, &hidden)?,
            last_cell,
        ])
    }
}
