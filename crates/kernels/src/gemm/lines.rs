//! Kernels that read a matrix where it lies, line by line. They suit work that is too small to repay packing.

use crate::parallel;
use crate::simd::{F32s, LANES, for_vectors, pairwise};
use crate::{Floats, Result, Strided};

/// Folds each of `count` lines of `len` elements. `load(line, at, n)` gives the `n` terms from `at` on, with `neutral`
/// in its spare lanes. `store(first, results)` takes a vector of results, whose lanes past the last line are spare.
///
/// A vector's worth of lines go side by side, so that one transpose joins the lanes of them all.
#[inline(always)]
pub(crate) fn fold_lines(
    [count, len]: [usize; 2],
    neutral: f32,
    load: impl Fn(usize, usize, usize) -> F32s,
    join: impl Fn(F32s, F32s) -> F32s,
    store: impl Fn(usize, F32s),
) {
    for first in (0..count).step_by(LANES) {
        let lines: [usize; LANES] = core::array::from_fn(|lane| (first + lane).min(count - 1));
        let mut totals = [F32s::splat(neutral); LANES];
        for_vectors!(len, |at, n| for lane in 0..LANES {
            totals[lane] = join(totals[lane], load(lines[lane], at, n));
        });
        store(first, pairwise(F32s::transpose(totals), &join));
    }
}

/// `count` lines, each `pitch` floats after the last.
#[derive(Clone, Copy)]
struct Lines {
    first: *const f32,
    pitch: isize,
    count: usize,
}

impl Lines {
    /// Whole lines of `len`, one after another.
    fn dense(data: &[f32], len: usize) -> Self {
        Self {
            first: data.as_ptr(),
            pitch: len as isize,
            count: data.len() / len,
        }
    }

    #[inline(always)]
    fn line(self, number: usize) -> *const f32 {
        self.first.wrapping_offset(number as isize * self.pitch)
    }

    /// Writes, for each line, the sum of `term` over its elements and those of `other`. `term(0, 0)` must be zero.
    ///
    /// # Safety
    /// Each line must be readable for the length of `other`, and one float for each writable at `to`.
    #[inline(never)]
    unsafe fn sums_with(self, other: &[f32], to: *mut f32, term: impl Fn(F32s, F32s) -> F32s) {
        // SAFETY: the caller's promise.
        unsafe {
            fold_lines(
                [self.count, other.len()],
                0.0,
                #[inline(always)]
                |line, at, n| {
                    let own = F32s::load_some(self.line(line).add(at), n, 0.0);
                    term(own, F32s::load_some(other.as_ptr().add(at), n, 0.0))
                },
                |a, b| a + b,
                |first, sums| sums.store_some(to.add(first), self.count - first),
            );
        }
    }

    /// # Safety
    /// As for `sums_with`.
    unsafe fn dot(self, other: &[f32], to: *mut f32) {
        // SAFETY: the caller's promise.
        unsafe { self.sums_with(other, to, |a, b| a * b) }
    }

    /// Writes the sum of the lines, each times its weight.
    ///
    /// # Safety
    /// There must be a weight for each line. `len` floats must be readable in each, and writable at `to`.
    #[inline(never)]
    #[cfg_attr(relaxed, target_feature(enable = "relaxed-simd"))]
    unsafe fn weighted_sum(self, weights: &[f32], len: usize, to: *mut f32) {
        const VECTORS: usize = 8;
        const WIDE: usize = VECTORS * LANES;
        let wide_part = len / WIDE * WIDE;
        // SAFETY: the caller's promise.
        unsafe {
            for first in (0..wide_part).step_by(WIDE) {
                let mut sums = [F32s::zero(); VECTORS];
                for (number, &weight) in weights.iter().enumerate() {
                    let (from, weight) = (self.line(number).add(first), F32s::splat(weight));
                    for (at, sum) in sums.iter_mut().enumerate() {
                        *sum = F32s::load(from.add(at * LANES)).mul_add(weight, *sum);
                    }
                }
                for (at, sum) in sums.into_iter().enumerate() {
                    sum.store(to.add(first + at * LANES));
                }
            }
            for first in (wide_part..len).step_by(LANES) {
                let mut sum = F32s::zero();
                for (number, &weight) in weights.iter().enumerate() {
                    let part = F32s::load_some(self.line(number).add(first), len - first, 0.0);
                    sum = part.mul_add(F32s::splat(weight), sum);
                }
                sum.store_some(to.add(first), len - first);
            }
        }
    }
}

/// How a sample is set against a vector.
#[derive(Clone, Copy, Debug)]
pub enum Likeness {
    Dot,
    SquaredDistance,
}

/// Sets a sample against each of the vectors, which are as long as it and lie one after another.
pub fn compare(sample: &[f32], vectors: &[f32], likeness: Likeness, results: &mut [f32]) {
    assert!(
        results.len().checked_mul(sample.len()) == Some(vectors.len()),
        "one result for each vector"
    );
    let (lines, to) = (Lines::dense(vectors, sample.len()), results.as_mut_ptr());
    // SAFETY: the lengths were just checked.
    unsafe {
        match likeness {
            Likeness::Dot => lines.dot(sample, to),
            Likeness::SquaredDistance => lines.sums_with(sample, to, |a, b| (a - b) * (a - b)),
        }
    }
}

/// Packing the right side of a product repays itself from this many rows, or this many multiply-adds.
const FEWEST_PACKED_ROWS: usize = 3;
const LEAST_PACKED_WORK: usize = 1024;

/// `[batch…, rows, depth] · [batch…, depth, columns]`.
pub fn matmul(a: &Strided, b: &Strided) -> Result<Floats> {
    let (
        &[ref batch @ .., (rows, _), (depth, _)],
        &[ref other @ .., (inner, down), (columns, across)],
    ) = (a.axes(), b.axes())
    else {
        panic!("not matrices")
    };
    let size = |axis: &(usize, isize)| axis.0;
    let fits = inner == depth && batch.iter().map(size).eq(other.iter().map(size));
    assert!(fits, "the matrices do not fit each other");

    // One right side for the whole batch makes it a single product.
    let is_shared = other.iter().all(|&(size, stride)| size == 1 || stride == 0);
    let rows = if is_shared { a.len() / depth } else { rows };
    let work = (rows * depth).saturating_mul(columns);
    let is_small = rows < FEWEST_PACKED_ROWS || work < LEAST_PACKED_WORK;
    let is_by_column = columns == 1 && down == 1;
    let has_dense_lines = across == 1 || down == 1;
    let mut spare = None;
    let left = a.slice_or_copy(&mut spare)?;
    if !(is_by_column || is_small && has_dense_lines) {
        return super::float::packed_products(left, rows, b);
    }

    let matrices = left.len() / (rows * depth);
    // SAFETY: the lines lie within their matrix of `b`, and each product fills its own matrix of the result.
    unsafe {
        let (result, out) = Floats::uninit(&[matrices, rows, columns])?;
        let multiply = |index: usize| {
            let left = &left[index * rows * depth..][..rows * depth];
            let (first, to) = (
                b.address(batch.len(), index),
                out.at(index * rows * columns),
            );
            if is_by_column {
                let column = core::slice::from_raw_parts(first, depth);
                return Lines::dense(left, depth).dot(column, to);
            }
            let lines = |pitch, count| Lines {
                first,
                pitch,
                count,
            };
            for (number, row) in left.chunks_exact(depth).enumerate() {
                let to = to.add(number * columns);
                if across == 1 {
                    lines(down, depth).weighted_sum(row, columns, to);
                } else {
                    lines(across, columns).dot(row, to);
                }
            }
        };
        parallel::for_ranges(matrices, work, &|indices| {
            indices.for_each(multiply);
            Ok(())
        })?;
        Ok(result)
    }
}

/// `row -= factor · other`, which is the step of Gaussian elimination.
#[inline(never)]
pub fn subtract_multiple(row: &mut [f64], factor: f64, other: &[f64]) {
    for (element, other) in row.iter_mut().zip(other) {
        *element -= factor * other;
    }
}
