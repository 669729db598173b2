//! Convolutions and pools, in one and two dimensions.

use super::*;
use crate::backend::{Epilogue, Window};

fn lifted(cx: &Context<'_>, x: &Value, geometry: &Geometry) -> Result<View> {
    cx.view(&reshaped(cx, x, &geometry.lift(x.dims())?)?)
}

pub(super) fn check_filter(weights: &Value, geometry: &Geometry) -> Result<[usize; 4]> {
    let fits = !weights.is_empty() && geometry.lift(weights.dims())?[0] % geometry.groups == 0;
    ensure!(fits, ShapeMismatch, "{:?} is not the shape of a filter with {} groups.", weights.dims(), geometry.groups);
    geometry.lift(weights.dims())
}

pub fn pack_filter(cx: &Context<'_>, weights: Value, geometry: &Geometry) -> Result<Value> {
    let dims = check_filter(&weights, geometry)?;
    let packed = call!(cx.engine, pack_filter(lifted(cx, &weights, geometry)?, geometry.spec()))?;
    Ok(Value::from_packed(&dims, packed))
}

pub fn pack_transposed_filter(cx: &Context<'_>, weights: Value, geometry: &Geometry) -> Result<Value> {
    let dims = check_filter(&weights, geometry)?;
    let packed = call!(cx.engine, pack_transposed_filter(lifted(cx, &weights, geometry)?, geometry.spec()))?;
    Ok(Value::from_packed(&dims, packed))
}

/// The rules that all products with a packed filter share.
pub(super) fn by_filter(
    cx: &Context<'_>,
    (x, weights): (&Value, &Value),
    tail: Tail,
    (geometry, transposed): (&Geometry, bool),
    kernel: &dyn Fn(&View, &Window, &Epilogue) -> Result<View>,
) -> Result<Value> {
    let [batch, channels, height, width] = geometry.lift(x.dims())?;
    let [all, per_group, rows, columns] = *weights.dims() else { unreachable!("a packed filter has a height") };
    let (inputs, outputs, window) = match transposed {
        true => (all, per_group * geometry.groups, geometry.transposed_window([height, width], [rows, columns])?),
        false => (per_group * geometry.groups, all, geometry.window([height, width], [rows, columns])?),
    };
    ensure!(channels == inputs, ShapeMismatch, "the filter takes {inputs} channels, but its input is {:?}.", x.dims());
    let dims = geometry.output_dims(batch, outputs, &window);
    element_count(&dims)?;
    tail.after(cx, (&dims, 1, dims.len() == 3), &|epilogue| kernel(&lifted(cx, x, geometry)?, &window, epilogue))
}

pub fn conv(cx: &Context<'_>, x: Value, weights: Value, tail: Tail, geometry: &Geometry) -> Result<Value> {
    by_filter(cx, (&x, &weights), tail, (geometry, false), &|x, window, epilogue| {
        call!(cx.engine, conv(x, weights.packed()?, window, epilogue))
    })
}

pub fn conv_transpose(cx: &Context<'_>, x: Value, weights: Value, tail: Tail, geometry: &Geometry) -> Result<Value> {
    by_filter(cx, (&x, &weights), tail, (geometry, true), &|x, window, epilogue| {
        call!(cx.engine, conv_transpose(x, weights.packed()?, window, epilogue))
    })
}

pub fn pool(cx: &Context<'_>, x: Value, pooling: Pooling, kernel: [usize; 2], geometry: &Geometry) -> Result<Value> {
    let [batch, channels, height, width] = geometry.lift(x.dims())?;
    let window = geometry.window([height, width], kernel)?;
    let dims = geometry.output_dims(batch, channels, &window);
    if element_count(&dims)? == 0 {
        return Ok(Value::empty(x.dtype(), &dims));
    }
    let pooled = call!(cx.engine, pool(&lifted(cx, &x, geometry)?, pooling, &window))?;
    reshaped(cx, &Value::from_view(x.dtype(), pooled), &dims)
}
