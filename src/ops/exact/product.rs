//! Matrix products of integers and float64.

use bytemuck::Pod;
use onnx_kiln_kernels::Bytes;
use onnx_kiln_kernels::exact::{Matrices, Product};
use onnx_kiln_plan::Arithmetic;

use crate::ops::*;
use crate::{Layout, PerAxis};

impl Run for call::ExactMatMul {
    #[inline(always)]
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let run = match self.arithmetic {
            Arithmetic::Integer => of_integers,
            Arithmetic::Double => of_doubles,
        };
        run(cx, &inputs.a, &inputs.b)
    }
}

fn of_doubles(cx: &Context<'_>, a: &Value, b: &Value) -> Result<Value> {
    in_type::<u64>(cx, [a, b], Dtype::F64, |product| product.of_doubles())
}

/// The low bits of a sum of products depend on the low bits of the factors alone.
fn of_integers(cx: &Context<'_>, a: &Value, b: &Value) -> Result<Value> {
    match a.dtype().bits() {
        64 => in_type::<u64>(cx, [a, b], a.dtype(), |product| product.of_integers()),
        32 => in_type::<u32>(cx, [a, b], a.dtype(), |product| product.of_integers()),
        _ => in_type::<u32>(cx, [a, b], Dtype::I32, |product| product.of_integers()),
    }
}

/// Where each matrix of a batch starts.
fn starts(x: &Value) -> Vec<usize> {
    let batch_axes: PerAxis<usize> = (0..x.rank() - 2).collect();
    x.layout().permute(&batch_axes).positions().collect()
}

fn in_type<T: Pod>(
    cx: &Context<'_>,
    [a, b]: [&Value; 2],
    dtype: Dtype,
    kernel: fn(&Product<'_, T>) -> onnx_kiln_kernels::Result<Bytes>,
) -> Result<Value> {
    let product = multiply(cx, &a.cast(dtype)?, &b.cast(dtype)?, &|a, b, dims| {
        let (down, across) = (dims.len() - 2, dims.len() - 1);
        let (left_starts, right_starts) = (starts(a), starts(b));
        let product = Product {
            left: Matrices {
                elements: a.buffer_as(),
                starts: &left_starts,
                line_stride: a.layout().strides[down],
                depth_stride: a.layout().strides[across],
            },
            right: Matrices {
                elements: b.buffer_as(),
                starts: &right_starts,
                line_stride: b.layout().strides[across],
                depth_stride: b.layout().strides[down],
            },
            rows: dims[down],
            depth: a.dims()[across],
            columns: dims[across],
        };
        let layout = Layout::contiguous(dims);
        Ok(Value::from_memory(dtype, layout, kernel(&product)?))
    })?;
    product.cast(a.dtype())
}
