//! WebAssembly's 128-bit vectors.

use core::arch::wasm32::*;
use core::ops::{Add, Div, Mul, Sub};

pub const LANES: usize = 4;

/// V8 has 15 vector registers on x86-64. With a fused multiply-add, 12 sums, two vectors of weights and one of a row's
/// value just fit.
pub const ROWS: usize = if cfg!(relaxed) { 6 } else { 4 };

#[derive(Clone, Copy)]
pub struct F32s(v128);

/// Four 32-bit integers, or four pairs of 16-bit ones.
#[derive(Clone, Copy)]
pub struct I32s(v128);

macro_rules! lanewise {
    ($($visibility:vis $name:ident($($other:ident)?) = $instruction:ident;)+) => {$(
        #[inline(always)]
        $visibility fn $name(self $(, $other: Self)?) -> Self {
            Self($instruction(self.0 $(, $other.0)?))
        }
    )+};
}

macro_rules! operators {
    ($($operator:ident::$name:ident = $instruction:ident;)+) => {$(
        impl $operator for F32s {
            type Output = Self;
            lanewise! { $name(other) = $instruction; }
        }
    )+};
}

operators! {
    Add::add = f32x4_add;
    Sub::sub = f32x4_sub;
    Mul::mul = f32x4_mul;
    Div::div = f32x4_div;
}

impl F32s {
    lanewise! {
        pub abs() = f32x4_abs;
        pub ceil() = f32x4_ceil;
        pub floor() = f32x4_floor;
        pub round() = f32x4_nearest;
        pub sqrt() = f32x4_sqrt;
        // NaN on either side gives NaN.
        pub max(other) = f32x4_max;
        pub min(other) = f32x4_min;
        // Comparisons give masks for `select`.
        pub equal(other) = f32x4_eq;
        pub less(other) = f32x4_lt;
        pub less_or_equal(other) = f32x4_le;
    }

    #[inline(always)]
    pub fn new([a, b, c, d]: [f32; 4]) -> Self {
        Self(f32x4(a, b, c, d))
    }

    #[inline(always)]
    pub fn splat(value: f32) -> Self {
        Self(f32x4_splat(value))
    }

    #[inline(always)]
    pub fn lanes(self) -> [f32; 4] {
        let v = self.0;
        [
            f32x4_extract_lane::<0>(v),
            f32x4_extract_lane::<1>(v),
            f32x4_extract_lane::<2>(v),
            f32x4_extract_lane::<3>(v),
        ]
    }

    /// # Safety
    /// Four floats must be readable.
    #[inline(always)]
    pub unsafe fn load(from: *const f32) -> Self {
        // SAFETY: the caller's promise; the load needs no alignment.
        Self(unsafe { v128_load(from.cast()) })
    }

    /// # Safety
    /// Four floats must be writable.
    #[inline(always)]
    pub unsafe fn store(self, to: *mut f32) {
        // SAFETY: the caller's promise; the store needs no alignment.
        unsafe { v128_store(to.cast(), self.0) }
    }

    /// `self · factor + addend`, rounded once or twice.
    #[inline(always)]
    pub fn mul_add(self, factor: Self, addend: Self) -> Self {
        #[cfg(relaxed)]
        return Self(f32x4_relaxed_madd(self.0, factor.0, addend.0));
        #[cfg(not(relaxed))]
        return self * factor + addend;
    }

    /// A cheaper `max`: NaN in `self` stays, and NaN in `other` may or may not.
    #[inline(always)]
    pub fn at_least(self, other: Self) -> Self {
        // With relaxed SIMD on, LLVM 22 turns `pmax` into `relaxed_max(self, other)`, which drops that NaN on x86.
        // In this order x86 and Arm both keep it.
        #[cfg(relaxed)]
        return Self(f32x4_relaxed_max(other.0, self.0));
        #[cfg(not(relaxed))]
        return Self(f32x4_pmax(self.0, other.0));
    }

    /// Like `at_least`, for `min`.
    #[inline(always)]
    pub fn at_most(self, other: Self) -> Self {
        #[cfg(relaxed)]
        return Self(f32x4_relaxed_min(other.0, self.0));
        #[cfg(not(relaxed))]
        return Self(f32x4_pmin(self.0, other.0));
    }

    #[inline(always)]
    pub fn select(self, yes: Self, no: Self) -> Self {
        Self(v128_bitselect(yes.0, no.0, self.0))
    }

    /// A mask as a bit for each lane, from the lowest on.
    #[inline(always)]
    pub fn marks(self) -> u32 {
        i32x4_bitmask(self.0).into()
    }

    #[inline(always)]
    pub fn transpose([a, b, c, d]: [Self; 4]) -> [Self; 4] {
        let low = |a, b| i32x4_shuffle::<0, 4, 1, 5>(a, b);
        let high = |a, b| i32x4_shuffle::<2, 6, 3, 7>(a, b);
        let (e, f, g, h) = (low(a.0, c.0), low(b.0, d.0), high(a.0, c.0), high(b.0, d.0));
        [
            Self(low(e, f)),
            Self(high(e, f)),
            Self(low(g, h)),
            Self(high(g, h)),
        ]
    }

    #[inline(always)]
    pub fn to_bits(self) -> I32s {
        I32s(self.0)
    }
}

impl I32s {
    lanewise! {
        pub and(other) = v128_and;
        pub plus(other) = i32x4_add;
        pub xor(other) = v128_xor;
        pub minus_pairs(other) = i16x8_sub;
        // Wraps in each 16-bit half of a lane.
        pub add_halves(other) = i16x8_add;
        // The sum of each lane's two 16-bit products.
        pub dot_pairs(other) = i32x4_dot_i16x8;
        // Both vectors' lanes, which must fit, as 16-bit values.
        pub narrow(next) = i16x8_narrow_i32x4;
    }

    /// Adds each lane's two 16-bit products. All lanes of `pair` are equal, and `weights` come from `load_pairs`.
    #[inline(always)]
    pub fn plus_pairs(self, pair: Self, weights: Self) -> Self {
        self.plus(pair.dot_pairs(weights))
    }

    #[inline(always)]
    pub fn splat(value: i32) -> Self {
        Self(i32x4_splat(value))
    }

    /// Eight bytes as four pairs, in the order that `plus_pairs` wants.
    ///
    /// # Safety
    /// They must be readable.
    #[inline(always)]
    pub unsafe fn load_pairs(from: *const i8) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { i16x8_load_extend_i8x8(from) })
    }

    #[inline(always)]
    pub fn shift_left(self, bits: u32) -> Self {
        Self(i32x4_shl(self.0, bits))
    }

    /// Shifts zeros in.
    #[inline(always)]
    pub fn shift_right(self, bits: u32) -> Self {
        Self(u32x4_shr(self.0, bits))
    }

    #[inline(always)]
    pub fn to_floats(self) -> F32s {
        F32s(f32x4_convert_i32x4(self.0))
    }

    #[inline(always)]
    pub fn as_float_bits(self) -> F32s {
        F32s(self.0)
    }
}

#[cfg(not(relaxed))]
impl I32s {
    lanewise! {
        pub mul_halves(other) = i16x8_mul;
    }
}

/// What products of bytes need. `Instructions` finds out what they make of a second operand past 127.
#[cfg(relaxed)]
impl I32s {
    lanewise! {
        pub times(other) = i32x4_mul;
        // Both vectors' 16-bit values, which must fit, as signed bytes.
        pub narrow_halves(next) = i8x16_narrow_i16x8;
        // The sum of the two products in each half of a lane. The bytes of `self` are signed.
        pub dot_bytes(other) = i16x8_relaxed_dot_i8x16_i7x16;
    }

    /// Adds the four products of each lane's bytes.
    #[inline(always)]
    pub fn plus_quads(self, signed: Self, other: Self) -> Self {
        Self(i32x4_relaxed_dot_i8x16_i7x16_add(signed.0, other.0, self.0))
    }
}

/// Whether `plus_quads` can run.
#[cfg(relaxed)]
pub fn has_quads() -> bool {
    true
}

/// Asks for a cache line that will be read soon, where an instruction for that exists.
#[inline(always)]
pub fn prefetch(_: *const u8) {}
