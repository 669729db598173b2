//! Matrix products against packed weights, which convolutions and attention are built on too.
//!
//! Weights lie in panels of `COLUMNS` columns. A tile of `ROWS` rows runs down a whole panel with its sums in
//! registers, so the left side is never packed and each result is stored once.

mod blocks;
mod coded;
mod float;
mod integer;
mod lines;
pub(crate) mod patches;

use core::iter::StepBy;
use core::ops::Range;

pub use blocks::{BlockMatrix, BlockWeights};
pub use coded::{CodeLayout, CodedMatrix, CodedWeights};
pub use float::Matrix;
pub(crate) use float::{FloatPanels, pack_panels};
pub(crate) use integer::Arrangement;
pub use integer::{QuantizedMatrix, QuantizedWeights};
pub(crate) use lines::fold_lines;
pub use lines::{Likeness, compare, matmul, subtract_multiple};

pub use crate::simd::Instructions;
pub(crate) use crate::simd::ROWS;

use crate::buffer::Out;
use crate::elementwise::Finish;
use crate::parallel::{self, part};
use crate::simd::{F32s, I32s, LANES, prefetch};
use crate::{Epilogue, Floats, Result};
use patches::Patches;

pub(crate) const COLUMNS: usize = 2 * LANES;

/// The rows of a last tile that would otherwise be mostly empty.
const SHORT: usize = 4;

/// The rows of a tile whose products pass through registers of their own. They divide `ROWS`.
const UNFUSED_ROWS: usize = if cfg!(relaxed) { ROWS / 2 } else { ROWS };

/// How many values of the left side one task reads: with a panel and the results, they stay in the second-level cache.
const BLOCK_VALUES: usize = 48 * 1024;
const BLOCK_COLUMNS: usize = 16 * COLUMNS;
const BLOCK_ROWS: usize = 128;

/// So few rows are cheaper one by one than in a tile.
const FEW_ROWS: usize = 2;

/// Part of a product. Whoever builds one vouches that all its pointers are valid for the sizes given.
#[derive(Clone)]
pub(crate) struct Block<'a> {
    /// `taps` entries for each tile of rows. Each points, after `offset` is added, at `run` 32-bit values.
    pub table: &'a [[*const f32; ROWS]],
    pub taps: usize,
    pub offset: usize,
    pub run: usize,
    pub rows: usize,
    pub group: usize,
    /// Within the group. The first is the start of a panel.
    pub columns: Range<usize>,
    /// From the block's first column on.
    pub bias: Option<&'a [f32]>,
    /// The block's first result. Rows are `pitch` apart.
    pub out: *mut f32,
    pub pitch: usize,
}

/// The right side of a product.
pub(crate) trait Panels: Sync {
    /// # Safety
    /// The block must be valid, lie within these weights, and have their depth in `taps · run`.
    unsafe fn multiply(&self, block: &Block) -> Result<()>;

    /// The 32 bits that stand for zeros on the left side.
    fn padding(&self) -> f32 {
        0.0
    }
}

/// One panel's part of a block.
pub(crate) struct Strip {
    /// The panel's number within its group.
    pub panel: usize,
    pub width: usize,
    pub bias: [f32; COLUMNS],
    pub out: *mut f32,
}

impl<'a> Block<'a> {
    /// All columns of the first group, from a table with one tap.
    pub fn plain(
        table: &'a [[*const f32; ROWS]],
        [rows, run, columns]: [usize; 3],
        out: *mut f32,
        pitch: usize,
    ) -> Self {
        Self {
            table,
            taps: 1,
            offset: 0,
            run,
            rows,
            group: 0,
            columns: 0..columns,
            bias: None,
            out,
            pitch,
        }
    }

    fn panels(&self) -> usize {
        self.columns.len().div_ceil(COLUMNS)
    }

    /// How many rows tiles should take. The others are few.
    fn tiled_rows(&self) -> usize {
        match self.rows % ROWS {
            left @ ..=FEW_ROWS => self.rows - left,
            _ => self.rows,
        }
    }

    /// Where a row's values under one tap start.
    #[inline(always)]
    fn tap_of(&self, row: usize, tap: usize) -> *const f32 {
        self.table[row / ROWS * self.taps + tap][row % ROWS].wrapping_add(self.offset)
    }

    /// Like `tap_of`, for `N` rows that lie in one tile.
    ///
    /// # Safety
    /// The block must have that tile and that tap.
    #[inline(always)]
    unsafe fn tap_of_rows<const N: usize>(&self, first: usize, tap: usize) -> [*const f32; N] {
        // SAFETY: the caller's promise.
        let entry = unsafe { self.table.get_unchecked(first / ROWS * self.taps + tap) };
        let skipped = if N > ROWS / 2 { 0 } else { first % ROWS };
        core::array::from_fn(|row| entry[(skipped + row).min(ROWS - 1)].wrapping_add(self.offset))
    }

    #[inline(always)]
    fn taps_of(&self, row: usize) -> impl Iterator<Item = *const f32> {
        (0..self.taps).map(move |tap| self.tap_of(row, tap))
    }

    /// The panels in sets of at most `size`, in which each follows on from one of the set before. A single row is bound by
    /// memory, which serves several long streams faster than one.
    fn far_apart(&self, size: usize) -> impl Iterator<Item = StepBy<Range<usize>>> {
        let panels = self.panels();
        let sets = panels.div_ceil(size);
        (0..sets).map(move |first| (first..panels).step_by(sets))
    }

    fn strips(&self) -> impl Iterator<Item = Strip> {
        (0..self.panels()).map(|index| self.strip(index))
    }

    fn strip(&self, index: usize) -> Strip {
        let columns = part(index, COLUMNS, self.columns.len());
        let mut bias = [0.0; COLUMNS];
        match self.bias.map(|bias| &bias[columns.clone()]) {
            Some(values) if values.len() == COLUMNS => bias.copy_from_slice(values),
            Some(values) => bias[..values.len()].copy_from_slice(values),
            None => {}
        }
        let panel = self.columns.start / COLUMNS + index;
        Strip {
            panel,
            width: columns.len(),
            bias,
            out: self.out.wrapping_add(columns.start),
        }
    }
}

/// Stores the body's result for each tile of `$height` rows among the first `$rows` of a block. The body gets the tile's
/// first row, and its own number of rows as a constant.
macro_rules! for_tiles {
    ($block:ident, $rows:ident, $strip:expr, $height:expr, |$first:ident, $N:ident| $body:expr) => {
        for $first in (0..$rows).step_by($height) {
            use $crate::gemm::{SHORT, store_tile};
            let (to, left) = ($strip.out.add($first * $block.pitch), $rows - $first);
            if SHORT < $height && left <= SHORT {
                const $N: usize = SHORT;
                store_tile($body, to, $block.pitch, left, $strip.width);
            } else {
                const $N: usize = $height;
                store_tile($body, to, $block.pitch, left, $strip.width);
            }
        }
    };
}

use for_tiles;

/// Runs the body for each position `done + at` of a run that is not empty, where `at` is a constant.
///
/// The shape matters. Leaving after any step keeps LLVM from mixing the steps, in an order that makes V8 spill the sums.
/// `zero`, which the compiler must not see through, keeps `at` in the loads' offsets: a quarter fewer instructions.
macro_rules! down_the_run {
    ($run:ident, $zero:ident, |$done:ident, $at:ident| $body:block) => {
        down_the_run!($run, $zero, |$done, $at| $body, 0 1 2 3)
    };
    ($run:ident, $zero:ident, |$done:ident, $at:ident| $body:block, $($step:literal)+) => {
        let mut $done: usize = 0;
        loop {
            let left = $run - $done;
            $(
                let $at: usize = $step;
                $body
                if left <= $at + 1 {
                    break;
                }
            )+
            $done = ($done + [$($step),+].len()) ^ $zero;
        }
    };
}

use down_the_run;

/// Fetches the next panel bit by bit while the tiles run down this one. With few rows the first tile would otherwise
/// wait for memory, and the others leave it idle.
struct Ahead {
    next: *const u8,
    step: usize,
}

impl Ahead {
    /// For tiles over `rows` rows, which each call `fetch` once for every `bytes` of their own panel.
    #[inline(always)]
    fn new<T>(next: *const T, rows: usize, bytes: usize) -> Self {
        const CACHE_LINE: usize = 64;
        Self {
            next: next.cast(),
            step: bytes.div_ceil(rows.div_ceil(ROWS).max(1)).min(CACHE_LINE),
        }
    }

    #[inline(always)]
    fn fetch(&mut self) {
        prefetch(self.next);
        self.next = self.next.wrapping_add(self.step);
    }
}

/// One row of a panel.
pub(crate) type Pair = [F32s; 2];

/// # Safety
/// `COLUMNS` floats must be readable.
#[inline(always)]
pub(crate) unsafe fn load_pair(from: *const f32) -> Pair {
    // SAFETY: the caller's promise.
    unsafe { [F32s::load(from), F32s::load(from.add(LANES))] }
}

/// One 32-bit word for each column.
#[inline(always)]
fn load_words<T>(words: &[T; COLUMNS]) -> [I32s; 2] {
    const { assert!(size_of::<T>() == size_of::<f32>()) };
    // SAFETY: the array holds `COLUMNS` words.
    unsafe { load_pair(words.as_ptr().cast()) }.map(F32s::to_bits)
}

/// # Safety
/// `width` floats, from one to `COLUMNS`, must be writable.
#[inline(always)]
pub(crate) unsafe fn store_pair([left, right]: Pair, to: *mut f32, width: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        left.store_some(to, width);
        if width > LANES {
            right.store_some(to.add(LANES), width - LANES);
        }
    }
}

/// Stores the first `rows` rows and `width` columns of a tile.
///
/// # Safety
/// They must be writable.
#[inline(always)]
pub(crate) unsafe fn store_tile<const N: usize>(
    tile: [Pair; N],
    to: *mut f32,
    pitch: usize,
    rows: usize,
    width: usize,
) {
    // SAFETY: the caller's promise.
    unsafe {
        if rows >= N && width == COLUMNS {
            (0..N).for_each(|row| store_pair(tile[row], to.add(row * pitch), COLUMNS));
        } else {
            (0..N)
                .filter(|&row| row < rows)
                .for_each(|row| store_pair(tile[row], to.add(row * pitch), width));
        }
    }
}

/// The length of the pieces that cut `len` evenly into parts of at most about `limit`, in multiples of `unit`.
pub(crate) fn even_step(len: usize, limit: usize, unit: usize) -> usize {
    len.div_ceil(len.div_ceil(limit.max(unit)))
        .next_multiple_of(unit)
}

/// `[patches.rows, groups · columns]`.
///
/// # Safety
/// The weights must have that many groups and columns, and the depth `patches.taps · patches.run`.
pub(crate) unsafe fn product(
    patches: &Patches,
    weights: &dyn Panels,
    [groups, columns]: [usize; 2],
    epilogue: &Epilogue,
) -> Result<Floats> {
    // SAFETY: `product_into` fills a result of this size.
    unsafe {
        let (result, out) = Floats::uninit(&[patches.rows, groups, columns])?;
        product_into(patches, weights, [groups, columns], epilogue, out)?;
        Ok(result)
    }
}

/// # Safety
/// As `product`, and the result must be writable.
unsafe fn product_into(
    patches: &Patches,
    weights: &dyn Panels,
    [groups, columns]: [usize; 2],
    epilogue: &Epilogue,
    out: Out,
) -> Result<()> {
    let &Patches {
        rows, taps, run, ..
    } = patches;
    let pitch = groups * columns;
    let finish = Finish::new(epilogue, rows, pitch);
    // Few rows are bound by reading the weights, which costs as much as a tile of them would.
    let threads = parallel::threads_for((rows.max(ROWS) * pitch).saturating_mul(taps * run));
    let mut row_step = even_step(
        rows,
        (BLOCK_VALUES / (taps * run)).clamp(4 * ROWS, BLOCK_ROWS),
        ROWS,
    );
    // Few rows leave the cache room for many columns, and their weights come fastest in long streams.
    let (most_columns, tasks_per_thread) = if rows <= FEW_ROWS {
        (16 * BLOCK_COLUMNS, 2)
    } else {
        (BLOCK_COLUMNS, 6)
    };
    // With groups a task takes all columns, so that its epilogue sees whole rows.
    let whole = groups > 1 || columns < most_columns * 3 / 2;
    let mut column_step = if whole {
        columns
    } else {
        even_step(columns, most_columns, 4 * COLUMNS)
    };
    while threads > 1
        && rows.div_ceil(row_step) * columns.div_ceil(column_step) < tasks_per_thread * threads
    {
        if groups == 1 && column_step > 4 * COLUMNS && column_step >= row_step {
            column_step = column_step.div_ceil(2).next_multiple_of(4 * COLUMNS);
        } else if row_step > 4 * ROWS {
            row_step = row_step.div_ceil(2).next_multiple_of(ROWS);
        } else {
            break;
        }
    }
    let across = columns.div_ceil(column_step);
    parallel::for_each(rows.div_ceil(row_step) * across, threads, &|task| {
        let (rows, columns) = (
            part(task / across, row_step, rows),
            part(task % across, column_step, columns),
        );
        let table = patches.table(rows.clone())?;
        for group in 0..groups {
            let first = group * (pitch / groups) + columns.start;
            let (bias, out) = (
                finish.bias.map(|bias| &bias[first..]),
                out.at(rows.start * pitch + first),
            );
            let (offset, rows, columns) = (group * run, rows.len(), columns.clone());
            // SAFETY: the table points into the image or at zeros, and no other task has this block of the result.
            unsafe {
                weights.multiply(&Block {
                    table: &table,
                    taps,
                    offset,
                    run,
                    rows,
                    group,
                    columns,
                    bias,
                    out,
                    pitch,
                })?;
            }
        }
        // SAFETY: this task has just written that block.
        unsafe { finish.apply(out, rows, if groups > 1 { 0..pitch } else { columns }) };
        Ok(())
    })
}
