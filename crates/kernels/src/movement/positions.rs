//! Turns a model's indices, which may count from the end or be out of range, into positions.

use core::convert::identity;
use core::ops::Range;

use crate::Result;
use crate::buffer::reserved;

/// How many indices a loop takes at a time, so that V8 enters it anew.
const BATCH: usize = 4096;

#[derive(Clone, Copy)]
pub enum Indices<'a> {
    I32(&'a [i32]),
    I64(&'a [i64]),
}

impl Indices<'_> {
    pub(super) fn len(self) -> usize {
        match self {
            Self::I32(indices) => indices.len(),
            Self::I64(indices) => indices.len(),
        }
    }

    pub(super) fn part(self, range: Range<usize>) -> Self {
        match self {
            Self::I32(indices) => Self::I32(&indices[range]),
            Self::I64(indices) => Self::I64(&indices[range]),
        }
    }

    /// The positions along an axis of this size, or `None` if an index is outside it.
    pub fn resolve(self, size: usize) -> Result<Option<Vec<u32>>> {
        let size = i32::try_from(size).expect("an axis is within a tensor's limit");
        match self {
            Self::I32(indices) => resolve(indices, size, |index| [index, index >> 31]),
            Self::I64(indices) => resolve(bytemuck::cast_slice(indices), size, identity),
        }
    }
}

/// `halves` gives the low and the high half of an index, since vectors compare 64-bit lanes slowly or not at all.
#[inline(always)]
fn resolve<T: Copy>(
    indices: &[T],
    size: i32,
    halves: impl Fn(T) -> [i32; 2] + Copy,
) -> Result<Option<Vec<u32>>> {
    #[inline(never)]
    fn append<T: Copy>(
        positions: &mut Vec<u32>,
        indices: &[T],
        size: i32,
        halves: impl Fn(T) -> [i32; 2],
    ) -> bool {
        let (mut excess, mut highest) = (0, 0);
        for (slot, &index) in positions.spare_capacity_mut().iter_mut().zip(indices) {
            let [low, high] = halves(index);
            let sign = low >> 31;
            let position = low.wrapping_add(size & sign) as u32;
            excess |= high ^ sign;
            highest = position.max(highest);
            slot.write(position);
        }
        // SAFETY: the caller reserved a slot for each index, and those are written.
        unsafe { positions.set_len(positions.len() + indices.len()) };
        excess == 0 && highest < size as u32
    }

    let mut positions = reserved(indices.len())?;
    let mut batches = indices.chunks(BATCH);
    let are_valid = batches.all(|batch| append(&mut positions, batch, size, halves));
    Ok(are_valid.then_some(positions))
}

/// Turns positions along one axis into positions in a whole tensor. Each is multiplied by `step`, and added to the
/// position that its own place has under these sizes and strides.
pub fn spread_positions(positions: &mut [u32], step: usize, dims: &[usize], strides: &[isize]) {
    #[inline(never)]
    fn spread(positions: &mut [u32], step: u32, start: u32, dims: &[usize], strides: &[isize]) {
        let stride = strides.first().map_or(0, |&stride| stride as u32);
        let mut start = start;
        if dims.len() <= 1 {
            for position in positions {
                *position = position.wrapping_mul(step).wrapping_add(start);
                start = start.wrapping_add(stride);
            }
            return;
        }
        for inner in positions.chunks_mut(dims[1..].iter().product()) {
            spread(inner, step, start, &dims[1..], &strides[1..]);
            start = start.wrapping_add(stride);
        }
    }

    if !positions.is_empty() {
        spread(positions, step as u32, 0, dims, strides);
    }
}

/// The row-major position of each tuple of indices in a tensor of `[batch, sizes…]`, or `None` if an index is outside
/// its axis. Each run of `per_batch` tuples belongs to one item of the batch.
pub fn locate_tuples(
    indices: &[i64],
    sizes: &[usize],
    per_batch: usize,
) -> Result<Option<Vec<u32>>> {
    let mut positions = reserved(indices.len() / sizes.len())?;
    for (item, tuples) in indices.chunks((per_batch * sizes.len()).max(1)).enumerate() {
        for tuple in tuples.chunks_exact(sizes.len()) {
            let mut position = item;
            for (&index, &size) in tuple.iter().zip(sizes) {
                let from_start = index + (size as i64 & (index >> 63));
                if from_start as u64 >= size as u64 {
                    return Ok(None);
                }
                position = position * size + from_start as usize;
            }
            positions.push(position as u32);
        }
    }
    Ok(Some(positions))
}
