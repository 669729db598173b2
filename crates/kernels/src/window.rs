//! Images, and the windows that move over them.

use core::ops::Range;

use crate::Strided;
use crate::buffer::count;
use crate::simd::LANES;

/// `[batch, height, width, channels]`, where each pixel's channels are neighbours.
#[derive(Clone, Copy, Debug)]
pub struct Image<'a> {
    pub(crate) data: &'a [f32],
    pub(crate) batch: usize,
    pub(crate) size: [usize; 2],
    pub(crate) channels: usize,
    /// From image to image, from line to line, and from pixel to pixel.
    pub(crate) steps: [usize; 3],
}

impl<'a> Image<'a> {
    pub fn new(data: &'a [f32], dims: [usize; 4]) -> Self {
        assert!(
            !data.is_empty() && count(&dims) == Ok(data.len()),
            "the dimensions do not match the data"
        );
        Self {
            data,
            batch: dims[0],
            size: [dims[1], dims[2]],
            channels: dims[3],
            steps: [dims[1] * dims[2] * dims[3], dims[2] * dims[3], dims[3]],
        }
    }

    /// The same elements where they lie, if each pixel's channels are neighbours. Pixels may lie apart, or overlap, so
    /// it is only for kernels that go by `steps`.
    pub(crate) fn spaced(x: &Strided<'a>) -> Option<Self> {
        let (dims, strides) = x.shape::<4>();
        let mut steps = [1_usize; 4];
        for axis in (0..4).rev() {
            steps[axis] = match dims[axis] {
                1 if axis == 3 => 1,
                1 => steps[axis + 1].checked_mul(dims[axis + 1])?,
                _ => usize::try_from(strides[axis]).ok()?,
            };
        }
        let last: usize = (0..4).map(|axis| (dims[axis] - 1) * steps[axis]).sum();
        (steps[3] == 1).then(|| Self {
            // SAFETY: a view lies within one slice, here from its first element to its last.
            data: unsafe { core::slice::from_raw_parts(x.address(0, 0), last + 1) },
            batch: dims[0],
            size: [dims[1], dims[2]],
            channels: dims[3],
            steps: [steps[0], steps[1], steps[2]],
        })
    }

    /// Whether all pixels of all images lie a pixel's step apart.
    pub(crate) fn is_evenly_spaced(&self) -> bool {
        let [image, line, pixel] = self.steps;
        pixel.checked_mul(self.size[1]) == Some(line)
            && line.checked_mul(self.size[0]) == Some(image)
    }

    /// A matrix, as a line of pixels.
    pub(crate) fn of_rows(data: &'a [f32], columns: usize) -> Self {
        Self::new(data, [1, 1, data.len() / columns, columns])
    }

    /// The pixel at `[y, x]` of one image, or `outside`. Positions ahead of the image have wrapped around.
    #[inline(always)]
    pub(crate) fn pixel(
        &self,
        image: usize,
        [y, x]: [usize; 2],
        outside: *const f32,
    ) -> *const f32 {
        let [height, width] = self.size;
        if y < height && x < width {
            self.data
                .as_ptr()
                .wrapping_add(image * self.steps[0] + y * self.steps[1] + x * self.steps[2])
        } else {
            outside
        }
    }
}

/// Whether `[batch, channels, height, width]` lies channels-first, and is best left so by a kernel that can put its
/// vectors along either the rows or the channels.
pub fn suits_planes(x: &Strided) -> bool {
    let ([_, channels, _, width], [_, channel_step, _, pixel_step]) = x.shape();
    let is_channels_first = pixel_step.unsigned_abs() < channel_step.unsigned_abs();
    channels == 1 || is_channels_first && (channels < 2 * LANES || width >= 8 * LANES)
}

/// How a window moves over its input. Pairs are `[height, width]`; a 1-D operator has height 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub kernel: [usize; 2],
    pub strides: [usize; 2],
    pub dilations: [usize; 2],
    /// Padding ahead of the input. For a transposed convolution: what is cut from the start of the output.
    pub before: [usize; 2],
    /// The declared padding behind, for averages. `output` decides the size: a last window may reach past this.
    pub after: [usize; 2],
    pub output: [usize; 2],
}

impl Window {
    /// Visits each pixel once.
    pub(crate) fn pointwise(output: [usize; 2]) -> Self {
        Self {
            kernel: [1; 2],
            strides: [1; 2],
            dilations: [1; 2],
            before: [0; 2],
            after: [0; 2],
            output,
        }
    }

    pub(crate) fn taps(&self) -> usize {
        self.kernel[0] * self.kernel[1]
    }

    /// From a window's first tap to its last.
    pub(crate) fn span(&self, axis: usize) -> usize {
        (self.kernel[axis] - 1)
            .saturating_mul(self.dilations[axis])
            .saturating_add(1)
    }

    /// What this many neighbouring windows cover, padding included.
    pub(crate) fn reach(&self, axis: usize, windows: usize) -> usize {
        let last = (windows - 1).saturating_mul(self.strides[axis]);
        last.saturating_add(self.span(axis))
    }

    /// What the windows at these places cover of an input with this size.
    pub(crate) fn inputs(&self, axis: usize, places: &Range<usize>, size: usize) -> Range<usize> {
        let inside = |padded: usize| padded.saturating_sub(self.before[axis]).min(size);
        inside(places.start * self.strides[axis])..inside(self.reach(axis, places.end))
    }

    /// The output columns whose windows reach past neither side of an input with this width.
    pub(crate) fn inner_columns(&self, width: usize) -> Range<usize> {
        let room = (width + self.before[1]).checked_sub(self.span(1));
        let end = room.map_or(0, |room| room / self.strides[1] + 1);
        self.before[1].div_ceil(self.strides[1])..end.min(self.output[1])
    }

    /// The image and the position of an output pixel.
    pub(crate) fn locate(&self, pixel: usize) -> (usize, [usize; 2]) {
        let [height, width] = self.output;
        (
            pixel / width / height,
            [pixel / width % height, pixel % width],
        )
    }

    /// The output pixel after one that `locate` gave.
    #[inline(always)]
    pub(crate) fn next(&self, (image, [y, x]): (usize, [usize; 2])) -> (usize, [usize; 2]) {
        match [y + 1 < self.output[0], x + 1 < self.output[1]] {
            [_, true] => (image, [y, x + 1]),
            [true, false] => (image, [y + 1, 0]),
            [false, false] => (image + 1, [0, 0]),
        }
    }

    /// The input position under one tap. Ahead of the input it wraps around.
    #[inline(always)]
    pub(crate) fn input(&self, axis: usize, output: usize, tap: usize) -> usize {
        let position = output
            .wrapping_mul(self.strides[axis])
            .wrapping_add(tap.wrapping_mul(self.dilations[axis]));
        position.wrapping_sub(self.before[axis])
    }

    /// The taps that lie within `bounds`, which count from the start of the padding.
    pub(crate) fn taps_within(
        &self,
        axis: usize,
        output: usize,
        bounds: Range<usize>,
    ) -> Range<usize> {
        let reaching = |bound: usize| {
            let distance = bound.saturating_sub(output * self.strides[axis]);
            match self.dilations[axis] {
                // A division costs as much as pooling a few vectors.
                1 => distance.min(self.kernel[axis]),
                dilation => distance.div_ceil(dilation).min(self.kernel[axis]),
            }
        };
        reaching(bounds.start)..reaching(bounds.end)
    }
}
