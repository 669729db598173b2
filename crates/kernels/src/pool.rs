//! Max and average pooling. Both are separable: the lines under a window become one, and then its columns do.

use core::ops::Range;

use crate::buffer::{count, filled};
use crate::parallel::{self, TOUCH, part};
use crate::terms::{Sum, Terms};
use crate::{Floats, Image, Pooling, Result, Window};

/// About how much of a line is pooled at once, so that it is still in the first-level cache for its second pass.
const SEGMENT_VALUES: usize = 4096;

/// The part of one window that lies in the image, along one axis.
struct Covered {
    /// The position of the first tap.
    first: usize,
    taps: usize,
    /// The taps that an average counts.
    counted: usize,
}

struct Pool<'a> {
    x: Image<'a>,
    pooling: Pooling,
    window: &'a Window,
    /// For each axis, the distance of each tap from the first.
    offsets: [Vec<usize>; 2],
    ones: Vec<f32>,
    inner_columns: Range<usize>,
}

/// Gives `[batch, height, width, channels]`. Channels-first images are a larger batch with one channel.
pub fn pool(x: Image, pooling: Pooling, window: &Window) -> Result<Floats> {
    let offsets = |axis: usize| {
        let step = window.dilations[axis].wrapping_mul(x.steps[1 + axis]);
        let taps = 0..window.kernel[axis];
        taps.map(|tap| tap.wrapping_mul(step)).collect()
    };
    let pool = Pool {
        x,
        pooling,
        window,
        offsets: [offsets(0), offsets(1)],
        ones: filled(window.kernel[0].max(window.kernel[1]), 1.0)?,
        inner_columns: window.inner_columns(x.size[1]),
    };
    let [height, width] = window.output;
    let step = (SEGMENT_VALUES / x.channels).max(4 * window.span(1));
    let step = step.div_ceil(window.strides[1]).min(width);
    let segments = width.div_ceil(step);
    let longest = window.reach(1, step).min(x.size[1]);
    let cost = (longest * x.channels + 32).saturating_mul(window.kernel[0] + window.kernel[1]);
    // SAFETY: the segments cover the result, and none reads more than `longest` pixels of a line.
    unsafe {
        let (result, out) = Floats::uninit(&[x.batch, height, width, x.channels])?;
        let tasks = count(&[x.batch, height, segments])?;
        parallel::for_ranges(tasks, cost.saturating_mul(TOUCH / 4), &|tasks| {
            let (_spare, spare) = Floats::uninit(&[longest, x.channels])?;
            for task in tasks {
                let (line, places) = (task / segments, part(task % segments, step, width));
                let to = out.at((line * width + places.start) * x.channels);
                pool.segment([line / height, line % height], places, spare.0, to);
            }
            Ok(())
        })?;
        Ok(result)
    }
}

impl Pool<'_> {
    fn covered(&self, axis: usize, place: usize) -> Covered {
        let window = self.window;
        let end = window.before[axis] + self.x.size[axis];
        let inside = window.taps_within(axis, place, window.before[axis]..end);
        let counted = match self.pooling {
            Pooling::Average {
                count_padding: true,
            } => window.taps_within(axis, place, 0..end + window.after[axis]),
            _ => inside.clone(),
        };
        Covered {
            first: window.input(axis, place, inside.start),
            taps: inside.len(),
            counted: counted.len(),
        }
    }

    /// # Safety
    /// As `Terms::sum`.
    unsafe fn join(&self, terms: Terms, divisor: usize, to: *mut f32, len: usize) {
        let mean = Sum {
            divisor: divisor as f32,
            ..Sum::weighted(&self.ones)
        };
        // SAFETY: the caller's promise.
        unsafe {
            match self.pooling {
                Pooling::Max => terms.greatest(to, len),
                Pooling::Average { .. } => terms.sum(&mean, to, len),
            }
        }
    }

    /// Pools some places of one line of the result.
    ///
    /// # Safety
    /// They must be writable at `to`, and the pixels of a line that their windows cover at `spare`.
    unsafe fn segment(
        &self,
        [image, y]: [usize; 2],
        places: Range<usize>,
        spare: *mut f32,
        mut to: *mut f32,
    ) {
        let Self { x, window, .. } = self;
        let (channels, stride) = (x.channels, window.strides[1]);
        let (lines, columns) = (self.covered(0, y), window.inputs(1, &places, x.size[1]));
        let mut line = x.pixel(image, [lines.first, columns.start], spare);
        if lines.taps != 1 && !columns.is_empty() {
            let terms = Terms::dense(line, &self.offsets[0][..lines.taps]);
            // SAFETY: these lines and columns lie in the image.
            unsafe { self.join(terms, 1, spare, columns.len() * channels) };
            line = spare;
        }

        let mut place = places.start;
        while place < places.end {
            let covered = self.covered(1, place);
            let alike = match self.inner_columns.contains(&place) {
                true => self.inner_columns.end.min(places.end) - place,
                false => 1,
            };
            let first = covered.first.wrapping_sub(columns.start);
            let mut terms = Terms {
                from: line.wrapping_add(first.wrapping_mul(channels)),
                offsets: &self.offsets[1][..covered.taps],
                stride: if channels == 1 { stride } else { 1 },
            };
            // Windows go together where their elements are evenly spaced.
            let together = if channels == 1 || stride == 1 {
                alike
            } else {
                1
            };
            let (divisor, len) = (lines.counted * covered.counted, together * channels);
            for _ in 0..alike / together {
                // SAFETY: the covered taps of these windows lie in the line.
                unsafe { self.join(terms, divisor, to, len) };
                terms.from = terms.from.wrapping_add(stride.wrapping_mul(channels));
                to = to.wrapping_add(len);
            }
            place += alike;
        }
    }
}
