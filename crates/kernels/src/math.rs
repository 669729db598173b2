//! Transcendental functions on vectors. The coefficients are minimax fits for relative error, highest power first.

use core::f32::consts::{FRAC_1_SQRT_2, LOG2_E};

use crate::simd::F32x4;

/// Adding this rounds a small float to an integer, ties to even, and leaves that integer in the sum's low bits.
pub const ROUNDER: f32 = 12_582_912.0;

#[inline(always)]
fn polynomial<const N: usize>(x: F32x4, coefficients: [f32; N]) -> F32x4 {
    let mut sum = F32x4::splat(coefficients[0]);
    for &coefficient in &coefficients[1..] {
        sum = sum.mul_add(x, F32x4::splat(coefficient));
    }
    sum
}

/// Results under 2⁻¹²⁵ are zero, which keeps slow subnormal numbers out of the products after a softmax.
#[inline(always)]
pub fn exp(x: F32x4) -> F32x4 {
    // The first has few enough bits that its product with the exponent is exact.
    const LN_2: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];
    const TWICE_EXP: [f32; 6] = [0.016_580_613, 0.083_795_935, 0.333_352_74, 0.999_983, 1.999_999_4, 2.0];
    // At these bounds the exponent's bits are those of zero and of infinity.
    let x = x.clamp(-87.5, 89.5);
    let bias = F32x4::splat(ROUNDER + 126.0);
    let biased = x.mul_add(F32x4::splat(LOG2_E), bias);
    let exponent = biased - bias;
    let rest = exponent.mul_add(F32x4::splat(-LN_2[1]), exponent.mul_add(F32x4::splat(-LN_2[0]), x));
    polynomial(rest, TWICE_EXP) * biased.to_bits().shift_left(23).as_float_bits()
}

/// `x · p(x²) / q(x²)`. Past the limit the ratio stays as it is, so the product grows until it is cut to exactly one.
#[inline(always)]
fn saturating<const N: usize>(x: F32x4, limit: f32, p: [f32; N], q: [f32; N]) -> F32x4 {
    let square = (x * x).at_most(F32x4::splat(limit * limit));
    (x * polynomial(square, p) / polynomial(square, q)).clamp(-1.0, 1.0)
}

#[inline(always)]
pub fn erf(x: F32x4) -> F32x4 {
    const P: [f32; 6] =
        [2.066_467e-6, 2.850_633e-4, 3.738_389_8e-3, 0.052_668_218, 0.189_667_84, core::f32::consts::FRAC_2_SQRT_PI];
    const Q: [f32; 6] = [3.827_001_3e-5, 1.157_387e-3, 0.014_914_365, 0.113_819_376, 0.501_421_5, 1.0];
    saturating(x, 3.9, P, Q)
}

#[inline(always)]
pub fn tanh(x: F32x4) -> F32x4 {
    const P: [f32; 5] = [1.335_464_8e-8, 2.060_907_2e-5, 3.495_587_5e-3, 0.133_810_25, 1.0];
    const Q: [f32; 5] = [7.776_552_6e-7, 3.285_634e-4, 0.025_876_98, 0.467_143_42, 1.0];
    saturating(x, 9.0, P, Q)
}

#[inline(always)]
pub fn sigmoid(x: F32x4) -> F32x4 {
    let one = F32x4::splat(1.0);
    one / (one + exp(F32x4::zero() - x))
}

#[inline(always)]
pub fn gelu(x: F32x4) -> F32x4 {
    x * F32x4::splat(0.5) * (erf(x * F32x4::splat(FRAC_1_SQRT_2)) + F32x4::splat(1.0))
}

#[inline(always)]
pub fn gelu_tanh(x: F32x4) -> F32x4 {
    const SLOPE: f32 = 0.797_884_6;
    x * F32x4::splat(0.5) * (tanh(x * polynomial(x * x, [SLOPE * 0.044_715, SLOPE])) + F32x4::splat(1.0))
}
