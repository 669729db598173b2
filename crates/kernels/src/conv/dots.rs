//! Convolutions with too few outputs to fill a panel. The vectors lie along the inputs instead.

use crate::gemm::{Block, Panels, ROWS};
use crate::simd::{F32s, for_vectors};
use crate::{Floats, Result};

pub struct Dots {
    /// `[groups, columns, depth]`
    pub weights: Floats,
    pub columns: usize,
}

impl Panels for Dots {
    unsafe fn multiply(&self, block: &Block) -> Result<()> {
        let depth = block.taps * block.run;
        for column in (0..block.columns.len()).step_by(2) {
            let first = block.group * self.columns + block.columns.start + column;
            let weights = self.weights[first * depth..].as_ptr();
            // SAFETY: the caller's promise, for columns of the block.
            unsafe {
                match block.columns.len() - column {
                    1 => dots::<1>(block, column, weights),
                    _ => dots::<2>(block, column, weights),
                }
            }
        }
        Ok(())
    }
}

/// Computes `N` columns of a block, from its `column` on.
///
/// # Safety
/// The block must be valid and have them, and their weights must be as deep as it is.
#[inline(never)]
#[cfg_attr(relaxed, target_feature(enable = "relaxed-simd"))]
unsafe fn dots<const N: usize>(block: &Block, column: usize, weights: *const f32) {
    let &Block {
        taps,
        offset,
        run,
        rows,
        ..
    } = block;
    let bias: [f32; N] = core::array::from_fn(|at| block.bias.map_or(0.0, |all| all[column + at]));
    for (first, entries) in (0..rows).step_by(ROWS).zip(block.table.chunks(taps)) {
        let mut sums = [[F32s::zero(); N]; ROWS];
        // SAFETY: each tap reads `run` values of each row, and as many weights of each column.
        unsafe {
            for (tap, entry) in entries.iter().enumerate() {
                let (from, weights) = (entry.map(|row| row.add(offset)), weights.add(tap * run));
                for_vectors!(run, |at, n| {
                    let mut factors = [F32s::zero(); N];
                    for (column, factor) in factors.iter_mut().enumerate() {
                        *factor = F32s::load_some(weights.add(column * taps * run + at), n, 0.0);
                    }
                    for (sums, row) in sums.iter_mut().zip(from) {
                        let values = F32s::load_some(row.add(at), n, 0.0);
                        for (sum, factor) in sums.iter_mut().zip(factors) {
                            *sum = values.mul_add(factor, *sum);
                        }
                    }
                });
            }
            for (row, sums) in sums.into_iter().enumerate() {
                if first + row < rows {
                    let to = block.out.add((first + row) * block.pitch + column);
                    (0..N).for_each(|at| *to.add(at) = sums[at].sum() + bias[at]);
                }
            }
        }
    }
}
