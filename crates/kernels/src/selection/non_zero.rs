//! Where a mask is true.

use crate::buffer::{count, filled};
use crate::{Bytes, Result};

/// The positions of the bytes that are not zero.
pub fn true_positions(flags: &[u8]) -> Result<Vec<u32>> {
    // A byte counts this many without overflow, so a vector counts sixteen at a time.
    const BLOCK: usize = 240;
    let in_block = |block: &[u8]| block.iter().map(|&flag| u8::from(flag != 0)).sum::<u8>();
    let total: usize = flags.chunks(BLOCK).map(in_block).map(usize::from).sum();
    // Each position is written, and stays only if its flag is set. A branch for each would often be mispredicted.
    let mut positions = filled(total + 1, 0)?;
    let mut found = 0;
    let mut consider = |first: usize, flags: &[u8]| {
        for (at, &flag) in flags.iter().enumerate() {
            positions[found] = (first + at) as u32;
            found += usize::from(flag != 0);
        }
    };
    let (words, rest) = flags.as_chunks::<8>();
    for (number, word) in words.iter().enumerate() {
        if u64::from_ne_bytes(*word) != 0 {
            consider(number * 8, word);
        }
    }
    consider(words.len() * 8, rest);
    positions.truncate(total);
    Ok(positions)
}

/// `[rank, positions]` int64s: the place on each axis of row-major positions in a tensor. It is quick if they ascend.
pub fn coordinates(mut positions: Vec<u32>, dims: &[usize]) -> Result<Bytes> {
    // SAFETY: each axis writes its own row.
    unsafe {
        let (result, out) =
            Bytes::uninit(count(&[dims.len(), positions.len()])?, size_of::<i64>())?;
        for axis in 0..dims.len() {
            let stride = count(&dims[axis + 1..])? as u32;
            let to = out.byte(0).cast::<i64>().add(axis * positions.len());
            // Neighbours mostly share their place on an outer axis, which saves the division.
            let (mut place, mut start) = (0, 0);
            for (at, position) in positions.iter_mut().enumerate() {
                if stride == 1 {
                    (place, start) = (*position, *position);
                } else if position.wrapping_sub(start) >= stride {
                    place = *position / stride;
                    start = place * stride;
                }
                *position -= start;
                to.add(at).write(place.into());
            }
        }
        Ok(result)
    }
}
