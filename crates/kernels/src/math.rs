//! Transcendental functions on vectors. Each is a value that holds its constants, to be made ahead of the loop.
//!
//! The coefficients are minimax fits for relative error, highest power first.

use core::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LOG2_E};

use crate::simd::{F32x4, constants};

/// Adding this rounds a small float to an integer, ties to even, and leaves that integer in the sum's low bits.
pub const ROUNDER: f32 = 12_582_912.0;

#[inline(always)]
fn polynomial<const N: usize>(x: F32x4, coefficients: &[F32x4; N]) -> F32x4 {
    let mut sum = coefficients[0];
    for &coefficient in &coefficients[1..] {
        sum = sum.mul_add(x, coefficient);
    }
    sum
}

/// Results under 2⁻¹²⁵ are zero, which keeps slow subnormal numbers out of the products after a softmax.
pub struct Exp {
    /// At these the exponent's bits are those of zero and of infinity.
    bounds: [F32x4; 2],
    to_exponent: [F32x4; 2],
    /// In two parts. The first has few enough bits that its product with the exponent is exact.
    minus_ln_2: [F32x4; 2],
    twice_exp: [F32x4; 6],
}

impl Exp {
    #[inline(always)]
    pub fn new() -> Self {
        Self {
            bounds: constants(&[-87.5, 89.5]),
            to_exponent: constants(&[LOG2_E, ROUNDER + 126.0]),
            minus_ln_2: constants(&[-355.0 / 512.0, 2.121_944_4e-4]),
            twice_exp: constants(&[0.016_580_613, 0.083_795_935, 0.333_352_74, 0.999_983, 1.999_999_4, 2.0]),
        }
    }

    #[inline(always)]
    pub fn of(&self, x: F32x4) -> F32x4 {
        let x = x.at_least(self.bounds[0]).at_most(self.bounds[1]);
        let biased = polynomial(x, &self.to_exponent);
        let exponent = biased - self.to_exponent[1];
        let rest = exponent.mul_add(self.minus_ln_2[1], exponent.mul_add(self.minus_ln_2[0], x));
        polynomial(rest, &self.twice_exp) * biased.to_bits().shift_left(23).as_float_bits()
    }
}

/// `x · p(x²) / q(x²)`. Past a limit the ratio stays as it is, so the product grows until it is cut to exactly one.
pub struct Saturating<const N: usize> {
    /// The greatest square, minus one, and one.
    bounds: [F32x4; 3],
    p: [F32x4; N],
    q: [F32x4; N],
}

#[inline(always)]
pub fn erf() -> Saturating<6> {
    Saturating {
        bounds: constants(&[3.9 * 3.9, -1.0, 1.0]),
        p: constants(&[2.066_467e-6, 2.850_633e-4, 3.738_389_8e-3, 0.052_668_218, 0.189_667_84, FRAC_2_SQRT_PI]),
        q: constants(&[3.827_001_3e-5, 1.157_387e-3, 0.014_914_365, 0.113_819_376, 0.501_421_5, 1.0]),
    }
}

#[inline(always)]
pub fn tanh() -> Saturating<5> {
    Saturating {
        bounds: constants(&[9.0 * 9.0, -1.0, 1.0]),
        p: constants(&[1.335_464_8e-8, 2.060_907_2e-5, 3.495_587_5e-3, 0.133_810_25, 1.0]),
        q: constants(&[7.776_552_6e-7, 3.285_634e-4, 0.025_876_98, 0.467_143_42, 1.0]),
    }
}

impl<const N: usize> Saturating<N> {
    #[inline(always)]
    pub fn of(&self, x: F32x4) -> F32x4 {
        let square = (x * x).at_most(self.bounds[0]);
        (x * polynomial(square, &self.p) / polynomial(square, &self.q)).at_least(self.bounds[1]).at_most(self.bounds[2])
    }
}

/// `x / 2 · (1 + curve(x · slope(x²)))`
pub struct Gelu<const N: usize, const M: usize> {
    curve: Saturating<N>,
    slope: [F32x4; M],
    half: [F32x4; 1],
}

#[inline(always)]
pub fn gelu() -> Gelu<6, 1> {
    Gelu { curve: erf(), slope: constants(&[FRAC_1_SQRT_2]), half: constants(&[0.5]) }
}

#[inline(always)]
pub fn gelu_tanh() -> Gelu<5, 2> {
    Gelu { curve: tanh(), slope: constants(&[0.797_884_6 * 0.044_715, 0.797_884_6]), half: constants(&[0.5]) }
}

impl<const N: usize, const M: usize> Gelu<N, M> {
    #[inline(always)]
    pub fn of(&self, x: F32x4) -> F32x4 {
        let [half] = self.half;
        x * self.curve.of(x * polynomial(x * x, &self.slope)).mul_add(half, half)
    }
}
