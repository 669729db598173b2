//! The only code that knows an instruction set. Another one needs another file with the same two types.
//!
//! Relaxed SIMD is switched on function by function, so that both wasm builds share every other crate. A function
//! whose loop reaches `mul_add`, `at_least` or `at_most` must carry
//! `#[cfg_attr(relaxed, target_feature(enable = "relaxed-simd"))]`, with only `#[inline(always)]` helpers in between:
//! otherwise each of those becomes a call.

#[cfg_attr(simd128, path = "wasm.rs")]
#[cfg_attr(not(simd128), path = "portable.rs")]
mod arch;

pub use arch::{F32x4, I32x4};

pub const LANES: usize = 4;

impl F32x4 {
    /// Reads `count` floats, from one to four; the other lanes hold `rest`.
    ///
    /// # Safety
    /// That many must be readable.
    #[inline(always)]
    pub unsafe fn load_some(from: *const f32, count: usize, rest: f32) -> Self {
        // SAFETY: only the first `count` are read.
        unsafe {
            if count >= LANES {
                return Self::load(from);
            }
            let lane = |at: usize| if at < count { *from.add(at) } else { rest };
            Self::new([*from, lane(1), lane(2), rest])
        }
    }

    /// Writes `count` floats, from one to four.
    ///
    /// # Safety
    /// That many must be writable.
    #[inline(always)]
    pub unsafe fn store_some(self, to: *mut f32, count: usize) {
        // SAFETY: only the first `count` are written.
        unsafe {
            if count >= LANES {
                return self.store(to);
            }
            let [first, second, third, _] = self.lanes();
            *to = first;
            if count > 1 {
                *to.add(1) = second;
            }
            if count > 2 {
                *to.add(2) = third;
            }
        }
    }

    #[inline(always)]
    pub fn zero() -> Self {
        Self::splat(0.0)
    }

    #[inline(always)]
    pub fn sum(self) -> f32 {
        let [a, b, c, d] = self.lanes();
        (a + b) + (c + d)
    }
}

/// Vectors of constants, for a loop to keep in registers. V8 rebuilds a literal vector at each use, in three
/// instructions, so these are hidden from the compiler.
#[inline(always)]
pub fn constants<const N: usize>(values: &'static [f32; N]) -> [F32x4; N] {
    core::hint::black_box(values).map(F32x4::splat)
}

/// Runs the body with the start and the size of each vector in `0..len`. Whole vectors get a copy of their own, in
/// which the size is a constant.
macro_rules! for_vectors {
    ($len:expr, |$at:ident, $count:ident| $body:expr) => {{
        let len: usize = $len;
        let mut $at = 0;
        while $at + $crate::simd::LANES <= len {
            let $count = $crate::simd::LANES;
            $body;
            $at += $crate::simd::LANES;
        }
        if $at < len {
            let $count = len % $crate::simd::LANES;
            $body;
        }
    }};
}

pub(crate) use for_vectors;
