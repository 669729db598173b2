//! Depthwise filters of the usual widths. A vector of channels slides along a line with a row of the filter in
//! registers, so that each input is loaded once for all the taps that meet it.

use core::array::from_fn;

use super::whole_vectors;
use crate::buffer::{count, filled};
use crate::elementwise::Finish;
use crate::parallel;
use crate::simd::F32s;
use crate::{Epilogue, Floats, Image, Result, Window};

/// Neighbouring outputs whose sums stay in registers, beside a row of the filter.
const PIXELS: usize = 7;

/// About how many results the epilogue takes at once, while they are still in the first-level cache.
const SEGMENT_VALUES: usize = 4096;

/// All with a float for each channel.
#[derive(Clone, Copy)]
pub struct Factors<'a> {
    /// For each tap in turn.
    pub weights: &'a [f32],
    /// These multiply the sums, ahead of the bias.
    pub scales: Option<&'a [f32]>,
    pub bias: Option<&'a [f32]>,
    pub channels: usize,
}

/// The pixels under some outputs of a line: for each row of the filter, `len` of them with the padding.
#[derive(Clone, Copy)]
struct Lines<'a> {
    pixels: &'a [*const f32],
    len: usize,
}

#[derive(Clone, Copy)]
pub struct Sliding(unsafe fn(&Factors, Lines, usize, *mut f32));

/// Computes `PIXELS` outputs, from the one with the number `first` on.
///
/// # Safety
/// The lines must cover their windows, and each pixel of those and at `to` must have all channels, at least a vector.
#[inline(never)]
#[cfg_attr(relaxed, target_feature(enable = "relaxed-simd"))]
unsafe fn tile<const TAPS: usize, const STRIDE: usize>(
    factors: &Factors,
    lines: Lines,
    first: usize,
    to: *mut f32,
) {
    let channels = factors.channels;
    let rows = lines.pixels.len() / lines.len;
    for at in whole_vectors(channels) {
        // SAFETY: the caller's promise.
        unsafe {
            let load = |values: &[f32]| F32s::load(values.as_ptr().add(at));
            let mut weights = factors.weights.as_ptr().add(at);
            let mut pixels = lines.pixels.as_ptr().add(first * STRIDE);
            let mut sums = [F32s::zero(); PIXELS];
            for _ in 0..rows {
                let row: [F32s; TAPS] = from_fn(|tap| F32s::load(weights.add(tap * channels)));
                // Spelled out, since the sums stay in registers only where each index is a constant.
                macro_rules! slide {
                    ($($input:literal)+) => {$(
                        if $input < (PIXELS - 1) * STRIDE + TAPS {
                            let values = F32s::load((*pixels.add($input)).add(at));
                            for (output, sum) in sums.iter_mut().enumerate() {
                                if let Some(&weight) = row.get(usize::wrapping_sub($input, output * STRIDE)) {
                                    *sum = values.mul_add(weight, *sum);
                                }
                            }
                        }
                    )+};
                }
                const { assert!((PIXELS - 1) * STRIDE + TAPS <= 17) };
                slide!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16);
                weights = weights.wrapping_add(TAPS * channels);
                pixels = pixels.wrapping_add(lines.len);
            }
            if let Some(scale) = factors.scales.map(load) {
                sums = sums.map(|sum| sum * scale);
            }
            let bias = factors.bias.map_or(F32s::zero(), load);
            for (output, sum) in sums.into_iter().enumerate() {
                (sum + bias).store(to.add(output * channels + at));
            }
        }
    }
}

impl Sliding {
    /// The kernel for this window, if there is one.
    pub fn new(window: &Window) -> Option<Self> {
        if window.output[1] < PIXELS || window.dilations[1] != 1 {
            return None;
        }
        Some(Self(match (window.kernel[1], window.strides[1]) {
            (3, 1) => tile::<3, 1>,
            (3, 2) => tile::<3, 2>,
            (5, 1) => tile::<5, 1>,
            (5, 2) => tile::<5, 2>,
            (7, 1) => tile::<7, 1>,
            _ => return None,
        }))
    }

    /// The epilogue's bias counts only as part of the factors.
    ///
    /// # Safety
    /// The window must be that of `new`, and the factors must fit it and the image, with at least a vector of channels.
    pub unsafe fn conv(
        self,
        x: Image,
        factors: &Factors,
        window: &Window,
        epilogue: &Epilogue,
    ) -> Result<Floats> {
        let (channels, [height, width]) = (x.channels, window.output);
        let lines = count(&[x.batch, height])?;
        let step = (SEGMENT_VALUES / channels)
            .max(2 * PIXELS)
            .next_multiple_of(PIXELS);
        // A line's last segment takes what is left over, so that none is shorter than a tile.
        let segments = (width / step).max(1);
        let longest = width - (segments - 1) * step;
        let zeros = filled(channels, 0.0)?;
        let cost = (step.min(width) * channels).saturating_mul(2 * window.taps());
        // SAFETY: the segments cover the result once, and the tiles of each stay inside it.
        unsafe {
            let (result, out) = Floats::uninit(&[lines, width, channels])?;
            let finish = Finish::new(epilogue, lines * width, channels);
            parallel::for_ranges(lines * segments, cost, &|tasks| {
                let room = count(&[window.kernel[0], window.reach(1, longest)])?;
                let mut table = filled(room, zeros.as_ptr())?;
                for task in tasks {
                    let (line, segment) = (task / segments, task % segments);
                    let outputs = if segment + 1 == segments {
                        longest
                    } else {
                        step
                    };
                    let (len, left) =
                        (window.reach(1, outputs), window.input(1, segment * step, 0));
                    let pixels = &mut table[..window.kernel[0] * len];
                    for (row, pixels) in pixels.chunks_exact_mut(len).enumerate() {
                        let y = window.input(0, line % height, row);
                        for (at, pixel) in pixels.iter_mut().enumerate() {
                            *pixel =
                                x.pixel(line / height, [y, left.wrapping_add(at)], zeros.as_ptr());
                        }
                    }
                    let start = line * width + segment * step;
                    // The last tile overlaps the one before it.
                    for first in (0..outputs).step_by(PIXELS) {
                        let first = first.min(outputs - PIXELS);
                        let to = out.at((start + first) * channels);
                        self.0(factors, Lines { pixels, len }, first, to);
                    }
                    finish.apply(out, start..start + outputs, 0..channels);
                }
                Ok(())
            })?;
            Ok(result)
        }
    }
}
