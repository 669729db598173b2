//! Conversions between float16 and float32 that have no branch, so that their loops vectorise.

use super::chunk::held;

/// The bits of float32's fraction that float16 lacks.
const DROPPED: u32 = 13;
/// From float16's exponent to float32's, in the latter's place.
const REBIAS: u32 = (127 - 15) << 23;
/// 2⁻¹⁴, the smallest normal float16.
const SMALLEST_NORMAL: f32 = f32::from_bits(REBIAS + (1 << 23));
const INFINITY: i32 = 0x7c00;
const MAGNITUDE: i32 = 0x7fff;

#[inline(always)]
pub fn widen() -> impl Fn(u16) -> f32 {
    let (magnitude_mask, rebias, last_finite, smallest) =
        held((MAGNITUDE, REBIAS, INFINITY - 1, SMALLEST_NORMAL));
    move |half| {
        let magnitude = i32::from(half) & magnitude_mask;
        let sign = ((i32::from(half) ^ magnitude) as u32) << 16;
        let rebiased = ((magnitude as u32) << DROPPED) + rebias;
        // A second step takes the top exponent to float32's.
        let more = if magnitude > last_finite { rebias } else { 0 };
        let value = f32::from_bits(rebiased + more);
        // A subnormal was read as half of itself plus half of the smallest normal.
        let value = if value < smallest {
            value + value - smallest
        } else {
            value
        };
        f32::from_bits(value.to_bits() | sign)
    }
}

/// To the nearest, ties to even.
#[inline(always)]
pub fn narrow() -> impl Fn(f32) -> u16 {
    const UNDER_A_TIE: u32 = (1 << (DROPPED - 1)) - 1;
    const QUIET: u32 = 0x200;
    let (bias, infinity, [quiet, magnitude_mask], smallest, one_half) = held((
        UNDER_A_TIE.wrapping_sub(REBIAS),
        INFINITY,
        [QUIET, MAGNITUDE as u32],
        SMALLEST_NORMAL,
        0.5_f32,
    ));
    move |value| {
        let magnitude = value.abs();
        let bits = magnitude.to_bits();
        let is_odd = bits >> DROPPED & 1;
        let normal = (bits.wrapping_add(bias).wrapping_add(is_odd) >> DROPPED) as i32;
        // Floats from one half on lie 2⁻²⁴ apart, as the subnormals do, so the addition rounds.
        let subnormal = (magnitude + one_half)
            .to_bits()
            .wrapping_sub(one_half.to_bits()) as i32;
        let nan = ((bits >> DROPPED | quiet) & magnitude_mask) as i32;
        let limit = if value.is_nan() { nan } else { infinity };
        let half = if magnitude < smallest {
            subnormal
        } else {
            normal.min(limit)
        };
        (half as u32 | (value.to_bits() ^ bits) >> 16) as u16
    }
}
