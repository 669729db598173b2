//! Transposes between planes and pixels whose channels do not fill a vector.
//!
//! Both directions work on words of four bytes. A pixel's vector runs over into the next pixels, so the last ones are
//! left to the caller.

use core::array::from_fn;

use super::block::Block;
use crate::simd::{F32s, I32s, LANES};

type Tile = [F32s; LANES];

/// Makes `N` words of the bytes of `N` others, in each lane. `source` gives the number of the byte for each place.
#[inline(always)]
fn regroup<const N: usize>(words: Tile, source: impl Fn(usize) -> usize) -> Tile {
    let mut regrouped = [I32s::splat(0); LANES];
    for (word, sum) in regrouped.iter_mut().enumerate().take(N) {
        for place in 0..4 {
            let from = source(4 * word + place);
            let byte = words[from / 4]
                .to_bits()
                .shift_left(24 - 8 * (from as u32 % 4));
            let moved = byte.shift_right(24).shift_left(8 * place as u32);
            *sum = sum.plus(moved);
        }
    }
    regrouped.map(I32s::as_float_bits)
}

/// How many pixels the tiles cover, and the first of each. A tile's worth is left over.
#[inline(always)]
fn tiles(pixels: usize, per_word: usize) -> (usize, impl Iterator<Item = usize>) {
    let per_tile = LANES * per_word;
    let count = (pixels / per_tile).saturating_sub(1);
    (
        count * per_tile,
        (0..count).map(move |tile| tile * per_tile),
    )
}

/// From a plane for each column to dense rows. Returns how many rows it copied.
///
/// # Safety
/// As for `copy_elements`. Each column is dense in the source, and the rows have no gaps between them in the target.
#[inline(never)]
pub(super) unsafe fn interleave(block: Block, width: usize) -> usize {
    // SAFETY: the caller's promise, and each arm's pixels take at most a vector for each word.
    unsafe {
        match (width, block.size[1]) {
            (1, 3) => interleave_by(block, 4, |tile| {
                regroup::<3>(tile, |at| at % 3 * 4 + at / 3)
            }),
            (1, 4) => interleave_by(block, 4, |tile| {
                regroup::<4>(tile, |at| at % 4 * 4 + at / 4)
            }),
            (4, ..LANES) => interleave_by(block, 1, |tile| tile),
            _ => 0,
        }
    }
}

#[inline(always)]
unsafe fn interleave_by(block: Block, per_word: usize, regroup: impl Fn(Tile) -> Tile) -> usize {
    let [pixels, channels] = block.size;
    let (copied, starts) = tiles(pixels, per_word);
    for first in starts {
        // SAFETY: what a store writes past its pixels belongs to later ones of the block.
        unsafe {
            let plane = |channel: usize| block.load(first, channel.min(channels - 1));
            let tile = F32s::transpose(regroup(from_fn(plane)));
            for (word, vector) in tile.into_iter().enumerate() {
                block.store(first + word * per_word, 0, vector);
            }
        }
    }
    copied
}

/// From pixels `step` elements apart to a row for each channel. Returns how many columns it copied.
///
/// # Safety
/// As for `copy_elements`. Each column is dense in the source, and has at most `step` elements.
#[inline(never)]
pub(super) unsafe fn deinterleave(block: Block, width: usize, step: usize) -> usize {
    // SAFETY: the caller's promise, and each arm's channels take at most a vector for each word.
    unsafe {
        match (width, step) {
            (1, 3) => deinterleave_by(block, 4, |tile| {
                regroup::<3>(tile, |at| at % 4 * 3 + at / 4)
            }),
            (1, 4) => deinterleave_by(block, 4, |tile| {
                regroup::<4>(tile, |at| at % 4 * 4 + at / 4)
            }),
            (4, _) if block.size[0] < LANES => deinterleave_by(block, 1, |tile| tile),
            _ => 0,
        }
    }
}

#[inline(always)]
unsafe fn deinterleave_by(block: Block, per_word: usize, regroup: impl Fn(Tile) -> Tile) -> usize {
    let [channels, pixels] = block.size;
    let (copied, starts) = tiles(pixels, per_word);
    for first in starts {
        // SAFETY: what a load reads past its pixels lies ahead of the block's last one.
        unsafe {
            let words = from_fn(|word| block.load(0, first + word * per_word));
            for (channel, vector) in regroup(F32s::transpose(words)).into_iter().enumerate() {
                if channel < channels {
                    block.store(channel, first, vector);
                }
            }
        }
    }
    copied
}
