//! The position of the first largest float along an axis. A NaN counts as the largest.

use core::array::from_fn;

use crate::buffer::reserved;
use crate::parallel::{self, TOUCH};
use crate::simd::{F32s, LANES};
use crate::{Floats, Result, decode_position, encode_position};

const ALL_LANES: u32 = (1 << LANES) - 1;

/// The vectors of columns that go down an axis side by side: a cache line's worth, or more.
const ABREAST: usize = 4;

/// Over the middle axis of `[outer, len, inner]`. Positions come by `encode_position`.
pub(crate) fn arg_max(x: &[f32], [outer, len, inner]: [usize; 3]) -> Result<Floats> {
    const STRIP: usize = ABREAST * LANES;
    let strips = inner.div_ceil(STRIP);
    // Vectors count rows in floats.
    let by_vectors = inner >= LANES && len <= 1 << f32::MANTISSA_DIGITS;
    let cost = (len * inner.min(STRIP)).saturating_mul(TOUCH / 2);
    // SAFETY: the strips cover the result, and each writes its own columns.
    unsafe {
        let (result, out) = Floats::uninit(&[outer, inner])?;
        parallel::for_ranges(outer * strips, cost, &|range| {
            if inner == 1 {
                for row in range {
                    *out.at(row) = encode_position(along_row(&x[row * len..][..len]) as u32);
                }
                return Ok(());
            }
            for number in range {
                let plane = &x[number / strips * len * inner..][..len * inner];
                let columns = parallel::part(number % strips, STRIP, inner);
                let to = out.at(number / strips * inner);
                // A vector that would pass the last column overlaps the one before it.
                let start = |vector: usize| (columns.start + vector * LANES).min(inner - LANES);
                let found = by_vectors.then(|| down_columns(plane, inner, from_fn(start)));
                match found.flatten() {
                    Some(rows) if columns.len() == STRIP => {
                        (0..ABREAST).for_each(|at| rows[at].store(to.add(start(at))))
                    }
                    Some(rows) => columns.clone().for_each(|column| {
                        let vector = (column - columns.start) / LANES;
                        *to.add(column) = rows[vector].lanes()[column - start(vector)];
                    }),
                    None => columns.clone().for_each(|column| {
                        let row = one_by_one(&plane[column..], inner);
                        *to.add(column) = encode_position(row as u32);
                    }),
                }
            }
            Ok(())
        })?;
        Ok(result)
    }
}

#[inline(never)]
fn one_by_one(line: &[f32], step: usize) -> usize {
    let (mut position, mut best) = (0, f32::NEG_INFINITY);
    for (at, &value) in line.iter().step_by(step).enumerate() {
        if value.is_nan() {
            return at;
        }
        (position, best) = if value > best {
            (at, value)
        } else {
            (position, best)
        };
    }
    position
}

/// Finds the largest value, and then where it first occurs.
#[cfg_attr(relaxed, target_feature(enable = "relaxed-simd"))]
#[inline(never)]
fn along_row(row: &[f32]) -> usize {
    let Some(last) = row.len().checked_sub(LANES) else {
        return one_by_one(row, 1);
    };
    // SAFETY: a vector that would pass the end starts at `last`.
    let load = |start: usize| unsafe { F32s::load(row.as_ptr().add(start.min(last))) };
    let mut best = load(last);
    let mut are_numbers = best.equal(best).to_bits();
    for start in (0..last).step_by(2 * LANES) {
        let (a, b) = (load(start), load(start + LANES));
        let larger = a.at_least(b);
        best = best.at_least(larger);
        // A NaN in `a` has stayed in `larger`.
        are_numbers = are_numbers.and(b.less_or_equal(larger).to_bits());
    }
    if are_numbers.as_float_bits().marks() != ALL_LANES {
        return one_by_one(row, 1);
    }
    let mut largest = best;
    for lane in best.lanes() {
        largest = largest.at_least(F32s::splat(lane));
    }
    let mut start = 0;
    loop {
        match load(start).equal(largest).marks() {
            0 => start += LANES,
            marks => return start.min(last) + marks.trailing_zeros() as usize,
        }
    }
}

/// The row of the largest element in each column of some vectors, unless there is a NaN.
///
/// # Safety
/// The plane must be whole rows of `inner` floats, which hold a vector from each of `starts`.
#[cfg_attr(relaxed, target_feature(enable = "relaxed-simd"))]
#[inline(never)]
unsafe fn down_columns(
    plane: &[f32],
    inner: usize,
    starts: [usize; ABREAST],
) -> Option<[F32s; ABREAST]> {
    let mut best = [F32s::splat(f32::NEG_INFINITY); ABREAST];
    let mut rows = [F32s::zero(); ABREAST];
    let mut are_numbers = F32s::zero().equal(F32s::zero()).to_bits();
    for (number, row) in plane.chunks_exact(inner).enumerate() {
        let number = F32s::splat(number as i32 as f32);
        for at in 0..ABREAST {
            // SAFETY: the caller's promise.
            let x = unsafe { F32s::load(row.as_ptr().add(starts[at])) };
            rows[at] = best[at].less(x).select(number, rows[at]);
            best[at] = best[at].at_least(x);
            are_numbers = are_numbers.and(x.equal(x).to_bits());
        }
    }
    (are_numbers.as_float_bits().marks() == ALL_LANES).then_some(rows)
}

/// `decode_position` of each.
pub fn decode_positions(encoded: &[f32]) -> Result<Vec<i64>> {
    let mut positions = reserved(encoded.len())?;
    positions.extend(encoded.iter().map(|&x| i64::from(decode_position(x))));
    Ok(positions)
}
