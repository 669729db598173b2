//! Running totals along an axis, on the host.

use std::convert::identity;

use onnx_kiln_kernels::Cumulation;

use super::*;
use crate::Layout;

impl Run for call::Cumulate {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::Cumulate { data, axis } = inputs;
        let Self {
            op,
            exclusive,
            reverse,
        } = *self;
        let axis = resolve_axis(axis.int()?, data.rank())?;
        if data.is_empty() {
            return Ok(data);
        }
        let is_sum = op == Binary::Add;
        // Other integers wrap around when they are converted back.
        let computed = match data.dtype() {
            Dtype::F32 | Dtype::I32 if is_sum => data.dtype(),
            dtype if dtype.is_float() => Dtype::F64,
            _ => Dtype::I64,
        };
        let x = convert(&data, computed)?;
        let order = x.layout().order();
        let layout = Layout::in_order(data.dims(), &order);
        let (len, inner) = (data.dims()[axis], layout.strides[axis] as usize);
        let how = Cumulation {
            dims: [data.len() / (len * inner), len, inner],
            exclusive,
            reverse,
        };
        let x = permuted(&x, &order);
        let totals = match (computed, is_sum) {
            (Dtype::F32, _) => how.sum_floats(&x.elements()?),
            (Dtype::I32, _) => how.run(&x.elements()?, 0, i32::wrapping_add, identity),
            (Dtype::F64, true) => how.run(&x.elements()?, 0.0, |a, b: f64| a + b, identity),
            (Dtype::F64, false) => how.run(&x.elements()?, 1.0, |a, b: f64| a * b, identity),
            (_, true) => how.sum_integers(&x.elements()?),
            (_, false) => how.run(&x.elements()?, 1, i64::wrapping_mul, identity),
        }?;
        let totals = Value::from_result(cx.engine, computed, layout, totals)?;
        convert(&totals, data.dtype())
    }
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
