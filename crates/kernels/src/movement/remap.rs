//! Picks elements by a list for each axis.

use core::ops::Range;

use super::block::{Pattern, by_width, copy_one, copy_run};
use super::{Elements, copy_elements};
use crate::buffer::count;
use crate::parallel::{self, TOUCH};
use crate::{Bytes, PerAxis, Result};

/// In `remap`: the index that stands for the fill value.
pub const FILL: u32 = u32::MAX;

/// The innermost axis that is not taken whole and dense, with the run of elements behind each of its indices.
struct Line<'a> {
    /// Empty if the axis is taken whole.
    picks: &'a [u32],
    /// The places in the result whose indices count up, and the first of those indices.
    stretch: (Range<usize>, usize),
    stride: isize,
    /// The elements of a run, and the bytes of an element.
    run: usize,
    width: usize,
    padding: Pattern,
}

/// The places around the middle whose indices count up, as between the borders of a Pad, and the first such index.
fn stretch_of(picks: &[u32]) -> (Range<usize>, usize) {
    const SHORTEST: usize = 8;
    let counts_up = |pair: &&[u32]| pair[0] != FILL && pair[1] == pair[0] + 1;
    let middle = picks.len() / 2;
    let before = picks[..=middle].windows(2).rev().take_while(counts_up);
    let after = picks[middle..].windows(2).take_while(counts_up);
    let places = middle - before.count()..middle + after.count() + 1;
    if places.len() < SHORTEST {
        return (0..0, 0);
    }
    let first = picks[places.start] as usize;
    (places, first)
}

impl Line<'_> {
    /// Writes the runs at these places of a line.
    ///
    /// # Safety
    /// The line's indices must be readable from `from` on, and the runs writable from `to` on.
    #[inline(always)]
    unsafe fn copy(&self, from: *const u8, places: Range<usize>, to: *mut u8) {
        let (stretch, first_index) = &self.stretch;
        let start = stretch.start.clamp(places.start, places.end);
        let end = stretch.end.clamp(start, places.end);
        let target = |place: usize| to.wrapping_add((place - places.start) * self.run * self.width);
        // SAFETY: the three parts make up the places.
        unsafe {
            if places.start < start {
                self.pick(from, &self.picks[places.start..start], to);
            }
            if start < end {
                let index = first_index + start - stretch.start;
                let first = from.offset(index as isize * self.stride * self.width as isize);
                let (steps, size) = if self.stride == self.run as isize {
                    ([0, 1], [1, (end - start) * self.run])
                } else {
                    ([self.stride, 1], [end - start, self.run])
                };
                copy_elements(self.width, first, steps, target(start), self.run, size);
            }
            if end < places.end {
                self.pick(from, &self.picks[end..places.end], target(end));
            }
        }
    }

    /// # Safety
    /// The run behind each index must be readable, and as many runs writable.
    #[inline(never)]
    unsafe fn pick(&self, from: *const u8, picks: &[u32], mut to: *mut u8) {
        let step = self.stride.wrapping_mul(self.width as isize);
        let bytes = self.run * self.width;
        let source = |index: u32| from.wrapping_offset((index as isize).wrapping_mul(step));
        // SAFETY: the caller's promise.
        unsafe {
            by_width!(
                bytes,
                |Word| for &index in picks {
                    match index {
                        FILL => copy_one::<Word>(self.padding.as_ptr(), to),
                        _ => copy_one::<Word>(source(index), to),
                    }
                    to = to.add(size_of::<Word>());
                },
                for &index in picks {
                    match index {
                        FILL => self.padding.fill(to, bytes),
                        _ => copy_run(source(index), to, bytes),
                    }
                    to = to.add(bytes);
                }
            )
        }
    }
}

/// Picks elements along each axis at once: `None` takes all, and `FILL` gives the element `padding`.
pub fn remap(x: &Elements, picks: &[Option<&[u32]>], padding: &[u8]) -> Result<Bytes> {
    let (axes, width) = (x.axes(), x.width());
    assert!(
        picks.len() == axes.len() && padding.len() == width,
        "the picks do not fit the tensor"
    );
    let mut dims = x.dims();
    for (pick, size) in picks.iter().zip(dims.iter_mut()) {
        let Some(pick) = pick else { continue };
        // `FILL` wraps around to zero.
        let end = pick
            .iter()
            .fold(0, |end, index| index.wrapping_add(1).max(end));
        assert!(
            !pick.is_empty() && end as usize <= *size,
            "an index is outside its axis"
        );
        *size = pick.len();
    }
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
    let line = Line {
        picks: picks[last].unwrap_or_default(),
        stretch: picks[last].map_or((0..dims[last], 0), stretch_of),
        stride: axes[last].1,
        run,
        width,
        padding: Pattern::new(padding),
    };
    // `None` in the padding.
    let start_of_line = |place: &[usize]| {
        let mut distance = 0;
        for ((&place, pick), &(_, stride)) in place.iter().zip(picks).zip(axes) {
            distance += match pick.map(|pick| pick[place]) {
                Some(FILL) => return None,
                Some(index) => index as isize * stride,
                None => place as isize * stride,
            };
        }
        Some(x.address(0, 0).wrapping_offset(distance * width as isize))
    };
    let (outer, len) = (&dims[..last], dims[last]);
    // SAFETY: the indices were checked, and each run of the result is written once.
    unsafe {
        let (result, out) = Bytes::uninit(count(&dims)?, width)?;
        parallel::for_ranges(count(&dims[..rank])?, run.saturating_mul(TOUCH), &|runs| {
            let (mut next, mut first) = (runs.start, runs.start % len);
            let mut place = unravel(runs.start / len, outer);
            // Where the line before came from, if all of it was written here. A nearest resize repeats its lines.
            let mut previous = None;
            while next < runs.end {
                let places = first..len.min(first + runs.end - next);
                let to = out.byte(next * run * width);
                (next, first) = (next + places.len(), 0);
                let (start, bytes) = (start_of_line(&place), places.len() * run * width);
                let is_whole = places.len() == len;
                match start {
                    Some(_) if is_whole && start == previous => copy_run(to.sub(bytes), to, bytes),
                    Some(from) => line.copy(from, places, to),
                    None => line.padding.fill(to, bytes),
                }
                previous = start.filter(|_| is_whole);
                advance(&mut place, outer);
            }
            Ok(())
        })?;
        Ok(result)
    }
}

/// The place on each axis of the element with this number in row-major order.
fn unravel(mut number: usize, dims: &[usize]) -> PerAxis<usize> {
    let mut place = PerAxis::from(dims);
    for size in place.iter_mut().rev() {
        (*size, number) = (number % *size, number / *size);
    }
    place
}

/// Goes on to the next element.
#[inline(always)]
fn advance(place: &mut [usize], dims: &[usize]) {
    for (place, &size) in place.iter_mut().zip(dims).rev() {
        *place += 1;
        if *place < size {
            return;
        }
        *place = 0;
    }
}
