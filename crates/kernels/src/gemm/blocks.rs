//! Products of floats with 2-, 4- and 8-bit weights that have a scale for each block of the depth.

use onnx_kiln_plan::Blocks;

use super::float::tiles;
use super::patches::Patches;
use super::{Block, COLUMNS, Pair, Panels, Strip, load_pair, product, store_pair};
use crate::buffer::{count, filled};
use crate::simd::{F32s, I32s};
use crate::{Epilogue, Floats, Result};

/// Each weight is `(value - zero_point) · scale`.
#[derive(Clone, Copy, Debug)]
pub struct BlockWeights<'a> {
    pub blocks: Blocks,
    /// `[columns, blocks, block · bits / 8]`. Values are unsigned, and the low bits of a byte come first. The last block
    /// of a column is padded.
    pub values: &'a [u8],
    /// Both `[columns, blocks]`.
    pub scales: &'a [f32],
    pub zero_points: &'a [f32],
}

/// Packed weights. They are expanded one panel at a time, or in registers for a single row.
pub struct BlockMatrix {
    /// `[panels, words]`: for each column, 32 bits of consecutive values.
    words: Vec<[u32; COLUMNS]>,
    /// `[panels, blocks]`
    scales: Vec<[f32; COLUMNS]>,
    /// The same, or a single one if all are equal.
    zero_points: Vec<[f32; COLUMNS]>,
    depth: usize,
    columns: usize,
    bits: usize,
    block: usize,
}

/// Regroups `[columns, len]` into `[panels, len, COLUMNS]`.
fn into_panels<S, T: Copy + Default>(
    values: &[S],
    len: usize,
    read: impl Fn(&S) -> T,
) -> Result<Vec<[T; COLUMNS]>> {
    let mut panels = filled(
        (values.len() / len).div_ceil(COLUMNS) * len,
        [T::default(); COLUMNS],
    )?;
    for (column, values) in values.chunks_exact(len).enumerate() {
        for (row, value) in panels[column / COLUMNS * len..].iter_mut().zip(values) {
            row[column % COLUMNS] = read(value);
        }
    }
    Ok(panels)
}

impl BlockMatrix {
    pub fn pack(weights: BlockWeights) -> Result<Self> {
        let BlockWeights {
            blocks,
            values,
            scales,
            zero_points,
        } = weights;
        let Blocks {
            depth,
            columns,
            bits,
            block,
        } = blocks;
        assert!(
            matches!(bits, 2 | 4 | 8) && block.is_multiple_of(16),
            "an unknown kind of block"
        );
        let blocks = blocks.per_column();
        let fits =
            count(&[columns, blocks]) == Ok(scales.len()) && zero_points.len() == scales.len();
        assert!(
            fits && count(&[scales.len(), block / 8, bits]) == Ok(values.len()),
            "the weights do not fit each other"
        );
        let words = into_panels(
            values.as_chunks().0,
            blocks * block / 8 * bits / 4,
            |&word| u32::from_le_bytes(word),
        )?;
        let zero_points = if zero_points.iter().all(|&each| each == zero_points[0]) {
            vec![[zero_points[0]; COLUMNS]]
        } else {
            into_panels(zero_points, blocks, |&each| each)?
        };
        Ok(Self {
            words,
            scales: into_panels(scales, blocks, |&each| each)?,
            zero_points,
            depth,
            columns,
            bits,
            block,
        })
    }

    pub fn columns(&self) -> usize {
        self.columns
    }

    /// Multiplies the rows of `x`.
    pub fn linear(&self, x: &[f32], epilogue: &Epilogue) -> Result<Floats> {
        // SAFETY: the rows have this matrix's depth.
        unsafe {
            product(
                &Patches::of_rows(x, self.depth)?,
                self,
                [1, self.columns],
                epilogue,
            )
        }
    }

    /// The bits of one value.
    fn mask(&self) -> I32s {
        I32s::splat((1 << self.bits) - 1)
    }

    /// Each block of a panel: its words, scales and zero points.
    #[inline(always)]
    fn blocks(&self, panel: usize) -> impl Iterator<Item = (&[[u32; COLUMNS]], Pair, Pair)> {
        let (blocks, words) = (
            self.depth.div_ceil(self.block),
            self.block / 8 * self.bits / 4,
        );
        (panel * blocks..(panel + 1) * blocks).map(move |at| {
            let zero_points = &self.zero_points[at.min(self.zero_points.len() - 1)];
            // SAFETY: both arrays hold `COLUMNS` floats.
            let (scales, zeros) = unsafe {
                (
                    load_pair(self.scales[at].as_ptr()),
                    load_pair(zero_points.as_ptr()),
                )
            };
            (&self.words[at * words..][..words], scales, zeros)
        })
    }

    /// # Safety
    /// `COLUMNS` floats must be writable for each row of the panel's whole blocks.
    #[inline(never)]
    unsafe fn expand<const BITS: u32>(&self, panel: usize, mut to: *mut f32) {
        let mask = self.mask();
        for (words, scales, zero_points) in self.blocks(panel) {
            for word in words {
                for at in 0..32 / BITS {
                    let values = unpack::<BITS>(word, at, mask);
                    let weights =
                        [0, 1].map(|half| (values[half] - zero_points[half]) * scales[half]);
                    // SAFETY: the caller's promise.
                    unsafe {
                        store_pair(weights, to, COLUMNS);
                        to = to.add(COLUMNS);
                    }
                }
            }
        }
    }

    /// Returns whether all sums are finite. Zero points and scales apply to whole blocks here, so a sum can overflow, or
    /// an infinity cancel itself, where it would not with expanded weights.
    ///
    /// # Safety
    /// As `Panels::multiply`, for a block of one tile.
    unsafe fn multiply_by_rows(&self, block: &Block) -> Result<bool> {
        let mut values = filled(self.depth.next_multiple_of(self.block), 0.0)?;
        let mut all_sums = F32s::zero();
        for row in 0..block.rows {
            // SAFETY: `linear` makes blocks with one tap and no offset, whose rows hold `depth` floats.
            unsafe {
                values
                    .as_mut_ptr()
                    .copy_from_nonoverlapping(block.table[0][row], self.depth)
            };
            let totals: Vec<f32> = values
                .chunks(self.block)
                .map(|values| values.iter().sum())
                .collect();
            for strip in block.strips() {
                let sums = match self.bits {
                    2 => self.one_row::<2>(&values, &totals, &strip),
                    4 => self.one_row::<4>(&values, &totals, &strip),
                    _ => self.one_row::<8>(&values, &totals, &strip),
                };
                all_sums = all_sums + sums[0] + sums[1];
                // SAFETY: the strip and the row are the block's.
                unsafe { store_pair(sums, strip.out.add(row * block.pitch), strip.width) };
            }
        }
        Ok(all_sums.sum().is_finite())
    }

    /// `row` is padded with zeros to whole blocks, and `totals` holds the sum of each.
    #[inline(never)]
    #[cfg_attr(relaxed, target_feature(enable = "relaxed-simd"))]
    fn one_row<const BITS: u32>(&self, row: &[f32], totals: &[f32], strip: &Strip) -> Pair {
        // SAFETY: the bias holds `COLUMNS` floats.
        let mut result = unsafe { load_pair(strip.bias.as_ptr()) };
        let (mut row, mask) = (row.chunks_exact(32 / BITS as usize), self.mask());
        for ((words, scales, zero_points), &total) in self.blocks(strip.panel).zip(totals) {
            // Two sets of sums, so that one multiply-add need not wait for the last.
            let mut sums = [
                zero_points.map(|each| each * F32s::splat(-total)),
                [F32s::zero(); 2],
            ];
            for (word, values) in words.iter().zip(&mut row) {
                for at in 0..32 / BITS as usize {
                    let ([left, right], value) = (
                        unpack::<BITS>(word, at as u32, mask),
                        F32s::splat(values[at]),
                    );
                    sums[at % 2] = [
                        value.mul_add(left, sums[at % 2][0]),
                        value.mul_add(right, sums[at % 2][1]),
                    ];
                }
            }
            for half in 0..2 {
                result[half] = (sums[0][half] + sums[1][half]).mul_add(scales[half], result[half]);
            }
        }
        result
    }
}

/// One value of each column.
#[inline(always)]
fn unpack<const BITS: u32>(word: &[u32; COLUMNS], at: u32, mask: I32s) -> Pair {
    // SAFETY: the word holds `COLUMNS` values of 32 bits.
    let halves = unsafe { load_pair(word.as_ptr().cast()) };
    halves.map(|half| half.to_bits().shift_right(at * BITS).and(mask).to_floats())
}

impl Panels for BlockMatrix {
    unsafe fn multiply(&self, block: &Block) -> Result<()> {
        let padded = self.depth.next_multiple_of(self.block);
        // SAFETY: `linear` makes blocks with one tap and no offset, whose rows hold `depth` floats. The scratch panel
        // is written in full before it is read.
        unsafe {
            if block.rows <= 2 && self.multiply_by_rows(block)? {
                return Ok(());
            }
            let (_scratch, panel) = Floats::uninit(&[padded, COLUMNS])?;
            for strip in block.strips() {
                match self.bits {
                    2 => self.expand::<2>(strip.panel, panel.0),
                    4 => self.expand::<4>(strip.panel, panel.0),
                    _ => self.expand::<8>(strip.panel, panel.0),
                }
                tiles(block, block.rows, &strip, panel.0);
            }
        }
        Ok(())
    }
}
