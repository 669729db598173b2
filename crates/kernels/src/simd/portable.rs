//! The vectors of `wasm.rs` as plain arrays, for the compiler to vectorise on any other target.

use core::array::from_fn;
use core::ops::{Add, Div, Mul, Sub};

use crate::program::Binary;

pub const LANES: usize = 4;
pub const ROWS: usize = 4;

#[derive(Clone, Copy)]
pub struct F32s([f32; 4]);

#[derive(Clone, Copy)]
pub struct I32s([i32; 4]);

macro_rules! lanewise {
    ($($visibility:vis $name:ident($a:ident $(, $b:ident)?) = $lane:expr;)+) => {$(
        #[inline(always)]
        $visibility fn $name(self $(, $b: Self)?) -> Self {
            Self(from_fn(|at| {
                let $a = self.0[at];
                $(let $b = $b.0[at];)?
                $lane
            }))
        }
    )+};
}

macro_rules! operators {
    ($($operator:ident::$name:ident;)+) => {$(
        impl $operator for F32s {
            type Output = Self;
            lanewise! { $name(a, b) = a.$name(b); }
        }
    )+};
}

operators! {
    Add::add;
    Sub::sub;
    Mul::mul;
    Div::div;
}

#[inline(always)]
fn mask(holds: bool) -> f32 {
    f32::from_bits(if holds { u32::MAX } else { 0 })
}

#[inline(always)]
fn pair(low: i16, high: i16) -> i32 {
    i32::from(low as u16) | (i32::from(high) << 16)
}

impl F32s {
    lanewise! {
        pub abs(a) = a.abs();
        pub ceil(a) = a.ceil();
        pub floor(a) = a.floor();
        pub round(a) = a.round_ties_even();
        pub sqrt(a) = a.sqrt();
        pub max(a, b) = Binary::Max.apply(a, b);
        pub min(a, b) = Binary::Min.apply(a, b);
        pub at_least(a, b) = if a < b { b } else { a };
        pub at_most(a, b) = if b < a { b } else { a };
        pub equal(a, b) = mask(a == b);
        pub less(a, b) = mask(a < b);
        pub less_or_equal(a, b) = mask(a <= b);
    }

    #[inline(always)]
    pub fn new(lanes: [f32; 4]) -> Self {
        Self(lanes)
    }

    #[inline(always)]
    pub fn splat(value: f32) -> Self {
        Self([value; 4])
    }

    #[inline(always)]
    pub fn lanes(self) -> [f32; 4] {
        self.0
    }

    /// # Safety
    /// Four floats must be readable.
    #[inline(always)]
    pub unsafe fn load(from: *const f32) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { from.cast::<[f32; 4]>().read() })
    }

    /// # Safety
    /// Four floats must be writable.
    #[inline(always)]
    pub unsafe fn store(self, to: *mut f32) {
        // SAFETY: the caller's promise.
        unsafe { to.cast::<[f32; 4]>().write(self.0) }
    }

    #[inline(always)]
    pub fn mul_add(self, factor: Self, addend: Self) -> Self {
        self * factor + addend
    }

    #[inline(always)]
    pub fn select(self, yes: Self, no: Self) -> Self {
        Self(from_fn(|at| {
            if self.0[at].to_bits() == 0 {
                no.0[at]
            } else {
                yes.0[at]
            }
        }))
    }

    #[inline(always)]
    pub fn marks(self) -> u32 {
        (0..LANES)
            .map(|at| (self.0[at].to_bits() >> 31) << at)
            .sum()
    }

    #[inline(always)]
    pub fn transpose(rows: [Self; 4]) -> [Self; 4] {
        from_fn(|column| Self(from_fn(|row| rows[row].0[column])))
    }

    #[inline(always)]
    pub fn to_bits(self) -> I32s {
        I32s(self.0.map(|lane| lane.to_bits() as i32))
    }
}

impl I32s {
    lanewise! {
        pub and(a, b) = a & b;
        pub plus(a, b) = a.wrapping_add(b);
        pub minus_pairs(a, b) = pair((a as i16).wrapping_sub(b as i16), ((a >> 16) - (b >> 16)) as i16);
        pub xor(a, b) = a ^ b;
        pub add_halves(a, b) = pair((a as i16).wrapping_add(b as i16), ((a >> 16) + (b >> 16)) as i16);
        pub mul_halves(a, b) = pair((a as i16).wrapping_mul(b as i16), ((a >> 16) * (b >> 16)) as i16);
        pub dot_pairs(a, b) = (i32::from(a as i16) * i32::from(b as i16)).wrapping_add((a >> 16) * (b >> 16));
    }

    #[inline(always)]
    pub fn plus_pairs(self, pair: Self, weights: Self) -> Self {
        self.plus(pair.dot_pairs(weights))
    }

    #[inline(always)]
    pub fn splat(value: i32) -> Self {
        Self([value; 4])
    }

    /// # Safety
    /// Eight bytes must be readable.
    #[inline(always)]
    pub unsafe fn load_pairs(from: *const i8) -> Self {
        // SAFETY: the caller's promise.
        let pairs = unsafe { from.cast::<[[i8; 2]; 4]>().read() };
        Self(pairs.map(|[low, high]| pair(low.into(), high.into())))
    }

    #[inline(always)]
    pub fn narrow(self, next: Self) -> Self {
        let ([a, b, c, d], [e, f, g, h]) = (
            self.0.map(|lane| lane as i16),
            next.0.map(|lane| lane as i16),
        );
        Self([pair(a, b), pair(c, d), pair(e, f), pair(g, h)])
    }

    #[inline(always)]
    pub fn shift_left(self, bits: u32) -> Self {
        Self(self.0.map(|lane| lane << bits))
    }

    #[inline(always)]
    pub fn shift_right(self, bits: u32) -> Self {
        Self(self.0.map(|lane| (lane as u32 >> bits) as i32))
    }

    #[inline(always)]
    pub fn to_floats(self) -> F32s {
        F32s(self.0.map(|lane| lane as f32))
    }

    #[inline(always)]
    pub fn as_float_bits(self) -> F32s {
        F32s(self.0.map(|lane| f32::from_bits(lane as u32)))
    }
}

#[inline(always)]
pub fn prefetch(_: *const u8) {}
