//! Builds the primitives that compute, and infers their results.

use onnx_kiln_onnx::Dtype;

use super::{Dim, Fact, Op, Scoring, Value};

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

fn fold(op: &str, a: Dim, b: Dim) -> Dim {
    match (op, a, b) {
        ("Add" | "Sub", same, Dim::Known(0)) | ("Add", Dim::Known(0), same) => same,
        ("Mul" | "Div", same, Dim::ONE) | ("Mul", Dim::ONE, same) => same,
        // A symbol is a dimension, so it is never negative.
        ("Equal", Dim::Symbol(_), Dim::Known(..0)) | ("Equal", Dim::Known(..0), Dim::Symbol(_)) => {
            Dim::Known(0)
        }
        (_, Dim::Known(_), Dim::Known(b)) => a.map(|a| match op {
            "Add" => a.checked_add(b),
            "Sub" => a.checked_sub(b),
            "Mul" => a.checked_mul(b),
            "Div" => a.checked_div(b),
            "Min" => Some(a.min(b)),
            "Max" => Some(a.max(b)),
            "Equal" => Some((a == b).into()),
            "Less" => Some((a < b).into()),
            "LessOrEqual" => Some((a <= b).into()),
            _ => None,
        }),
        _ => Dim::Unknown,
    }
}

/// The result of an element-wise operator. `element` is given one element of each input.
fn elementwise(dtype: Dtype, inputs: &[Value<'_>], element: impl Fn(&[Dim]) -> Dim) -> Fact {
    let dims = inputs.iter().try_fold(Vec::new(), |dims, input| {
        Some(Dim::broadcast(&dims, &input.dims()?))
    });
    let fact = Fact::new(dtype, dims);
    let len = fact.len().filter(|&len| len <= Fact::MAX_ELEMENTS);
    let columns: Option<Vec<Vec<Dim>>> = inputs.iter().map(|input| input.fact().elements).collect();
    let elements = len
        .zip(columns)
        .filter(|(len, columns)| columns.iter().all(|it| [1, *len].contains(&it.len())));
    let at = |columns: &[Vec<Dim>], at: usize| {
        element(
            &columns
                .iter()
                .map(|it| it[at % it.len()])
                .collect::<Vec<_>>(),
        )
    };
    let elements =
        elements.map(|(len, columns)| (0..len).map(|position| at(&columns, position)).collect());
    // The runtime's `map` keeps these on the host.
    let is_small = len.is_some() && fact.dims.as_ref().is_some_and(|dims| dims.len() <= 1);
    let on_host =
        inputs.iter().all(|input| input.is_on_host()) && (is_small || dtype == Dtype::BOOL);
    fact.with_elements(elements).on_host(on_host)
}

impl<'g> Value<'g> {
    pub fn unary(self, op: &'static str) -> Self {
        let dtype = if op == "IsNan" {
            Dtype::BOOL
        } else {
            self.dtype()
        };
        self.graph.add_node(
            Op::Unary(op),
            &[self],
            elementwise(dtype, &[self], |_| Dim::Unknown),
        )
    }

    pub fn binary(self, op: &'static str, other: impl Operand<'g>) -> Self {
        let inputs = [self, other.beside(self)];
        let dtype = if matches!(op, "Equal" | "Less" | "LessOrEqual") {
            Dtype::BOOL
        } else {
            self.dtype()
        };
        self.graph.add_node(
            Op::Binary(op),
            &inputs,
            elementwise(dtype, &inputs, |it| fold(op, it[0], it[1])),
        )
    }

    pub fn min(self, other: impl Operand<'g>) -> Self {
        self.binary("Min", other)
    }

    pub fn max(self, other: impl Operand<'g>) -> Self {
        self.binary("Max", other)
    }

    pub fn clamp(self, low: impl Operand<'g>, high: impl Operand<'g>) -> Self {
        self.max(low).min(high)
    }

    pub fn equal(self, other: impl Operand<'g>) -> Self {
        self.binary("Equal", other)
    }

    pub fn less(self, other: impl Operand<'g>) -> Self {
        self.binary("Less", other)
    }

    pub fn greater(self, other: impl Operand<'g>) -> Self {
        other.beside(self).less(self)
    }

    pub fn is_zero(self) -> Self {
        self.equal(0.0)
    }

    /// `then` where this is true, else `otherwise`.
    pub fn select(self, then: Self, otherwise: impl Operand<'g>) -> Self {
        let inputs = [self, then, otherwise.beside(then)];
        let choose = |it: &[Dim]| {
            it[0]
                .known()
                .map_or(Dim::Unknown, |test| it[if test != 0 { 1 } else { 2 }])
        };
        self.graph.add_node(
            Op::Select,
            &inputs,
            elementwise(then.dtype(), &inputs, choose),
        )
    }

    /// The same numbers under another type that a device holds. They must be in its range.
    pub fn retype(self, dtype: Dtype) -> Self {
        if dtype == self.dtype() {
            return self;
        }
        self.graph.add_node(
            Op::Unary("Retype"),
            &[self],
            elementwise(dtype, &[self], |_| Dim::Unknown),
        )
    }

    pub fn cast(self, to: Dtype) -> Self {
        match (self.dtype(), to) {
            (Dtype::F32, Dtype::F16) => self.unary("RoundToHalf"),
            (_, Dtype::F16) => self.cast(Dtype::F32).cast(to),
            (from, _) if from == to => self,
            (_, Dtype::BOOL) => self.is_zero().is_zero(),
            (Dtype::BOOL, Dtype::U8 | Dtype::I8)
            | (Dtype::BOOL | Dtype::U8 | Dtype::I8, Dtype::F32) => self.retype(to),
            _ => {
                let fact = Fact::new(to, self.dims())
                    .with_elements(self.fact().elements)
                    .on_host(true);
                self.graph.add_node(Op::Cast, &[self], fact)
            }
        }
    }

    pub fn reduce_over(
        self,
        reduction: &'static str,
        axes: Self,
        keep_dims: bool,
        none_if_empty: bool,
    ) -> Self {
        let dims = self.dims().and_then(|dims| {
            let Some(named) = axes.present().map_or(Some(Vec::new()), Self::ints) else {
                let count = axes.fact().len().filter(|&count| count > 0);
                let rank = if keep_dims {
                    Some(dims.len())
                } else {
                    dims.len().checked_sub(count?)
                };
                return Some(vec![Dim::Unknown; rank?]);
            };
            let is_reduced = |axis| {
                named.iter().any(|&it| self.axis(it) == Some(axis))
                    || named.is_empty() && !none_if_empty
            };
            let left = |axis| {
                if is_reduced(axis) {
                    keep_dims.then_some(Dim::ONE)
                } else {
                    Some(dims[axis])
                }
            };
            Some((0..dims.len()).filter_map(left).collect())
        });
        let dtype = match self.dtype() {
            dtype if reduction != "ArgMax" => dtype,
            dtype => {
                if dtype.fits_device() {
                    Dtype::F32
                } else {
                    Dtype::I64
                }
            }
        };
        self.graph.add_node(
            Op::Reduce {
                reduction,
                keep_dims,
                none_if_empty,
            },
            &[self, axes],
            Fact::new(dtype, dims),
        )
    }

    /// Keeps the reduced axes.
    pub fn reduce(self, reduction: &'static str, axes: &[i64]) -> Self {
        self.reduce_over(reduction, self.graph.ints(axes), true, false)
    }

    pub fn softmax(self, axis: i64) -> Self {
        self.graph
            .add_node(Op::Softmax { axis }, &[self], self.like())
    }

    pub fn normalize(
        self,
        [scale, bias]: [Self; 2],
        axis: i64,
        epsilon: f32,
        centered: bool,
    ) -> Self {
        let applied: Vec<Self> = [self, scale, bias]
            .into_iter()
            .filter_map(Self::present)
            .collect();
        let dims = elementwise(Dtype::F32, &applied, |_| Dim::Unknown).dims;
        self.graph.add_node(
            Op::Normalize {
                axis,
                epsilon,
                centered,
            },
            &[self, scale, bias],
            Fact::new(Dtype::F32, dims),
        )
    }

    /// The fused form of this value, from its query, transposed key and value, and the operands of its adjustments.
    pub fn as_attention(self, inputs: [Self; 3], operands: &[Self], scoring: Scoring) -> Self {
        self.graph.add_node(
            Op::Attention(scoring),
            &[&inputs, operands].concat(),
            self.like(),
        )
    }

    pub fn matmul_dims(self, other: Self) -> Option<Vec<Dim>> {
        let (a, b) = (self.dims()?, other.dims()?);
        let mut dims = Dim::broadcast(
            &a[..a.len().saturating_sub(2)],
            &b[..b.len().saturating_sub(2)],
        );
        dims.extend((a.len() > 1).then(|| a[a.len() - 2]));
        dims.extend((b.len() > 1).then(|| b[b.len() - 1]));
        Some(dims)
    }

    pub fn matmul(self, other: Self) -> Self {
        self.graph.add_node(
            Op::MatMul,
            &[self, other],
            Fact::new(self.dtype(), self.matmul_dims(other)),
        )
    }
}

macro_rules! operators {
    ($($name:ident $method:ident),+) => {$(
        impl<'g, T: Operand<'g>> std::ops::$name<T> for Value<'g> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.binary(stringify!($name), other)
            }
        }
    )+};
}

operators!(Add add, Sub sub, Mul mul, Div div);
