//! Recurrent layers, a step at a time. The names are those of ONNX's formulas.

use burn_tensor::Tensor;
use onnx_kiln_plan::program::Program;

use super::{Plain, dense, dims_of, into_view, map, matrix, unpack};
use crate::Result;
use crate::backend::{Cell, Operand, Packed, Recurrence, View};

/// Both `[batch, size]`.
struct State {
    hidden: Tensor<2>,
    cell: Tensor<2>,
}

struct Layer<'a> {
    backend: &'a Plain,
    recurrence: &'a Recurrence<'a>,
    size: usize,
}

impl Layer<'_> {
    fn activate(&self, activation: Program<'_>, x: Tensor<2>) -> Result<Tensor<2>> {
        let dims = x.dims();
        let activated = map(
            self.backend,
            activation,
            &[Operand::Tensor(into_view(x, &dims))],
            &dims,
        )?;
        Ok(matrix(self.backend, &activated))
    }

    fn times(&self, hidden: &Tensor<2>, weights: &Packed) -> Tensor<2> {
        hidden.clone().matmul(matrix(self.backend, unpack(weights)))
    }

    /// The columns of the gate, or the candidate, at this position.
    fn part(&self, all: &Tensor<2>, position: usize) -> Tensor<2> {
        all.clone().narrow(1, position * self.size, self.size)
    }

    fn advance(&self, input: &Tensor<2>, State { hidden, cell }: State) -> Result<State> {
        let Recurrence {
            gate_weights,
            candidate_weights,
            reset_bias,
            peepholes,
            ..
        } = self.recurrence;
        let from_hidden = gate_weights.map(|weights| self.times(&hidden, weights));
        let gate = |position| {
            self.part(input, position)
                + self.part(
                    from_hidden.as_ref().expect("a cell with gates has weights"),
                    position,
                )
        };
        let from_input = self.part(input, self.recurrence.cell.gates());
        match self.recurrence.cell {
            Cell::Rnn { f } => Ok(State {
                hidden: self.activate(f, from_input + self.times(&hidden, candidate_weights))?,
                cell,
            }),
            Cell::Gru {
                f,
                g,
                linear_before_reset,
            } => {
                let (update, reset) = (self.activate(f, gate(0))?, self.activate(f, gate(1))?);
                let recalled = if *linear_before_reset {
                    let product = self.times(&hidden, candidate_weights);
                    reset
                        * reset_bias
                            .iter()
                            .fold(product, |sum, bias| sum + matrix(self.backend, bias))
                } else {
                    self.times(&(reset * hidden.clone()), candidate_weights)
                };
                let candidate = self.activate(g, from_input + recalled)?;
                Ok(State {
                    hidden: (update.clone().neg() + 1.0) * candidate + update * hidden,
                    cell,
                })
            }
            Cell::Lstm {
                f,
                g,
                h,
                input_forget,
            } => {
                let open = |position, cell: &Tensor<2>| {
                    let peep =
                        |all: &View| self.part(&matrix(self.backend, all), position) * cell.clone();
                    self.activate(
                        f,
                        peepholes
                            .iter()
                            .fold(gate(position), |sum, all| sum + peep(all)),
                    )
                };
                let input_gate = open(0, &cell)?;
                let forget_gate = if *input_forget {
                    input_gate.clone().neg() + 1.0
                } else {
                    open(2, &cell)?
                };
                let candidate =
                    self.activate(g, from_input + self.times(&hidden, candidate_weights))?;
                let cell = forget_gate * cell + input_gate * candidate;
                Ok(State {
                    hidden: open(1, &cell)? * self.activate(h, cell.clone())?,
                    cell,
                })
            }
        }
    }
}

pub fn recur(backend: &Plain, recurrence: &Recurrence) -> Result<View> {
    let [steps, batch, width] = dims_of(&recurrence.projected);
    let layer = Layer {
        backend,
        recurrence,
        size: recurrence.size(),
    };
    let start = |initial: &Option<View>| match initial {
        Some(initial) => matrix(backend, initial),
        None => Tensor::zeros([batch, layer.size], backend.device()),
    };
    let mut state = State {
        hidden: start(&recurrence.initial_h),
        cell: start(&recurrence.initial_c),
    };
    let inputs = dense(backend, &recurrence.projected, [steps * batch, width]);
    let (mut all_hidden, mut all_cells) = (Vec::new(), Vec::new());
    for step in 0..steps {
        state = layer.advance(&inputs.clone().narrow(0, step * batch, batch), state)?;
        all_hidden.push(state.hidden.clone());
        all_cells.push(state.cell.clone());
    }
    let states = [all_hidden, all_cells][..recurrence.cell.states()].concat();
    Ok(into_view(Tensor::cat(states, 0), &recurrence.result_dims()))
}
