//! Builds the element-wise primitives, and infers their results.

use onnx_kiln_onnx::Dtype;
use onnx_kiln_plan::{Binary, BitOp, Unary, call, inputs, placement};

use super::{Dim, Fact, Op, Value};

/// A value, or a number that takes the type of the value beside it.
pub trait Operand<'g>: Copy {
    fn beside(self, other: Value<'g>) -> Value<'g>;
}

impl<'g> Operand<'g> for Value<'g> {
    fn beside(self, _: Value<'g>) -> Value<'g> {
        self
    }
}

impl<'g> Operand<'g> for f64 {
    fn beside(self, other: Value<'g>) -> Value<'g> {
        other.graph.scalar(other.dtype(), self)
    }
}

fn fold_numbers(op: Binary, a: i64, b: i64) -> Option<i64> {
    match op {
        Binary::Add => a.checked_add(b),
        Binary::Sub => a.checked_sub(b),
        Binary::Mul => a.checked_mul(b),
        Binary::Div => a.checked_div(b),
        Binary::Min => Some(a.min(b)),
        Binary::Max => Some(a.max(b)),
        Binary::Equal => Some((a == b).into()),
        Binary::Less => Some((a < b).into()),
        Binary::LessOrEqual => Some((a <= b).into()),
        _ => None,
    }
}

fn fold(op: Binary, a: Dim, b: Dim) -> Dim {
    use Binary::{Add, Div, Equal, Mul, Sub};
    use Dim::{Known, Symbol};
    match (op, a, b) {
        (Add | Sub, same, Known(0)) | (Add, Known(0), same) => same,
        (Mul | Div, same, Known(1)) | (Mul, Known(1), same) => same,
        // A symbol is a dimension, so it is never negative.
        (Equal, Symbol(_), Known(..0)) | (Equal, Known(..0), Symbol(_)) => Known(0),
        (_, _, Known(b)) => a.map(|a| fold_numbers(op, a, b)),
        _ => Dim::Unknown,
    }
}

/// Of all inputs together.
pub(super) fn broadcast_dims(inputs: &[Value<'_>]) -> Option<Vec<Dim>> {
    let mut dims = Vec::new();
    for input in inputs {
        dims = Dim::broadcast(&dims, &input.dims()?);
    }
    Some(dims)
}

/// Gives one element of a result from one element of each input.
type Formula<'a> = &'a dyn Fn(&[Dim]) -> Dim;

/// The elements of a result, where each input has one or as many, and they are followed.
fn follow_elements(inputs: &[Value<'_>], len: usize, formula: Formula<'_>) -> Option<Vec<Dim>> {
    let mut columns = Vec::new();
    for input in inputs {
        let column = input.fact().elements?;
        if column.len() != 1 && column.len() != len {
            return None;
        }
        columns.push(column);
    }
    let element = |position: usize| {
        let row: Vec<Dim> = columns
            .iter()
            .map(|column| column[position % column.len()])
            .collect();
        formula(&row)
    };
    Some((0..len).map(element).collect())
}

fn elementwise<'g>(op: Op, dtype: Dtype, inputs: &[Value<'g>], formula: Formula<'_>) -> Value<'g> {
    let fact = Fact::new(dtype, broadcast_dims(inputs));
    let len = fact.len().filter(|&len| len <= Fact::MAX_ELEMENTS);
    let elements = len.and_then(|len| follow_elements(inputs, len, formula));
    // An exact program gives the truth values that are too many for `Map` to keep on the host.
    let stays =
        dtype == Dtype::BOOL || placement::map_stays_on_host(dtype, fact.known_dims().as_deref());
    let on_host =
        matches!(op, Op::Bitwise(_)) || stays && inputs.iter().all(|input| input.is_on_host());
    inputs[0]
        .graph
        .add(op, inputs, fact.with_elements(elements).on_host(on_host))
}

impl<'g> Value<'g> {
    pub fn unary(self, op: Unary) -> Self {
        let dtype = if op == Unary::IsNan {
            Dtype::BOOL
        } else {
            self.dtype()
        };
        elementwise(Op::Unary(op), dtype, &[self], &|_| Dim::Unknown)
    }

    pub fn binary(self, op: Binary, other: impl Operand<'g>) -> Self {
        let dtype = if op.compares() {
            Dtype::BOOL
        } else {
            self.dtype()
        };
        let inputs = [self, other.beside(self)];
        elementwise(Op::Binary(op), dtype, &inputs, &|row| {
            fold(op, row[0], row[1])
        })
    }

    pub fn bitwise(self, op: BitOp, other: Self) -> Self {
        let inputs = [self, other];
        elementwise(Op::Bitwise(op), self.dtype(), &inputs, &|_| Dim::Unknown)
    }

    pub fn abs(self) -> Self {
        self.unary(Unary::Abs)
    }

    pub fn exp(self) -> Self {
        self.unary(Unary::Exp)
    }

    pub fn log(self) -> Self {
        self.unary(Unary::Log)
    }

    /// To the nearest integer, ties to even.
    pub fn round(self) -> Self {
        self.unary(Unary::Round)
    }

    pub fn sqrt(self) -> Self {
        self.unary(Unary::Sqrt)
    }

    pub fn tanh(self) -> Self {
        self.unary(Unary::Tanh)
    }

    pub fn pow(self, exponent: impl Operand<'g>) -> Self {
        self.binary(Binary::Pow, exponent)
    }

    pub fn min(self, other: impl Operand<'g>) -> Self {
        self.binary(Binary::Min, other)
    }

    pub fn max(self, other: impl Operand<'g>) -> Self {
        self.binary(Binary::Max, other)
    }

    pub fn clamp(self, low: impl Operand<'g>, high: impl Operand<'g>) -> Self {
        self.max(low).min(high)
    }

    pub fn equal(self, other: impl Operand<'g>) -> Self {
        self.binary(Binary::Equal, other)
    }

    pub fn less(self, other: impl Operand<'g>) -> Self {
        self.binary(Binary::Less, other)
    }

    pub fn less_or_equal(self, other: impl Operand<'g>) -> Self {
        self.binary(Binary::LessOrEqual, other)
    }

    pub fn greater(self, other: impl Operand<'g>) -> Self {
        other.beside(self).less(self)
    }

    /// Of truth values, this is their negation.
    pub fn is_zero(self) -> Self {
        self.equal(0.0)
    }

    /// `then` where this is true, else `otherwise`.
    pub fn select(self, then: Self, otherwise: impl Operand<'g>) -> Self {
        let choose = |row: &[Dim]| match row[0] {
            Dim::Known(0) => row[2],
            Dim::Known(_) => row[1],
            _ => Dim::Unknown,
        };
        let inputs = [self, then, otherwise.beside(then)];
        elementwise(Op::Select, then.dtype(), &inputs, &choose)
    }

    /// The same numbers under another type that a device holds. They must be in its range.
    pub fn retype(self, dtype: Dtype) -> Self {
        if dtype == self.dtype() {
            return self;
        }
        elementwise(Op::Retype, dtype, &[self], &|_| Dim::Unknown)
    }

    pub fn cast(self, to: Dtype) -> Self {
        match (self.dtype(), to) {
            (Dtype::F32, Dtype::F16) => self.unary(Unary::RoundToHalf),
            (_, Dtype::F16) => self.cast(Dtype::F32).cast(to),
            (from, _) if from == to => self,
            (_, Dtype::BOOL) => self.is_zero().is_zero(),
            (Dtype::BOOL, Dtype::U8 | Dtype::I8) => self.retype(to),
            (Dtype::BOOL | Dtype::U8 | Dtype::I8, Dtype::F32) => self.retype(to),
            _ => {
                let fact = Fact::new(to, self.dims()).with_elements(self.fact().elements);
                let cast = call::Cast { to: fact.dtype };
                self.graph
                    .call(cast, inputs::Cast { data: self }, fact.on_host(true))
            }
        }
    }
}

impl std::ops::Neg for Value<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.unary(Unary::Neg)
    }
}

macro_rules! operators {
    ($($name:ident $method:ident),+) => {$(
        impl<'g, T: Operand<'g>> std::ops::$name<T> for Value<'g> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.binary(Binary::$name, other)
            }
        }
    )+};
}

operators!(Add add, Sub sub, Mul mul, Div div);
