//! The steps of an RNN, a GRU or an LSTM. The names are those of ONNX's formulas.

use crate::buffer::{count, filled};
use crate::elementwise::Function;
use crate::gemm::Matrix;
use crate::{Cell, Epilogue, Floats, Result};

/// One direction of a layer. `size` is that of the hidden state.
pub struct Recurrence<'a> {
    pub cell: &'a Cell,
    pub batch: usize,
    /// `[steps, batch, (gates + 1) · size]`: each input times `W`, with the biases.
    pub projected: &'a [f32],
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

/// Both `[batch, size]`.
struct State {
    hidden: Vec<f32>,
    cell: Vec<f32>,
}

/// Takes one step's rows of `projected`.
type Advance<'a> = &'a dyn Fn(&[f32], &mut State) -> Result<()>;

fn add(sums: &mut [f32], terms: &[f32]) {
    sums.iter_mut()
        .zip(terms)
        .for_each(|(sum, term)| *sum += term);
}

fn multiply(products: &mut [f32], factors: &[f32]) {
    products
        .iter_mut()
        .zip(factors)
        .for_each(|(product, factor)| *product *= factor);
}

fn add_products(sums: &mut [f32], a: &[f32], b: &[f32]) {
    sums.iter_mut()
        .zip(a)
        .zip(b)
        .for_each(|((sum, a), b)| *sum += a * b);
}

impl Recurrence<'_> {
    /// Gives the states after each step: `[states, steps, batch, size]`.
    pub fn run(&self) -> Result<Floats> {
        match self.cell {
            Cell::Rnn { f } => {
                let f = Function::new(f);
                self.each_step(&|input, state| self.rnn(input, state, &f))
            }
            Cell::Gru {
                f,
                g,
                linear_before_reset,
            } => {
                let activations = [f, g].map(|program| Function::new(program));
                self.each_step(&|input, state| {
                    self.gru(input, state, &activations, *linear_before_reset)
                })
            }
            Cell::Lstm {
                f,
                g,
                h,
                input_forget,
            } => {
                let activations = [f, g, h].map(|program| Function::new(program));
                self.each_step(&|input, state| self.lstm(input, state, &activations, *input_forget))
            }
        }
    }

    fn size(&self) -> usize {
        self.candidate_weights.columns()
    }

    /// Of a row of `projected`.
    fn width(&self) -> usize {
        (self.cell.gates() + 1) * self.size()
    }

    fn each_step(&self, advance: Advance) -> Result<Floats> {
        let state_len = count(&[self.batch, self.size()])?;
        let input_len = count(&[self.batch, self.width()])?;
        assert!(
            self.projected.len().is_multiple_of(input_len),
            "the projected inputs are not whole steps"
        );
        let steps = self.projected.len() / input_len;
        let start = |initial: Option<&[f32]>| -> Result<Vec<f32>> {
            let mut state = filled(state_len, 0.0)?;
            initial.inspect(|initial| state.copy_from_slice(initial));
            Ok(state)
        };
        let mut state = State {
            hidden: start(self.initial_h)?,
            cell: start(self.initial_c)?,
        };

        let mut result = Floats::zeros(&[self.cell.states(), steps, state_len])?;
        let (all_hidden, all_cells) = result.split_at_mut(steps * state_len);
        let mut cell_places = all_cells.chunks_exact_mut(state_len);
        for (input, hidden_place) in self
            .projected
            .chunks_exact(input_len)
            .zip(all_hidden.chunks_exact_mut(state_len))
        {
            advance(input, &mut state)?;
            hidden_place.copy_from_slice(&state.hidden);
            if let Some(cell_place) = cell_places.next() {
                cell_place.copy_from_slice(&state.cell);
            }
        }
        Ok(result)
    }

    /// The gates ahead of their activation: `[batch, gates · size]`.
    fn gates(&self, input: &[f32], hidden: &[f32]) -> Result<Floats> {
        let weights = self
            .gate_weights
            .expect("a cell with gates has weights for them");
        assert!(
            weights.columns() == self.cell.gates() * self.size(),
            "the weights do not fit the cell"
        );
        let mut gates = weights.linear(hidden, &Epilogue::NONE)?;
        for (gates, input) in gates
            .chunks_exact_mut(weights.columns())
            .zip(input.chunks_exact(self.width()))
        {
            add(gates, input);
        }
        Ok(gates)
    }

    /// Adds the input's share to the hidden state's, and applies the activation.
    fn finish_candidate(&self, candidate: &mut [f32], input: &[f32], activation: &Function) {
        for (candidate, input) in candidate
            .chunks_exact_mut(self.size())
            .zip(input.chunks_exact(self.width()))
        {
            add(candidate, &input[self.width() - self.size()..]);
        }
        activation.apply(candidate);
    }

    fn rnn(&self, input: &[f32], state: &mut State, f: &Function) -> Result<()> {
        let mut candidate = self
            .candidate_weights
            .linear(&state.hidden, &Epilogue::NONE)?;
        self.finish_candidate(&mut candidate, input, f);
        state.hidden.copy_from_slice(&candidate);
        Ok(())
    }

    fn gru(
        &self,
        input: &[f32],
        state: &mut State,
        [f, g]: &[Function; 2],
        linear_before_reset: bool,
    ) -> Result<()> {
        let size = self.size();
        let mut gates = self.gates(input, &state.hidden)?;
        f.apply(&mut gates);
        let reset = |values: &mut [f32]| {
            for (values, gates) in values
                .chunks_exact_mut(size)
                .zip(gates.chunks_exact(2 * size))
            {
                multiply(values, &gates[size..]);
            }
        };

        let mut candidate;
        if linear_before_reset {
            let biased = Epilogue {
                bias: self.reset_bias,
                ..Epilogue::NONE
            };
            candidate = self.candidate_weights.linear(&state.hidden, &biased)?;
            reset(&mut candidate);
        } else {
            let mut hidden = state.hidden.clone();
            reset(&mut hidden);
            candidate = self.candidate_weights.linear(&hidden, &Epilogue::NONE)?;
        }
        self.finish_candidate(&mut candidate, input, g);

        let rows = state
            .hidden
            .chunks_exact_mut(size)
            .zip(candidate.chunks_exact(size));
        for ((hidden, candidate), gates) in rows.zip(gates.chunks_exact(2 * size)) {
            for ((hidden, candidate), update) in hidden.iter_mut().zip(candidate).zip(gates) {
                *hidden = (1.0 - update) * candidate + update * *hidden;
            }
        }
        Ok(())
    }

    fn lstm(
        &self,
        input: &[f32],
        state: &mut State,
        [f, g, h]: &[Function; 3],
        input_forget: bool,
    ) -> Result<()> {
        let size = self.size();
        let mut gates = self.gates(input, &state.hidden)?;
        let mut candidate = self
            .candidate_weights
            .linear(&state.hidden, &Epilogue::NONE)?;
        self.finish_candidate(&mut candidate, input, g);

        let states = state
            .hidden
            .chunks_exact_mut(size)
            .zip(state.cell.chunks_exact_mut(size));
        let sums = gates
            .chunks_exact_mut(3 * size)
            .zip(candidate.chunks_exact(size));
        for ((hidden, cell), (gates, candidate)) in states.zip(sums) {
            let (input_gate, later_gates) = gates.split_at_mut(size);
            let (output_gate, forget_gate) = later_gates.split_at_mut(size);
            let open = |gate: &mut [f32], position: usize, cell: &[f32]| {
                if let Some(peepholes) = self.peepholes {
                    add_products(gate, &peepholes[position * size..][..size], cell);
                }
                f.apply(gate);
            };

            open(input_gate, 0, cell);
            if input_forget {
                forget_gate
                    .iter_mut()
                    .zip(&*input_gate)
                    .for_each(|(forget, input)| *forget = 1.0 - input);
            } else {
                open(forget_gate, 2, cell);
            }
            multiply(cell, forget_gate);
            add_products(cell, input_gate, candidate);

            open(output_gate, 1, cell);
            hidden.copy_from_slice(cell);
            h.apply(hidden);
            multiply(hidden, output_gate);
        }
        Ok(())
    }
}
