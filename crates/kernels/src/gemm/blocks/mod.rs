//! Products of floats with 2-, 4- and 8-bit weights that have a scale for each block of the depth.

mod digits;
mod nibbles;

use onnx_kiln_plan::Blocks;

use super::float::tiles;
use super::patches::Patches;
use super::{Block, COLUMNS, FEW_ROWS, Instructions, Pair, Panels, Strip};
use super::{load_pair, load_words, product, store_pair};
use crate::buffer::{count, filled};
use crate::simd::{F32s, I32s, PER_WORD};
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

/// 32 bits for each column of a panel: a scale, or consecutive values.
#[derive(Clone, Copy, Default)]
#[repr(align(32))]
struct Line([u32; COLUMNS]);

impl Line {
    #[inline(always)]
    fn floats(&self) -> Pair {
        load_words(&self.0).map(I32s::as_float_bits)
    }
}

/// Where a word has its value number `at`. One shift and one mask then give neighbours as an operand of a `Dot`.
#[inline(always)]
const fn first_bit(at: usize, bits: usize) -> u32 {
    (at % PER_WORD * (32 / PER_WORD) + at / PER_WORD * bits) as u32
}

/// Packed weights. They are expanded one panel at a time, or in registers for a single row.
pub struct BlockMatrix {
    blocks: Blocks,
    /// `[panels, per_panel, lines_per_block]`. Each block has its scales, and then its values.
    lines: Vec<Line>,
    per_panel: usize,
    lines_per_block: usize,
    /// `[panels, per_panel]`, or a single one if all are equal.
    zero_points: Vec<Line>,
    /// Whether all zero points are `digits::CENTER`.
    is_centered: bool,
    suits_nibbles: bool,
    instructions: Instructions,
}

/// Writes the words of `[columns, blocks, words]` to some of the lines of `[panels, blocks, pitch]`.
#[inline(never)]
fn into_panels(
    words: &[[u8; 4]],
    [blocks, per_block]: [usize; 2],
    lines: &mut [Line],
    pitch: usize,
) {
    for (column, words) in words.chunks_exact(blocks * per_block).enumerate() {
        let panel = lines[column / COLUMNS * blocks * pitch..].chunks_mut(pitch);
        for (lines, words) in panel.zip(words.chunks_exact(per_block)) {
            for (line, &word) in lines.iter_mut().zip(words) {
                line.0[column % COLUMNS] = u32::from_le_bytes(word);
            }
        }
    }
}

fn words_of(floats: &[f32]) -> &[[u8; 4]] {
    // SAFETY: a float is four bytes.
    unsafe { core::slice::from_raw_parts(floats.as_ptr().cast(), floats.len()) }
}

/// Moves each value from its place in the file to its `first_bit`.
#[inline(never)]
fn reorder(lines: &mut [Line], bits: usize) {
    let mask = I32s::splat((1 << bits) - 1);
    for line in lines {
        let (words, mut moved) = (load_words(&line.0), [I32s::splat(0); 2]);
        for at in 0..32 / bits {
            for (to, from) in moved.iter_mut().zip(words) {
                let value = from.shift_right((at * bits) as u32).and(mask);
                *to = to.plus(value.shift_left(first_bit(at, bits)));
            }
        }
        // SAFETY: the line holds `COLUMNS` words.
        unsafe {
            store_pair(
                moved.map(I32s::as_float_bits),
                line.0.as_mut_ptr().cast(),
                COLUMNS,
            )
        };
    }
}

impl BlockMatrix {
    pub fn pack(weights: BlockWeights) -> Result<Self> {
        Self::pack_for(weights, Instructions::fastest())
    }

    pub fn pack_for(weights: BlockWeights, instructions: Instructions) -> Result<Self> {
        let BlockWeights {
            blocks,
            values,
            scales,
            zero_points,
        } = weights;
        let Blocks {
            columns,
            bits,
            block,
            ..
        } = blocks;
        assert!(
            matches!(bits, 2 | 4 | 8) && block >= 16 && block.is_power_of_two(),
            "an unknown kind of block"
        );
        let (per_column, words) = (blocks.per_column(), block * bits / 32);
        let fits =
            count(&[columns, per_column]) == Ok(scales.len()) && zero_points.len() == scales.len();
        assert!(
            fits && count(&[scales.len(), words, 4]) == Ok(values.len()),
            "the weights do not fit each other"
        );

        let (all_blocks, lines_per_block) = (columns.div_ceil(COLUMNS) * per_column, 1 + words);
        let mut lines = filled(count(&[all_blocks, lines_per_block])?, Line::default())?;
        into_panels(
            values.as_chunks().0,
            [per_column, words],
            &mut lines[1..],
            lines_per_block,
        );
        reorder(&mut lines, bits);
        into_panels(
            words_of(scales),
            [per_column, 1],
            &mut lines,
            lines_per_block,
        );

        let is_uniform = zero_points.iter().all(|&each| each == zero_points[0]);
        let first = Line([zero_points[0].to_bits(); COLUMNS]);
        let mut packed_zero_points = filled(if is_uniform { 1 } else { all_blocks }, first)?;
        if !is_uniform {
            into_panels(
                words_of(zero_points),
                [per_column, 1],
                &mut packed_zero_points,
                1,
            );
        }
        let are_moderate = |values: &[f32]| values.iter().all(|each| each.abs() < digits::HUGE);
        Ok(Self {
            blocks,
            lines,
            per_panel: per_column,
            lines_per_block,
            zero_points: packed_zero_points,
            is_centered: is_uniform && zero_points[0] == digits::CENTER,
            suits_nibbles: bits == 4
                && block >= digits::GROUP
                && are_moderate(scales)
                && are_moderate(zero_points),
            instructions,
        })
    }

    pub fn columns(&self) -> usize {
        self.blocks.columns
    }

    /// Multiplies the rows of `x`.
    pub fn linear(&self, x: &[f32], epilogue: &Epilogue) -> Result<Floats> {
        if self.suits_nibbles
            && let Some(result) = nibbles::linear(self, x, epilogue)?
        {
            return Ok(result);
        }
        let patches = Patches::of_rows(x, self.blocks.depth)?;
        // SAFETY: the rows have this matrix's depth.
        unsafe { product(&patches, self, [1, self.columns()], epilogue) }
    }

    /// The depth of whole blocks.
    fn padded_depth(&self) -> usize {
        self.blocks.depth.next_multiple_of(self.blocks.block)
    }

    /// The bits of one value.
    fn mask(&self) -> I32s {
        I32s::splat((1 << self.blocks.bits) - 1)
    }

    #[inline(always)]
    fn panel(&self, panel: usize) -> &[Line] {
        let len = self.per_panel * self.lines_per_block;
        &self.lines[panel * len..][..len]
    }

    #[inline(always)]
    fn zero_points_of(&self, panel: usize, block: usize) -> Pair {
        match &self.zero_points[..] {
            [only] => only.floats(),
            all => all[panel * self.per_panel + block].floats(),
        }
    }

    /// Each block of a panel: its values, scales and zero points.
    #[inline(always)]
    fn blocks(&self, panel: usize) -> impl Iterator<Item = (&[Line], Pair, Pair)> {
        let blocks = self.panel(panel).chunks_exact(self.lines_per_block);
        blocks.enumerate().map(move |(block, lines)| {
            (
                &lines[1..],
                lines[0].floats(),
                self.zero_points_of(panel, block),
            )
        })
    }

    /// # Safety
    /// `COLUMNS` floats must be writable for each row of the panel's whole blocks.
    #[inline(never)]
    unsafe fn expand<const BITS: usize>(&self, panel: usize, mut to: *mut f32) {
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
        let mut values = filled(self.padded_depth(), 0.0)?;
        let mut all_sums = F32s::zero();
        for row in 0..block.rows {
            // SAFETY: `linear` makes blocks with one tap and no offset, whose rows hold `depth` floats.
            unsafe {
                values
                    .as_mut_ptr()
                    .copy_from_nonoverlapping(block.table[0][row], self.blocks.depth)
            };
            let totals: Vec<f32> = values
                .chunks(self.blocks.block)
                .map(|values| values.iter().sum())
                .collect();
            for strip in block.strips() {
                let sums = match self.blocks.bits {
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
    fn one_row<const BITS: usize>(&self, row: &[f32], totals: &[f32], strip: &Strip) -> Pair {
        // SAFETY: the bias holds `COLUMNS` floats.
        let mut result = unsafe { load_pair(strip.bias.as_ptr()) };
        let (mut row, mask) = (row.chunks_exact(32 / BITS), self.mask());
        for ((words, scales, zero_points), &total) in self.blocks(strip.panel).zip(totals) {
            // Two sets of sums, so that one multiply-add need not wait for the last.
            let mut sums = [
                zero_points.map(|each| each * F32s::splat(-total)),
                [F32s::zero(); 2],
            ];
            for (word, values) in words.iter().zip(&mut row) {
                for at in 0..32 / BITS {
                    let ([left, right], value) =
                        (unpack::<BITS>(word, at, mask), F32s::splat(values[at]));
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
fn unpack<const BITS: usize>(line: &Line, at: usize, mask: I32s) -> Pair {
    load_words(&line.0).map(|half| half.shift_right(first_bit(at, BITS)).and(mask).to_floats())
}

impl Panels for BlockMatrix {
    unsafe fn multiply(&self, block: &Block) -> Result<()> {
        let padded = self.padded_depth();
        // SAFETY: `linear` makes blocks with one tap and no offset, whose rows hold `depth` floats. The scratch panel
        // is written in full before it is read.
        unsafe {
            if block.rows <= FEW_ROWS && self.multiply_by_rows(block)? {
                return Ok(());
            }
            let (_scratch, panel) = Floats::uninit(&[padded, COLUMNS])?;
            for strip in block.strips() {
                match self.blocks.bits {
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
