//! Weighted sums along one axis.

use crate::buffer::{count, filled};
use crate::parallel::{self, TOUCH, part};
use crate::simd::LANES;
use crate::strided::copy_block;
use crate::terms::{Sum, Terms};
use crate::{Floats, Result};

/// How many rows with short elements lie side by side, to fill the vectors of a sum.
const ABREAST: usize = 8 * LANES;

/// The terms of each new element of an axis whose elements are `run` floats.
struct Taps<'a> {
    per_output: usize,
    offsets: Vec<usize>,
    weights: &'a [f32],
    run: usize,
}

impl Taps<'_> {
    /// # Safety
    /// The whole axis must be readable, and one element writable.
    #[inline(always)]
    unsafe fn sum(&self, from: *const f32, output: usize, to: *mut f32) {
        let taps = output * self.per_output..(output + 1) * self.per_output;
        let sum = Sum::weighted(&self.weights[taps.clone()]);
        // SAFETY: the caller's promise.
        unsafe { Terms::dense(from, &self.offsets[taps]).sum(&sum, to, self.run) }
    }
}

/// Replaces the middle axis of `[outer, len, inner]`: each new element is a weighted sum of `per_output` old ones.
pub fn resample(
    x: &[f32],
    dims: [usize; 3],
    per_output: usize,
    indices: &[u32],
    weights: &[f32],
) -> Result<Floats> {
    let [outer, len, inner] = dims;
    let fits = count(&dims) == Ok(x.len())
        && indices.len() == weights.len()
        && indices.len().is_multiple_of(per_output);
    assert!(
        fits && indices.iter().all(|&index| (index as usize) < len),
        "the taps do not fit the data"
    );
    let abreast = if inner < 2 * LANES {
        ABREAST.div_ceil(inner).next_multiple_of(LANES).min(outer)
    } else {
        1
    };
    let mut taps = Taps {
        per_output,
        offsets: filled(indices.len(), 0)?,
        weights,
        run: inner * abreast,
    };
    for (offset, &index) in taps.offsets.iter_mut().zip(indices) {
        *offset = index as usize * taps.run;
    }
    let outputs = indices.len() / per_output;
    let cost = taps.run.saturating_mul(per_output + TOUCH);
    // SAFETY: the indices were checked, and each row of the result is written once.
    unsafe {
        let (result, out) = Floats::uninit(&[outer, outputs, inner])?;
        let (old, new) = (len * inner, outputs * inner);
        if abreast == 1 {
            parallel::for_ranges(outer * outputs, cost, &|elements| {
                for at in elements {
                    let from = x.as_ptr().add(at / outputs * old);
                    taps.sum(from, at % outputs, out.at(at * inner));
                }
                Ok(())
            })?;
            return Ok(result);
        }
        let cost = cost.saturating_mul(outputs);
        parallel::for_ranges(outer.div_ceil(abreast), cost, &|blocks| {
            let (_columns, columns) = Floats::uninit(&[old, abreast])?;
            let (_sums, sums) = Floats::uninit(&[new, abreast])?;
            for rows in blocks.map(|block| part(block, abreast, outer)) {
                // A short last block sums some rows of the one before it again.
                let first = rows.end - abreast;
                let from = x.as_ptr().add(first * old);
                copy_block(from, [1, old as isize], columns.0, abreast, [old, abreast]);
                for output in 0..outputs {
                    taps.sum(columns.0, output, sums.at(output * taps.run));
                }
                let (own, to) = (sums.at(rows.start - first), out.at(rows.start * new));
                copy_block(own, [1, abreast as isize], to, new, [rows.len(), new]);
            }
            Ok(())
        })?;
        Ok(result)
    }
}
