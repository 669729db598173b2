//! Kernels that move or blend elements along axes.

use crate::buffer::count;
use crate::parallel::{self, TOUCH};
use crate::simd::{F32s, for_vectors};
use crate::strided::{copy_block, fill};
use crate::{Floats, Result, Strided};

/// In `remap`: the index that stands for the fill value.
pub const FILL: u32 = u32::MAX;

/// Joins the parts side by side, each taken as `rows` rows.
pub fn concat(parts: &[Strided], rows: usize) -> Result<Floats> {
    assert!(
        parts.iter().all(|part| part.len().is_multiple_of(rows)),
        "a part is not whole rows"
    );
    let pitch = parts.iter().fold(0_usize, |pitch, part| {
        pitch.saturating_add(part.len() / rows)
    });
    // SAFETY: each part fills its own columns of every row.
    unsafe {
        let (result, out) = Floats::uninit(&[rows, pitch])?;
        let mut first = 0;
        for part in parts {
            let (columns, merged) = (part.len() / rows, part.merged());
            parallel::for_ranges(rows, columns.saturating_mul(TOUCH), &|range| {
                let to = out.at(range.start * pitch + first);
                if let Some(dense) = part.as_slice() {
                    let from = dense[range.start * columns..].as_ptr();
                    copy_block(
                        from,
                        [columns as isize, 1],
                        to,
                        pitch,
                        [range.len(), columns],
                    );
                } else {
                    range.for_each(|row| {
                        merged.gather(row * columns, columns, out.at(row * pitch + first))
                    });
                }
                Ok(())
            })?;
            first += columns;
        }
        Ok(result)
    }
}

/// Picks elements along each axis at once: `None` takes all, and `FILL` gives `padding`.
pub fn remap(x: &Strided, picks: &[Option<&[u32]>], padding: f32) -> Result<Floats> {
    let axes = x.axes();
    let within = |(pick, axis): (&Option<&[u32]>, &(usize, isize))| {
        pick.is_none_or(|pick| {
            !pick.is_empty()
                && pick
                    .iter()
                    .all(|&index| index == FILL || (index as usize) < axis.0)
        })
    };
    assert!(
        picks.len() == axes.len() && picks.iter().zip(axes).all(within),
        "an index is outside its axis"
    );
    let dims: Vec<usize> = picks
        .iter()
        .zip(axes)
        .map(|(pick, axis)| pick.map_or(axis.0, <[u32]>::len))
        .collect();
    // The innermost axes move as one run, as far as they are whole and dense.
    let (mut rank, mut run) = (axes.len(), 1);
    while rank > 0
        && picks[rank - 1].is_none()
        && (axes[rank - 1].1 == run as isize || dims[rank - 1] == 1)
    {
        rank -= 1;
        run *= dims[rank];
    }
    let Some(last) = rank.checked_sub(1) else {
        return x.copy();
    };
    let offset = |axis: usize, at: usize| match picks[axis].map(|pick| pick[at]) {
        Some(FILL) => None,
        index => Some(index.map_or(at, |index| index as usize) as isize * axes[axis].1),
    };
    // SAFETY: the indices were checked, and each run of the result is written once.
    unsafe {
        let (result, out) = Floats::uninit(&dims)?;
        parallel::for_ranges(count(&dims[..rank])?, run.saturating_mul(TOUCH), &|range| {
            let mut position = range.start;
            while position < range.end {
                let (mut rest, first) = (position / dims[last], position % dims[last]);
                let line = (0..last).rev().try_fold(x.address(0, 0), |line, axis| {
                    let at = rest % dims[axis];
                    rest /= dims[axis];
                    Some(line.offset(offset(axis, at)?))
                });
                for at in first..dims[last].min(first + range.end - position) {
                    let to = out.at(position * run);
                    match line
                        .zip(offset(last, at))
                        .map(|(line, offset)| line.offset(offset))
                    {
                        Some(from) if run == 1 => *to = *from,
                        Some(from) if run <= 128 => {
                            for_vectors!(run, |at, n| F32s::load_some(from.add(at), n, 0.0)
                                .store_some(to.add(at), n));
                        }
                        Some(from) => to.copy_from_nonoverlapping(from, run),
                        None => fill(to, run, padding),
                    }
                    position += 1;
                }
            }
            Ok(())
        })?;
        Ok(result)
    }
}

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
