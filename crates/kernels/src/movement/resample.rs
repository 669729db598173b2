//! Blends elements along an axis.

use crate::buffer::count;
use crate::parallel::{self, TOUCH};
use crate::simd::{F32s, for_vectors};
use crate::{Floats, Result};

/// Replaces the middle axis of `[outer, len, inner]`: each new element is a weighted sum of `taps` old ones.
pub fn resample(
    x: &[f32],
    dims: [usize; 3],
    taps: usize,
    indices: &[u32],
    weights: &[f32],
) -> Result<Floats> {
    let [outer, len, inner] = dims;
    let fits = count(&dims) == Ok(x.len())
        && indices.len() == weights.len()
        && indices.len().is_multiple_of(taps);
    assert!(
        fits && indices.iter().all(|&index| (index as usize) < len),
        "the taps do not fit the data"
    );
    let outputs = indices.len() / taps;
    // SAFETY: the indices were checked, and each row of the result is written once.
    unsafe {
        let (result, out) = Floats::uninit(&[outer, outputs, inner])?;
        parallel::for_ranges(
            outer * outputs,
            inner.saturating_mul(taps * TOUCH),
            &|rows| {
                for row in rows {
                    let (from, to) = (
                        x.as_ptr().add(row / outputs * len * inner),
                        out.at(row * inner),
                    );
                    let first = row % outputs * taps;
                    let (indices, weights) = (&indices[first..][..taps], &weights[first..][..taps]);
                    for_vectors!(inner, |at, n| {
                        let term = |(&index, &weight): (&u32, &f32)| {
                            F32s::load_some(from.add(index as usize * inner + at), n, 0.0)
                                * F32s::splat(weight)
                        };
                        indices
                            .iter()
                            .zip(weights)
                            .map(term)
                            .fold(F32s::zero(), |a, b| a + b)
                            .store_some(to.add(at), n)
                    });
                }
                Ok(())
            },
        )?;
        Ok(result)
    }
}
