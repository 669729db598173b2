//! Activations as signed bytes, for products with 4-bit weights.
//!
//! Each group is rounded in steps of a 127th of its largest value. What that leaves over can be rounded again, in finer
//! steps. Three such *digits* hold a group as exactly as a float holds its largest value.

use core::array::from_fn;
use core::hint::black_box;
use core::sync::atomic::{AtomicBool, Ordering};

use crate::math::ROUNDER;
use crate::parallel::{self, TOUCH};
use crate::simd::{F32s, I32s, Instructions, LANES, PER_WORD, constants};
use crate::{Floats, Result};

/// Activations that share a scale. Half of their products with weights up to 15 fit a partial sum of 16 bits.
pub const GROUP: usize = 32;
pub const WORDS: usize = GROUP / PER_WORD;

/// The usual zero point of weights, which the integer sums allow for.
pub const CENTER: f32 = 8.0;

/// No sum overflows while activations, scales and zero points are below this, whatever the order of the factors.
pub const HUGE: f32 = 1e9;

/// The steps of the third digit are normal floats while a group's largest value is above this.
const TINY: f32 = 1e-20;

const LARGEST_STEP: f32 = 127.0;

/// One digit of a group.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Digit {
    pub words: [i32; WORDS],
    /// The partial sum that takes `CENTER` from every weight.
    pub start: i32,
    pub step: f32,
    /// The sum of the values.
    pub total: f32,
}

/// The rows of `x` as `[rows, groups, digits]` of `Digit`. `None` if a value is not finite, or of an extreme size.
pub fn round(
    x: &[f32],
    depth: usize,
    digits: usize,
    instructions: Instructions,
) -> Result<Option<Floats>> {
    assert!(
        x.len().is_multiple_of(depth),
        "the rows do not fit the weights"
    );
    let rows = x.len() / depth;
    let pitch = depth.div_ceil(GROUP) * digits * (size_of::<Digit>() / size_of::<f32>());
    let is_extreme = AtomicBool::new(false);
    // SAFETY: each row writes its own digits, and all are written unless one is extreme.
    unsafe {
        let (rounded, out) = Floats::uninit(&[rows, pitch])?;
        parallel::for_ranges(rows, depth.saturating_mul(TOUCH), &|rows| {
            for row in rows {
                let (values, to) = (&x[row * depth..][..depth], out.at(row * pitch).cast());
                if !round_row(values, digits, instructions.is_fused(), to) {
                    is_extreme.store(true, Ordering::Relaxed);
                }
            }
            Ok(())
        })?;
        Ok((!is_extreme.into_inner()).then_some(rounded))
    }
}

/// Returns whether all groups were of a moderate size.
///
/// # Safety
/// So many digits must be writable for each group.
#[inline(never)]
#[cfg_attr(relaxed, target_feature(enable = "relaxed-simd"))]
unsafe fn round_row(row: &[f32], digits: usize, is_fused: bool, mut to: *mut Digit) -> bool {
    let [rounder, finer] = constants(&[ROUNDER, 2.0 * LARGEST_STEP]);
    let unbias = I32s::splat(black_box(ROUNDER.to_bits() as i32).wrapping_neg());
    let start_mask = if is_fused { -1 } else { 0xffff };
    let ((whole, rest), mut last) = (row.as_chunks(), [0.0; GROUP]);
    last[..rest.len()].copy_from_slice(rest);
    for group in whole.iter().chain((!rest.is_empty()).then_some(&last)) {
        let values: [F32s; GROUP / LANES] = from_fn(|at| F32s::new(group.as_chunks().0[at]));
        let mut largest = values[0].abs();
        for value in &values[1..] {
            largest = largest.at_least(value.abs());
        }
        let largest = largest
            .across(
                #[inline(always)]
                |a, b| a.at_least(b),
            )
            .lanes()[0];
        if largest != 0.0 && !(TINY..HUGE).contains(&largest) {
            return false;
        }
        let mut step = largest.max(TINY) / LARGEST_STEP;
        let inverse = F32s::splat(1.0 / step);
        let mut steps = values.map(|value| value * inverse);
        for _ in 0..digits {
            let mut sums = F32s::zero();
            let mut integers = [unbias; GROUP / LANES];
            for (integer, steps) in integers.iter_mut().zip(&mut steps) {
                let biased = *steps + rounder;
                let rounded = biased - rounder;
                *integer = biased.to_bits().plus(unbias);
                *steps = (*steps - rounded) * finer;
                sums = sums + rounded;
            }
            // A NaN may have slipped past the search for the largest.
            let sum = sums.sum();
            if sum.is_nan() {
                return false;
            }
            // SAFETY: the caller's promise; the vectors fill the words.
            unsafe {
                let words = (&raw mut (*to).words).cast::<f32>();
                for (at, &parts) in integers.as_chunks::<PER_WORD>().0.iter().enumerate() {
                    I32s::pack(parts)
                        .as_float_bits()
                        .store(words.add(at * LANES));
                }
                (*to).start = (sum * -CENTER) as i32 & start_mask;
                (*to).step = step;
                (*to).total = sum * step;
                to = to.add(1);
            }
            step /= 2.0 * LARGEST_STEP;
        }
    }
    true
}
