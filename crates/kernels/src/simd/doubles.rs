//! The one operation on float64 that LLVM does not find by itself.

/// `sums + factor · row`, rounded once or twice.
#[cfg(relaxed)]
#[inline(always)]
pub fn plus_multiple(sums: [f64; 4], factor: f64, row: [f64; 4]) -> [f64; 4] {
    use core::arch::wasm32::{f64x2_relaxed_madd, f64x2_splat, v128};
    // SAFETY: any bits make a vector and a float, and the sizes are equal.
    unsafe {
        let [sums, row] = core::mem::transmute::<[[f64; 4]; 2], [[v128; 2]; 2]>([sums, row]);
        let low = f64x2_relaxed_madd(f64x2_splat(factor), row[0], sums[0]);
        let high = f64x2_relaxed_madd(f64x2_splat(factor), row[1], sums[1]);
        core::mem::transmute::<[v128; 2], [f64; 4]>([low, high])
    }
}

/// `sums + factor · row`, rounded once or twice.
#[cfg(not(relaxed))]
#[inline(always)]
pub fn plus_multiple(sums: [f64; 4], factor: f64, row: [f64; 4]) -> [f64; 4] {
    core::array::from_fn(|at| match cfg!(any(avx2, neon)) {
        true => factor.mul_add(row[at], sums[at]),
        false => factor * row[at] + sums[at],
    })
}
