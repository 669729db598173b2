//! Max and average pooling.

use crate::buffer::count;
use crate::parallel::{self, TOUCH};
use crate::simd::{F32s, for_vectors};
use crate::{Floats, Image, Pooling, Result, Window};

/// Gives `[batch, height, width, channels]`.
pub fn pool(x: Image, pooling: Pooling, window: &Window) -> Result<Floats> {
    let pixels = count(&[x.batch, window.output[0], window.output[1]])?;
    // SAFETY: the ranges cover the result, and `sources` holds only pixels of the image.
    unsafe {
        let (result, out) = Floats::uninit(&[pixels, x.channels])?;
        parallel::for_ranges(
            pixels,
            (x.channels + 16).saturating_mul(window.taps() * TOUCH / 2),
            &|pixels| {
                let mut sources = Vec::new();
                for pixel in pixels {
                    let (image, [y, column]) = window.locate(pixel);
                    sources.clear();
                    for down in (0..window.kernel[0]).map(|tap| window.input(0, y, tap)) {
                        let across = (0..window.kernel[1]).map(|tap| window.input(1, column, tap));
                        let line =
                            across.map(|across| x.pixel(image, [down, across], core::ptr::null()));
                        sources.extend(line.filter(|source| !source.is_null()));
                    }
                    let padded = |axis: usize, at: usize| {
                        window
                            .taps_within(
                                axis,
                                at,
                                0..window.before[axis] + x.size[axis] + window.after[axis],
                            )
                            .len()
                    };
                    let to = out.at(pixel * x.channels);
                    match pooling {
                        Pooling::Max => greatest(&sources, x.channels, to),
                        Pooling::Average { count_padding } => {
                            let divisor = if count_padding {
                                padded(0, y) * padded(1, column)
                            } else {
                                sources.len()
                            };
                            average(&sources, divisor as f32, x.channels, to);
                        }
                    }
                }
                Ok(())
            },
        )?;
        Ok(result)
    }
}

/// # Safety
/// `channels` floats must be readable at each source, and writable at `to`.
#[inline(never)]
#[cfg_attr(relaxed, target_feature(enable = "relaxed-simd"))]
unsafe fn greatest(sources: &[*const f32], channels: usize, to: *mut f32) {
    // SAFETY: the caller's promise.
    for_vectors!(channels, |at, n| unsafe {
        // The quick maximum may skip NaN, so a sum of magnitudes, which is NaN exactly if one of them is, goes with it.
        let (mut greatest, mut magnitude) = (F32s::splat(f32::NEG_INFINITY), F32s::zero());
        for value in sources
            .iter()
            .map(|source| F32s::load_some(source.add(at), n, 0.0))
        {
            (greatest, magnitude) = (greatest.at_least(value), magnitude + value.abs());
        }
        magnitude
            .equal(magnitude)
            .select(greatest, magnitude)
            .store_some(to.add(at), n)
    });
}

/// # Safety
/// As `greatest`.
#[inline(never)]
unsafe fn average(sources: &[*const f32], divisor: f32, channels: usize, to: *mut f32) {
    // SAFETY: the caller's promise.
    for_vectors!(channels, |at, n| unsafe {
        let sum = sources.iter().fold(F32s::zero(), |sum, source| {
            sum + F32s::load_some(source.add(at), n, 0.0)
        });
        (sum / F32s::splat(divisor)).store_some(to.add(at), n)
    });
}
