//! Arithmetic on the host, for the types that a device would round: integers and float64. All inputs are on the host.
//!
//! The choice of arithmetic is inlined, so that a compiled engine links only the kind that its model uses.

use onnx_kiln_plan::{Arithmetic, BitOp};

use super::number::Number;
use super::*;

impl Run for call::ExactMap {
    #[inline(always)]
    fn run(&self, _: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let run = match self.arithmetic {
            Arithmetic::Integer => exact_map::<i128>,
            Arithmetic::Double => exact_map::<f64>,
        };
        run(inputs.operands, &self.program, self.dtype)
    }
}

fn exact_map<T: Number>(values: Vec<Value>, program: Program<'_>, dtype: Dtype) -> Result<Value> {
    let dims = common_dims(&values, &[])?;
    let mut results: Vec<Vec<T>> = Vec::new();
    for step in program {
        let of = |at: u8| results[usize::from(at)].iter().copied();
        results.push(match *step {
            Step::Load(number) => T::elements(&broadcast(&values[usize::from(number)], &dims)?),
            Step::Const(constant) => vec![T::from_f32(constant); dims.iter().product()],
            Step::Unary(op, x) => of(x).map(|x| T::unary(op, x)).collect(),
            Step::Binary(op, a, b) => of(a)
                .zip(of(b))
                .map(|(a, b)| T::binary(op, a, b))
                .collect::<Result<_>>()?,
            Step::Select(test, a, b) => of(test)
                .zip(of(a).zip(of(b)))
                .map(|(test, (a, b))| if test != 0.into() { a } else { b })
                .collect(),
        });
    }
    T::collect(dtype, &dims, results.swap_remove(program.len() - 1))
}

impl Run for call::Bitwise {
    fn run(&self, _: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::Bitwise { a, b } = inputs;
        let op: fn(i128, i128) -> i128 = match self.op {
            BitOp::And => |a, b| a & b,
            BitOp::Or => |a, b| a | b,
            BitOp::Xor => |a, b| a ^ b,
            BitOp::Not => |a, _| !a,
            BitOp::ShiftLeft => |a, b| a << (b as u128).min(64),
            BitOp::ShiftRight => |a, b| a >> (b as u128).min(64),
        };
        let dims = broadcast_dims(a.dims(), b.dims())?;
        let (a, b) = (broadcast(&a, &dims)?, broadcast(&b, &dims)?);
        Value::from_integers(
            a.dtype(),
            &dims,
            a.integers().zip(b.integers()).map(|(a, b)| op(a, b)),
        )
    }
}

pub(crate) fn convert(x: &Value, to: Dtype) -> Result<Value> {
    match x.dtype() {
        from if from == to => Ok(x.clone()),
        from if from.is_float() => Value::from_floats(to, x.dims(), x.floats()),
        _ => Value::from_integers(to, x.dims(), x.integers()),
    }
}

impl Run for call::Cast {
    fn run(&self, _: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        convert(&inputs.data, self.to)
    }
}

impl Run for call::ExactReduce {
    #[inline(always)]
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let run = match self.arithmetic {
            Arithmetic::Integer => exact_reduce::<i128>,
            Arithmetic::Double => exact_reduce::<f64>,
        };
        run(cx, inputs.data, inputs.axes, self.how)
    }
}

fn exact_reduce<T: Number>(
    cx: &Context<'_>,
    x: Value,
    axes: Value,
    how: Reducing,
) -> Result<Value> {
    reduce_with(cx, &x, &axes, how, &|axes, dims| {
        let order: Vec<usize> = (0..x.rank())
            .filter(|axis| !axes.contains(axis))
            .chain(axes.iter().copied())
            .collect();
        let width: usize = axes.iter().map(|&axis| x.dims()[axis]).product();
        let fold = |row: &[T], op| {
            row[1..]
                .iter()
                .try_fold(row[0], |total, &next| T::binary(op, total, next))
        };
        let count = |n: usize| Value::from_indices(&[], &[n]).map(|n| T::elements(&n)[0]);
        let reduce = |row: &[T]| match how.reduction {
            Reduction::Sum => fold(row, Binary::Add),
            Reduction::Mean => T::binary(Binary::Div, fold(row, Binary::Add)?, count(width)?),
            Reduction::Max => fold(row, Binary::Max),
            Reduction::Min => fold(row, Binary::Min),
            Reduction::Product => fold(row, Binary::Mul),
            Reduction::ArgMax => {
                let first_nan = row.iter().position(|x| x.partial_cmp(x).is_none());
                let larger = |best: usize, at: usize| if row[at] > row[best] { at } else { best };
                count(first_nan.unwrap_or_else(|| (0..width).fold(0, larger)))
            }
        };
        let reduced = T::elements(&permuted(&x, &order))
            .chunks(width)
            .map(reduce)
            .collect::<Result<_>>()?;
        T::collect(
            if how.reduction == Reduction::ArgMax {
                Dtype::I64
            } else {
                x.dtype()
            },
            dims,
            reduced,
        )
    })
}

impl Run for call::ExactMatMul {
    #[inline(always)]
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let run = match self.arithmetic {
            Arithmetic::Integer => exact_matmul::<i128>,
            Arithmetic::Double => exact_matmul::<f64>,
        };
        run(cx, inputs.a, inputs.b)
    }
}

fn exact_matmul<T: Number>(cx: &Context<'_>, a: Value, b: Value) -> Result<Value> {
    multiply(cx, &a, &b, &|a, b, dims| {
        let [rows, columns] = [dims[dims.len() - 2], dims[dims.len() - 1]];
        let depth = a.dims()[a.rank() - 1];
        let (left, right) = (
            T::elements(a),
            T::elements(&swap_with_last(b, b.rank() - 2)),
        );
        let dot = |at: usize| {
            let column = at / (rows * columns) * columns + at % columns;
            let mut pairs = left[at / columns * depth..][..depth]
                .iter()
                .zip(&right[column * depth..]);
            pairs.try_fold(0.into(), |sum, (&a, &b)| {
                T::binary(Binary::Add, sum, T::binary(Binary::Mul, a, b)?)
            })
        };
        T::collect(
            a.dtype(),
            dims,
            (0..dims.iter().product()).map(dot).collect::<Result<_>>()?,
        )
    })
}
