//! Products of floats with weights that are 4-bit codes for sixteen uneven levels, as bitsandbytes makes them.

use super::float::tiles;
use super::patches::Patches;
use super::{Block, COLUMNS, Panels, load_pair, product, store_pair};
use crate::buffer::{count, filled};
use crate::{Epilogue, Floats, Result};

/// Where each weight of a `[depth, columns]` matrix lies in one long list, which has a scale for each `block` weights.
/// A block may run on from one row or column into the next.
#[derive(Clone, Copy, Debug)]
pub struct CodeLayout {
    pub depth: usize,
    pub columns: usize,
    /// Whether the list goes column by column, rather than row by row.
    pub by_column: bool,
    /// A power of two.
    pub block: usize,
}

impl CodeLayout {
    /// How far apart in the list neighbouring rows are, and neighbouring columns.
    pub fn steps(self) -> [usize; 2] {
        if self.by_column {
            [1, self.depth]
        } else {
            [self.columns, 1]
        }
    }

    pub fn position(self, row: usize, column: usize) -> usize {
        let [row_step, column_step] = self.steps();
        row * row_step + column * column_step
    }

    /// The length of the runs of rows in which no column changes its scale. It divides the depth.
    pub fn rows_per_scale(self) -> usize {
        if self.by_column {
            1 << (self.depth | self.block).trailing_zeros()
        } else {
            1
        }
    }
}

/// Each weight is `levels[code] · scale`.
#[derive(Clone, Copy, Debug)]
pub struct CodedWeights<'a> {
    pub layout: CodeLayout,
    pub levels: &'static [f32; 16],
    /// The high half of a byte comes first.
    pub codes: &'a [u8],
    pub scales: &'a [f32],
}

impl CodedWeights<'_> {
    pub fn code(&self, row: usize, column: usize) -> u8 {
        let position = self.layout.position(row, column);
        (self.codes[position / 2] >> (4 - position % 2 * 4)) & 15
    }
}

/// Packed weights, which are expanded one panel at a time.
pub struct CodedMatrix {
    layout: CodeLayout,
    /// `[panels, depth]`. A byte holds two neighbouring columns, the first in its low half.
    codes: Vec<[u8; COLUMNS / 2]>,
    /// The two levels of each byte. SIMD has no cheap look-up of floats, and this halves the scalar ones.
    level_pairs: Box<[[f32; 2]; 256]>,
    scales: Vec<f32>,
}

impl CodedMatrix {
    pub fn pack(weights: CodedWeights) -> Result<Self> {
        let CodedWeights { layout, levels, .. } = weights;
        let CodeLayout { depth, columns, .. } = layout;
        let rows = count(&[columns.div_ceil(COLUMNS), depth])?;
        let mut codes = filled(rows, [0; COLUMNS / 2])?;
        for column in 0..columns {
            let panel = &mut codes[column / COLUMNS * depth..][..depth];
            for (row, bytes) in panel.iter_mut().enumerate() {
                bytes[column % COLUMNS / 2] |= weights.code(row, column) << (column % 2 * 4);
            }
        }
        let mut scales = filled(weights.scales.len(), 0.0)?;
        scales.copy_from_slice(weights.scales);
        let level_pair = |byte: usize| [levels[byte & 15], levels[byte >> 4]];
        Ok(Self {
            layout,
            codes,
            level_pairs: Box::new(core::array::from_fn(level_pair)),
            scales,
        })
    }

    pub fn columns(&self) -> usize {
        self.layout.columns
    }

    /// Multiplies the rows of `x`.
    pub fn linear(&self, x: &[f32], epilogue: &Epilogue) -> Result<Floats> {
        let patches = Patches::of_rows(x, self.layout.depth)?;
        // SAFETY: the rows have this matrix's depth.
        unsafe { product(&patches, self, [1, self.columns()], epilogue) }
    }

    /// Those of one row of a panel. Columns past the last repeat its scale.
    #[inline(always)]
    fn scales_of(&self, panel: usize, row: usize) -> [f32; COLUMNS] {
        core::array::from_fn(|lane| {
            let column = (panel * COLUMNS + lane).min(self.columns() - 1);
            self.scales[self.layout.position(row, column) >> self.layout.block.trailing_zeros()]
        })
    }

    /// # Safety
    /// `COLUMNS` floats must be writable for each row of the panel.
    #[inline(never)]
    unsafe fn expand(&self, panel: usize, mut to: *mut f32) {
        let depth = self.layout.depth;
        let rows_per_scale = self.layout.rows_per_scale();
        let runs = self.codes[panel * depth..][..depth].chunks_exact(rows_per_scale);
        for (number, run) in runs.enumerate() {
            let scales = self.scales_of(panel, number * rows_per_scale);
            // SAFETY: the array holds `COLUMNS` floats.
            let scales = unsafe { load_pair(scales.as_ptr()) };
            for bytes in run {
                let levels = bytes.map(|byte| self.level_pairs[usize::from(byte)]);
                // SAFETY: the pairs hold `COLUMNS` floats, and the caller promises room for them.
                unsafe {
                    let levels = load_pair(levels.as_ptr().cast());
                    store_pair([0, 1].map(|half| levels[half] * scales[half]), to, COLUMNS);
                    to = to.add(COLUMNS);
                }
            }
        }
    }
}

impl Panels for CodedMatrix {
    unsafe fn multiply(&self, block: &Block) -> Result<()> {
        // SAFETY: the caller vouches for the block. The scratch panel is written in full before it is read.
        unsafe {
            let (_scratch, panel) = Floats::uninit(&[self.layout.depth, COLUMNS])?;
            for strip in block.strips() {
                self.expand(strip.panel, panel.0);
                tiles(block, block.rows, &strip, panel.0);
            }
        }
        Ok(())
    }
}
