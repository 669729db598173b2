//! Matrix products.

use std::ops::Range;
use std::sync::Arc;

use burn_tensor::{Tensor, activation};

use super::{Plain, copy, dense, dims_of, finish, into_view, matrix, upload};
use crate::Result;
use crate::backend::{Adjustment, Attention, Epilogue, Packed, View};
use crate::memory::element_count;

pub fn pack(backend: &Plain, weights: &View) -> Result<Packed> {
    Ok(Arc::new(copy(backend, weights)))
}

pub(super) fn unpack<T: 'static>(weights: &Packed) -> &T {
    weights
        .downcast_ref()
        .expect("weights are used by the backend and the kernel that they were packed for")
}

fn batched(backend: &Plain, x: &View) -> Tensor<3> {
    let (batch, matrix) = x.dims().split_at(x.layout.rank() - 2);
    dense(backend, x, [batch.iter().product(), matrix[0], matrix[1]])
}

/// `x`'s dimensions with another last one.
fn with_columns(x: &View, columns: usize) -> Vec<usize> {
    [&x.dims()[..x.layout.rank() - 1], &[columns]].concat()
}

pub fn matmul(backend: &Plain, a: &View, b: &View) -> Result<View> {
    let product = batched(backend, a).matmul(batched(backend, b));
    let dims = with_columns(a, product.dims()[2]);
    Ok(into_view(product, &dims))
}

pub fn linear(backend: &Plain, x: &View, weights: &Packed, epilogue: &Epilogue) -> Result<View> {
    finish_rows(
        backend,
        matrix(backend, x).matmul(matrix(backend, unpack(weights))),
        x,
        epilogue,
    )
}

/// Applies an epilogue to the sums for each row of `x`.
pub(super) fn finish_rows(
    backend: &Plain,
    sums: Tensor<2>,
    x: &View,
    epilogue: &Epilogue,
) -> Result<View> {
    let dims = with_columns(x, sums.dims()[1]);
    finish(backend, into_view(sums, &dims), dims.len() - 1, epilogue)
}

pub fn attention(backend: &Plain, attention: &Attention) -> Result<View> {
    let Attention {
        query,
        key,
        value,
        query_scale,
        scale,
        clears_nan,
        adjustments,
        spans,
    } = attention;
    let [batch, heads, queries, depth] = dims_of(query);
    let [_, key_heads, keys, value_depth] = dims_of(value);
    // The queries that share a key head are stacked into one matrix.
    let (matrices, rows) = (batch * key_heads, heads / key_heads * queries);
    element_count(&[batch, heads, queries, keys])?;
    let query = dense(backend, query, [matrices, rows, depth]) * *query_scale;
    let mut scores = query.matmul(batched(backend, key).transpose()) * *scale;
    for (adjustment, operand) in adjustments {
        let operand = dense(backend, operand, [matrices, rows, keys]);
        scores = match *adjustment {
            Adjustment::Add => scores + operand,
            Adjustment::Multiply => scores * operand,
            Adjustment::Divide => scores / operand,
            Adjustment::ReplaceWhere(fill) => scores.mask_fill(operand.not_equal_elem(0.0), fill),
            Adjustment::ReplaceUnless(fill) => scores.mask_fill(operand.equal_elem(0.0), fill),
        };
    }
    if let Some(spans) = spans {
        let hides = |span: &Range<u32>, key: u32| f32::from(!span.contains(&key));
        let of_query = |span| (0..keys as u32).map(move |key| hides(span, key));
        let is_hidden = upload(backend, spans.iter().flat_map(of_query).collect())
            .reshape([batch, 1, queries, keys])
            .expand([batch, heads, queries, keys])
            .reshape([matrices, rows, keys]);
        scores = scores.mask_fill(is_hidden.not_equal_elem(0.0), f32::NEG_INFINITY);
    }
    let mut shares = activation::softmax(scores, 2);
    if *clears_nan {
        shares = shares.clone().mask_fill(shares.is_nan(), 0.0);
    }
    let mixed = shares.matmul(batched(backend, value));
    Ok(into_view(mixed, &[batch, heads, queries, value_depth]))
}
