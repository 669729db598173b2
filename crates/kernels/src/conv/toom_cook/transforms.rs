//! To the points 0, ±1, ±2, ±½ and infinity, in that order, and back.

use core::array::from_fn;

use crate::conv::tile::{TILE, Tile};
use crate::conv::whole_vectors;
use crate::simd::{F32s, LANES, constants};

pub const POINTS: usize = 8;
pub const ZERO: usize = 0;
pub const INFINITY: usize = POINTS - 1;

/// Writes the weights at ±1, ±2 and ±½, `pitch` apart.
///
/// # Safety
/// Each tap must have `len` floats, in whole vectors, and as many must be writable for each of the six points.
#[inline(never)]
#[cfg_attr(relaxed, target_feature(enable = "relaxed-simd"))]
pub unsafe fn spread_weights(taps: [*const f32; TILE + 1], len: usize, to: *mut f32, pitch: usize) {
    let [four, scales @ ..] = constants(&[4.0, -2.0 / 9.0, 1.0 / 360.0, 1.0 / 45.0]);
    for at in (0..len).step_by(LANES) {
        // SAFETY: the caller's promise.
        unsafe {
            let [a, b, c, d, e] = taps.map(|tap| F32s::load(tap.add(at)));
            let store = |pair: usize, even: F32s, odd: F32s| {
                let to = to.add(2 * pair * pitch + at);
                ((even + odd) * scales[pair]).store(to);
                ((even - odd) * scales[pair]).store(to.add(pitch));
            };
            store(0, a + c + e, b + d);
            let odd = d.mul_add(four, b);
            store(1, e.mul_add(four, c).mul_add(four, a), odd + odd);
            let odd = b.mul_add(four, d);
            store(2, a.mul_add(four, c).mul_add(four, e), odd + odd);
        }
    }
}

/// # Safety
/// Each pixel must have `channels` floats, at least a vector, and as many must be writable in each point's plane.
#[inline(never)]
#[cfg_attr(relaxed, target_feature(enable = "relaxed-simd"))]
pub unsafe fn spread_inputs(
    pixels: &[*const f32; POINTS],
    channels: usize,
    to: *mut f32,
    plane: usize,
) {
    let [four, minus_five, at_ones, at_ends] = constants(&[4.0, -5.0, -4.25, 5.25]);
    let pixels = *pixels;
    for at in whole_vectors(channels) {
        // SAFETY: the caller's promise.
        unsafe {
            let load = |pixel: usize| F32s::load(pixels[pixel].add(at));
            let store = |point: usize, value: F32s| value.store(to.add(point * plane + at));
            let store_pair = |point: usize, even: F32s, odd: F32s| {
                store(point, even + odd);
                store(point + 1, even - odd);
            };
            let [b, c, d, e, f, g] = from_fn(|pixel| load(1 + pixel));
            store(ZERO, (e - c).mul_add(at_ends, load(0) - g));
            store(INFINITY, (d - f).mul_add(at_ends, load(7) - b));
            store_pair(1, e.mul_add(at_ones, c + g), d.mul_add(at_ones, b + f));
            let odd = d.mul_add(minus_five, f.mul_add(four, b));
            store_pair(3, e.mul_add(minus_five, g.mul_add(four, c)), odd + odd);
            let even = e.mul_add(minus_five, c.mul_add(four, g));
            store_pair(5, even + even, d.mul_add(minus_five, b.mul_add(four, f)));
        }
    }
}

/// # Safety
/// Each point's plane and each pixel of the tile must have as many floats as the bias, at least a vector.
#[inline(never)]
#[cfg_attr(relaxed, target_feature(enable = "relaxed-simd"))]
pub unsafe fn gather_outputs((from, plane): (*mut f32, usize), bias: &[f32], tile: &Tile) {
    let [two, four, eight, half, quarter, eighth] = constants(&[2.0, 4.0, 8.0, 0.5, 0.25, 0.125]);
    let (to, step, pixels) = (tile.to, tile.steps[1], tile.size[1]);
    for at in whole_vectors(bias.len()) {
        // SAFETY: the caller's promise.
        unsafe {
            let load = |point: usize| F32s::load(from.add(point * plane + at));
            let pair = |point: usize| {
                let (plus, minus) = (load(point), load(point + 1));
                (plus + minus, plus - minus)
            };
            let store = |pixel: usize, value: F32s| {
                if pixel < pixels {
                    value.store(to.add(pixel * step + at));
                }
            };
            let (ones, twos, halves) = (pair(1), pair(3), pair(5));
            let bias = F32s::load(bias.as_ptr().add(at));
            let (even, odd) = (ones.0 + bias, ones.1 + bias);
            store(0, even + twos.0 + (halves.0 + load(ZERO)));
            store(1, halves.1.mul_add(half, twos.1.mul_add(two, odd)));
            store(2, halves.0.mul_add(quarter, twos.0.mul_add(four, even)));
            let last = twos.1.mul_add(eight, odd + load(INFINITY));
            store(3, halves.1.mul_add(eighth, last));
        }
    }
}
