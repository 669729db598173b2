//! RNN, GRU and LSTM: one product for the inputs of all steps and directions, then a call for each direction.

mod cells;
mod quantized;

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::{Cell, Precision, TypedCall, call, inputs};

use self::cells::NextCell;
use super::elementwise::with_bias;
use super::shape::{equal_part, halves};
use crate::ir::{Dim, Fact, Value};
use crate::lower::{Outcome, Site, Table, operator, require};

const INPUTS: &[&str] = &["X", "W", "R", "B", "sequence_lens", "initial_h"];
const LSTM_INPUTS: &[&str] = &[
    "X",
    "W",
    "R",
    "B",
    "sequence_lens",
    "initial_h",
    "initial_c",
    "P",
];

pub const TABLE: Table = &[
    operator("RNN", INPUTS, |site| recurrent(site, cells::rnn)),
    operator("GRU", INPUTS, |site| recurrent(site, cells::gru)),
    operator("LSTM", LSTM_INPUTS, |site| recurrent(site, cells::lstm)),
    operator(
        "com.microsoft.DynamicQuantizeLSTM",
        quantized::INPUTS,
        quantized::lstm,
    ),
];

/// Whether each direction runs in reverse.
const DIRECTIONS: &[(&str, &[bool])] = &[
    ("forward", &[false]),
    ("reverse", &[true]),
    ("bidirectional", &[false, true]),
];

const SWAP_FIRST_AXES: &[i64] = &[1, 0, 2];

fn recurrent<'g>(site: &Site<'_, 'g>, next_cell: NextCell) -> Outcome<'g> {
    // Before opset 7, it said whether `Y` is used.
    site.ignore(&["output_sequence"]);
    let x = site.float_input("X")?;
    let w = site.float_input("W")?;
    let r = site.float_input("R")?;
    let reversals = site.choice("direction", DIRECTIONS)?;
    if let (Some(stated), Some(found)) = (site.int("hidden_size"), r.dim(2).known()) {
        require(
            stated == found,
            "its hidden_size is not the last dimension of R",
        )?;
    }
    let cells = cells::read(site, next_cell, reversals.len())?;
    let layer = Layer::new(site, [x, w, r], &cells);

    let mut passes = Vec::new();
    for (direction, (cell, &reverse)) in cells.into_iter().zip(reversals).enumerate() {
        passes.push(layer.recur(direction, call::Recur { cell, reverse }));
    }
    Ok(outputs(&passes, layer.batch_first, layer.has_cell_state))
}

/// `B` holds the biases of `W`, then those of `R`. Both can join the inputs' product, except where a reset gate
/// multiplies one.
#[derive(Default)]
struct Biases<'g> {
    summed: Option<Value<'g>>,
    under_reset: Option<Value<'g>>,
}

impl<'g> Biases<'g> {
    fn new(b: Value<'g>, cell: &Cell, gate_rows: Value<'g>) -> Self {
        let graph = b.graph;
        let [of_w, of_r] = halves(b, 1);
        let sum = of_w + of_r;
        if !matches!(
            cell,
            Cell::Gru {
                linear_before_reset: true,
                ..
            }
        ) {
            return Self {
                summed: Some(sum),
                under_reset: None,
            };
        }
        let of_gates = sum.slice_between(1, graph.ints(&[0]), gate_rows);
        let of_candidate =
            |half: Value<'g>| half.slice_between(1, gate_rows, graph.ints(&[i64::MAX]));
        Self {
            summed: Some(Value::concat(&[of_gates, of_candidate(of_w)], 1)),
            under_reset: Some(of_candidate(of_r)),
        }
    }
}

/// A node's tensors, for all of its directions.
struct Layer<'g> {
    directions: usize,
    batch_first: bool,
    has_cell_state: bool,
    /// Each input times `W`, with the biases: `[steps, batch, directions · rows]`.
    projected: Value<'g>,
    r: Value<'g>,
    /// How many rows of `R` belong to the gates. The candidate's follow.
    gate_rows: Value<'g>,
    reset_bias: Option<Value<'g>>,
    peepholes: Option<Value<'g>>,
    initial_h: Option<Value<'g>>,
    initial_c: Option<Value<'g>>,
    /// May be absent.
    sequence_lens: Value<'g>,
}

/// What one direction gives.
struct Pass<'g> {
    /// `[steps, batch, size]`
    y: Value<'g>,
    /// `[1, batch, size]`
    y_h: Value<'g>,
    y_c: Value<'g>,
}

impl<'g> Pass<'g> {
    /// Makes the call. `size` is that of the hidden state.
    fn new<C: TypedCall>(
        call: C,
        inputs: C::Inputs<Value<'g>>,
        projected: Value<'g>,
        size: Dim,
    ) -> Self {
        let states = |count: Dim| Fact::new(Dtype::F32, Some(vec![count, projected.dim(1), size]));
        let facts = vec![states(projected.dim(0)), states(Dim::ONE), states(Dim::ONE)];
        let [y, y_h, y_c] = projected.graph.call_with_results(call, inputs, facts)[..] else {
            unreachable!("a call has one result for each fact")
        };
        Self { y, y_h, y_c }
    }
}

impl<'g> Layer<'g> {
    fn new(site: &Site<'_, 'g>, [x, w, r]: [Value<'g>; 3], cells: &[Cell]) -> Self {
        // The directions differ in their activations alone.
        let cell = &cells[0];
        let has_cell_state = matches!(cell, Cell::Lstm { .. });
        let batch_first = site.flag("layout", false);
        let gate_rows = r.size_of(2) * cell.gates() as f64;
        let biases = match site.optional_float_input("B") {
            Some(b) => Biases::new(b, cell, gate_rows),
            None => Biases::default(),
        };

        let product = x.matmul(w.flatten(2).transpose(&[1, 0]));
        let mut projected = with_bias(product, biases.summed.map(|bias| bias.reshape(&[-1])));
        if batch_first {
            projected = projected.transpose(SWAP_FIRST_AXES);
        }
        let lstm_input = |name| {
            if has_cell_state {
                site.optional_float_input(name)
            } else {
                None
            }
        };
        Self {
            directions: cells.len(),
            batch_first,
            has_cell_state,
            projected,
            r,
            gate_rows,
            reset_bias: biases.under_reset,
            peepholes: lstm_input("P"),
            initial_h: site.optional_float_input("initial_h"),
            initial_c: lstm_input("initial_c"),
            sequence_lens: site.input_or_absent("sequence_lens"),
        }
    }

    fn recur(&self, direction: usize, call: call::Recur) -> Pass<'g> {
        let graph = self.r.graph;
        let own = |all, axis| {
            part_of_direction(all, axis, direction, self.directions).unwrap_or(graph.absent())
        };
        let r = own(Some(self.r), 0);
        let gate_weights = match call.cell.gates() {
            0 => graph.absent(),
            _ => pack_rows(r, graph.ints(&[0]), self.gate_rows),
        };
        let projected = match self.directions {
            1 => self.projected,
            directions => equal_part(self.projected, -1, direction, directions),
        };
        let state_axis = if self.batch_first { 1 } else { 0 };
        let inputs = inputs::Recur {
            projected,
            gate_weights,
            candidate_weights: pack_rows(r, self.gate_rows, graph.ints(&[i64::MAX])),
            reset_bias: own(self.reset_bias, 0),
            peepholes: own(self.peepholes, 0),
            initial_h: own(self.initial_h, state_axis),
            initial_c: own(self.initial_c, state_axis),
            sequence_lens: self.sequence_lens,
        };

        Pass::new(call, inputs, projected, self.r.dim(2))
    }
}

/// One direction's part of an optional tensor that has an axis of directions.
fn part_of_direction(
    all: Option<Value<'_>>,
    axis: i64,
    direction: usize,
    directions: usize,
) -> Option<Value<'_>> {
    let own = match directions {
        1 => all?,
        _ => equal_part(all?, axis, direction, directions),
    };
    Some(own.squeeze(&[axis]))
}

fn outputs<'g>(passes: &[Pass<'g>], batch_first: bool, has_cell_state: bool) -> Vec<Value<'g>> {
    let join = |part: fn(&Pass<'g>) -> Value<'g>, axis: i64| {
        let parts: Vec<Value<'g>> = passes.iter().map(part).collect();
        match parts[..] {
            [only] => only,
            _ => Value::concat(&parts, axis),
        }
    };
    let in_layout = |states: Value<'g>| {
        if batch_first {
            states.transpose(SWAP_FIRST_AXES)
        } else {
            states
        }
    };

    // The directions lie side by side in memory, which is how the next layer takes them.
    let side_by_side = join(|pass| pass.y.unsqueeze(&[2]), 2);
    let perm = if batch_first {
        [1, 0, 2, 3]
    } else {
        [0, 2, 1, 3]
    };
    let mut outputs = vec![
        side_by_side.transpose(&perm),
        in_layout(join(|pass| pass.y_h, 0)),
    ];
    if has_cell_state {
        outputs.push(in_layout(join(|pass| pass.y_c, 0)));
    }
    outputs
}

/// Some rows of one direction's `R`, ready for products with the hidden state.
fn pack_rows<'g>(r: Value<'g>, start: Value<'g>, end: Value<'g>) -> Value<'g> {
    let weights = r.slice_between(0, start, end).transpose(&[1, 0]);
    let pack = call::PackMatrix {
        precision: Precision::Single,
    };
    r.graph.call(
        pack,
        inputs::PackMatrix { weights },
        Fact::new(Dtype::F32, None),
    )
}
