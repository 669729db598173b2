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

/// Combines each update with the element of `data` at its target.
pub(super) fn accumulate(
    data: &Value,
    targets: Vec<usize>,
    updates: &Value,
    op: Binary,
) -> Result<Value> {
    fn run<T: Number>(
        data: &Value,
        targets: Vec<usize>,
        updates: &Value,
        op: Binary,
    ) -> Result<Value> {
        let mut elements = T::elements(data);
        for (target, update) in targets.into_iter().zip(T::elements(updates)) {
            elements[target] = T::binary(op, elements[target], update)?;
        }
        T::collect(data.dtype(), data.dims(), elements)
    }
    if data.dtype().is_float() {
        run::<f64>(data, targets, updates, op)
    } else {
        run::<i128>(data, targets, updates, op)
    }
}

impl Run for call::Cumulate {
    #[inline(always)]
    fn run(&self, _: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let run = match self.arithmetic {
            Arithmetic::Integer => cumulate::<i128>,
            Arithmetic::Double => cumulate::<f64>,
        };
        run(inputs.data, inputs.axis, self)
    }
}

fn cumulate<T: Number>(x: Value, axis: Value, how: &call::Cumulate) -> Result<Value> {
    let call::Cumulate {
        op,
        exclusive,
        reverse,
        ..
    } = *how;
    let axis = resolve_axis(axis.int()?, x.rank())?;
    let rows = swap_with_last(&x, axis);
    let mut elements = T::elements(&rows);
    for row in elements.chunks_mut(x.dims()[axis].max(1)) {
        let mut total = T::from(u8::from(op == Binary::Mul));
        for at in 0..row.len() {
            let element = &mut row[if reverse { x.dims()[axis] - 1 - at } else { at }];
            let next = T::binary(op, total, *element)?;
            (*element, total) = (if exclusive { total } else { next }, next);
        }
    }
    Ok(swap_with_last(
        &T::collect(x.dtype(), rows.dims(), elements)?,
        axis,
    ))
}

/// `log(exp(a) + exp(b))`, without overflow.
fn log_add_exp(a: f64, b: f64) -> f64 {
    // Equal infinities have no difference.
    if a == b {
        return a + std::f64::consts::LN_2;
    }
    a.max(b) + (-(a - b).abs()).exp().ln_1p()
}

impl Run for call::LogCumSumExp {
    fn run(&self, _: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::LogCumSumExp { data } = inputs;
        let axis = resolve_axis(self.axis, data.rank())?;
        let rows = swap_with_last(&data, axis);
        let mut total = f64::NEG_INFINITY;
        let totals = rows.floats().enumerate().map(|(position, element)| {
            let starts_row = position % data.dims()[axis] == 0;
            total = if starts_row {
                element
            } else {
                log_add_exp(total, element)
            };
            total
        });
        let totals = Value::from_floats(data.dtype(), rows.dims(), totals)?;
        Ok(swap_with_last(&totals, axis))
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
