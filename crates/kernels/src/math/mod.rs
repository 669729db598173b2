//! Transcendental functions on vectors. Each is a value that holds its constants, to be made ahead of the loop.
//!
//! Coefficients come highest power first. Those that are not written as fractions are minimax fits for relative error.

pub mod rare;

use core::f32::consts::{FRAC_1_PI, FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LN_2, LOG2_E};

use crate::simd::{F32s, constants};

/// Adding this rounds a small float to an integer, ties to even, and leaves that integer in the sum's low bits.
pub const ROUNDER: f32 = 12_582_912.0;

#[inline(always)]
fn polynomial<const N: usize>(x: F32s, coefficients: &[F32s; N]) -> F32s {
    let mut sum = coefficients[0];
    for &coefficient in &coefficients[1..] {
        sum = sum.mul_add(x, coefficient);
    }
    sum
}

/// Results under 2⁻¹²⁵ are zero, which keeps slow subnormal numbers out of the products after a softmax.
pub struct Exp {
    /// At these the exponent's bits are those of zero and of infinity.
    bounds: [F32s; 2],
    to_exponent: [F32s; 2],
    /// In two parts. The first has few enough bits that its product with the exponent is exact.
    minus_ln_2: [F32s; 2],
    twice_exp: [F32s; 6],
}

impl Exp {
    #[inline(always)]
    pub fn new() -> Self {
        Self {
            bounds: constants(&[-87.5, 89.5]),
            to_exponent: constants(&[LOG2_E, ROUNDER + 126.0]),
            minus_ln_2: constants(&[-355.0 / 512.0, 2.121_944_4e-4]),
            twice_exp: constants(&[
                0.016_580_613,
                0.083_795_935,
                0.333_352_74,
                0.999_983,
                1.999_999_4,
                2.0,
            ]),
        }
    }

    #[inline(always)]
    pub fn of(&self, x: F32s) -> F32s {
        let x = x.at_least(self.bounds[0]).at_most(self.bounds[1]);
        let biased = polynomial(x, &self.to_exponent);
        let exponent = biased - self.to_exponent[1];
        let rest = exponent.mul_add(self.minus_ln_2[1], exponent.mul_add(self.minus_ln_2[0], x));
        polynomial(rest, &self.twice_exp) * biased.to_bits().shift_left(23).as_float_bits()
    }
}

pub struct Sigmoid(Exp, [F32s; 2]);

impl Sigmoid {
    #[inline(always)]
    pub fn new() -> Self {
        Self(Exp::new(), constants(&[0.0, 1.0]))
    }

    #[inline(always)]
    pub fn of(&self, x: F32s) -> F32s {
        let [zero, one] = self.1;
        one / (one + self.0.of(zero - x))
    }
}

/// `x · p(x²) / q(x²)`. Past a limit the ratio stays as it is, so the product grows until it is cut to exactly one.
pub struct Saturating<const N: usize> {
    /// The greatest square, minus one, and one.
    bounds: [F32s; 3],
    p: [F32s; N],
    q: [F32s; N],
}

#[inline(always)]
pub fn erf() -> Saturating<6> {
    Saturating {
        bounds: constants(&[3.9 * 3.9, -1.0, 1.0]),
        p: constants(&[
            2.066_467e-6,
            2.850_633e-4,
            3.738_389_8e-3,
            0.052_668_218,
            0.189_667_84,
            FRAC_2_SQRT_PI,
        ]),
        q: constants(&[
            3.827_001_3e-5,
            1.157_387e-3,
            0.014_914_365,
            0.113_819_376,
            0.501_421_5,
            1.0,
        ]),
    }
}

#[inline(always)]
pub fn tanh() -> Saturating<5> {
    Saturating {
        bounds: constants(&[9.0 * 9.0, -1.0, 1.0]),
        p: constants(&[
            1.335_464_8e-8,
            2.060_907_2e-5,
            3.495_587_5e-3,
            0.133_810_25,
            1.0,
        ]),
        q: constants(&[
            7.776_552_6e-7,
            3.285_634e-4,
            0.025_876_98,
            0.467_143_42,
            1.0,
        ]),
    }
}

impl<const N: usize> Saturating<N> {
    #[inline(always)]
    pub fn of(&self, x: F32s) -> F32s {
        let square = (x * x).at_most(self.bounds[0]);
        (x * polynomial(square, &self.p) / polynomial(square, &self.q))
            .at_least(self.bounds[1])
            .at_most(self.bounds[2])
    }
}

pub struct Gelu(Saturating<6>, [F32s; 2]);

impl Gelu {
    #[inline(always)]
    pub fn new() -> Self {
        Self(erf(), constants(&[FRAC_1_SQRT_2, 0.5]))
    }

    #[inline(always)]
    pub fn of(&self, x: F32s) -> F32s {
        let [slope, half] = self.1;
        x * self.0.of(x * slope).mul_add(half, half)
    }
}

/// `(1 + tanh(u)) / 2` is taken as `sigmoid(2u)`, which does not cancel for negative `u`.
pub struct GeluTanh(Exp, [F32s; 3]);

impl GeluTanh {
    #[inline(always)]
    pub fn new() -> Self {
        const SLOPE: f32 = -2.0 * 0.797_884_6;
        Self(Exp::new(), constants(&[SLOPE * 0.044_715, SLOPE, 1.0]))
    }

    #[inline(always)]
    pub fn of(&self, x: F32s) -> F32s {
        let [cubic, linear, one] = self.1;
        x / (one + self.0.of(x * (x * x).mul_add(cubic, linear)))
    }
}

/// The coefficients of `ln((1 + s) / (1 - s)) / s` in `s²`, enough for `s` up to a third.
#[inline(always)]
fn log_series() -> [F32s; 7] {
    constants(&[
        2.0 / 13.0,
        2.0 / 11.0,
        2.0 / 9.0,
        2.0 / 7.0,
        2.0 / 5.0,
        2.0 / 3.0,
        2.0,
    ])
}

pub struct Log {
    series: [F32s; 7],
    /// One, ln 2, and minus the exponent's bias.
    numbers: [F32s; 3],
    /// The bits of √½, their distance to those of one, and the mask of a mantissa.
    bits: [F32s; 3],
}

impl Log {
    pub const DOMAIN: [f32; 2] = [f32::MIN_POSITIVE, f32::MAX];

    #[inline(always)]
    pub fn new() -> Self {
        const SHIFT: f32 = f32::from_bits(1.0_f32.to_bits() - FRAC_1_SQRT_2.to_bits());
        const MANTISSA: f32 = f32::from_bits((1 << 23) - 1);
        let bits = constants(&[FRAC_1_SQRT_2, SHIFT, MANTISSA]);
        Self {
            series: log_series(),
            numbers: constants(&[1.0, LN_2, -127.0]),
            bits,
        }
    }

    #[inline(always)]
    pub fn of(&self, x: F32s) -> F32s {
        let ([one, ln_2, unbias], [least, shift, mask]) = (self.numbers, self.bits);
        // Splits x into a power of two and a factor between √½ and √2.
        let shifted = x.to_bits().plus(shift.to_bits());
        let factor = shifted
            .and(mask.to_bits())
            .plus(least.to_bits())
            .as_float_bits();
        let s = (factor - one) / (factor + one);
        (shifted.shift_right(23).to_floats() + unbias)
            .mul_add(ln_2, s * polynomial(s * s, &self.series))
    }
}

pub struct Softplus(Exp, [F32s; 7]);

impl Softplus {
    #[inline(always)]
    pub fn new() -> Self {
        Self(Exp::new(), log_series())
    }

    #[inline(always)]
    pub fn of(&self, x: F32s) -> F32s {
        let (small, two) = (self.0.of(F32s::zero() - x.abs()), self.1[6]);
        let s = small / (small + two);
        s.mul_add(polynomial(s * s, &self.1), x.at_least(F32s::zero()))
    }
}

/// `sin(x + phase · π)`
pub struct Sine {
    phase: F32s,
    /// 1 / π, and `ROUNDER`.
    numbers: [F32s; 2],
    /// In parts whose products with any count of half turns in the domain are exact, but for the last.
    minus_pi: [F32s; 4],
    series: [F32s; 7],
}

impl Sine {
    pub const DOMAIN: [f32; 2] = [-8192.0, 8192.0];

    #[inline(always)]
    pub fn new(phase: f32) -> Self {
        const PARTS: [f32; 4] = [
            -1608.0 / 512.0,
            -2029.0 / 2_097_152.0,
            -1297.0 / 8_589_934_592.0,
            -5.126_688e-12,
        ];
        const SERIES: [f32; 7] = [
            1.0 / 6_227_020_800.0,
            -1.0 / 39_916_800.0,
            1.0 / 362_880.0,
            -1.0 / 5040.0,
            1.0 / 120.0,
            -1.0 / 6.0,
            1.0,
        ];
        let (numbers, phase) = (constants(&[FRAC_1_PI, ROUNDER]), F32s::splat(phase));
        Self {
            phase,
            numbers,
            minus_pi: constants(&PARTS),
            series: constants(&SERIES),
        }
    }

    #[inline(always)]
    pub fn of(&self, x: F32s) -> F32s {
        let biased = x.mul_add(self.numbers[0], self.phase) + self.numbers[1];
        let (half_turns, mut rest) = (biased - self.numbers[1] - self.phase, x);
        for part in self.minus_pi {
            rest = half_turns.mul_add(part, rest);
        }
        // An odd count flips the sign bit.
        (rest * polynomial(rest * rest, &self.series))
            .to_bits()
            .plus(biased.to_bits().shift_left(31))
            .as_float_bits()
    }
}
