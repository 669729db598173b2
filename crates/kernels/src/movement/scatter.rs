//! Kernels that write to the places which indices name. Updates take effect in their order.

use super::block::{Pattern, by_width, copy_one, copy_run};
use crate::buffer::count;
use crate::parallel::{self, TOUCH};
use crate::program::Binary;
use crate::simd::{F32s, for_vectors};
use crate::{Bytes, Result};

/// The length of a row, given that there is one of `updates` for each of `rows`, and that `target` holds those rows.
#[inline(never)]
fn row_len(target: usize, rows: &[u32], updates: usize) -> usize {
    let len = updates / rows.len();
    let last = rows.iter().fold(0, |last, &row| row.max(last));
    assert!(
        len * rows.len() == updates && (last as usize) < target / len,
        "the updates do not fit the target"
    );
    len
}

/// Each row of `updates` takes the place of one in `target`.
pub fn put_rows(target: &mut [u8], rows: &[u32], updates: &[u8]) {
    let bytes = row_len(target.len(), rows, updates.len());
    let (from, to) = (updates.as_ptr(), target.as_mut_ptr());
    let pairs = rows.iter().map(|&row| row as usize).enumerate();
    // SAFETY: the rows were checked.
    unsafe {
        by_width!(
            bytes,
            |Word| for (update, row) in pairs {
                copy_one::<Word>(from.add(update * bytes), to.add(row * bytes));
            },
            for (update, row) in pairs {
                copy_run(from.add(update * bytes), to.add(row * bytes), bytes);
            }
        )
    }
}

/// Each row of `updates` is combined with one in `target`, by `Add`, `Mul`, `Max` or `Min`.
pub fn combine_rows(target: &mut [f32], rows: &[u32], updates: &[f32], op: Binary) {
    #[inline(never)]
    fn combine(
        target: &mut [f32],
        rows: &[u32],
        updates: &[f32],
        join: impl Fn(F32s, F32s) -> F32s,
    ) {
        let len = row_len(target.len(), rows, updates.len());
        for (update, &row) in rows.iter().enumerate() {
            // SAFETY: the rows were checked.
            unsafe {
                let from = updates.as_ptr().add(update * len);
                let to = target.as_mut_ptr().add(row as usize * len);
                for_vectors!(len, |at, n| {
                    let old = F32s::load_some(to.add(at), n, 0.0);
                    join(old, F32s::load_some(from.add(at), n, 0.0)).store_some(to.add(at), n)
                });
            }
        }
    }

    match op {
        Binary::Add => combine(target, rows, updates, |a, b| a + b),
        Binary::Mul => combine(target, rows, updates, |a, b| a * b),
        Binary::Max => combine(target, rows, updates, F32s::max),
        Binary::Min => combine(target, rows, updates, F32s::min),
        _ => unreachable!("a scatter has no such reduction"),
    }
}

/// `[outer, depth, inner]` elements, which are `on` where the middle axis has the index at `[outer, inner]`, and else
/// `off`. An index may count from the end, and one outside the axis marks nothing.
pub fn one_hot(indices: &[i64], dims: [usize; 3], off: &[u8], on: &[u8]) -> Result<Bytes> {
    let ([outer, depth, inner], width) = (dims, off.len());
    assert!(
        depth > 0 && !indices.is_empty() && count(&[outer, inner]) == Ok(indices.len()),
        "the dimensions do not match the indices"
    );
    assert!(on.len() == width, "the two values have different types");
    let (off, on) = (Pattern::new(off), Pattern::new(on));
    // SAFETY: each task fills its own planes, and marks only places within them.
    unsafe {
        let (result, out) = Bytes::uninit(count(&dims)?, width)?;
        let plane = depth * inner * width;
        parallel::for_ranges(outer, (depth * inner).saturating_mul(TOUCH / 2), &|range| {
            off.fill(out.byte(range.start * plane), range.len() * plane);
            for number in range {
                for (column, &index) in indices[number * inner..][..inner].iter().enumerate() {
                    let row = index + (depth as i64 & (index >> 63));
                    if (row as u64) < depth as u64 {
                        let place = (row as usize * inner + column) * width;
                        on.fill(out.byte(number * plane + place), width);
                    }
                }
            }
            Ok(())
        })?;
        Ok(result)
    }
}
