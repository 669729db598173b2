//! Attention's rules for shapes.

use std::ops::Range;

use onnx_kiln_plan::Adjustment;

use super::*;
use crate::backend::Attention;

/// The keys that each of `[batch, queries]` sees.
fn spans(
    first_keys: &Value,
    last_keys: &Value,
    [batch, queries]: [usize; 2],
    keys: usize,
) -> Result<Vec<Range<u32>>> {
    let of_each_query =
        |bounds: &Value| broadcast(bounds, &[batch, 1, queries, 1]).map(|all| all.ints());
    let first_keys = first_keys.present().map(of_each_query).transpose()?;
    let span = |(query, last): (usize, i64)| {
        let last = last.clamp(0, keys as i64 - 1);
        let first = first_keys
            .as_ref()
            .map_or(0, |first_keys| first_keys[query]);
        first.clamp(0, last) as u32..last as u32 + 1
    };
    Ok(of_each_query(last_keys)?
        .into_iter()
        .enumerate()
        .map(span)
        .collect())
}

impl Run for call::Attention {
    fn run(&self, cx: &Context<'_>, inputs: Inputs<Self>) -> Result<Value> {
        let inputs::Attention {
            query,
            key,
            mut value,
            first_keys,
            last_keys,
            operands,
        } = inputs;
        // Where its rank was not known, the last factor of a fused MatMul may be a vector.
        let is_vector = value.rank() == 1;
        if is_vector {
            value = reshaped(cx, &value, &[value.len(), 1])?;
        }
        let (query_batch, [queries, depth]) = split_matrix(&query)?;
        let (key_batch, [key_depth, keys]) = split_matrix(&key)?;
        let (value_batch, [values, value_depth]) = split_matrix(&value)?;
        let fits = (depth, keys) == (key_depth, values);
        ensure!(
            fits,
            ShapeMismatch,
            "attention cannot join {:?}, {:?} and {:?}.",
            query.dims(),
            key.dims(),
            value.dims()
        );

        let mut key_batch = broadcast_dims(key_batch, value_batch)?;
        let shared = match (key_batch.last_mut(), query_batch.last()) {
            (Some(key_heads @ 1..), Some(&heads)) if self.grouped && heads % *key_heads == 0 => {
                heads / std::mem::replace(key_heads, heads)
            }
            _ => 1,
        };
        let scores = [
            &broadcast_dims(query_batch, &key_batch)?[..],
            &[queries, keys],
        ]
        .concat();
        let scores = common_dims(&operands, &scores)?;
        let scores = common_dims(last_keys.present().cloned().as_slice(), &scores)?;
        let (batch, queries) = (&scores[..scores.len() - 2], scores[scores.len() - 2]);
        let mut dims = [batch, &[queries, value_depth]].concat();
        if is_vector {
            dims.pop();
        }
        if element_count(&dims)?.min(keys) == 0 {
            return filled(Dtype::F32, &dims, 0.0);
        }
        ensure!(
            depth > 0,
            ShapeMismatch,
            "the queries of shape {:?} hold no elements.",
            query.dims()
        );

        let heads = batch.last().copied().unwrap_or(1);
        let operand = |x: &Value, shared: usize, matrix: [usize; 2]| {
            let own = if shared > 1 {
                with_size(batch, batch.len() - 1, heads / shared)
            } else {
                batch.to_vec()
            };
            let dims = [
                batch.iter().product::<usize>() / heads,
                heads / shared,
                matrix[0],
                matrix[1],
            ];
            cx.view(&reshaped(cx, &with_batch(x, &own, matrix)?, &dims)?)
        };
        let adjustment = |(&adjustment, x): (&Adjustment, &Value)| {
            Ok((adjustment, operand(x, 1, [queries, keys])?))
        };
        let query = operand(&query, 1, [queries, depth])?;
        let rows = [query.dims()[0], queries];
        let spans = last_keys
            .present()
            .map(|last_keys| spans(&first_keys, last_keys, rows, keys));
        let attention = Attention {
            query,
            key: operand(&swap_with_last(&key, key.rank() - 2), shared, [keys, depth])?,
            value: operand(&value, shared, [keys, value_depth])?,
            query_scale: self.query_scale,
            scale: self.scale,
            clears_nan: self.clears_nan,
            adjustments: self
                .adjustments
                .iter()
                .zip(&operands)
                .map(adjustment)
                .collect::<Result<_>>()?,
            spans: spans.transpose()?,
        };
        reshaped(cx, &float(call!(cx.engine, attention(&attention))?), &dims)
    }
}
