//! Skips, a vector at a time, the floats that cannot matter.

use crate::simd::{F32s, LANES, for_vectors};

const BLOCK: usize = u32::BITS as usize;

/// Some positions within a block of a row, in ascending order.
pub(super) struct Marks {
    start: usize,
    bits: u32,
}

impl Marks {
    /// Where the next block starts.
    pub fn end(&self) -> usize {
        self.start + BLOCK
    }
}

impl Iterator for Marks {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        let position = self.start + self.bits.trailing_zeros() as usize;
        self.bits &= self.bits.checked_sub(1)?;
        Some(position)
    }
}

/// The floats outside `low..=high`, in the first block from `start` on that has any. NaN is outside any range, and
/// everything is outside a range with NaN for a bound.
#[inline(never)]
pub(super) fn next_outside(row: &[f32], mut start: usize, [low, high]: [f32; 2]) -> Option<Marks> {
    let (low, high) = (F32s::splat(low), F32s::splat(high));
    let inside = |x: F32s| {
        let (above, below) = (low.less_or_equal(x), x.less_or_equal(high));
        above.to_bits().and(below.to_bits()).as_float_bits().marks()
    };
    let (blocks, rest) = row.get(start..)?.as_chunks::<BLOCK>();
    for block in blocks {
        // SAFETY: the vectors make up the block.
        let part = |at: usize| inside(unsafe { F32s::load(block.as_ptr().add(at)) }) << at;
        let bits = !(0..BLOCK / LANES).fold(0, |bits, at| bits | part(at * LANES));
        if bits != 0 {
            return Some(Marks { start, bits });
        }
        start += BLOCK;
    }
    let mut bits = (1 << rest.len()) - 1;
    for_vectors!(rest.len(), |at, n| {
        // SAFETY: the vectors make up the rest.
        bits &= !(inside(unsafe { F32s::load_some(rest.as_ptr().add(at), n, 0.0) }) << at)
    });
    (bits != 0).then_some(Marks { start, bits })
}
