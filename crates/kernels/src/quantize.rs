//! Turns activations into 8-bit steps from their zero point, so that padding is plain zero.

use core::array::from_fn;

use crate::math::ROUNDER;
use crate::parallel::{self, TOUCH};
#[cfg(byte_products)]
use crate::simd::Sign;
use crate::simd::{F32s, I32s, LANES, constants, for_vectors};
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

    /// The steps as 16-bit integers, two in the place of each float. Each run of `run` values starts a new word.
    pub fn pairs(self, x: &[f32], run: usize) -> Result<Floats> {
        self.words::<2>(x, run, Coding { offset: 0, flip: 0 })
    }

    /// `N` values in each word. The last word of a run is filled up with steps of zero.
    fn words<const N: usize>(self, x: &[f32], run: usize, coding: Coding) -> Result<Floats> {
        assert!(
            x.len().is_multiple_of(run),
            "the rows do not fit the weights"
        );
        let (runs, words) = (x.len() / run, run.div_ceil(N));
        // SAFETY: each run reads its own values and writes its own words.
        unsafe {
            let (result, out) = Floats::uninit(&[runs, words])?;
            parallel::for_ranges(runs, run * TOUCH, &|runs| {
                let values = &x[runs.start * run..runs.end * run];
                // Runs that need no filling count as one.
                let run = if run.is_multiple_of(N) {
                    values.len()
                } else {
                    run
                };
                self.write_words::<N>(values, run, coding, out.at(runs.start * words));
                Ok(())
            })?;
            Ok(result)
        }
    }

    /// # Safety
    /// The words of each run must be writable.
    #[inline(never)]
    #[cfg_attr(relaxed, target_feature(enable = "relaxed-simd"))]
    unsafe fn write_words<const N: usize>(
        self,
        x: &[f32],
        run: usize,
        coding: Coding,
        mut to: *mut f32,
    ) {
        let biased = self.biased();
        let offset = I32s::splat(coding.offset - ROUNDER.to_bits() as i32);
        let (flip, zero) = (I32s::splat(coding.flip), I32s::splat(coding.offset));
        for values in x.chunks_exact(run) {
            let whole = values.chunks_exact(N * LANES);
            let rest = whole.remainder();
            // SAFETY: `N` vectors of values make one of words, and the rest its share of one.
            unsafe {
                for values in whole {
                    let mut parts = [zero; N];
                    for (at, part) in parts.iter_mut().enumerate() {
                        *part = biased(F32s::load(values.as_ptr().add(at * LANES)))
                            .to_bits()
                            .plus(offset);
                    }
                    I32s::pack(parts).xor(flip).as_float_bits().store(to);
                    to = to.add(LANES);
                }
                if !rest.is_empty() {
                    let mut parts = [zero; N];
                    for (part, values) in parts.iter_mut().zip(rest.chunks(LANES)) {
                        let lanes = F32s::load_some(values.as_ptr(), values.len(), 0.0);
                        let is_filling = F32s::splat(values.len() as f32)
                            .less_or_equal(F32s::new(from_fn(|lane| lane as f32)));
                        *part = is_filling
                            .select(F32s::splat(ROUNDER), biased(lanes))
                            .to_bits()
                            .plus(offset);
                    }
                    let words = rest.len().div_ceil(N);
                    I32s::pack(parts)
                        .xor(flip)
                        .as_float_bits()
                        .store_some(to, words);
                    to = to.add(words);
                }
            }
        }
    }
}

/// How steps are written: plus an offset, after which they must fit with their signs, and with some bits flipped.
#[derive(Clone, Copy)]
struct Coding {
    offset: i32,
    flip: i32,
}

#[cfg(byte_products)]
impl Grid {
    /// What a byte of `bytes` is worth where there are no steps.
    pub fn zero_byte(self, sign: Sign) -> i32 {
        let zero_point = -self.least as i32;
        match sign {
            Sign::Signed => zero_point - 128,
            Sign::Unsigned => zero_point,
        }
    }

    /// The steps plus `zero_byte`, four in the place of each float. Each run of `run` values starts a new word.
    pub fn bytes(self, x: &[f32], run: usize, sign: Sign) -> Result<Floats> {
        let coding = Coding {
            offset: self.zero_byte(Sign::Signed),
            flip: match sign {
                Sign::Signed => 0,
                Sign::Unsigned => i32::from_ne_bytes([128; 4]),
            },
        };
        self.words::<4>(x, run, coding)
    }
}
