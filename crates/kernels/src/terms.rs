//! Sums and maxima of shifted runs of floats: the inner loop of pools, of resampling, and of filters along rows.

use core::array::from_fn;

use crate::simd::{F32s, LANES};

/// Element `at` of a term lies at `from + offset + at · stride`.
#[derive(Clone, Copy)]
pub(crate) struct Terms<'a> {
    pub from: *const f32,
    /// One for each term.
    pub offsets: &'a [usize],
    pub stride: usize,
}

/// `(start + Σ weight · term) / divisor`
#[derive(Clone, Copy)]
pub(crate) struct Sum<'a> {
    /// At least one for each term.
    pub weights: &'a [f32],
    pub start: f32,
    pub divisor: f32,
}

impl<'a> Sum<'a> {
    pub fn weighted(weights: &'a [f32]) -> Self {
        Self {
            weights,
            start: 0.0,
            divisor: 1.0,
        }
    }
}

/// How terms become one.
trait Fold: Copy {
    type State: Copy;

    fn start(self) -> Self::State;

    /// # Safety
    /// `term` must be the number of a term.
    unsafe fn step(self, state: Self::State, term: usize, value: F32s) -> Self::State;

    fn end(self, state: Self::State) -> F32s;
}

impl Fold for Sum<'_> {
    type State = F32s;

    #[inline(always)]
    fn start(self) -> F32s {
        F32s::splat(self.start)
    }

    #[inline(always)]
    unsafe fn step(self, sum: F32s, term: usize, value: F32s) -> F32s {
        // SAFETY: each term has a weight.
        let weight = unsafe { *self.weights.get_unchecked(term) };
        value.mul_add(F32s::splat(weight), sum)
    }

    #[inline(always)]
    fn end(self, sum: F32s) -> F32s {
        if self.divisor == 1.0 {
            sum
        } else {
            sum / F32s::splat(self.divisor)
        }
    }
}

/// The quick maximum may skip NaN, so a sum of magnitudes, which is NaN exactly if one of them is, goes with it.
#[derive(Clone, Copy)]
struct Greatest;

impl Fold for Greatest {
    type State = [F32s; 2];

    #[inline(always)]
    fn start(self) -> Self::State {
        [F32s::splat(f32::NEG_INFINITY), F32s::zero()]
    }

    #[inline(always)]
    unsafe fn step(self, [greatest, magnitude]: Self::State, _: usize, value: F32s) -> Self::State {
        [greatest.at_least(value), magnitude + value.abs()]
    }

    #[inline(always)]
    fn end(self, [greatest, magnitude]: Self::State) -> F32s {
        magnitude.equal(magnitude).select(greatest, magnitude)
    }
}

#[derive(Clone, Copy)]
struct GreatestNumber;

impl Fold for GreatestNumber {
    type State = F32s;

    #[inline(always)]
    fn start(self) -> F32s {
        F32s::splat(f32::NEG_INFINITY)
    }

    #[inline(always)]
    unsafe fn step(self, greatest: F32s, _: usize, value: F32s) -> F32s {
        greatest.at_least(value)
    }

    #[inline(always)]
    fn end(self, greatest: F32s) -> F32s {
        greatest
    }
}

/// A vector of elements that lie `STRIDE` apart, which is one or two.
///
/// # Safety
/// All from the first of them to the last must be readable.
#[inline(always)]
unsafe fn load<const STRIDE: usize>(from: *const f32) -> F32s {
    // SAFETY: the second vector ends at the last element.
    unsafe {
        let first = F32s::load(from);
        if STRIDE == 1 {
            return first;
        }
        let (first, second) = (first.lanes(), F32s::load(from.add(LANES - 1)).lanes());
        F32s::new(from_fn(|lane| match (2 * lane).checked_sub(LANES) {
            None => first[2 * lane],
            Some(at) => second[at + 1],
        }))
    }
}

impl<'a> Terms<'a> {
    pub fn dense(from: *const f32, offsets: &'a [usize]) -> Self {
        Self {
            from,
            offsets,
            stride: 1,
        }
    }

    /// # Safety
    /// Each term must have `len` elements, at least one. As many floats must be writable, apart from the terms.
    #[inline(never)]
    #[cfg_attr(relaxed, target_feature(enable = "relaxed-simd"))]
    pub unsafe fn sum(&self, sum: &Sum, to: *mut f32, len: usize) {
        assert!(sum.weights.len() >= self.offsets.len());
        // SAFETY: the caller's promise.
        unsafe { self.fold::<8>(*sum, to, len) }
    }

    /// NaN passes through.
    ///
    /// # Safety
    /// As `sum`.
    #[inline(never)]
    #[cfg_attr(relaxed, target_feature(enable = "relaxed-simd"))]
    pub unsafe fn greatest(&self, to: *mut f32, len: usize) {
        // SAFETY: the caller's promise.
        unsafe { self.fold::<4>(Greatest, to, len) }
    }

    /// Faster than `greatest`, for terms without NaN.
    ///
    /// # Safety
    /// As `sum`.
    #[inline(never)]
    #[cfg_attr(relaxed, target_feature(enable = "relaxed-simd"))]
    pub unsafe fn greatest_number(&self, to: *mut f32, len: usize) {
        // SAFETY: the caller's promise.
        unsafe { self.fold::<8>(GreatestNumber, to, len) }
    }

    /// The registers hold the states of `WIDE` vectors.
    ///
    /// # Safety
    /// As `sum`.
    #[inline(always)]
    unsafe fn fold<const WIDE: usize>(self, fold: impl Fold, to: *mut f32, len: usize) {
        // SAFETY: the caller's promise, and no block is longer than the terms.
        unsafe {
            match (self.stride, len / LANES) {
                (1, vectors) if vectors >= WIDE => self.in_blocks::<WIDE, 1>(fold, to, len),
                (1, 2..) => self.in_blocks::<2, 1>(fold, to, len),
                (1, 1) => self.in_blocks::<1, 1>(fold, to, len),
                (2, 3..) => self.in_blocks::<3, 2>(fold, to, len),
                _ => self.by_lanes(fold, to, len),
            }
        }
    }

    /// The last block overlaps the one before it.
    ///
    /// # Safety
    /// As `sum`, for terms with this stride and at least `VECTORS` vectors.
    #[inline(always)]
    unsafe fn in_blocks<const VECTORS: usize, const STRIDE: usize>(
        self,
        fold: impl Fold,
        to: *mut f32,
        len: usize,
    ) {
        let (mut first, last) = (0, len - VECTORS * LANES);
        loop {
            let from = self.from.wrapping_add(first * STRIDE);
            let mut states = [fold.start(); VECTORS];
            // SAFETY: the block ends at `len` or ahead of it.
            unsafe {
                for (term, &offset) in self.offsets.iter().enumerate() {
                    let from = from.wrapping_add(offset);
                    for (vector, state) in states.iter_mut().enumerate() {
                        let value = load::<STRIDE>(from.add(vector * LANES * STRIDE));
                        *state = fold.step(*state, term, value);
                    }
                }
                for (vector, state) in states.into_iter().enumerate() {
                    fold.end(state).store(to.add(first).add(vector * LANES));
                }
            }
            if first == last {
                return;
            }
            first = last.min(first + VECTORS * LANES);
        }
    }

    /// # Safety
    /// As `sum`.
    #[inline(always)]
    unsafe fn by_lanes(self, fold: impl Fold, to: *mut f32, len: usize) {
        for first in (0..len).step_by(LANES) {
            // Spare lanes repeat the last element.
            let places: [usize; LANES] = from_fn(|lane| (first + lane).min(len - 1) * self.stride);
            let mut state = fold.start();
            // SAFETY: each place is that of an element.
            unsafe {
                for (term, &offset) in self.offsets.iter().enumerate() {
                    let from = self.from.wrapping_add(offset);
                    let value = F32s::new(from_fn(|lane| *from.add(places[lane])));
                    state = fold.step(state, term, value);
                }
                fold.end(state).store_some(to.add(first), len - first);
            }
        }
    }
}
