//! What the methods of Winograd and Toom-Cook share.
//!
//! They mix all inputs of a tile, and rely on those outside a window to cancel. An infinity or a NaN never does, and a
//! huge value leaves its rounding errors behind, so such a tile is computed again directly.

use core::array::from_fn;

use crate::elementwise::Finish;
use crate::gemm::{Block, Matrix, Panels, ROWS};
use crate::simd::{F32s, for_vectors};
use crate::{Image, Result, Window};

/// The side of a tile of outputs.
pub const TILE: usize = 4;

/// A tile with outputs above this is computed directly if some of its pixels are that many times smaller.
const OUTLIER: f32 = 256.0;

/// Room for `len` floats in an odd number of cache lines, so that the points' planes do not evict each other.
pub fn plane(len: usize) -> usize {
    (len.div_ceil(16) | 1) * 16
}

/// Some channels of one tile of the result.
pub struct Tile {
    pub to: *mut f32,
    /// From line to line, and from pixel to pixel.
    pub steps: [usize; 2],
    /// In lines and pixels. A tile at the edge is not whole.
    pub size: [usize; 2],
    pub channels: usize,
}

impl Tile {
    /// The sum of a pixel's magnitudes, through which an infinity or a NaN passes.
    ///
    /// # Safety
    /// The pixel must be written.
    #[inline]
    unsafe fn magnitude(&self, line: usize, pixel: usize) -> F32s {
        let (from, mut sum) = (
            self.to
                .wrapping_add(line * self.steps[0] + pixel * self.steps[1]),
            F32s::zero(),
        );
        // SAFETY: the caller's promise.
        for_vectors!(self.channels, |at, n| sum =
            sum + unsafe { F32s::load_some(from.add(at), n, 0.0) }.abs());
        sum
    }

    /// # Safety
    /// The tile must be written.
    #[inline(never)]
    unsafe fn has_outlier(&self) -> bool {
        let [lines, pixels] = self.size;
        // SAFETY: the caller's promise, for the pixels of this size.
        let magnitude = |line, pixel| unsafe { self.magnitude(line, pixel) };
        // The windows of the four corners cover all inputs of the tile.
        let side = |line| magnitude(line, 0) + magnitude(line, pixels - 1);
        let top = side(0);
        let corners = (top + if lines > 1 { side(lines - 1) } else { top }).sum();
        if corners <= OUTLIER * self.channels as f32 {
            return false;
        }
        let is_drowned = |at: usize| magnitude(at / pixels, at % pixels).sum() * OUTLIER < corners;
        !corners.is_finite() || (0..lines * pixels).any(is_drowned)
    }
}

/// A convolution with one group, and its weights as the direct method has them.
#[derive(Clone, Copy)]
pub struct Direct<'a> {
    pub x: Image<'a>,
    pub window: &'a Window,
    pub weights: &'a Matrix,
    pub bias: &'a [f32],
    /// At least a pixel of the input, and one of the result.
    pub zeros: &'a [f32],
}

impl<'a> Direct<'a> {
    pub fn new(
        x: Image<'a>,
        window: &'a Window,
        weights: &'a Matrix,
        finish: &Finish<'a>,
        zeros: &'a [f32],
    ) -> Self {
        Self {
            x,
            window,
            weights,
            bias: finish.bias.unwrap_or(zeros),
            zeros,
        }
    }

    /// Computes a tile again if it has an outlier. Its pixels lie a dilation apart.
    ///
    /// # Safety
    /// The tile must be written and this thread's alone. It must start at this pixel and column, the first of a panel.
    #[inline]
    pub unsafe fn mend(
        &self,
        tile: &Tile,
        image: usize,
        at: [usize; 2],
        column: usize,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            match tile.has_outlier() {
                true => self.convolve(tile, image, at, column),
                false => Ok(()),
            }
        }
    }

    /// # Safety
    /// As `mend`.
    #[cold]
    unsafe fn convolve(
        &self,
        tile: &Tile,
        image: usize,
        at: [usize; 2],
        column: usize,
    ) -> Result<()> {
        const { assert!(TILE <= ROWS, "a line of a tile is one tile of the product") };
        let (window, [lines, pixels]) = (self.window, tile.size);
        for line in 0..lines {
            let under = |tap: usize, pixel: usize| {
                let y = window.input(0, at[0] + line, tap / window.kernel[1]);
                let x = window.input(1, at[1], pixel.min(pixels - 1) + tap % window.kernel[1]);
                self.x.pixel(image, [y, x], self.zeros.as_ptr())
            };
            let entry = |tap| from_fn(|pixel| under(tap, pixel));
            let table: Vec<_> = (0..window.taps()).map(entry).collect();
            let out = tile.to.wrapping_add(line * tile.steps[0]);
            let block = Block {
                taps: table.len(),
                columns: column..column + tile.channels,
                bias: Some(&self.bias[column..]),
                ..Block::plain(&table, [pixels, self.x.channels, 0], out, tile.steps[1])
            };
            // SAFETY: the table points at pixels or at zeros, and the line is the caller's.
            unsafe { self.weights.multiply(&block)? };
        }
        Ok(())
    }
}
