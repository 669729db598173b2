//! Matrix products.

use super::*;
use crate::backend::{Attention, Epilogue};

/// The batch axes and the matrix.
fn split_matrix(x: &Value) -> Result<(&[usize], [usize; 2])> {
    match *x.dims() {
        [ref batch @ .., rows, columns] => Ok((batch, [rows, columns])),
        _ => bail!(ShapeMismatch, "a matrix is expected, not a tensor of shape {:?}.", x.dims()),
    }
}

fn with_batch(x: &Value, batch: &[usize], matrix: [usize; 2]) -> Result<Value> {
    broadcast(x, &[batch, &matrix].concat())
}

type Kernel<'a> = &'a dyn Fn(&Value, &Value, &[usize]) -> Result<Value>;

/// MatMul's rules. `kernel` gets matrices that are not empty, with equal batch axes, and the dimensions of its result.
pub(super) fn multiply(cx: &Context<'_>, a: &Value, b: &Value, kernel: Kernel<'_>) -> Result<Value> {
    let left = if a.rank() == 1 { reshaped(cx, a, &[1, a.len()])? } else { a.clone() };
    let right = if b.rank() == 1 { reshaped(cx, b, &[b.len(), 1])? } else { b.clone() };
    let ((left_batch, [rows, depth]), (right_batch, [inner, columns])) = (split_matrix(&left)?, split_matrix(&right)?);
    ensure!(depth == inner, ShapeMismatch, "the shapes {:?} and {:?} cannot be multiplied.", a.dims(), b.dims());
    let batch = broadcast_dims(left_batch, right_batch)?;
    let dims = [&batch[..], &[rows, columns]].concat();
    let product = match element_count(&dims)?.min(depth) {
        0 => filled(a.dtype(), &dims, 0.0)?,
        _ => kernel(&with_batch(&left, &batch, [rows, depth])?, &with_batch(&right, &batch, [depth, columns])?, &dims)?,
    };
    let matrix = [(a, rows), (b, columns)].into_iter().filter(|(x, _)| x.rank() > 1).map(|(_, size)| size);
    reshaped(cx, &product, &batch.into_iter().chain(matrix).collect::<Vec<_>>())
}

pub fn matmul(cx: &Context<'_>, a: Value, b: Value) -> Result<Value> {
    multiply(cx, &a, &b, &|a, b, _| call!(cx.engine, matmul(&cx.view(a)?, &cx.view(b)?)).map(float))
}

pub fn pack_matrix(cx: &Context<'_>, weights: Value) -> Result<Value> {
    let view = cx.view(&weights)?;
    let dims = weights.dims().to_vec();
    // The backend may pack in place, if it holds the only reference.
    drop(weights);
    Ok(Value::from_packed(&dims, call!(cx.engine, pack_matrix(view))?))
}

/// The rules that all products with a packed `[depth, columns]` matrix share.
pub(super) fn by_matrix(
    cx: &Context<'_>,
    x: &Value,
    weights: &Value,
    tail: Tail,
    kernel: &dyn Fn(&View, &Epilogue) -> Result<View>,
) -> Result<Value> {
    let (_, [depth, columns]) = split_matrix(weights)?;
    let fits = x.dims().last() == Some(&depth);
    ensure!(fits, ShapeMismatch, "the shapes {:?} and {:?} cannot be multiplied.", x.dims(), weights.dims());
    let axis = x.rank() - 1;
    tail.after(cx, (&with_size(x.dims(), axis, columns), axis, false), &|epilogue| kernel(&cx.view(x)?, epilogue))
}

pub fn linear(cx: &Context<'_>, x: Value, weights: Value, tail: Tail) -> Result<Value> {
    by_matrix(cx, &x, &weights, tail, &|x, epilogue| call!(cx.engine, linear(x, weights.packed()?, epilogue)))
}

/// `softmax(scale · query · key + mask) · value`, with the key as MatMul takes it. If `grouped`, runs of query heads
/// share a key head.
pub fn attention(
    cx: &Context<'_>,
    query: Value,
    key: Value,
    value: Value,
    mask: Value,
    scale: f32,
    grouped: bool,
) -> Result<Value> {
    let (query_batch, [queries, depth]) = split_matrix(&query)?;
    let (key_batch, [key_depth, keys]) = split_matrix(&key)?;
    let (value_batch, [values, value_depth]) = split_matrix(&value)?;
    let fits = (depth, keys) == (key_depth, values);
    ensure!(fits, ShapeMismatch, "attention cannot join {:?}, {:?} and {:?}.", query.dims(), key.dims(), value.dims());

    let mut key_batch = broadcast_dims(key_batch, value_batch)?;
    let shared = match (key_batch.last_mut(), query_batch.last()) {
        (Some(key_heads @ 1..), Some(&heads)) if grouped && heads % *key_heads == 0 => {
            heads / std::mem::replace(key_heads, heads)
        }
        _ => 1,
    };
    let scores = [&broadcast_dims(query_batch, &key_batch)?[..], &[queries, keys]].concat();
    let scores = common_dims(mask.present().map_or(&[], std::slice::from_ref), &scores)?;
    let (batch, queries) = (&scores[..scores.len() - 2], scores[scores.len() - 2]);
    let dims = [batch, &[queries, value_depth]].concat();
    if element_count(&dims)?.min(keys) == 0 {
        return filled(Dtype::F32, &dims, 0.0);
    }
    ensure!(depth > 0, ShapeMismatch, "the queries of shape {:?} hold no elements.", query.dims());

    let heads = batch.last().copied().unwrap_or(1);
    let operand = |x: &Value, shared: usize, matrix: [usize; 2]| {
        let own = if shared > 1 { with_size(batch, batch.len() - 1, heads / shared) } else { batch.to_vec() };
        let dims = [batch.iter().product::<usize>() / heads, heads / shared, matrix[0], matrix[1]];
        cx.view(&reshaped(cx, &with_batch(x, &own, matrix)?, &dims)?)
    };
    let attention = Attention {
        query: operand(&query, 1, [queries, depth])?,
        key: operand(&swap_with_last(&key, key.rank() - 2), shared, [keys, depth])?,
        value: operand(&value, shared, [keys, value_depth])?,
        mask: mask.present().map(|mask| operand(mask, 1, [queries, keys])).transpose()?,
        scale,
    };
    reshaped(cx, &float(call!(cx.engine, attention(&attention))?), &dims)
}
