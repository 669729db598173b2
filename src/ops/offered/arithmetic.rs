//! Exact programs as programs on floats, which give the same while every integer in them is small.

use onnx_kiln_plan::program::{MAX_STEPS, MAX_TENSORS};
use onnx_kiln_plan::{ExactOp, ExactProgram, ExactStep, Unary, placement};

use super::*;
use crate::backend::Operand;

/// The host keeps a mask unless it has this many times the elements of all that it is made from.
const LEAST_SPREAD: usize = 4;

/// The result of a step.
#[derive(Clone, Copy)]
struct Term {
    position: u8,
    /// A float has none.
    bounds: Option<Bounds>,
}

/// For a function whose extremes lie at the corners.
fn corners(a: Bounds, b: Bounds, function: fn(i64, i64) -> i64) -> Option<Bounds> {
    let (mut low, mut high) = (i64::MAX, i64::MIN);
    for a in [a.low, a.high] {
        for b in [b.low, b.high] {
            let corner = function(a, b);
            (low, high) = (low.min(corner), high.max(corner));
        }
    }
    Bounds::new(low, high)
}

fn binary_bounds(op: Binary, a: Bounds, b: Bounds) -> Option<Bounds> {
    match op {
        Binary::Div | Binary::Fmod if (b.low..=b.high).contains(&0) => None,
        Binary::Add => corners(a, b, |a, b| a + b),
        Binary::Sub => corners(a, b, |a, b| a - b),
        Binary::Mul => corners(a, b, |a, b| a * b),
        Binary::Div => corners(a, b, |a, b| a / b),
        Binary::Max => corners(a, b, i64::max),
        Binary::Min => corners(a, b, i64::min),
        Binary::Less => corners(a, b, |a, b| (a < b).into()),
        Binary::LessOrEqual => corners(a, b, |a, b| (a <= b).into()),
        Binary::Equal if a.high < b.low || b.high < a.low => Bounds::new(0, 0),
        Binary::Equal if a == b && a.low == a.high => Bounds::new(1, 1),
        Binary::Equal => Some(Bounds::TRUTH),
        Binary::Fmod => {
            let most = b.high.max(-b.low) - 1;
            Bounds::new(a.low.clamp(-most, 0), a.high.clamp(0, most))
        }
        Binary::Pow | Binary::PRelu => None,
    }
}

fn unary_bounds(op: Unary, Bounds { low, high }: Bounds) -> Option<Bounds> {
    match op {
        Unary::Abs => Bounds::new(low.max(-high).max(0), high.max(-low)),
        Unary::Neg => Bounds::new(-high, -low),
        Unary::Relu => Bounds::new(low.max(0), high.max(0)),
        Unary::Sign => Bounds::new(low.signum(), high.signum()),
        _ => None,
    }
}

/// Each method gives `None` if the result may not be exact, or the program is too long.
#[derive(Default)]
struct Translation {
    steps: Vec<Step>,
}

impl Translation {
    /// Gives the steps, and the bounds of their result.
    fn of(program: ExactProgram<'_>, operands: &[Value]) -> Option<(Vec<Step>, Option<Bounds>)> {
        let mut this = Self::default();
        let mut terms: Vec<Term> = Vec::new();
        for &step in program {
            terms.push(this.step(step, &terms, operands)?);
        }
        let result = terms.pop()?;
        if result.bounds.is_some() {
            this.with_plain_zero(result)?;
        }
        Some((this.steps, result.bounds))
    }

    fn push(&mut self, step: Step) -> Option<u8> {
        self.steps.push(step);
        (self.steps.len() <= MAX_STEPS).then(|| self.steps.len() as u8 - 1)
    }

    /// Products and quotients of floats give -0, which no integer is cast to.
    fn with_plain_zero(&mut self, x: Term) -> Option<u8> {
        let zero = self.push(Step::Const(0.0))?;
        self.push(Step::Select(x.position, x.position, zero))
    }

    fn step(&mut self, step: ExactStep, terms: &[Term], operands: &[Value]) -> Option<Term> {
        let term = |at: u8| terms[usize::from(at)];
        let (position, bounds) = match step.op {
            ExactOp::Load(number) => {
                let bounds = carried_bounds(&operands[usize::from(number)])?;
                (self.push(Step::Load(number))?, bounds)
            }
            ExactOp::Cast(x) => self.cast(term(x), step.dtype)?,
            ExactOp::Unary(op, x) => {
                let bounds = match op {
                    Unary::IsNan => Bounds::TRUTH,
                    _ => unary_bounds(op, term(x).bounds?)?,
                };
                (self.push(Step::Unary(op, term(x).position))?, Some(bounds))
            }
            ExactOp::Binary(op, a, b) => self.binary(op, term(a), term(b))?,
            ExactOp::Select(test, a, b) => self.select(term(test), term(a), term(b))?,
            ExactOp::Bitwise(..) => return None,
        };
        if let Some(bounds) = bounds {
            bounds.within(step.dtype)?;
        }
        Some(Term { position, bounds })
    }

    fn cast(&mut self, x: Term, to: Dtype) -> Option<(u8, Option<Bounds>)> {
        let bounds = x.bounds?;
        Some(match to {
            Dtype::F32 => (self.with_plain_zero(x)?, None),
            Dtype::BOOL => {
                let one = self.push(Step::Const(1.0))?;
                let truth = self.push(Step::Select(x.position, one, x.position))?;
                (truth, Some(Bounds::TRUTH))
            }
            _ if to.is_float() => return None,
            _ => (x.position, Some(bounds)),
        })
    }

    fn binary(&mut self, op: Binary, a: Term, b: Term) -> Option<(u8, Option<Bounds>)> {
        let bounds = match a.bounds.zip(b.bounds) {
            Some((a, b)) => binary_bounds(op, a, b)?,
            None if op.compares() => Bounds::TRUTH,
            None => return None,
        };
        let mut first = a.position;
        // Without its remainder, the dividend has a whole quotient, which is not rounded.
        if op == Binary::Div {
            let remainder = self.push(Step::Binary(Binary::Fmod, first, b.position))?;
            first = self.push(Step::Binary(Binary::Sub, first, remainder))?;
        }
        Some((
            self.push(Step::Binary(op, first, b.position))?,
            Some(bounds),
        ))
    }

    /// A test that is always true or always false keeps the bounds tight, as in the formulas that round a quotient down.
    fn select(&mut self, test: Term, then: Term, otherwise: Term) -> Option<(u8, Option<Bounds>)> {
        let bounds = match test.bounds? {
            Bounds { low: 1, .. } => then.bounds,
            Bounds { high: 0, .. } => otherwise.bounds,
            _ => then.bounds.zip(otherwise.bounds).map(|(a, b)| a.union(b)),
        };
        let step = Step::Select(test.position, then.position, otherwise.position);
        Some((self.push(step)?, bounds))
    }
}

/// The elements stay as they are, since no integer on the GPU is -0.
pub fn cast(data: &Value, to: Dtype) -> Answer {
    let view = data.device_view()?;
    let own = carried_bounds(data)??;
    let bounds = match to {
        Dtype::F32 => None,
        _ if to.is_float() => return None,
        _ => Some(own.within(to)?),
    };
    Some(Ok(result(to, view, bounds)))
}

fn is_number(value: &Value) -> bool {
    value.is_on_host() && placement::is_number(value.dims())
}

/// How many elements an upload of this tensor would move. Rows may overlap in their buffer, as a Triangle's do.
fn footprint(value: &Value) -> usize {
    value.buffer().len() / value.width()
}

/// OneHot, on the indices, the positions along the new axis, its size, and the two values.
fn one_hot_program(dtype: Dtype) -> [ExactStep; 10] {
    let step = |op, dtype| ExactStep { op, dtype };
    [
        step(ExactOp::Load(0), Dtype::I64),
        step(ExactOp::Load(1), Dtype::I64),
        step(ExactOp::Load(2), Dtype::I64),
        step(ExactOp::Load(3), dtype),
        step(ExactOp::Load(4), dtype),
        step(ExactOp::Binary(Binary::Equal, 0, 1), Dtype::BOOL),
        // A negative index counts from the end.
        step(ExactOp::Binary(Binary::Add, 0, 2), Dtype::I64),
        step(ExactOp::Binary(Binary::Equal, 6, 1), Dtype::BOOL),
        step(ExactOp::Binary(Binary::Max, 5, 7), Dtype::BOOL),
        step(ExactOp::Select(8, 3, 4), dtype),
    ]
}

impl Device<'_, '_> {
    /// Whether the GPU should compute a mask from operands that the host has. A trial's sizes say nothing of a run's, so
    /// it compiles the shader in any case.
    fn spreads(self, operands: &[Value], dims: &[usize], dtype: Dtype) -> bool {
        let len: usize = dims.iter().product();
        let uploaded = operands
            .iter()
            .map(footprint)
            .fold(0, usize::saturating_add);
        let is_large = len >= offers::LEAST_MASK && len / LEAST_SPREAD >= uploaded;
        dtype.fits_device() && dims.len() >= 2 && (is_large || self.cx.is_trial)
    }

    pub(super) fn map(self, program: ExactProgram<'_>, values: &[Value]) -> Answer {
        let dtype = program.last()?.dtype;
        let dims = common_dims(values, &[]).ok()?;
        let is_worthwhile = values.iter().any(is_on_gpu) || self.spreads(values, &dims, dtype);
        let tensors = values.iter().filter(|value| !is_number(value)).count();
        if !is_worthwhile || tensors > MAX_TENSORS || !self.gpu.can_hold(&dims) {
            return None;
        }
        let (steps, bounds) = Translation::of(program, values)?;
        let operand = |value: &Value| match is_number(value) {
            true => Ok(Operand::Scalar(value.scalar()? as f32)),
            false => Ok(Operand::Tensor(self.cx.view(&broadcast(value, &dims)?)?)),
        };
        let operands: Result<Vec<Operand>> = values.iter().map(operand).collect();
        let mapped = operands.and_then(|operands| self.gpu.map(&steps, operands, &dims));
        Some(mapped.map(|mapped| result(dtype, mapped, bounds)))
    }

    pub(super) fn one_hot(self, call: &call::OneHot, inputs: inputs::OneHot<Value>) -> Answer {
        let inputs::OneHot {
            indices,
            depth,
            off_value,
            on_value,
        } = inputs;
        let axis = resolve_axis(call.axis, indices.rank() + 1).ok()?;
        let size = usize::try_from(depth.int().ok()?).ok()?;
        Bounds::below(size)?;

        let mut index_dims = indices.dims().to_vec();
        index_dims.insert(axis, 1);
        let indices = indices
            .with_layout(indices.layout().reshape(&index_dims)?)
            .bounded_by(indices.bounds());
        let position_dims = with_size(&vec![1; index_dims.len()], axis, size);
        let positions = Value::from_vec(Dtype::I64, &position_dims, (0..size as i64).collect());
        let program = one_hot_program(on_value.dtype());
        self.map(&program, &[indices, positions, depth, on_value, off_value])
    }
}
