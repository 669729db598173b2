//! Exponentials of float64, and powers of float32. Those are computed in float64, so that the ones which a float32 holds
//! come out exactly.

use core::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use super::chunk::held;

/// Adding this rounds to a whole number, which then lies in the low bits.
const ROUNDER: f64 = (3_u64 << 51) as f64;
const FRACTION_BITS: u32 = f64::MANTISSA_DIGITS - 1;
const ONE: u64 = 1.0_f64.to_bits();

/// Of `s²`, in `log₂((1 + s) / (1 - s)) / s`.
const LOG_SERIES: [f64; 6] = {
    let (mut series, mut at) = ([0.0; 6], 0);
    while at < series.len() {
        series[at] = 2.0 * LOG2_E / (2 * at + 1) as f64;
        at += 1;
    }
    series
};

/// Of `x`, in `exp(rate · x)`.
const fn exp_series<const N: usize>(rate: f64) -> [f64; N] {
    let (mut series, mut at) = ([1.0; N], 1);
    while at < N {
        series[at] = series[at - 1] * rate / at as f64;
        at += 1;
    }
    series
}

#[inline(always)]
fn sum<const N: usize>(series: &[f64; N], x: f64) -> f64 {
    let terms = series[..N - 1].iter().rev();
    terms.fold(series[N - 1], |sum, coefficient| sum * x + coefficient)
}

/// Within about one unit of the last place.
#[inline(always)]
pub fn exp() -> impl Fn(f64) -> f64 {
    // The first part has so few bits that its product with any exponent is exact.
    const LN_2_HIGH: f64 = f64::from_bits(LN_2.to_bits() >> 16 << 16);
    const LN_2_LOW: f64 = LN_2 - LN_2_HIGH + 2.319_046_813_846_299_6e-17;
    let series = held(const { exp_series::<14>(1.0) });
    let [rounder, low, high, half] = held([ROUNDER, -750.0, 750.0, 0.5]);
    let [log2_e, ln_2_high, ln_2_low] = held([LOG2_E, LN_2_HIGH, LN_2_LOW]);
    // Two short chains of products run side by side.
    let even: [f64; 6] = core::array::from_fn(|at| series[2 + 2 * at]);
    let odd: [f64; 6] = core::array::from_fn(|at| series[3 + 2 * at]);
    let one = series[0];
    let two_to = move |whole: f64| {
        let exponent = (whole + rounder).to_bits() << FRACTION_BITS;
        f64::from_bits(exponent.wrapping_add(one.to_bits()))
    };
    move |x| {
        let x = if x < low { low } else { x };
        let x = if high < x { high } else { x };
        let whole = x * log2_e + rounder - rounder;
        let rest = x - whole * ln_2_high - whole * ln_2_low;
        let square = rest * rest;
        let of_rest = one + (rest + square * (sum(&even, square) + rest * sum(&odd, square)));
        // The whole power may lie past the range of a float64.
        let part = whole * half + rounder - rounder;
        of_rest * two_to(part) * two_to(whole - part)
    }
}

/// Each stage is a loop of its own, whose constants fit the registers.
#[inline(never)]
fn logarithms(bases: &[f32], out: &mut [f64]) {
    let (series, rounder, to_next) = held((LOG_SERIES, ROUNDER, ONE - FRAC_1_SQRT_2.to_bits()));
    // Low enough that any exponent but zero overflows or vanishes.
    let of_zero = held(-1e100);
    for (out, &base) in out.iter_mut().zip(bases) {
        let x = f64::from(base).abs();
        // x is a power of two times a factor between √½ and √2.
        let biased = (x.to_bits() + to_next) >> FRACTION_BITS;
        let factor = f64::from_bits(x.to_bits() + ONE - (biased << FRACTION_BITS));
        let whole = f64::from_bits(rounder.to_bits() + biased) - (rounder + 1023.0);
        let s = (factor - 1.0) / (factor + 1.0);
        let logarithm = whole + s * sum(&series, s * s);
        *out = if x == 0.0 { of_zero } else { logarithm };
    }
}

#[inline(never)]
fn exponentials(logarithms: &[f64], exponents: &[f32], out: &mut [f32]) {
    let (series, rounder, [low, high]) =
        held((const { exp_series::<9>(LN_2) }, ROUNDER, [-200.0, 200.0]));
    for ((out, &logarithm), &exponent) in out.iter_mut().zip(logarithms).zip(exponents) {
        let x = logarithm * f64::from(exponent);
        let x = if x < low { low } else { x };
        let x = if high < x { high } else { x };
        let rounded = x + rounder;
        let of_fraction = sum(&series, x - (rounded - rounder));
        let bits = of_fraction
            .to_bits()
            .wrapping_add(rounded.to_bits() << FRACTION_BITS);
        *out = f64::from_bits(bits) as f32;
    }
}

/// Takes the powers of the magnitudes.
#[inline(never)]
fn give_signs(bases: &[f32], exponents: &[f32], powers: &mut [f32]) {
    for ((power, &base), &exponent) in powers.iter_mut().zip(bases).zip(exponents) {
        let is_whole = exponent.floor() == exponent;
        let is_odd = is_whole & ((exponent * 0.5).floor() * 2.0 != exponent);
        let signed = if is_odd { power.copysign(base) } else { *power };
        *power = if (base < 0.0) & !is_whole {
            f32::NAN
        } else {
            signed
        };
    }
}

/// The most elements of one call.
pub const PART: usize = 64;

/// Of finite numbers.
pub fn powers(bases: &[f32], exponents: &[f32], out: &mut [f32]) {
    let mut of_bases = [0.0; PART];
    logarithms(bases, &mut of_bases);
    exponentials(&of_bases, exponents, out);
    give_signs(bases, exponents, out);
}
