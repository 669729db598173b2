//! The steps of an RNN, a GRU or an LSTM. The names are those of ONNX's formulas.

mod parts;

use crate::buffer::{count, filled};
use crate::gemm::Matrix;
use crate::{Cell, Floats, Result, Strided};
use parts::{Activation, Product, add, add_products, multiply};

/// One direction of a layer. `size` is that of the hidden state.
pub struct Recurrence<'a> {
    pub cell: &'a Cell,
    /// `[steps, batch, (gates + 1) · size]`: each input times `W`, with the biases.
    pub projected: Strided<'a>,
    /// The parts of `R`: `[size, gates · size]`, which an RNN lacks, and `[size, size]`.
    pub gate_weights: Option<&'a Matrix>,
    pub candidate_weights: &'a Matrix,
    /// `[size]`: the bias that a GRU with `linear_before_reset` adds ahead of the reset gate.
    pub reset_bias: Option<&'a [f32]>,
    /// `[3 · size]`, in the order of an LSTM's gates.
    pub peepholes: Option<&'a [f32]>,
    /// Both `[batch, size]`, and zero if they are left out.
    pub initial_h: Option<&'a [f32]>,
    pub initial_c: Option<&'a [f32]>,
}

/// What one step takes and gives. The states are `[batch, size]`, but only an LSTM has cells.
struct Step<'a> {
    /// Each sequence's row of `projected`.
    inputs: &'a [&'a [f32]],
    hidden: &'a [f32],
    cell: &'a [f32],
    next_hidden: &'a mut [f32],
    next_cell: &'a mut [f32],
}

/// One sequence's part of `[batch, width]`.
fn row(rows: &mut [f32], sequence: usize, width: usize) -> &mut [f32] {
    &mut rows[sequence * width..][..width]
}

impl Recurrence<'_> {
    /// Gives the states after each step: `[states, steps, batch, size]`.
    pub fn run(&self) -> Result<Floats> {
        let ([_, batch, width], _) = self.projected.shape();
        let size = self.size();
        let gate_columns = self.gate_weights.map_or(0, Matrix::columns);
        assert!(
            gate_columns == self.cell.gates() * size && width == gate_columns + size,
            "the weights do not fit the cell"
        );
        let gates = || Product::new(self.gate_weights.expect("a cell with gates"), batch);
        let mut candidate = Product::new(self.candidate_weights, batch)?;
        match self.cell {
            Cell::Rnn { f } => {
                let f = Activation::new(f);
                self.each_step(&mut |step| self.rnn(step, &mut candidate, &f))
            }
            Cell::Gru {
                f,
                g,
                linear_before_reset,
            } => {
                let activations = [f, g].map(|program| Activation::new(program));
                let mut products = [gates()?, candidate];
                self.each_step(&mut |step| {
                    self.gru(step, &mut products, &activations, *linear_before_reset)
                })
            }
            Cell::Lstm {
                f,
                g,
                h,
                input_forget,
            } => {
                let activations = [f, g, h].map(|program| Activation::new(program));
                let mut products = [gates()?, candidate];
                self.each_step(&mut |step| {
                    self.lstm(step, &mut products, &activations, *input_forget)
                })
            }
        }
    }

    fn size(&self) -> usize {
        self.candidate_weights.columns()
    }

    fn each_step(&self, advance: &mut dyn FnMut(Step) -> Result<()>) -> Result<Floats> {
        let (dims @ [steps, batch, width], [_, _, between_columns]) = self.projected.shape();
        let mut copy = None;
        let projected = match between_columns {
            1 => &self.projected,
            _ => &Strided::dense(self.projected.slice_or_copy(&mut copy)?, &dims),
        };
        let state_len = count(&[batch, self.size()])?;
        let zeros = filled(state_len, 0.0)?;
        let mut hidden = self.initial_h.unwrap_or(&zeros);
        let mut cell = self.initial_c.unwrap_or(&zeros);

        let mut result = Floats::zeros(&[self.cell.states(), steps, state_len])?;
        let (all_hidden, all_cells) = result.split_at_mut(steps * state_len);
        let mut all_cells = all_cells.chunks_exact_mut(state_len);
        let mut inputs = filled(batch, &zeros[..])?;
        for (step, next_hidden) in all_hidden.chunks_exact_mut(state_len).enumerate() {
            for (sequence, input) in inputs.iter_mut().enumerate() {
                let start = projected.address(2, step * batch + sequence);
                // SAFETY: the view has this row, whose elements are neighbours.
                *input = unsafe { core::slice::from_raw_parts(start, width) };
            }
            let next_cell = all_cells.next().unwrap_or_default();
            advance(Step {
                inputs: &inputs,
                hidden,
                cell,
                next_hidden,
                next_cell,
            })?;
            (hidden, cell) = (next_hidden, next_cell);
        }
        Ok(result)
    }

    fn rnn(&self, step: Step, product: &mut Product, f: &Activation) -> Result<()> {
        step.next_hidden
            .copy_from_slice(product.of(step.hidden, None)?);
        for (sequence, input) in step.inputs.iter().enumerate() {
            add(row(step.next_hidden, sequence, self.size()), input);
        }
        f.apply(step.next_hidden);
        Ok(())
    }

    fn gru(
        &self,
        step: Step,
        [gates, candidates]: &mut [Product; 2],
        [f, g]: &[Activation; 2],
        linear_before_reset: bool,
    ) -> Result<()> {
        let size = self.size();
        let gates = gates.of(step.hidden, None)?;
        for (sequence, input) in step.inputs.iter().enumerate() {
            add(row(gates, sequence, 2 * size), input);
        }
        f.apply(gates);
        let reset = |values: &mut [f32]| {
            for sequence in 0..step.inputs.len() {
                let reset_gate = &gates[(2 * sequence + 1) * size..];
                multiply(row(values, sequence, size), reset_gate);
            }
        };

        let candidates = if linear_before_reset {
            let candidates = candidates.of(step.hidden, self.reset_bias)?;
            reset(candidates);
            candidates
        } else {
            step.next_hidden.copy_from_slice(step.hidden);
            reset(step.next_hidden);
            candidates.of(step.next_hidden, None)?
        };
        for (sequence, input) in step.inputs.iter().enumerate() {
            let candidate = row(candidates, sequence, size);
            add(candidate, &input[2 * size..]);
            g.apply(candidate);
            let update_gate = &row(gates, sequence, 2 * size)[..size];
            let hidden = &step.hidden[sequence * size..][..size];
            for (at, next) in row(step.next_hidden, sequence, size).iter_mut().enumerate() {
                *next = (1.0 - update_gate[at]) * candidate[at] + update_gate[at] * hidden[at];
            }
        }
        Ok(())
    }

    fn lstm(
        &self,
        step: Step,
        [gates, candidates]: &mut [Product; 2],
        [f, g, h]: &[Activation; 3],
        input_forget: bool,
    ) -> Result<()> {
        let size = self.size();
        let gates = gates.of(step.hidden, None)?;
        let candidates = candidates.of(step.hidden, None)?;
        for (sequence, input) in step.inputs.iter().enumerate() {
            let candidate = row(candidates, sequence, size);
            add(candidate, &input[3 * size..]);
            g.apply(candidate);

            let gates = row(gates, sequence, 3 * size);
            add(gates, input);
            if self.peepholes.is_none() {
                f.apply(gates);
            }
            let peep = |gate: &mut [f32], position: usize, cell: &[f32]| {
                if let Some(peepholes) = self.peepholes {
                    add_products(gate, &peepholes[position * size..][..size], cell);
                    f.apply(gate);
                }
            };
            let (input_gate, later_gates) = gates.split_at_mut(size);
            let (output_gate, forget_gate) = later_gates.split_at_mut(size);
            let cell = &step.cell[sequence * size..][..size];
            peep(input_gate, 0, cell);
            peep(forget_gate, 2, cell);
            if input_forget {
                for (forget, input) in forget_gate.iter_mut().zip(&*input_gate) {
                    *forget = 1.0 - input;
                }
            }

            let next_cell = row(step.next_cell, sequence, size);
            let next_hidden = row(step.next_hidden, sequence, size);
            let forget_gate = &forget_gate[..size];
            for at in 0..size {
                next_cell[at] = cell[at] * forget_gate[at] + input_gate[at] * candidate[at];
                next_hidden[at] = next_cell[at];
            }
            peep(output_gate, 1, next_cell);
            h.apply(next_hidden);
            multiply(next_hidden, output_gate);
        }
        Ok(())
    }
}
