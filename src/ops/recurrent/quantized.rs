//! One direction of an LSTM with 8-bit weights. Each step is a quantised product and two programs, so the weights stay
//! packed, and no backend needs a kernel for it.

use onnx_kiln_plan::LstmOperand;

use super::{Schedule, optional_view, projected_dims, without_steps};
use crate::backend::Remap;
use crate::ops::*;

/// Adds the input's share to the hidden state's.
const ADD_OPERAND: Program<'static> = &[
    Step::Load(0),
    Step::Load(1),
    Step::Binary(Binary::Add, 0, 1),
];

impl Run<[Value; 3]> for call::QuantizedLstm {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<[Value; 3]> {
        let [steps, batch, width] = projected_dims(&inputs.projected)?;
        let size = inputs.weights.dims()[0];
        ensure!(
            width == 4 * size,
            ShapeMismatch,
            "W does not have {} columns for a hidden size of {size}.",
            4 * size
        );
        let or_zeros = |name, value, dims: &[usize]| match optional_view(cx, name, value, dims)? {
            Some(view) => Ok(float(view)),
            None => filled(Dtype::F32, dims, 0.0),
        };
        let mut hidden = or_zeros("initial_h", &inputs.initial_h, &[batch, size])?;
        let mut cell = or_zeros("initial_c", &inputs.initial_c, &[batch, size])?;
        let peepholes = or_zeros("P", &inputs.peepholes, &[3 * size])?;
        let schedule = Schedule::new(&inputs.sequence_lens, [steps, batch], self.reverse)?;
        if inputs.projected.is_empty() {
            return without_steps([steps, batch, size]);
        }

        let ordered = schedule.reorder(cx, &inputs.projected)?;
        let projected = float(cx.view(&reshaped(cx, &ordered, &[steps * batch, width])?)?);
        let zero = filled(Dtype::F32, &[], 0.0)?;
        let (mut all_hidden, mut all_cells) = (Vec::new(), Vec::new());
        for step in 0..steps {
            let from_input = part(&projected, 0, step, batch);
            let sums = recall(cx, hidden, &inputs.weights, from_input)?;
            cell = evaluate(cx, &self.next_cell, &sums, &cell, [&peepholes, &zero])?;
            hidden = evaluate(cx, &self.next_hidden, &sums, &cell, [&peepholes, &zero])?;
            all_hidden.push(hidden.clone());
            if schedule.is_padded() {
                all_cells.push(cell.clone());
                hidden = without_ended(cx, &hidden, &schedule, step)?;
            }
        }

        let stack = |states| reshaped(cx, &concat(cx, states, 0)?, &[steps, batch, size]);
        let all_hidden = stack(all_hidden)?;
        let last_cell = if schedule.is_padded() {
            schedule.last(cx, &stack(all_cells)?)?
        } else {
            reshaped(cx, &cell, &[1, batch, size])?
        };
        Ok([
            schedule.reorder(cx, &all_hidden)?,
            schedule.last(cx, &all_hidden)?,
            last_cell,
        ])
    }
}

/// One of the runs of `len` elements along an axis.
fn part(x: &Value, axis: usize, number: usize, len: usize) -> Value {
    x.with_layout(x.layout().slice(axis, number * len, len, 1))
}

/// The gates and the candidate ahead of their activations: `[batch, 4 · size]`.
fn recall(cx: &Context<'_>, hidden: Value, weights: &Value, from_input: Value) -> Result<Value> {
    let inputs = inputs::QuantizedLinear {
        x: hidden,
        weights: weights.clone(),
        scale: Value::absent(),
        zero_point: Value::absent(),
        bias: Value::absent(),
        operands: vec![from_input],
    };
    let program = ADD_OPERAND.into();
    call::QuantizedLinear { program }.run(cx, inputs)
}

/// Runs a program on the operands of `LstmOperand`.
fn evaluate(
    cx: &Context<'_>,
    program: Program<'_>,
    sums: &Value,
    cell: &Value,
    [peepholes, unused]: [&Value; 2],
) -> Result<Value> {
    use LstmOperand::*;

    let size = cell.dims()[1];
    let value = |operand: LstmOperand| match operand {
        // All of them would be more tensors than a program can take.
        _ if !program.contains(&Step::Load(operand as u8)) => unused.clone(),
        InputGate => part(sums, 1, 0, size),
        OutputGate => part(sums, 1, 1, size),
        ForgetGate => part(sums, 1, 2, size),
        Candidate => part(sums, 1, 3, size),
        CellState => cell.clone(),
        InputPeephole => part(peepholes, 0, 0, size),
        OutputPeephole => part(peepholes, 0, 1, size),
        ForgetPeephole => part(peepholes, 0, 2, size),
    };
    map(cx, LstmOperand::ALL.map(value).into(), program, Dtype::F32)
}

/// Zeros the sequences that ended ahead of this step, so that they do not widen the range of the others.
fn without_ended(
    cx: &Context<'_>,
    hidden: &Value,
    schedule: &Schedule,
    step: usize,
) -> Result<Value> {
    let row = |(sequence, &length): (u32, &usize)| {
        if step < length { sequence } else { Remap::FILL }
    };
    select(
        cx,
        hidden,
        0,
        (0..).zip(&schedule.lengths).map(row).collect(),
    )
}
