//! Range.

use bytemuck::Pod;

use crate::memory::zeroed;
use crate::ops::*;

fn generate<T: Pod>(dtype: Dtype, count: usize, element: impl Fn(i32) -> T) -> Result<Value> {
    byte_count(dtype, &[count])?;
    let mut elements = zeroed(count)?;
    for (place, position) in elements.iter_mut().zip(0..) {
        *place = element(position);
    }
    Ok(Value::from_vec(dtype, &[count], elements))
}

fn of_floats(dtype: Dtype, start: f64, limit: f64, delta: f64) -> Result<Value> {
    let count = ((limit - start) / delta).ceil() as usize;
    let element = |position| start + f64::from(position) * delta;
    match dtype {
        Dtype::F64 => generate(dtype, count, element),
        _ => generate(Dtype::F32, count, |position| element(position) as f32),
    }
}

fn of_integers(dtype: Dtype, start: i64, limit: i64, delta: i64) -> Result<Value> {
    let approaches = (start < limit) == (delta > 0);
    let distance = if approaches { start.abs_diff(limit) } else { 0 };
    let count = distance.div_ceil(delta.unsigned_abs());
    let count = count.min(u32::MAX.into()) as usize;
    let element = |position| start.wrapping_add(delta.wrapping_mul(i64::from(position)));
    match dtype.bits() {
        64 => generate(Dtype::I64, count, element)?.cast(dtype),
        _ => generate(Dtype::I32, count, |position| element(position) as i32)?.cast(dtype),
    }
}

impl Run for call::Range {
    fn run(&self, _: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::Range {
            start,
            limit,
            delta,
        } = inputs;
        let (dtype, first, step) = (start.dtype(), start.scalar()?, delta.scalar()?);
        ensure!(step != 0.0, InvalidValue, "a range cannot step by zero.");
        if dtype.is_float() {
            return of_floats(dtype, first, limit.scalar()?, step);
        }
        of_integers(dtype, start.int()?, limit.int()?, delta.int()?)
    }
}
