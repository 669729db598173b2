//! RNN, GRU and LSTM: one product for the inputs of all steps and directions, then a call for each direction.

use onnx_kiln_onnx::Dtype;

use super::activations::Activations;
use super::shape::split_into;
use super::site::require;
use super::{Outcome, Site, Table};
use crate::ir::{Call, Dim, Fact, Op, Value};

pub const TABLE: Table = &[
    ("RNN", |s| recurrent(s, Cell::Rnn)),
    ("GRU", |s| {
        recurrent(
            s,
            Cell::Gru {
                linear_before_reset: s.flag("linear_before_reset", false),
            },
        )
    }),
    ("LSTM", |s| {
        recurrent(
            s,
            Cell::Lstm {
                input_forget: s.flag("input_forget", false),
            },
        )
    }),
];

#[derive(Clone, Copy, PartialEq)]
enum Cell {
    Rnn,
    Gru { linear_before_reset: bool },
    Lstm { input_forget: bool },
}

impl Cell {
    /// How many gates come ahead of the candidate in the weights.
    fn gates(self) -> f64 {
        match self {
            Self::Rnn => 0.0,
            Self::Gru { .. } => 2.0,
            Self::Lstm { .. } => 3.0,
        }
    }

    /// The runtime's `Cell`, with the activations of the next direction.
    fn code(self, activations: &mut Activations<'_>) -> Result<String, String> {
        Ok(match self {
            Self::Rnn => format!(
                "ops::Cell::Rnn {{ f: {} }}",
                activations.next_clipped("Tanh")?
            ),
            Self::Gru {
                linear_before_reset,
            } => {
                let f = activations.next_clipped("Sigmoid")?;
                let g = activations.next_clipped("Tanh")?;
                format!(
                    "ops::Cell::Gru {{ f: {f}, g: {g}, linear_before_reset: {linear_before_reset} }}"
                )
            }
            Self::Lstm { input_forget } => {
                let f = activations.next_clipped("Sigmoid")?;
                let g = activations.next_clipped("Tanh")?;
                // As in ONNX Runtime, `clip` leaves the cell state alone.
                let h = activations.next_unclipped("Tanh")?;
                format!(
                    "ops::Cell::Lstm {{ f: {f}, g: {g}, h: {h}, input_forget: {input_forget} }}"
                )
            }
        })
    }
}

struct Inputs<'g> {
    x: Value<'g>,
    w: Value<'g>,
    r: Value<'g>,
    /// These may be absent.
    b: Value<'g>,
    sequence_lens: Value<'g>,
    initial_h: Value<'g>,
    initial_c: Value<'g>,
    p: Value<'g>,
}

impl<'g> Inputs<'g> {
    fn of(s: &Site<'_, 'g>, cell: Cell) -> Result<Self, String> {
        let [x, w, r] = s.floats()?;
        let of_lstm = |at| {
            if matches!(cell, Cell::Lstm { .. }) {
                s.optional_float(at)
            } else {
                s.graph.absent()
            }
        };
        let (b, sequence_lens, initial_h) =
            (s.optional_float(3), s.optional(4), s.optional_float(5));
        Ok(Self {
            x,
            w,
            r,
            b,
            sequence_lens,
            initial_h,
            initial_c: of_lstm(6),
            p: of_lstm(7),
        })
    }
}

/// `B` holds the biases of `W`, then those of `R`. Both can join the inputs' product, except where a reset gate
/// multiplies one. Gives their sum, and that exception. Either may be absent.
fn biases<'g>(b: Value<'g>, cell: Cell, gate_rows: Value<'g>) -> [Value<'g>; 2] {
    let graph = b.graph;
    if b.present().is_none() {
        return [graph.absent(); 2];
    }
    let halves = split_into(b, graph.absent(), 1, 2);
    let (of_w, of_r) = (halves[0], halves[1]);
    if cell
        != (Cell::Gru {
            linear_before_reset: true,
        })
    {
        return [of_w + of_r, graph.absent()];
    }
    let of_gates = (of_w + of_r).slice_between(1, graph.ints(&[0]), gate_rows);
    let of_candidate = |half: Value<'g>| half.slice_between(1, gate_rows, graph.ints(&[i64::MAX]));
    [
        Value::concat(&[of_gates, of_candidate(of_w)], 1),
        of_candidate(of_r),
    ]
}

/// Gives `Y` as `[steps, batch, size]`, then `Y_h` and `Y_c` as `[1, batch, size]`.
fn recur<'g>(inputs: [Value<'g>; 8], size: Dim, cell: &str, reverse: bool) -> Vec<Value<'g>> {
    let code = format!(
        "ops::recur(cx, ops::RecurrentInputs {{ projected: _0, gate_weights: _1, candidate_weights: _2, reset_bias: _3, \
         peepholes: _4, initial_h: _5, initial_c: _6, sequence_lens: _7 }}, {cell}, {reverse})?"
    );
    let projected = inputs[0];
    let states = |count: Dim| Fact::new(Dtype::F32, Some(vec![count, projected.dim(1), size]));
    let facts = vec![states(projected.dim(0)), states(Dim::ONE), states(Dim::ONE)];
    projected
        .graph
        .add_nodes(Op::Call(Call::product(code, 7..8)), &inputs, facts)
}

fn recurrent<'g>(s: &Site<'_, 'g>, cell: Cell) -> Outcome<'g> {
    // Before opset 7, it said whether `Y` is used.
    s.ignore(&["output_sequence"]);
    let (graph, inputs) = (s.graph, Inputs::of(s, cell)?);
    let directions: [(&str, &[bool]); 3] = [
        ("forward", &[false]),
        ("reverse", &[true]),
        ("bidirectional", &[false, true]),
    ];
    let reversals = s.choice("direction", &directions)?;
    let batch_first = s.flag("layout", false);
    let size = inputs.r.dim(2);
    let agrees = s
        .int("hidden_size")
        .zip(size.known())
        .is_none_or(|(stated, found)| stated == found);
    require(agrees, "its hidden_size is not the last dimension of R")?;

    let gate_rows = inputs.r.size_of(2) * cell.gates();
    let [bias, reset_bias] = biases(inputs.b, cell, gate_rows);
    let product = inputs.x.matmul(inputs.w.flatten(2).transpose(&[1, 0]));
    let projected = bias
        .present()
        .map_or(product, |bias| product + bias.reshape(&[-1]));
    let projected = if batch_first {
        projected.transpose(&[1, 0, 2])
    } else {
        projected
    };
    let projections = split_into(projected, graph.absent(), -1, reversals.len());

    let mut activations = Activations::of(s)?;
    let (mut y, mut y_h, mut y_c) = (Vec::new(), Vec::new(), Vec::new());
    for (direction, &reverse) in reversals.iter().enumerate() {
        let own = |all: Value<'g>, axis: i64| match all.present() {
            Some(all) => {
                split_into(all, graph.absent(), axis, reversals.len())[direction].squeeze(&[axis])
            }
            None => all,
        };
        let packed = |first_row: Value<'g>, end_row: Value<'g>| {
            let matrix = own(inputs.r, 0)
                .slice_between(0, first_row, end_row)
                .transpose(&[1, 0]);
            matrix.apply(
                "pack_matrix",
                &[],
                "ops::Precision::Single",
                Fact::new(Dtype::F32, None),
            )
        };
        let gate_weights = if cell == Cell::Rnn {
            graph.absent()
        } else {
            packed(graph.ints(&[0]), gate_rows)
        };
        let candidate_weights = packed(gate_rows, graph.ints(&[i64::MAX]));
        let call_inputs = [
            projections[direction],
            gate_weights,
            candidate_weights,
            own(reset_bias, 0),
            own(inputs.p, 0),
            own(inputs.initial_h, batch_first.into()),
            own(inputs.initial_c, batch_first.into()),
            inputs.sequence_lens,
        ];
        let results = recur(call_inputs, size, &cell.code(&mut activations)?, reverse);
        y.push(results[0].unsqueeze(&[2]));
        y_h.push(results[1]);
        y_c.push(results[2]);
    }
    // An RNN's default names two activations, and exporters write that out for one direction too.
    require(
        activations.is_used_up() || cell == Cell::Rnn,
        "it names more activations than it has",
    )?;

    // The directions lie side by side in memory, which is how the next layer takes them.
    let y = Value::concat(&y, 2).transpose(if batch_first {
        &[1, 0, 2, 3]
    } else {
        &[0, 2, 1, 3]
    });
    let last = |states: &[Value<'g>]| {
        let joined = Value::concat(states, 0);
        if batch_first {
            joined.transpose(&[1, 0, 2])
        } else {
            joined
        }
    };
    let y_c = if matches!(cell, Cell::Lstm { .. }) {
        last(&y_c)
    } else {
        graph.absent()
    };
    Ok(vec![y, last(&y_h), y_c])
}
