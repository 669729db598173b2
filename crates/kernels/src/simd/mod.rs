//! The only code that knows an instruction set. Each has a file with the same types, which also says how many lanes a
//! vector has and how many rows a product's tile. `build.rs` chooses among them.
//!
//! Relaxed SIMD is switched on function by function, so that both wasm builds share every other crate. A function
//! whose loop reaches `mul_add`, `at_least` or `at_most` must carry
//! `#[cfg_attr(relaxed, target_feature(enable = "relaxed-simd"))]`, with only `#[inline(always)]` helpers in between:
//! otherwise each of those becomes a call.

#[cfg(any(avx2, neon))]
#[macro_use]
mod native;

#[cfg_attr(simd128, path = "wasm.rs")]
#[cfg_attr(avx2, path = "avx2.rs")]
#[cfg_attr(neon, path = "neon.rs")]
#[cfg_attr(portable, path = "portable.rs")]
mod arch;

mod dot;
pub mod doubles;

pub use arch::*;
pub use dot::*;

impl F32s {
    /// Reads `count` floats, from one up to a whole vector; the other lanes hold `rest`.
    ///
    /// # Safety
    /// That many must be readable.
    #[inline(always)]
    pub unsafe fn load_some(from: *const f32, count: usize, rest: f32) -> Self {
        // SAFETY: the caller's promise.
        unsafe {
            if count >= LANES {
                Self::load(from)
            } else {
                Self::load_part(from, count, rest)
            }
        }
    }

    /// Writes `count` floats, from one up to a whole vector.
    ///
    /// # Safety
    /// That many must be writable.
    #[inline(always)]
    pub unsafe fn store_some(self, to: *mut f32, count: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            if count >= LANES {
                self.store(to)
            } else {
                self.store_part(to, count)
            }
        }
    }

    #[inline(always)]
    pub fn zero() -> Self {
        Self::splat(0.0)
    }

    #[inline(always)]
    pub fn sum(self) -> f32 {
        pairwise(self.lanes(), |a, b| a + b)
    }

    /// All lanes joined, in every lane.
    #[inline(always)]
    pub fn across(self, join: impl Fn(Self, Self) -> Self) -> Self {
        pairwise(self.lanes().map(Self::splat), join)
    }
}

/// Parts of a vector of four lanes.
#[cfg(not(avx2))]
impl F32s {
    /// # Safety
    /// `count` floats, from one to three, must be readable.
    #[inline(always)]
    unsafe fn load_part(from: *const f32, count: usize, rest: f32) -> Self {
        // SAFETY: only the first `count` are read.
        unsafe {
            let lane = |at: usize| if at < count { *from.add(at) } else { rest };
            Self::new([*from, lane(1), lane(2), rest])
        }
    }

    /// # Safety
    /// `count` floats, from one to three, must be writable.
    #[inline(always)]
    unsafe fn store_part(self, to: *mut f32, count: usize) {
        let [first, second, third, _] = self.lanes();
        // SAFETY: only the first `count` are written.
        unsafe {
            *to = first;
            if count > 1 {
                *to.add(1) = second;
            }
            if count > 2 {
                *to.add(2) = third;
            }
        }
    }
}

/// Joins neighbours, then neighbouring results, until one is left.
#[inline(always)]
pub fn pairwise<T: Copy>(mut values: [T; LANES], join: impl Fn(T, T) -> T) -> T {
    for round in 0..LANES.ilog2() {
        for at in 0..(LANES / 2) >> round {
            values[at] = join(values[2 * at], values[2 * at + 1]);
        }
    }
    values[0]
}

/// Vectors of constants, for a loop to keep in registers. V8 rebuilds a literal vector at each use, in three
/// instructions, so on wasm these are hidden from the compiler.
#[inline(always)]
pub fn constants<const N: usize>(values: &'static [f32; N]) -> [F32s; N] {
    (if cfg!(simd128) {
        core::hint::black_box(values)
    } else {
        values
    })
    .map(F32s::splat)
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
