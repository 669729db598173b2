//! The 256-bit vectors of x86-64 with AVX2 and FMA. `wasm.rs` says what each method must do.
//!
//! This file is compiled only where the whole program may use those instructions. That is all the safety that its
//! intrinsics need, but for those that take a pointer.

use core::arch::asm;
use core::arch::x86_64::*;
use core::array::from_fn;
use core::mem::transmute;
use core::ops::{Add, Div, Mul, Sub};

pub const LANES: usize = 8;

/// Twelve sums, two vectors of weights and a value fill all but one of the sixteen registers.
pub const ROWS: usize = 6;

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct F32s(__m256);

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct I32s(__m256i);

intrinsics! {
    impl Add for F32s { add(a, b) = _mm256_add_ps(a, b); }
    impl Sub for F32s { sub(a, b) = _mm256_sub_ps(a, b); }
    impl Mul for F32s { mul(a, b) = _mm256_mul_ps(a, b); }
    impl Div for F32s { div(a, b) = _mm256_div_ps(a, b); }
}

impl F32s {
    intrinsics! {
        pub abs(a) = _mm256_andnot_ps(_mm256_set1_ps(-0.0), a);
        pub ceil(a) = _mm256_ceil_ps(a);
        pub floor(a) = _mm256_floor_ps(a);
        pub round(a) = _mm256_round_ps::<{ _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC }>(a);
        pub sqrt(a) = _mm256_sqrt_ps(a);
        // These instructions give their second operand if either is NaN. A mask of ones is a NaN too.
        pub max(a, b) = _mm256_or_ps(_mm256_max_ps(a, b), _mm256_cmp_ps::<_CMP_UNORD_Q>(a, a));
        pub min(a, b) = _mm256_or_ps(_mm256_min_ps(a, b), _mm256_cmp_ps::<_CMP_UNORD_Q>(a, a));
        pub at_least(a, b) = _mm256_max_ps(b, a);
        pub at_most(a, b) = _mm256_min_ps(b, a);
        pub equal(a, b) = _mm256_cmp_ps::<_CMP_EQ_OQ>(a, b);
        pub less(a, b) = _mm256_cmp_ps::<_CMP_LT_OQ>(a, b);
        pub less_or_equal(a, b) = _mm256_cmp_ps::<_CMP_LE_OQ>(a, b);
        pub select(mask, yes, no) = _mm256_blendv_ps(no, yes, mask);
        pub mul_add(a, factor, addend) = _mm256_fmadd_ps(a, factor, addend);
    }

    plain_data!(__m256);

    #[inline(always)]
    pub fn splat(value: f32) -> Self {
        // SAFETY: see the module.
        Self(unsafe { _mm256_set1_ps(value) })
    }

    /// # Safety
    /// `count` floats, fewer than a vector, must be readable.
    #[inline(always)]
    pub(super) unsafe fn load_part(from: *const f32, count: usize, rest: f32) -> Self {
        // SAFETY: a masked load touches only the chosen lanes.
        unsafe {
            let mask = _mm256_cmpgt_epi32(
                _mm256_set1_epi32(count as i32),
                _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7),
            );
            Self(_mm256_castsi256_ps(mask))
                .select(Self(_mm256_maskload_ps(from, mask)), Self::splat(rest))
        }
    }

    /// In pieces, since a masked store takes tens of cycles on AMD's cores.
    ///
    /// # Safety
    /// `count` floats, fewer than a vector, must be writable.
    #[inline(always)]
    pub(super) unsafe fn store_part(self, mut to: *mut f32, count: usize) {
        // SAFETY: the pieces add up to `count`.
        unsafe {
            let mut left = _mm256_castps256_ps128(self.0);
            if count & 4 != 0 {
                _mm_storeu_ps(to, left);
                (left, to) = (_mm256_extractf128_ps::<1>(self.0), to.add(4));
            }
            if count & 2 != 0 {
                _mm_storeu_si64(to.cast(), _mm_castps_si128(left));
                (left, to) = (_mm_movehl_ps(left, left), to.add(2));
            }
            if count & 1 != 0 {
                _mm_store_ss(to, left);
            }
        }
    }

    #[inline(always)]
    pub fn marks(self) -> u32 {
        // SAFETY: see the module.
        unsafe { _mm256_movemask_ps(self.0) as u32 }
    }

    #[inline(always)]
    pub fn transpose(rows: [Self; LANES]) -> [Self; LANES] {
        // SAFETY: see the module.
        unsafe {
            // Two rounds of interleaving transpose each 4×4 quarter. Then two of the quarters change places.
            let interleave = |rows: [__m256; LANES]| {
                from_fn(|at| {
                    let first = at / 4 * 4 + at % 4 / 2;
                    let (a, b) = (rows[first], rows[first + 2]);
                    if at % 2 == 0 {
                        _mm256_unpacklo_ps(a, b)
                    } else {
                        _mm256_unpackhi_ps(a, b)
                    }
                })
            };
            let quarters = interleave(interleave(rows.map(|row| row.0)));
            from_fn(|at| {
                let (a, b) = (quarters[at % 4], quarters[at % 4 + 4]);
                Self(if at < 4 {
                    _mm256_permute2f128_ps::<0x20>(a, b)
                } else {
                    _mm256_permute2f128_ps::<0x31>(a, b)
                })
            })
        }
    }
}

/// Packing works within each half of a vector, and leaves the middle quarters swapped.
const IN_ORDER: i32 = 0b11_01_10_00;

impl I32s {
    intrinsics! {
        pub and(a, b) = _mm256_and_si256(a, b);
        pub plus(a, b) = _mm256_add_epi32(a, b);
        pub times(a, b) = _mm256_mullo_epi32(a, b);
        pub minus_pairs(a, b) = _mm256_sub_epi16(a, b);
        pub plus_pairs(sum, pair, weights) = _mm256_add_epi32(sum, _mm256_madd_epi16(pair, weights));
        pub xor(a, b) = _mm256_xor_si256(a, b);
        pub add_halves(a, b) = _mm256_add_epi16(a, b);
        pub dot_pairs(a, b) = _mm256_madd_epi16(a, b);
        pub dot_bytes(signed, unsigned) = _mm256_maddubs_epi16(unsigned, signed);
        pub narrow(a, b) = _mm256_permute4x64_epi64::<IN_ORDER>(_mm256_packs_epi32(a, b));
        pub narrow_halves(a, b) = _mm256_permute4x64_epi64::<IN_ORDER>(_mm256_packs_epi16(a, b));
    }

    #[inline(always)]
    pub fn plus_quads(mut self, signed: Self, unsigned: Self) -> Self {
        // SAFETY: only a fused `Dot` calls this, once `has_quads` has allowed it, and it touches only these registers.
        // The intrinsic could not be inlined into a program that is compiled without AVX-VNNI.
        unsafe {
            asm!(
                "{{vex}} vpdpbusd {}, {}, {}",
                inout(ymm_reg) self.0,
                in(ymm_reg) unsigned.0,
                in(ymm_reg) signed.0,
                options(nomem, nostack, preserves_flags),
            );
        }
        self
    }

    #[inline(always)]
    pub fn splat(value: i32) -> Self {
        // SAFETY: see the module.
        Self(unsafe { _mm256_set1_epi32(value) })
    }

    /// # Safety
    /// Two bytes for each lane must be readable.
    #[inline(always)]
    pub unsafe fn load_pairs(from: *const i8) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { _mm256_cvtepi8_epi16(_mm_loadu_si128(from.cast())) })
    }

    #[inline(always)]
    pub fn shift_left(self, bits: u32) -> Self {
        // SAFETY: see the module.
        Self(unsafe { _mm256_sllv_epi32(self.0, Self::splat(bits as i32).0) })
    }

    #[inline(always)]
    pub fn shift_right(self, bits: u32) -> Self {
        // SAFETY: see the module.
        Self(unsafe { _mm256_srlv_epi32(self.0, Self::splat(bits as i32).0) })
    }

    #[inline(always)]
    pub fn to_floats(self) -> F32s {
        // SAFETY: see the module.
        F32s(unsafe { _mm256_cvtepi32_ps(self.0) })
    }

    #[inline(always)]
    pub fn as_float_bits(self) -> F32s {
        // SAFETY: see the module.
        F32s(unsafe { _mm256_castsi256_ps(self.0) })
    }
}

pub fn has_quads() -> bool {
    is_x86_feature_detected!("avxvnni")
}

#[inline(always)]
pub fn prefetch(address: *const u8) {
    // SAFETY: a prefetch may name any address.
    unsafe { _mm_prefetch::<_MM_HINT_T1>(address.cast()) }
}
