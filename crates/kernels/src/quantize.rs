//! Turns activations into 8-bit steps from their zero point, so that padding is plain zero.

use crate::math::ROUNDER;
use crate::parallel::{self, TOUCH};
use crate::simd::{F32s, LANES, constants, for_vectors};
use crate::{Floats, Result};

/// A value becomes `clamp(round_ties_even(x / scale) + zero_point, 0, 255)`, and NaN becomes 0.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quantization {
    /// The scale and zero point come from the tensor's own range, as in DynamicQuantizeLinear.
    Dynamic,
    Static {
        scale: f32,
        zero_point: u8,
    },
}

/// A scale, and the least number of steps: minus the zero point.
#[derive(Clone, Copy)]
pub(crate) struct Grid {
    pub scale: f32,
    least: f32,
}

/// The least and the greatest value, and zero. `None` if a value is not finite.
#[inline(never)]
#[cfg_attr(relaxed, target_feature(enable = "relaxed-simd"))]
fn range(x: &[f32], [low, high]: [f32; 2]) -> Option<[f32; 2]> {
    let (mut low, mut high) = ([F32s::splat(low); 2], [F32s::splat(high); 2]);
    // Only a finite number times zero is zero.
    let mut zeros = [F32s::zero(); 2];
    let (pairs, rest) = x.as_chunks::<{ 2 * LANES }>();
    for pair in pairs {
        for (at, vector) in pair
            .as_chunks::<LANES>()
            .0
            .iter()
            .map(|&lanes| F32s::new(lanes))
            .enumerate()
        {
            (low[at], high[at]) = (low[at].at_most(vector), high[at].at_least(vector));
            zeros[at] = vector.mul_add(zeros[at], zeros[at]);
        }
    }
    let is_finite =
        (zeros[0] + zeros[1]).sum() == 0.0 && rest.iter().all(|value| value.is_finite());
    let low = low[0]
        .at_most(low[1])
        .lanes()
        .iter()
        .chain(rest)
        .fold(0.0, |a, &b| b.min(a));
    let high = high[0]
        .at_least(high[1])
        .lanes()
        .iter()
        .chain(rest)
        .fold(0.0, |a, &b| b.max(a));
    is_finite.then_some([low, high])
}

impl Grid {
    pub fn new(how: Quantization, x: &[f32]) -> Self {
        match how {
            Quantization::Static { scale, zero_point } => Self {
                scale,
                least: -f32::from(zero_point),
            },
            Quantization::Dynamic => {
                let range = x
                    .chunks(1 << 14)
                    .try_fold([0.0; 2], |so_far, chunk| range(chunk, so_far));
                // No scale fits such values, and every product with this one says so.
                let Some([low, high]) = range else {
                    return Self {
                        scale: f32::NAN,
                        least: 0.0,
                    };
                };
                let scale = if high == low {
                    1.0
                } else {
                    (high - low) / 255.0
                };
                Self {
                    scale,
                    least: -(-low / scale).clamp(0.0, 255.0).round_ties_even(),
                }
            }
        }
    }

    /// A function that gives the steps, plus `ROUNDER`.
    #[inline(always)]
    fn biased(self) -> impl Fn(F32s) -> F32s {
        let [scale, least, most] = [self.scale, self.least, self.least + 255.0].map(F32s::splat);
        let [rounder] = constants(&[ROUNDER]);
        move |x| {
            let steps = x / scale;
            // Unlike `at_least`, this turns NaN into a step.
            least.less(steps).select(steps, least).at_most(most) + rounder
        }
    }

    /// The steps as floats.
    #[cfg_attr(relaxed, target_feature(enable = "relaxed-simd"))]
    pub fn floats(self, x: &[f32]) -> Result<Floats> {
        // SAFETY: the ranges cover `x`, and each writes the same positions of the result.
        unsafe {
            let (steps, out) = Floats::uninit(&[x.len()])?;
            parallel::for_ranges(x.len(), TOUCH, &|range| {
                let (from, to) = (x.as_ptr().add(range.start), out.at(range.start));
                let biased = self.biased();
                for_vectors!(range.len(), |at, n| {
                    let steps =
                        biased(F32s::load_some(from.add(at), n, 0.0)) - F32s::splat(ROUNDER);
                    steps.store_some(to.add(at), n)
                });
                Ok(())
            })?;
            Ok(steps)
        }
    }

    /// The steps as 16-bit integers, two in the place of each float. Each run of `run` values starts a new pair.
    pub fn pairs(self, x: &[f32], run: usize) -> Result<Floats> {
        assert!(
            x.len().is_multiple_of(run),
            "the rows do not fit the weights"
        );
        let (runs, words) = (x.len() / run, run.div_ceil(2));
        // SAFETY: each run reads its own values and writes its own words.
        unsafe {
            let (pairs, out) = Floats::uninit(&[runs, words])?;
            parallel::for_ranges(runs, run * TOUCH, &|runs| {
                // Even runs need no padding, so they count as one.
                let step = if run.is_multiple_of(2) { runs.len() } else { 1 };
                runs.step_by(step)
                    .for_each(|at| self.pair_up(&x[at * run..][..step * run], out.at(at * words)));
                Ok(())
            })?;
            Ok(pairs)
        }
    }

    /// # Safety
    /// Half as many floats as `x` has, rounded up, must be writable.
    #[inline(never)]
    #[cfg_attr(relaxed, target_feature(enable = "relaxed-simd"))]
    unsafe fn pair_up(self, x: &[f32], to: *mut f32) {
        let biased = self.biased();
        let pairs = |values: [f32; 2 * LANES]| {
            let [first, second] =
                [0, 1].map(|half| biased(F32s::new(values.as_chunks().0[half])).to_bits());
            first.pair_up(second).as_float_bits()
        };
        let (whole, rest) = x.as_chunks();
        // SAFETY: two vectors of values make one of pairs, and the rest its share of one.
        unsafe {
            whole
                .iter()
                .enumerate()
                .for_each(|(at, &values)| pairs(values).store(to.add(at * LANES)));
            if !rest.is_empty() {
                let padded = core::array::from_fn(|at| rest.get(at).copied().unwrap_or(0.0));
                pairs(padded).store_some(to.add(whole.len() * LANES), rest.len().div_ceil(2));
            }
        }
    }
}

#[cfg(byte_products)]
impl Grid {
    /// What to add to a signed byte of `bytes` to get its steps.
    pub fn byte_offset(self) -> i32 {
        self.least as i32 + 128
    }

    /// Each row as signed bytes, padded to whole vectors with steps of zero, and then the sum of its steps in 32 bits.
    pub fn bytes(self, x: &[f32], depth: usize) -> Result<Floats> {
        assert!(
            x.len().is_multiple_of(depth),
            "the rows do not fit the weights"
        );
        let (rows, pitch) = (x.len() / depth, depth.div_ceil(4 * LANES) * LANES + 1);
        // SAFETY: each row writes its own `pitch` words.
        unsafe {
            let (bytes, out) = Floats::uninit(&[rows, pitch])?;
            parallel::for_ranges(rows, depth * TOUCH, &|rows| {
                rows.for_each(|row| {
                    self.row_of_bytes(&x[row * depth..][..depth], out.at(row * pitch))
                });
                Ok(())
            })?;
            Ok(bytes)
        }
    }

    /// # Safety
    /// A row of `bytes` must be writable.
    #[inline(never)]
    #[cfg_attr(relaxed, target_feature(enable = "relaxed-simd"))]
    unsafe fn row_of_bytes(self, x: &[f32], mut to: *mut f32) {
        use crate::simd::I32s;
        let (biased, offset) = (self.biased(), I32s::splat(-self.byte_offset()));
        let ((whole, rest), mut last, mut sums) = (x.as_chunks(), [0.0; 4 * LANES], I32s::splat(0));
        last[..rest.len()].copy_from_slice(rest);
        for values in whole.iter().chain((!rest.is_empty()).then_some(&last)) {
            let steps: [I32s; 4] =
                core::array::from_fn(|at| biased(F32s::new(values.as_chunks().0[at])).to_bits());
            // The low halves are the steps themselves.
            sums = steps.into_iter().fold(sums, |sums, steps| {
                sums.plus(steps.shift_left(16).high_halves())
            });
            let [a, b, c, d] = steps.map(|steps| steps.plus(offset));
            // SAFETY: four vectors of values make one of bytes.
            unsafe {
                a.pair_up(b)
                    .low_bytes(c.pair_up(d))
                    .as_float_bits()
                    .store(to);
                to = to.add(LANES);
            }
        }
        let total = sums
            .as_float_bits()
            .lanes()
            .map(f32::to_bits)
            .into_iter()
            .fold(0, u32::wrapping_add);
        // SAFETY: the row ends with its total.
        unsafe { to.cast::<u32>().write(total) };
    }
}
