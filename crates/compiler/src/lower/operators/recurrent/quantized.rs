//! ONNX Runtime's DynamicQuantizeLSTM. Its `W` and `R` are 8-bit, and transposed. It quantises the whole of `X` by one
//! range, and the hidden state anew at each step.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::program::{MAX_STEPS, Program};
use onnx_kiln_plan::{Binary, Cell, List, LstmOperand, Reduction, Step, call, inputs};

use super::{DIRECTIONS, Pass, cells, outputs, part_of_direction};
use crate::ir::{Dim, Fact, IntegerProduct, Value};
use crate::lower::operators::elementwise::with_bias;
use crate::lower::operators::shape::halves;
use crate::lower::{Outcome, Site, require};

pub const INPUTS: &[&str] = &[
    "X",
    "W",
    "R",
    "B",
    "sequence_lens",
    "initial_h",
    "initial_c",
    "P",
    "W_scale",
    "W_zero_point",
    "R_scale",
    "R_zero_point",
];

pub fn lstm<'g>(site: &Site<'_, 'g>) -> Outcome<'g> {
    let graph = site.graph;
    let reversals = site.choice("direction", DIRECTIONS)?;
    let directions = reversals.len();
    let cells = cells::read(site, cells::lstm, directions)?;
    let size = site.count("hidden_size")?;
    let w = Weights::read(
        site,
        ["W", "W_scale", "W_zero_point"],
        [None, Some(4 * size)],
    )?;
    let r = Weights::read(
        site,
        ["R", "R_scale", "R_zero_point"],
        [Some(size), Some(4 * size)],
    )?;
    let sequence_lens = site.input_or_absent("sequence_lens");
    let x = up_to_longest(site.float_input("X")?, sequence_lens).quantize_dynamically();
    let bias = site.optional_float_input("B").map(|b| {
        let [of_w, of_r] = halves(b, 1);
        of_w + of_r
    });

    let mut passes = Vec::new();
    for (direction, (cell, &reverse)) in cells.iter().zip(reversals).enumerate() {
        let own = |all| part_of_direction(all, 0, direction, directions);
        let own_or_absent = |all| own(all).unwrap_or(graph.absent());
        let own_input = |name| own_or_absent(site.optional_float_input(name));
        let w = w.map(&|all| own_or_absent(Some(all)));
        let r = r.map(&|all| own_or_absent(Some(all)));

        // These are the separate nodes of a dynamically quantised product, which a pass then fuses.
        let product = IntegerProduct {
            x: x.data,
            weights: w.values,
            x_zero_point: x.zero_point,
            weight_zero_point: w.zero_point,
            geometry: None,
        };
        let scaled = product.build().cast(Dtype::F32) * (x.scale * w.scale);
        let projected = with_bias(scaled, own(bias));

        let inputs = inputs::QuantizedLstm {
            projected,
            weights: r.pack([size, 4 * size]),
            peepholes: own_input("P"),
            initial_h: own_input("initial_h"),
            initial_c: own_input("initial_c"),
            sequence_lens,
        };
        let call = step(cell, !inputs.peepholes.is_absent(), reverse)?;
        passes.push(Pass::new(call, inputs, projected, Dim::Known(size)));
    }
    let (batch_first, has_cell_state) = (false, true);
    Ok(outputs(&passes, batch_first, has_cell_state))
}

/// Zeros the steps that no sequence reaches, which take no part in the range.
fn up_to_longest<'g>(x: Value<'g>, sequence_lens: Value<'g>) -> Value<'g> {
    let Some(lengths) = sequence_lens.present() else {
        return x;
    };
    let longest = lengths.cast(Dtype::I64).reduce_all(Reduction::Max);
    let is_reached = x.size_of(0).count_up().less(longest);
    is_reached.unsqueeze(&[1, 2]).select(x, 0.0)
}

/// `W` or `R`, with a scale and a zero point for each direction, or for each column of each.
struct Weights<'g> {
    values: Value<'g>,
    scale: Value<'g>,
    zero_point: Value<'g>,
}

impl<'g> Weights<'g> {
    /// `matrix` has the dimensions that each direction's values must have.
    fn read(
        site: &Site<'_, 'g>,
        [name, scale, zero_point]: [&str; 3],
        matrix: [Option<i64>; 2],
    ) -> Result<Self, String> {
        let weights = Self {
            values: site.input(name)?,
            scale: site.float_input(scale)?,
            zero_point: site.input(zero_point)?,
        };
        let dtype = weights.values.dtype();
        require(
            matches!(dtype, Dtype::I8 | Dtype::U8) && weights.zero_point.dtype() == dtype,
            &format!("its {name} and {zero_point} must both be int8, or both uint8"),
        )?;
        let agrees = |axis: i64, wanted: Option<i64>| {
            let found = weights.values.dim(axis).known();
            found
                .zip(wanted)
                .is_none_or(|(found, wanted)| found == wanted)
        };
        let has_rank = weights.values.rank().is_none_or(|rank| rank == 3);
        require(
            has_rank && agrees(1, matrix[0]) && agrees(2, matrix[1]),
            &format!("the shape of its {name} does not fit its hidden_size"),
        )?;
        Ok(weights)
    }

    fn map(&self, change: &dyn Fn(Value<'g>) -> Value<'g>) -> Self {
        Self {
            values: change(self.values),
            scale: change(self.scale),
            zero_point: change(self.zero_point),
        }
    }

    fn pack(&self, dims: [i64; 2]) -> Value<'g> {
        let inputs = inputs::PackQuantizedMatrix {
            // It checks a shape that only a run knows.
            weights: self.values.reshape(&dims),
            scales: self.scale,
            zero_points: self.zero_point,
        };
        let fact = Fact::new(Dtype::F32, None);
        let graph = self.values.graph;
        graph.call(call::PackQuantizedMatrix {}, inputs, fact)
    }
}

/// Writes the formulas of the two states.
fn step(cell: &Cell, has_peepholes: bool, reverse: bool) -> Result<call::QuantizedLstm, String> {
    use LstmOperand::*;

    let Cell::Lstm {
        f,
        g,
        h,
        input_forget,
    } = cell
    else {
        unreachable!("the cells were read as an LSTM's")
    };
    let open = |formula: &mut Formula, gate, peephole| {
        let mut sum = formula.load(gate);
        if has_peepholes {
            let (weights, state) = (formula.load(peephole), formula.load(CellState));
            let peeped = formula.binary(Binary::Mul, weights, state);
            sum = formula.binary(Binary::Add, sum, peeped);
        }
        formula.apply(f, sum)
    };

    let mut next_cell = Formula::default();
    let input_gate = open(&mut next_cell, InputGate, InputPeephole);
    let forget_gate = if *input_forget {
        let one = next_cell.push(Step::Const(1.0));
        next_cell.binary(Binary::Sub, one, input_gate)
    } else {
        open(&mut next_cell, ForgetGate, ForgetPeephole)
    };
    let (state, candidate) = (next_cell.load(CellState), next_cell.load(Candidate));
    let candidate = next_cell.apply(g, candidate);
    let kept = next_cell.binary(Binary::Mul, forget_gate, state);
    let admitted = next_cell.binary(Binary::Mul, input_gate, candidate);
    next_cell.binary(Binary::Add, kept, admitted);

    let mut next_hidden = Formula::default();
    let output_gate = open(&mut next_hidden, OutputGate, OutputPeephole);
    let state = next_hidden.load(CellState);
    let shown = next_hidden.apply(h, state);
    next_hidden.binary(Binary::Mul, output_gate, shown);

    Ok(call::QuantizedLstm {
        next_cell: next_cell.finish()?,
        next_hidden: next_hidden.finish()?,
        reverse,
    })
}

/// A program under way. Each method gives the position of its result.
#[derive(Default)]
struct Formula(Vec<Step>);

impl Formula {
    /// Equal steps are shared, so that three activations fit one program.
    fn push(&mut self, step: Step) -> u8 {
        let earlier = self.0.iter().position(|&other| other == step);
        let position = earlier.unwrap_or_else(|| {
            self.0.push(step);
            self.0.len() - 1
        });
        position as u8
    }

    fn load(&mut self, operand: LstmOperand) -> u8 {
        self.push(Step::Load(operand as u8))
    }

    fn binary(&mut self, op: Binary, a: u8, b: u8) -> u8 {
        self.push(Step::Binary(op, a, b))
    }

    /// Adds the steps of an activation.
    fn apply(&mut self, activation: Program<'_>, argument: u8) -> u8 {
        let mut positions = Vec::new();
        for &step in activation {
            let moved = |position: u8| positions[usize::from(position)];
            let position = match step {
                Step::Load(_) => argument,
                Step::Const(_) => self.push(step),
                Step::Unary(op, x) => self.push(Step::Unary(op, moved(x))),
                Step::Binary(op, a, b) => self.binary(op, moved(a), moved(b)),
                Step::Select(test, a, b) => {
                    self.push(Step::Select(moved(test), moved(a), moved(b)))
                }
            };
            positions.push(position);
        }
        positions[activation.len() - 1]
    }

    fn finish(self) -> Result<List<Step>, String> {
        require(self.0.len() <= MAX_STEPS, "its activations are too long")?;
        Ok(self.0.into())
    }
}
