//! Reductions of integers and float64.

use onnx_kiln_kernels::Bytes;
use onnx_kiln_kernels::exact::{self, Chain, Operand, Passes};
use onnx_kiln_plan::{Arithmetic, ExactOp, ExactStep, Lanes};

use crate::ops::*;
use crate::{Layout, PerAxis};

/// With fewer elements in each, many blocks are joined faster once they are transposed.
const SMALL_BLOCK: usize = 256;

impl Run for call::ExactReduce {
    #[inline(always)]
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let passes = Passes::of(match self.arithmetic {
            Arithmetic::Integer => Lanes::Words,
            Arithmetic::Double => Lanes::Doubles,
        });
        exact_reduce(cx, inputs, self.how, passes)
    }
}

#[inline(never)]
fn exact_reduce(
    cx: &Context<'_>,
    inputs: Inputs<call::ExactReduce>,
    how: Reducing,
    passes: Passes,
) -> Result<Value> {
    let inputs::ExactReduce { data, axes } = inputs;
    reduce_with(cx, &data, &axes, how, &|axes, dims| {
        let reducer = Reducer {
            data: &data,
            axes,
            dims,
            passes,
        };
        match how.reduction {
            Reduction::Sum => reducer.fold(Binary::Add),
            Reduction::Product => reducer.fold(Binary::Mul),
            Reduction::Max => reducer.fold(Binary::Max),
            Reduction::Min => reducer.fold(Binary::Min),
            Reduction::Mean if data.dtype().is_float() => reducer.mean_of_doubles(),
            Reduction::Mean => reducer.by_rows(exact::integer_mean)?.cast(data.dtype()),
            Reduction::ArgMax => reducer.by_rows(exact::arg_max),
        }
    })
}

struct Reducer<'a> {
    data: &'a Value,
    /// Ascending.
    axes: &'a [usize],
    /// Of the result.
    dims: &'a [usize],
    passes: Passes,
}

type RowKernel = fn(&[u8], Dtype, usize) -> onnx_kiln_kernels::Result<Bytes>;

impl Reducer<'_> {
    /// How many elements make one of the result.
    fn count(&self) -> usize {
        self.axes
            .iter()
            .map(|&axis| self.data.dims()[axis])
            .product()
    }

    /// The data in row-major order, with the reduced axes ahead of the others or behind them.
    fn gathered(&self, reduced_first: bool) -> Result<Value> {
        let all = 0..self.data.rank();
        let is_early = |axis: &usize| self.axes.contains(axis) == reduced_first;
        let late = all.clone().filter(|axis| !is_early(axis));
        let order: PerAxis<usize> = all.filter(is_early).chain(late).collect();
        permuted(self.data, &order).row_major()
    }

    fn result(&self, dtype: Dtype, bytes: Bytes) -> Value {
        Value::from_memory(dtype, Layout::contiguous(self.dims), bytes)
    }

    fn by_rows(&self, kernel: RowKernel) -> Result<Value> {
        let rows = self.gathered(false)?;
        let results = kernel(rows.dense_bytes(), rows.dtype(), self.count())?;
        Ok(self.result(Dtype::I64, results))
    }

    fn fold(&self, op: Binary) -> Result<Value> {
        let (data, count) = (self.data, self.count());
        let (first, last) = (self.axes[0], self.axes[self.axes.len() - 1]);
        let outer: usize = data.dims()[..first].iter().product();
        let inner: usize = data.dims()[last + 1..].iter().product();
        let kept = data.len() / count;
        let axes_are_neighbours = outer * inner == kept;
        let (dense, split) = if count * inner < SMALL_BLOCK && outer > count {
            (self.gathered(true)?, [1, count, kept])
        } else if axes_are_neighbours {
            (data.row_major()?, [outer, count, inner])
        } else if count < SMALL_BLOCK {
            (self.gathered(true)?, [1, count, kept])
        } else {
            (self.gathered(false)?, [kept, count, 1])
        };
        let totals = exact::fold(dense.dense_bytes(), data.dtype(), split, op, self.passes)?;
        Ok(self.result(data.dtype(), totals))
    }

    fn mean_of_doubles(&self) -> Result<Value> {
        let (sums, count) = (self.fold(Binary::Add)?, self.count() as f64);
        let quotient = [
            ExactOp::Load(0),
            ExactOp::Load(1),
            ExactOp::Binary(Binary::Div, 0, 1),
        ];
        let dtype = Dtype::F64;
        let chain = Chain {
            program: &quotient.map(|op| ExactStep { op, dtype }),
            passes: self.passes,
            operands: &[
                Operand::Dense(sums.dense_bytes()),
                Operand::Scalar(bytemuck::bytes_of(&count)),
            ],
            len: sums.len(),
        };
        Ok(self.result(dtype, chain.run()?))
    }
}
