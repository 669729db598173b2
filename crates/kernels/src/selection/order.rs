//! All sorting is of one type, since each instance of a sort adds kilobytes to an engine.

use crate::Result;
use crate::buffer::{filled, reserved};

/// A position behind its key, so that equal keys keep the order of their positions.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ranked(u64);

impl Ranked {
    /// Behind any other.
    pub const LAST: Self = Self(u64::MAX);

    #[inline(always)]
    pub fn new(key: u32, position: usize) -> Self {
        Self((u64::from(key) << 32) | position as u64)
    }

    /// The first of the two, then the other.
    #[inline(always)]
    pub fn in_order_with(self, other: Self) -> (Self, Self) {
        (Self(self.0.min(other.0)), Self(self.0.max(other.0)))
    }

    #[inline(always)]
    pub fn key(self) -> u32 {
        (self.0 >> 32) as u32
    }

    #[inline(always)]
    pub fn position(self) -> usize {
        self.0 as u32 as usize
    }
}

#[inline(never)]
pub(super) fn sort(entries: &mut [Ranked]) {
    entries.sort_unstable();
}

/// Brings the first `count` entries to the front, and the last of those to its own place.
#[inline(never)]
pub(super) fn bring_forward(entries: &mut [Ranked], count: usize) {
    entries.select_nth_unstable(count - 1);
}

/// Orders floats as `f32::total_cmp` does.
#[inline(always)]
pub(super) fn total_key(x: f32) -> u32 {
    let bits = x.to_bits();
    bits ^ ((bits as i32 >> 31) as u32 | (1 << 31))
}

#[derive(Clone, Copy)]
pub enum WideType {
    U64,
    I64,
    F64,
}

/// Numbers of 64 bits, in which any other type fits.
#[derive(Clone, Copy)]
pub struct Wide<'a> {
    pub of: WideType,
    pub bits: &'a [u64],
}

impl Wide<'_> {
    /// An integer in the order of the numbers. Both zeros are equal, and so is every NaN, which is the largest.
    #[inline]
    pub fn key(&self, position: usize) -> u64 {
        const SIGN: u64 = 1 << 63;
        let bits = self.bits[position];
        match self.of {
            WideType::U64 => bits,
            WideType::I64 => bits ^ SIGN,
            WideType::F64 if f64::from_bits(bits).is_nan() => u64::MAX,
            WideType::F64 if bits > SIGN => !bits,
            WideType::F64 => bits | SIGN,
        }
    }
}

/// Sorts positions by `keys` keys each, of which the first counts most. Ties keep the order of their positions.
pub(super) fn sort_by_keys(
    entries: &mut [Ranked],
    keys: usize,
    key: &dyn Fn(usize, usize) -> u64,
) -> Result<()> {
    // Each is a run of entries that tie so far, and the half of a key that comes next.
    let mut ties = vec![(0..entries.len(), 0)];
    while let Some((run, half)) = ties.pop() {
        let mut start = run.start;
        let run = &mut entries[run];
        let shift = if half % 2 == 0 { 32 } else { 0 };
        for entry in run.iter_mut() {
            let position = entry.position();
            *entry = Ranked::new((key(position, half / 2) >> shift) as u32, position);
        }
        sort(run);
        if half + 1 == 2 * keys {
            continue;
        }
        for tied in run.chunk_by(|a, b| a.key() == b.key()) {
            if tied.len() > 1 {
                ties.try_reserve(1).map_err(|_| crate::OutOfMemory)?;
                ties.push((start..start + tied.len(), half + 1));
            }
            start += tied.len();
        }
    }
    Ok(())
}

/// For each of the `count` equally long slices of `x`: how many distinct slices come before it in lexical order.
pub fn group_slices(x: Wide, count: usize) -> Result<Vec<u32>> {
    let mut groups = filled(count, 0)?;
    if x.bits.is_empty() {
        return Ok(groups);
    }
    let len = x.bits.len() / count;
    let key = |slice: usize, at: usize| x.key(slice * len + at);
    let mut entries = reserved(count)?;
    entries.extend((0..count).map(|slice| Ranked::new(0, slice)));
    sort_by_keys(&mut entries, len, &key)?;
    let mut group = 0;
    for pair in entries.windows(2) {
        let (before, slice) = (pair[0].position(), pair[1].position());
        group += u32::from((0..len).any(|at| key(before, at) != key(slice, at)));
        groups[slice] = group;
    }
    Ok(groups)
}
