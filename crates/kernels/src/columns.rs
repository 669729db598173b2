//! Normalisation over the middle axis of `[outer, len, inner]`, as that of each channel of a channels-last image.

use crate::parallel::{self, TOUCH, part};
use crate::simd::{F32s, for_vectors};
use crate::{Floats, Reduction, Result, reduce};

/// Rows whose squares are summed together. They stay in the first-level cache, and a short sum is accurate.
const BLOCK: usize = 32;

/// Gets a block's number, its first element, its rows, and where its columns' statistics start.
type Visit<'a> = &'a (dyn Fn(usize, usize, &[f32], usize) + Sync);

/// Subtracts each column's mean, and divides by the root of its variance plus `epsilon`.
pub fn standardize_columns(x: &[f32], dims: [usize; 3], epsilon: f32) -> Result<Floats> {
    let [outer, len, inner] = dims;
    let means = reduce(x, dims, Reduction::Mean)?;
    let blocks = len.div_ceil(BLOCK);
    let for_blocks = |visit: Visit| {
        parallel::for_ranges(
            outer * blocks,
            inner.saturating_mul(BLOCK * TOUCH),
            &|range| {
                for block in range {
                    let rows = part(block % blocks, BLOCK, len);
                    let first = (block / blocks * len + rows.start) * inner;
                    let rows = &x[first..][..rows.len() * inner];
                    visit(block, first, rows, block / blocks * inner);
                }
                Ok(())
            },
        )
    };
    // SAFETY: each block writes its own row of the squares, and its own rows of the result.
    unsafe {
        let (squares, out) = Floats::uninit(&[outer, blocks, inner])?;
        for_blocks(&|block, _, rows, column| {
            sum_squares(rows, &means[column..][..inner], out.at(block * inner))
        })?;
        let mut factors = reduce(&squares, [outer, blocks, inner], Reduction::Sum)?;
        for factor in factors.iter_mut() {
            *factor = 1.0 / (*factor / len as f32 + epsilon).sqrt();
        }
        let (result, out) = Floats::uninit(&dims)?;
        for_blocks(&|_, first, rows, column| {
            let statistics = [&means, &factors].map(|all| &all[column..][..inner]);
            rescale(rows, statistics, out.at(first))
        })?;
        Ok(result)
    }
}

/// # Safety
/// `rows` must be whole rows as long as `means`, and one such row must be writable.
#[inline(never)]
unsafe fn sum_squares(rows: &[f32], means: &[f32], to: *mut f32) {
    // SAFETY: every access is within a row.
    for_vectors!(means.len(), |at, n| unsafe {
        let load = |row: &[f32]| F32s::load_some(row.as_ptr().add(at), n, 0.0);
        let (mean, mut sum) = (load(means), F32s::zero());
        for row in rows.chunks(means.len()) {
            let deviation = load(row) - mean;
            sum = sum + deviation * deviation;
        }
        sum.store_some(to.add(at), n)
    });
}

/// # Safety
/// `rows` must be whole rows as long as `means` and `factors`, and as many must be writable.
#[inline(never)]
unsafe fn rescale(rows: &[f32], [means, factors]: [&[f32]; 2], mut to: *mut f32) {
    for row in rows.chunks(means.len()) {
        // SAFETY: every access is within a row.
        for_vectors!(row.len(), |at, n| unsafe {
            let load = |values: &[f32]| F32s::load_some(values.as_ptr().add(at), n, 0.0);
            ((load(row) - load(means)) * load(factors)).store_some(to.add(at), n)
        });
        to = to.wrapping_add(row.len());
    }
}
