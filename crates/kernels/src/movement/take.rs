//! GatherElements in one pass over memory: indices are checked and used a batch at a time, while they are in the cache.

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::Indices;
use super::block::{by_width, copy_one};
use crate::buffer::count;
use crate::parallel::{self, TOUCH};
use crate::{Bytes, Result};

/// For each of `[outer, any, inner]` indices, the element of `[outer, size, inner]` that it names on the middle axis.
/// `None` if an index is outside that axis.
pub fn take_elements(
    table: &[u8],
    width: usize,
    [outer, size, inner]: [usize; 3],
    indices: Indices,
) -> Result<Option<Bytes>> {
    let len = indices.len();
    assert!(
        count(&[outer, size, inner, width]) == Ok(table.len())
            && len > 0
            && len.is_multiple_of(outer * inner),
        "the indices do not fit the table"
    );
    let per_plane = len / outer;
    // Along a line of indices, either their elements' column stays the same, or it counts up.
    let (line, across) = if inner == 1 {
        (per_plane, 0)
    } else {
        (inner, width)
    };
    let are_valid = AtomicBool::new(true);
    // SAFETY: the positions are checked, and the ranges cover the result, which is given only if all were written.
    unsafe {
        let (result, out) = Bytes::uninit(len, width)?;
        parallel::for_ranges(len, 3 * TOUCH, &|range| {
            let Some(positions) = indices.part(range.clone()).resolve(size)? else {
                are_valid.store(false, Relaxed);
                return Ok(());
            };
            let mut start = range.start;
            while start < range.end {
                let end = range.end.min(start - start % line + line);
                let first = start / per_plane * size * inner + start % inner;
                take_line(
                    table.as_ptr().add(first * width),
                    [inner * width, across],
                    &positions[start - range.start..end - range.start],
                    out.byte(start * width),
                    width,
                );
                start = end;
            }
            Ok(())
        })?;
        Ok(are_valid.into_inner().then_some(result))
    }
}

/// Each element lies `down` bytes on for each step of its position, and `across` bytes for each element before it.
///
/// # Safety
/// Those elements must be readable, and as many writable.
#[inline(never)]
unsafe fn take_line(
    mut from: *const u8,
    [down, across]: [usize; 2],
    positions: &[u32],
    mut to: *mut u8,
    width: usize,
) {
    by_width!(
        width,
        |Word| for &position in positions {
            // SAFETY: the caller's promise.
            unsafe { copy_one::<Word>(from.add(position as usize * down), to) };
            from = from.wrapping_add(across);
            to = to.wrapping_add(size_of::<Word>());
        },
        unreachable!("no type has this width")
    )
}
