//! Max and average pooling. Both are separable: the lines under a window become one, and then its columns do.

use core::ops::Range;

use crate::buffer::{count, filled};
use crate::parallel::{self, part};
use crate::strided::fill;
use crate::terms::{Sum, Terms};
use crate::{Floats, Image, Pooling, Reduction, Result, Window, reduce};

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

/// What becomes of the elements under a window.
enum Join {
    Greatest,
    /// For an image that is known to hold no NaN.
    GreatestNumber,
    /// With a weight of one for each tap along an axis.
    Mean {
        ones: Vec<f32>,
        count_padding: bool,
    },
}

impl Join {
    fn new(x: &Image, pooling: Pooling, window: &Window) -> Result<Self> {
        let ([lines, columns], [down, across]) = (window.kernel, window.strides);
        // Looking for NaN once pays where each element is read several times.
        let is_reread = lines / down + columns / (down * across) >= 4;
        let sum = || reduce(x.data, [1, x.data.len(), 1], Reduction::Sum);
        Ok(match pooling {
            Pooling::Max if is_reread && !sum()?[0].is_nan() => Self::GreatestNumber,
            Pooling::Max => Self::Greatest,
            Pooling::Average { count_padding } => Self::Mean {
                ones: filled(lines.max(columns), 1.0)?,
                count_padding,
            },
        })
    }

    /// A value that can stand for the padding beside a line of this width, so that all windows are alike.
    fn padding(&self, window: &Window, width: usize) -> Option<f32> {
        let reach = window.reach(1, window.output[1]);
        let is_worth_writing = (window.before[1] > 0 || reach > width) && reach / 3 <= width;
        match *self {
            _ if !is_worth_writing => None,
            Self::Greatest | Self::GreatestNumber => Some(f32::NEG_INFINITY),
            Self::Mean { count_padding, .. } => {
                let is_declared = reach <= window.before[1] + width + window.after[1];
                (count_padding && is_declared).then_some(0.0)
            }
        }
    }

    /// # Safety
    /// As `Terms::sum`.
    #[inline(always)]
    unsafe fn apply(&self, terms: &Terms, divisor: usize, to: *mut f32, len: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Self::Greatest => terms.greatest(to, len),
                Self::GreatestNumber => terms.greatest_number(to, len),
                Self::Mean { ones, .. } => {
                    let divisor = divisor as f32;
                    terms.sum(
                        &Sum {
                            divisor,
                            ..Sum::weighted(ones)
                        },
                        to,
                        len,
                    )
                }
            }
        }
    }
}

struct Pool<'a> {
    x: Image<'a>,
    join: Join,
    window: &'a Window,
    /// For each axis, the distance of each tap from the first.
    offsets: [Vec<usize>; 2],
    padding: Option<f32>,
    /// The columns of the result whose windows have all their taps, if need be in that padding.
    whole_windows: Range<usize>,
}

/// Gives `[batch, height, width, channels]`. Channels-first images are a larger batch with one channel.
pub fn pool(x: Image, pooling: Pooling, window: &Window) -> Result<Floats> {
    let offsets = |axis: usize| {
        let step = window.dilations[axis].wrapping_mul(x.steps[1 + axis]);
        let taps = 0..window.kernel[axis];
        taps.map(|tap| tap.wrapping_mul(step)).collect()
    };
    let [height, width] = window.output;
    let step = (SEGMENT_VALUES / x.channels).max(4 * window.span(1));
    let step = step.div_ceil(window.strides[1]).min(width);
    let join = Join::new(&x, pooling, window)?;
    let padding = join.padding(window, x.size[1]);
    let (whole_windows, longest) = match padding {
        Some(_) => (0..width, window.reach(1, step)),
        None => (
            window.inner_columns(x.size[1]),
            window.reach(1, step).min(x.size[1]),
        ),
    };
    let pool = Pool {
        x,
        join,
        window,
        offsets: [offsets(0), offsets(1)],
        padding,
        whole_windows,
    };
    let segments = Window::pointwise([height, width.div_ceil(step)]);
    let cost =
        (count(&[longest, x.channels])? + 32).saturating_mul(window.kernel[0] + window.kernel[1]);
    // SAFETY: the segments cover the result, and none covers more than `longest` pixels of a line.
    unsafe {
        let (result, out) = Floats::uninit(&[x.batch, height, width, x.channels])?;
        let tasks = x.batch * height * segments.output[1];
        parallel::for_ranges(tasks, cost, &|tasks| {
            let (_spare, spare) = Floats::uninit(&[longest, x.channels])?;
            let mut next = segments.locate(tasks.start);
            for _ in tasks {
                let (image, [y, segment]) = next;
                let places = part(segment, step, width);
                let to = out.at(((image * height + y) * width + places.start) * x.channels);
                pool.segment([image, y], places, spare.0, to);
                next = segments.next(next);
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
        let counted = match self.join {
            Join::Mean {
                count_padding: true,
                ..
            } => window.taps_within(axis, place, 0..end + window.after[axis]),
            _ => inside.clone(),
        };
        Covered {
            first: window.input(axis, place, inside.start),
            taps: inside.len(),
            counted: counted.len(),
        }
    }

    /// Makes one line of those that the windows at these places cover. Returns where its column zero would lie.
    ///
    /// # Safety
    /// The pixels of a line that the windows cover, with any `padding`, must be writable at `spare`.
    unsafe fn join_lines(
        &self,
        image: usize,
        lines: &Covered,
        places: &Range<usize>,
        spare: *mut f32,
    ) -> *const f32 {
        let Self { x, window, .. } = self;
        let columns = window.inputs(1, places, x.size[1]);
        let line = x.pixel(image, [lines.first, 0], spare);
        if lines.taps == 1 && self.padding.is_none() {
            return line;
        }
        let mut first_column = columns.start;
        // SAFETY: these lines and columns lie in the image, and under the windows.
        unsafe {
            let (mut to, len) = (spare, columns.len() * x.channels);
            if let Some(padding) = self.padding {
                first_column = window.input(1, places.start, 0);
                let all = window.reach(1, places.len()) * x.channels;
                let ahead = if len == 0 {
                    0
                } else {
                    columns.start.wrapping_sub(first_column) * x.channels
                };
                to = spare.add(ahead);
                fill(spare, ahead, padding);
                fill(to.add(len), all - ahead - len, padding);
            }
            if len > 0 {
                let from = line.wrapping_add(columns.start * x.channels);
                self.join.apply(
                    &Terms::dense(from, &self.offsets[0][..lines.taps]),
                    1,
                    to,
                    len,
                );
            }
        }
        spare.wrapping_sub(first_column.wrapping_mul(x.channels))
    }

    /// Pools some places of one line of the result.
    ///
    /// # Safety
    /// They must be writable at `to`, and `spare` must suit `join_lines`.
    unsafe fn segment(
        &self,
        [image, y]: [usize; 2],
        places: Range<usize>,
        spare: *mut f32,
        mut to: *mut f32,
    ) {
        let (window, channels, lines) = (self.window, self.x.channels, self.covered(0, y));
        // SAFETY: the caller's promise.
        let line = unsafe { self.join_lines(image, &lines, &places, spare) };
        let stride = window.strides[1];
        let mut place = places.start;
        while place < places.end {
            let (covered, alike) = if self.whole_windows.contains(&place) {
                let whole = Covered {
                    first: window.input(1, place, 0),
                    taps: window.kernel[1],
                    counted: window.kernel[1],
                };
                (whole, self.whole_windows.end.min(places.end) - place)
            } else {
                (self.covered(1, place), 1)
            };
            let mut terms = Terms {
                from: line.wrapping_add(covered.first.wrapping_mul(channels)),
                offsets: &self.offsets[1][..covered.taps],
                stride: if channels == 1 { stride } else { 1 },
            };
            // Windows go together where their elements are evenly spaced.
            let (calls, len) = match channels == 1 || stride == 1 {
                true => (1, alike * channels),
                false => (alike, channels),
            };
            for _ in 0..calls {
                // SAFETY: the covered taps of these windows lie in the line.
                unsafe {
                    self.join
                        .apply(&terms, lines.counted * covered.counted, to, len)
                };
                terms.from = terms.from.wrapping_add(stride.wrapping_mul(channels));
                to = to.wrapping_add(len);
            }
            place += alike;
        }
    }
}
