//! Operators that change the elements which indices name.

use std::num::Wrapping;
use std::ops::{Add, Mul};

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use onnx_kiln_kernels as kernels;

use super::positions::Rows;
use crate::ops::*;

/// Changes the row-major elements of a tensor on the host: in its own buffer, if nothing else holds that.
fn edited(mut x: Value, edit: &dyn Fn(&mut [u8])) -> Result<Value> {
    if !x.layout().is_contiguous() || x.buffer_mut().is_none() {
        x = x.copied()?;
    }
    let (dtype, width, layout) = (x.dtype(), x.width(), x.layout().clone());
    let buffer = x.buffer_mut().expect("nothing else holds a copy");
    edit(&mut buffer[layout.offset * width..][..layout.len() * width]);
    Ok(x.overwritten(dtype, layout))
}

impl Run for call::Scatter {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::Scatter {
            data,
            indices,
            updates,
        } = inputs;
        let rows = Rows::of_updates(&data, &indices, &updates, self.addressing)?;
        if updates.is_empty() {
            return Ok(data);
        }
        if data.is_on_host() && updates.is_on_host() {
            let updates = convert(&updates, data.dtype())?.row_major()?;
            return edited(data, &|target| {
                kernels::put_rows(target, &rows.positions, updates.dense_bytes())
            });
        }
        let (dtype, dims) = (data.dtype(), data.dims().to_vec());
        let [_, width] = rows.matrix;
        let target = cx.view(&reshaped(cx, &data, &rows.matrix)?)?;
        // A backend may write in place, in a buffer that nothing else holds.
        drop(data);
        let updates = cx.view(&reshaped(cx, &updates, &[rows.positions.len(), width])?)?;
        let result = call!(cx.engine, scatter(target, &rows.positions, &updates))?;
        reshaped(cx, &Value::from_view(dtype, result), &dims)
    }
}

impl Run for call::Accumulate {
    fn run(&self, _: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::Accumulate {
            data,
            indices,
            updates,
        } = inputs;
        let rows = Rows::of_updates(&data, &indices, &updates, self.addressing)?;
        if updates.is_empty() {
            return Ok(data);
        }
        let dtype = data.dtype();
        // Narrower integers wrap around when they are converted back.
        let computed = match dtype {
            Dtype::F16 => Dtype::F32,
            Dtype::F32 | Dtype::F64 | Dtype::U64 => dtype,
            _ => Dtype::I64,
        };
        let target = convert(&data, computed)?;
        drop(data);
        let updates = convert(&updates, computed)?.row_major()?;
        let (updates, op) = (updates.dense_bytes(), self.op);
        let result = edited(target, &|target| match computed {
            Dtype::F32 => {
                let (target, updates) = (cast_slice_mut(target), cast_slice(updates));
                kernels::combine_rows(target, &rows.positions, updates, op)
            }
            Dtype::F64 => combine::<f64>(target, &rows, updates, op),
            Dtype::U64 => combine::<Wrapping<u64>>(target, &rows, updates, op),
            _ => combine::<Wrapping<i64>>(target, &rows, updates, op),
        })?;
        convert(&result, dtype)
    }
}

/// Like `kernels::combine_rows`, for the types of 64 bits.
fn combine<T>(target: &mut [u8], rows: &Rows, updates: &[u8], op: Binary)
where
    T: Pod + PartialOrd + Add<Output = T> + Mul<Output = T>,
{
    let (target, updates): (&mut [T], &[T]) = (cast_slice_mut(target), cast_slice(updates));
    let [_, width] = rows.matrix;
    for (&row, updates) in rows.positions.iter().zip(updates.chunks_exact(width)) {
        for (element, &update) in target[row as usize * width..].iter_mut().zip(updates) {
            let is_nan = update.partial_cmp(&update).is_none();
            *element = match op {
                Binary::Add => *element + update,
                Binary::Mul => *element * update,
                Binary::Max if update > *element || is_nan => update,
                Binary::Min if update < *element || is_nan => update,
                _ => *element,
            };
        }
    }
}

impl Run for call::ScatterMean {
    fn run(&self, _: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::ScatterMean {
            data,
            indices,
            updates,
        } = inputs;
        let rows = Rows::of_updates(&data, &indices, &updates, self.addressing)?;
        let mut counts = vec![1_u32; data.len()];
        for target in rows.elements() {
            counts[target] += 1;
        }

        if data.dtype().is_float() {
            // Dividing first keeps the largest floats from overflowing.
            let share = |number: f64, position: usize| number / f64::from(counts[position]);
            let mut means: Vec<f64> = data.floats().zip(0..).map(|(x, at)| share(x, at)).collect();
            for (update, target) in updates.floats().zip(rows.elements()) {
                means[target] += share(update, target);
            }
            return Value::from_floats(data.dtype(), data.dims(), means.into_iter());
        }
        let mut sums: Vec<i128> = data.integers().collect();
        for (update, target) in updates.integers().zip(rows.elements()) {
            sums[target] += update;
        }
        let means = sums
            .into_iter()
            .zip(counts)
            .map(|(sum, count)| sum.div_euclid(count.into()));
        Value::from_integers(data.dtype(), data.dims(), means)
    }
}
