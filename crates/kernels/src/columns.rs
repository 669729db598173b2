//! Normalisation over the middle axis of `[outer, len, inner]`, as that of each channel of a channels-last image.

use crate::parallel::{self, TOUCH, part};
use crate::simd::{F32s, for_vectors};
use crate::{Floats, Result};

/// Rows that are summed together. They stay in the first-level cache, and a short sum is accurate.
const BLOCK: usize = 32;

/// Gets a block's number, its first element, its rows, and where its columns' statistics start.
type Visit<'a> = &'a (dyn Fn(usize, usize, &[f32], usize) + Sync);

/// Subtracts each column's mean, and divides by the root of its variance plus `epsilon`.
pub fn standardize_columns(x: &[f32], dims: [usize; 3], epsilon: f32) -> Result<Floats> {
    let [outer, len, inner] = dims;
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
    // SAFETY: each block writes its own row of the sums, and its own rows of the result.
    unsafe {
        // Of the elements, or with the means, of their squared deviations.
        let column_means = |means: Option<&[f32]>| {
            let (sums, out) = Floats::uninit(&[outer, blocks, inner])?;
            for_blocks(&|block, _, rows, column| {
                let means = means.map(|means| &means[column..][..inner]);
                sum_block(rows, inner, means, out.at(block * inner))
            })?;
            mean_of_blocks(&sums, [blocks, inner], len)
        };
        let means = column_means(None)?;
        let mut factors = column_means(Some(&means))?;
        for factor in factors.iter_mut() {
            *factor = 1.0 / (*factor + epsilon).sqrt();
        }
        let (result, out) = Floats::uninit(&dims)?;
        for_blocks(&|_, first, rows, column| {
            let statistics = [&means, &factors].map(|all| &all[column..][..inner]);
            rescale(rows, statistics, out.at(first))
        })?;
        Ok(result)
    }
}

/// Takes `[outer, blocks, inner]`, which are sums of `len` terms in all.
fn mean_of_blocks(sums: &[f32], [blocks, inner]: [usize; 2], len: usize) -> Result<Floats> {
    let mut means = Floats::zeros(&[sums.len() / blocks])?;
    for (at, mean) in means.iter_mut().enumerate() {
        let of_column = &sums[at / inner * blocks * inner + at % inner..];
        let total: f64 = (0..blocks)
            .map(|block| f64::from(of_column[block * inner]))
            .sum();
        *mean = (total / len as f64) as f32;
    }
    Ok(means)
}

/// Sums each column, or its squared deviations from its mean.
///
/// # Safety
/// `rows` must be whole rows of `inner` floats, as long as the means, and one such row must be writable.
#[inline(never)]
unsafe fn sum_block(rows: &[f32], inner: usize, means: Option<&[f32]>, to: *mut f32) {
    // SAFETY: every access is within a row.
    for_vectors!(inner, |at, n| unsafe {
        let load = |row: &[f32]| F32s::load_some(row.as_ptr().add(at), n, 0.0);
        let (mean, mut sum) = (means.map(load), F32s::zero());
        for row in rows.chunks(inner) {
            let x = load(row);
            sum = sum + mean.map_or(x, |mean| (x - mean) * (x - mean));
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
