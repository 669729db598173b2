//! The 128-bit vectors of 64-bit Arm. `wasm.rs` says what each method must do.
//!
//! This file is compiled only where the whole program may use NEON. That is all the safety that its intrinsics need,
//! but for those that take a pointer.

use core::arch::aarch64::*;
use core::arch::asm;
use core::mem::transmute;
use core::ops::{Add, Div, Mul, Sub};

pub const LANES: usize = 4;

/// Sixteen sums keep four pipelines of four cycles busy, and leave half of the registers for the operands.
pub const ROWS: usize = 8;

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct F32s(float32x4_t);

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct I32s(int32x4_t);

intrinsics! {
    impl Add for F32s { add(a, b) = vaddq_f32(a, b); }
    impl Sub for F32s { sub(a, b) = vsubq_f32(a, b); }
    impl Mul for F32s { mul(a, b) = vmulq_f32(a, b); }
    impl Div for F32s { div(a, b) = vdivq_f32(a, b); }
}

impl F32s {
    intrinsics! {
        pub abs(a) = vabsq_f32(a);
        pub ceil(a) = vrndpq_f32(a);
        pub floor(a) = vrndmq_f32(a);
        pub round(a) = vrndnq_f32(a);
        pub sqrt(a) = vsqrtq_f32(a);
        pub max(a, b) = vmaxq_f32(a, b);
        pub min(a, b) = vminq_f32(a, b);
        pub at_least(a, b) = vmaxq_f32(a, b);
        pub at_most(a, b) = vminq_f32(a, b);
        pub equal(a, b) = vreinterpretq_f32_u32(vceqq_f32(a, b));
        pub less(a, b) = vreinterpretq_f32_u32(vcltq_f32(a, b));
        pub less_or_equal(a, b) = vreinterpretq_f32_u32(vcleq_f32(a, b));
        pub select(mask, yes, no) = vbslq_f32(vreinterpretq_u32_f32(mask), yes, no);
        pub mul_add(a, factor, addend) = vfmaq_f32(addend, a, factor);
    }

    plain_data!(float32x4_t);

    #[inline(always)]
    pub fn splat(value: f32) -> Self {
        // SAFETY: see the module.
        Self(unsafe { vdupq_n_f32(value) })
    }

    #[inline(always)]
    pub fn marks(self) -> u32 {
        const BITS: [u32; LANES] = [1, 2, 4, 8];
        // SAFETY: see the module.
        unsafe {
            let bits = vld1q_u32(BITS.as_ptr());
            vaddvq_u32(vandq_u32(vreinterpretq_u32_f32(self.0), bits))
        }
    }

    #[inline(always)]
    pub fn transpose([a, b, c, d]: [Self; LANES]) -> [Self; LANES] {
        // SAFETY: see the module.
        unsafe {
            let (e, f) = (vzipq_f32(a.0, c.0), vzipq_f32(b.0, d.0));
            let (low, high) = (vzipq_f32(e.0, f.0), vzipq_f32(e.1, f.1));
            [low.0, low.1, high.0, high.1].map(Self)
        }
    }
}

impl I32s {
    intrinsics! {
        pub and(a, b) = vandq_s32(a, b);
        pub plus(a, b) = vaddq_s32(a, b);
        pub minus_pairs(a, b) = vreinterpretq_s32_s16(vsubq_s16(vreinterpretq_s16_s32(a), vreinterpretq_s16_s32(b)));
        pub plus_pairs(sum, pair, weights) = {
            let (pair, weights) = (vreinterpretq_s16_s32(pair), vreinterpretq_s16_s32(weights));
            vmlal_high_laneq_s16::<1>(vmlal_laneq_s16::<0>(sum, vget_low_s16(weights), pair), weights, pair)
        };
        pub xor(a, b) = veorq_s32(a, b);
        pub add_halves(a, b) = vreinterpretq_s32_s16(vaddq_s16(vreinterpretq_s16_s32(a), vreinterpretq_s16_s32(b)));
        pub dot_pairs(a, b) = {
            let (a, b) = (vreinterpretq_s16_s32(a), vreinterpretq_s16_s32(b));
            vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b))
        };
        pub narrow(a, b) = vreinterpretq_s32_s16(vuzp1q_s16(vreinterpretq_s16_s32(a), vreinterpretq_s16_s32(b)));
    }

    #[inline(always)]
    pub fn splat(value: i32) -> Self {
        // SAFETY: see the module.
        Self(unsafe { vdupq_n_s32(value) })
    }

    /// The first of each pair goes to the lower half, where a widening multiplication takes its operands from.
    ///
    /// # Safety
    /// Two bytes for each lane must be readable.
    #[inline(always)]
    pub unsafe fn load_pairs(from: *const i8) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe {
            vreinterpretq_s32_s16(vmovl_s8(vtbl1_s8(
                vld1_s8(from),
                vcreate_s8(0x0705_0301_0604_0200),
            )))
        })
    }

    #[inline(always)]
    pub fn shift_left(self, bits: u32) -> Self {
        // SAFETY: see the module.
        Self(unsafe { vshlq_s32(self.0, vdupq_n_s32(bits as i32)) })
    }

    #[inline(always)]
    pub fn shift_right(self, bits: u32) -> Self {
        // SAFETY: see the module.
        Self(unsafe {
            vreinterpretq_s32_u32(vshlq_u32(
                vreinterpretq_u32_s32(self.0),
                vdupq_n_s32(-(bits as i32)),
            ))
        })
    }

    #[inline(always)]
    pub fn to_floats(self) -> F32s {
        // SAFETY: see the module.
        F32s(unsafe { vcvtq_f32_s32(self.0) })
    }

    #[inline(always)]
    pub fn as_float_bits(self) -> F32s {
        // SAFETY: see the module.
        F32s(unsafe { vreinterpretq_f32_s32(self.0) })
    }
}

#[cfg(not(byte_products))]
impl I32s {
    intrinsics! {
        pub mul_halves(a, b) = vreinterpretq_s32_s16(vmulq_s16(vreinterpretq_s16_s32(a), vreinterpretq_s16_s32(b)));
    }
}

#[cfg(byte_products)]
impl I32s {
    intrinsics! {
        pub times(a, b) = vmulq_s32(a, b);
        pub narrow_halves(a, b) = vreinterpretq_s32_s8(vuzp1q_s8(vreinterpretq_s8_s32(a), vreinterpretq_s8_s32(b)));
        pub dot_bytes(a, b) = {
            let (a, b) = (vreinterpretq_s8_s32(a), vreinterpretq_s8_s32(b));
            vreinterpretq_s32_s16(vpaddq_s16(vmull_s8(vget_low_s8(a), vget_low_s8(b)), vmull_high_s8(a, b)))
        };
    }

    #[inline(always)]
    pub fn plus_quads(mut self, signed: Self, other: Self) -> Self {
        // SAFETY: the target has the dot product, whose intrinsic is not stable, and it touches only these registers.
        unsafe {
            asm!(
                "sdot {:v}.4s, {:v}.16b, {:v}.16b",
                inout(vreg) self.0,
                in(vreg) signed.0,
                in(vreg) other.0,
                options(pure, nomem, nostack, preserves_flags),
            );
        }
        self
    }
}

#[cfg(byte_products)]
pub fn has_quads() -> bool {
    true
}

#[inline(always)]
pub fn prefetch(address: *const u8) {
    // SAFETY: a prefetch may name any address.
    unsafe {
        asm!("prfm pldl2keep, [{}]", in(reg) address, options(readonly, nostack, preserves_flags))
    }
}
