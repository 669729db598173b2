//! The trigonometric and hyperbolic functions that networks seldom use, as formulas over the common ones.

use core::f32::consts::PI;

use super::{Exp, Log, Sine, polynomial, tanh};
use crate::program::Unary;
use crate::simd::{F32s, LANES, constants};

/// The square of this is still a float.
const LARGE: f32 = 1e18;

/// Where `op` has a form here, if anywhere.
pub fn domain(op: Unary) -> Option<[f32; 2]> {
    let below_one = 1.0_f32.next_down();
    Some(match op {
        Unary::Acos | Unary::Asin => [-1.0, 1.0],
        Unary::Acosh => [1.0, LARGE],
        Unary::Asinh | Unary::Atan => [-LARGE, LARGE],
        Unary::Atanh => [-below_one, below_one],
        Unary::Cosh | Unary::Sinh => [-88.0, 88.0],
        Unary::Tan => Sine::DOMAIN,
        _ => return None,
    })
}

/// The first terms of `atan(t) / t` in `t²`, highest first and times four. They are enough for `t` up to tan(π/8).
const QUARTER_ANGLE_SERIES: [f32; 8] = [
    -4.0 / 15.0,
    4.0 / 13.0,
    -4.0 / 11.0,
    4.0 / 9.0,
    -4.0 / 7.0,
    4.0 / 5.0,
    -4.0 / 3.0,
    4.0,
];

/// The angle, up to a right one, of which `half_tangent` is tan(angle / 2).
#[inline(always)]
fn angle(half_tangent: F32s, one: F32s, series: &[F32s; 8]) -> F32s {
    let quarter_tangent = half_tangent / (one + half_tangent.mul_add(half_tangent, one).sqrt());
    quarter_tangent * polynomial(quarter_tangent * quarter_tangent, series)
}

/// `ln(1 + x)`, with a correction for what the sum rounded away.
#[inline(always)]
fn log_1p(x: F32s, one: F32s, log: &Log) -> F32s {
    let sum = one + x;
    log.of(sum) + (x - (sum - one)) / sum
}

/// # Safety
/// `len` floats, a multiple of `LANES`, must be readable and writable at `values`. They must be in `op`'s domain.
#[inline(never)]
#[cfg_attr(relaxed, target_feature(enable = "relaxed-simd"))]
pub unsafe fn apply_in_place(op: Unary, values: *mut f32, len: usize) {
    let [half, one, pi, sign_bit] = constants(&[0.5, 1.0, PI, -0.0]);
    let series = constants(&QUARTER_ANGLE_SERIES);
    let (exp, log, tanh) = (Exp::new(), Log::new(), tanh());
    let (sine, cosine) = (Sine::new(0.0), Sine::new(0.5));
    for at in (0..len).step_by(LANES) {
        // SAFETY: the caller's promise.
        let x = unsafe { F32s::load(values.add(at)) };
        let size = x.abs();
        let secant = size.mul_add(size, one).sqrt();
        let magnitude = match op {
            Unary::Tan => sine.of(size) / cosine.of(size),
            Unary::Cosh | Unary::Sinh => {
                let power = exp.of(size);
                let cosh = (power + one / power) * half;
                if op == Unary::Cosh {
                    cosh
                } else {
                    cosh * tanh.of(size)
                }
            }
            Unary::Acos | Unary::Asin | Unary::Atan => {
                let half_tangent = match op {
                    Unary::Acos => ((one - size) / (one + size)).sqrt(),
                    Unary::Asin => size / (one + ((one - size) * (one + size)).sqrt()),
                    _ => size / (one + secant),
                };
                angle(half_tangent, one, &series)
            }
            _ => {
                // Each of these is a logarithm, and this is how far its argument lies above one.
                let excess = match op {
                    Unary::Acosh => (x - one) + ((x - one) * (x + one)).sqrt(),
                    Unary::Asinh => size + size * (size / (one + secant)),
                    _ => (size + size) / (one - size),
                };
                log_1p(excess, one, &log) * if op == Unary::Atanh { half } else { one }
            }
        };
        let result = match op {
            Unary::Acos => x.less(F32s::zero()).select(pi - magnitude, magnitude),
            Unary::Acosh | Unary::Cosh => magnitude,
            // The rest are odd functions. Adding the sign's bit flips it.
            _ => {
                let sign = x.to_bits().and(sign_bit.to_bits());
                magnitude.to_bits().plus(sign).as_float_bits()
            }
        };
        // SAFETY: the caller's promise.
        unsafe { result.store(values.add(at)) };
    }
}
