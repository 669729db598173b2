//! Reductions over the middle axis of `[outer, len, inner]`.

use core::ops::{Add, Mul};

use crate::buffer::count;
use crate::gemm::fold_lines;
use crate::parallel::{self, TOUCH, part};
use crate::selection::arg_max;
use crate::simd::{F32s, LANES, for_vectors};
use crate::{Floats, Reduction, Result};

/// Up to here every whole number is a float.
const LAST_DENSE: u32 = 1 << f32::MANTISSA_DIGITS;

/// The whole float that comes at this position, counting from zero. So floats tell apart all positions of a tensor.
pub fn encode_position(position: u32) -> f32 {
    f32::from_bits(
        (position.min(LAST_DENSE) as f32).to_bits() + position.saturating_sub(LAST_DENSE),
    )
}

pub fn decode_position(encoded: f32) -> u32 {
    let dense = encoded.min(LAST_DENSE as f32);
    dense as u32 + (encoded.to_bits() - dense.to_bits())
}

/// Gives `[outer, inner]`. NaN passes through, and positions come by `encode_position`.
pub fn reduce(x: &[f32], dims: [usize; 3], reduction: Reduction) -> Result<Floats> {
    assert!(
        !x.is_empty() && count(&dims) == Ok(x.len()),
        "the dimensions do not match the data"
    );
    match reduction {
        Reduction::ArgMax => arg_max(x, dims),
        Reduction::Mean => in_stages(x, dims, reduction, dims[1] as f32),
        _ => in_stages(x, dims, reduction, 1.0),
    }
}

/// Runs the body with a reduction's neutral element, and with the function that joins two vectors.
macro_rules! with_join {
    ($reduction:expr, |$neutral:ident, $join:ident| $body:expr) => {
        match $reduction {
            Reduction::Sum | Reduction::Mean => {
                let ($neutral, $join) = (-0.0, <F32s as Add>::add);
                $body
            }
            Reduction::Max => {
                let ($neutral, $join) = (f32::NEG_INFINITY, F32s::max);
                $body
            }
            Reduction::Min => {
                let ($neutral, $join) = (f32::INFINITY, F32s::min);
                $body
            }
            Reduction::Product => {
                let ($neutral, $join) = (1.0, <F32s as Mul>::mul);
                $body
            }
            Reduction::ArgMax => unreachable!("positions are not found by joining"),
        }
    };
}

/// Up to here, joining a row's lanes at its end costs about as much as the rest of it.
const LONGEST_SHORT_ROW: usize = 32 * LANES;

fn short_rows(x: &[f32], len: usize, reduction: Reduction, divisor: f32) -> Result<Floats> {
    // SAFETY: the ranges cover the result, and every load is within `rows`.
    unsafe {
        let (result, out) = Floats::uninit(&[x.len() / len])?;
        parallel::for_ranges(x.len() / len, len * TOUCH, &|range| {
            let rows = x[range.start * len..range.end * len].as_ptr();
            let store = |first: usize, totals: F32s| {
                let to = out.at(range.start + first);
                (totals / F32s::splat(divisor)).store_some(to, range.len() - first);
            };
            with_join!(reduction, |neutral, join| {
                let load =
                    |row: usize, at, n| F32s::load_some(rows.add(row * len + at), n, neutral);
                fold_lines([range.len(), len], neutral, load, join, store)
            });
            Ok(())
        })?;
        Ok(result)
    }
}

/// A long axis is reduced block by block, and then the blocks are: that is more accurate, and can be shared out.
fn in_stages(
    x: &[f32],
    [outer, len, inner]: [usize; 3],
    reduction: Reduction,
    divisor: f32,
) -> Result<Floats> {
    if inner == 1 && len <= LONGEST_SHORT_ROW {
        return short_rows(x, len, reduction, divisor);
    }
    let block = if inner == 1 { 2048 } else { 128 };
    let blocks = len.div_ceil(block);
    // SAFETY: each block writes its own `inner` floats.
    let partial = unsafe {
        let (partial, out) = Floats::uninit(&[outer, blocks, inner])?;
        parallel::for_ranges(
            outer * blocks,
            (block.min(len) * inner).saturating_mul(TOUCH / 2),
            &|range| {
                for index in range {
                    let rows = part(index % blocks, block, len);
                    let rows =
                        &x[(index / blocks * len + rows.start) * inner..][..rows.len() * inner];
                    let (to, divisor) = (
                        out.at(index * inner),
                        if blocks == 1 { divisor } else { 1.0 },
                    );
                    with_join!(reduction, |neutral, join| fold(
                        rows,
                        inner,
                        to,
                        [neutral, divisor],
                        join
                    ));
                }
                Ok(())
            },
        )?;
        partial
    };
    if blocks == 1 {
        Ok(partial)
    } else {
        in_stages(&partial, [outer, blocks, inner], reduction, divisor)
    }
}

/// # Safety
/// `rows` must be whole rows of `inner` floats, and one such row must be writable.
#[inline(never)]
unsafe fn fold(
    rows: &[f32],
    inner: usize,
    to: *mut f32,
    [neutral, divisor]: [f32; 2],
    join: impl Fn(F32s, F32s) -> F32s,
) {
    const WIDE: usize = 4 * LANES;
    let (start, divisor) = (F32s::splat(neutral), F32s::splat(divisor));
    // Four vectors side by side, from each of `count` places that lie `pitch` apart.
    let abreast = |from: *const f32, count: usize, pitch: usize| {
        // SAFETY: the callers below name only places in `rows`.
        let load =
            |row: usize, at: usize| unsafe { F32s::load(from.add(row * pitch).add(at * LANES)) };
        (0..count).fold([start; 4], |sums, row| {
            core::array::from_fn(|at| join(sums[at], load(row, at)))
        })
    };
    let from = rows.as_ptr();
    // SAFETY: every load is within `rows`, and every store within one row.
    unsafe {
        if inner == 1 {
            let [a, b, c, d] = abreast(from, rows.len() / WIDE, WIDE);
            let (mut all, rest) = (
                join(join(a, b), join(c, d)),
                from.add(rows.len() / WIDE * WIDE),
            );
            for_vectors!(rows.len() % WIDE, |at, n| all =
                join(all, F32s::load_some(rest.add(at), n, neutral)));
            return (all.across(&join) / divisor).store_some(to, 1);
        }
        let (count, wide) = (rows.len() / inner, inner / WIDE * WIDE);
        for first in (0..wide).step_by(WIDE) {
            for (at, all) in abreast(from.add(first), count, inner)
                .into_iter()
                .enumerate()
            {
                (all / divisor).store(to.add(first + at * LANES));
            }
        }
        for at in (wide..inner).step_by(LANES) {
            let load =
                |row: usize| F32s::load_some(from.add(row * inner + at), inner - at, neutral);
            ((0..count).map(load).fold(start, &join) / divisor).store_some(to.add(at), inner - at);
        }
    }
}
