//! Images, and the windows that move over them.

use core::ops::Range;

use crate::buffer::count;

/// A dense `[batch, height, width, channels]`.
#[derive(Clone, Copy, Debug)]
pub struct Image<'a> {
    pub(crate) data: &'a [f32],
    pub(crate) batch: usize,
    pub(crate) size: [usize; 2],
    pub(crate) channels: usize,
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
        }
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
                .wrapping_add(((image * height + y) * width + x) * self.channels)
        } else {
            outside
        }
    }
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
            bound
                .saturating_sub(output * self.strides[axis])
                .div_ceil(self.dilations[axis])
                .min(self.kernel[axis])
        };
        reaching(bounds.start)..reaching(bounds.end)
    }
}
