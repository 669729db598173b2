//! Complex numbers, and the roots of unity.

use std::f64::consts::FRAC_PI_2;
use std::ops::{Add, Mul, Sub};

use crate::Result;
use crate::buffer::filled;

#[derive(Clone, Copy)]
pub struct Complex {
    pub re: f64,
    pub im: f64,
}

impl Complex {
    pub const ZERO: Self = Self::new(0.0, 0.0);

    pub const fn new(re: f64, im: f64) -> Self {
        Self { re, im }
    }

    /// `exp(-2πi · part / whole)`. The angle is reduced in integers, so the error does not grow with it, and quarter
    /// turns are exact.
    pub fn root(part: u64, whole: u64) -> Self {
        let quarters = (4 * part + whole / 2) / whole;
        let rest = (4 * part) as i64 - (quarters * whole) as i64;
        let (sin, cos) = libm::sincos(FRAC_PI_2 * rest as f64 / whole as f64);
        match quarters % 4 {
            0 => Self::new(cos, -sin),
            1 => Self::new(-sin, -cos),
            2 => Self::new(-cos, sin),
            _ => Self::new(sin, cos),
        }
    }

    pub fn conjugate(self) -> Self {
        Self::new(self.re, -self.im)
    }

    pub fn times_minus_i(self) -> Self {
        Self::new(self.im, -self.re)
    }
}

/// `count` numbers, each a function of its position.
pub fn table(count: usize, entry: &dyn Fn(u64) -> Complex) -> Result<Vec<Complex>> {
    let mut entries = filled(count, Complex::ZERO)?;
    for (position, place) in (0..).zip(&mut entries) {
        *place = entry(position);
    }
    Ok(entries)
}

impl Add for Complex {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::new(self.re + other.re, self.im + other.im)
    }
}

impl Sub for Complex {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self::new(self.re - other.re, self.im - other.im)
    }
}

impl Mul for Complex {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        Self::new(
            self.re * other.re - self.im * other.im,
            self.re * other.im + self.im * other.re,
        )
    }
}

impl Mul<f64> for Complex {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        Self::new(self.re * factor, self.im * factor)
    }
}
