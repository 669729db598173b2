//! Products of 32-bit floats.

use core::iter::StepBy;
use core::ops::Range;

use super::patches::Patches;
use super::{Ahead, Block, COLUMNS, Pair, Panels, ROWS, Strip};
use super::{down_the_run, for_tiles, load_pair, product, product_into, store_pair};
use crate::buffer::Out;
use crate::parallel::{self, TOUCH, part};
use crate::simd::F32s;
use crate::strided::{copy_block, fill};
use crate::{Epilogue, Floats, Result, Strided};

/// How many panels a single row runs down at once, to keep as many sums in flight as a tile does.
const ABREAST: usize = 4;

/// Packed weights: `[groups, panels, depth, COLUMNS]`, with zeros past the last column.
pub struct Matrix {
    pub(crate) data: Floats,
    pub(crate) groups: usize,
    pub(crate) depth: usize,
    /// In each group.
    pub(crate) columns: usize,
}

impl Matrix {
    /// Takes `[depth, columns]`.
    pub fn pack(weights: &Strided) -> Result<Self> {
        assert!(weights.axes().len() == 2, "a matrix has two axes");
        Self::pack_groups(weights)
    }

    /// Takes `[groups…, depth, columns]`.
    pub(crate) fn pack_groups(weights: &Strided) -> Result<Self> {
        let [ref outer @ .., (depth, down), (columns, across)] = *weights.axes() else {
            panic!("not a matrix")
        };
        let (groups, padded) = (
            weights.len() / depth / columns,
            columns.next_multiple_of(COLUMNS),
        );
        let step = 8 * COLUMNS;
        let parts = columns.div_ceil(step);
        // SAFETY: each task packs its own columns of one group, which the view holds, and together they cover all.
        unsafe {
            let (data, out) = Floats::uninit(&[groups, padded, depth])?;
            let threads = parallel::threads_for(weights.len().saturating_mul(TOUCH));
            parallel::for_each(groups * parts, threads, &|task| {
                let (group, columns) = (task / parts, part(task % parts, step, columns));
                let from = weights
                    .address(outer.len(), group)
                    .offset(columns.start as isize * across);
                let to = out.at((group * padded + columns.start) * depth);
                pack_panels(from, [down, across], [depth, columns.len()], to);
                Ok(())
            })?;
            Ok(Self {
                data,
                groups,
                depth,
                columns,
            })
        }
    }

    pub fn columns(&self) -> usize {
        self.columns
    }

    /// Multiplies the rows of `x`.
    pub fn linear(&self, x: &[f32], epilogue: &Epilogue) -> Result<Floats> {
        // SAFETY: the rows have this matrix's depth, and `pack` made one group.
        unsafe {
            product(
                &Patches::of_rows(x, self.depth)?,
                self,
                [1, self.columns],
                epilogue,
            )
        }
    }
}

impl Panels for Matrix {
    unsafe fn multiply(&self, block: &Block) -> Result<()> {
        let group = &self.data[block.group * self.columns.next_multiple_of(COLUMNS) * self.depth..];
        // SAFETY: the caller's promise.
        unsafe { FloatPanels(group.as_ptr()).multiply(block) };
        Ok(())
    }
}

/// Packs `[depth, columns]` elements that lie `steps` apart.
///
/// # Safety
/// They must be readable, and `depth` times the columns of whole panels must be writable.
#[inline(never)]
pub unsafe fn pack_panels(
    from: *const f32,
    steps: [isize; 2],
    [depth, columns]: [usize; 2],
    to: *mut f32,
) {
    // A few rows at a time, so that neighbouring panels find their shared cache lines still there.
    let band = if steps[1] == 1 { 32 } else { depth };
    // SAFETY: the caller's promise.
    unsafe {
        if !columns.is_multiple_of(COLUMNS) {
            fill(
                to.add(columns / COLUMNS * COLUMNS * depth),
                COLUMNS * depth,
                0.0,
            );
        }
        for row in (0..depth).step_by(band) {
            for column in (0..columns).step_by(COLUMNS) {
                let from = from.offset(row as isize * steps[0] + column as isize * steps[1]);
                let size = [band.min(depth - row), COLUMNS.min(columns - column)];
                copy_block(
                    from,
                    steps,
                    to.add(column * depth + row * COLUMNS),
                    COLUMNS,
                    size,
                );
            }
        }
    }
}

/// The first panel of one group.
#[derive(Clone, Copy)]
pub struct FloatPanels(pub *const f32);

impl FloatPanels {
    /// # Safety
    /// As `Panels::multiply`.
    pub unsafe fn multiply(self, block: &Block) {
        let panel = |strip: &Strip| {
            self.0
                .wrapping_add(strip.panel * block.taps * block.run * COLUMNS)
        };
        let tiled = block.tiled_rows();
        // SAFETY: the strips, the panels and the rows are the block's.
        unsafe {
            if tiled > 0 {
                for strip in block.strips() {
                    tiles(block, tiled, &strip, panel(&strip));
                }
            }
            for indices in block.far_apart(ABREAST) {
                for row in tiled..block.rows {
                    one_row(block, row, indices.clone(), self);
                }
            }
        }
    }
}

/// `N` rows of a tile, from the block's row `first` on.
///
/// # Safety
/// The block must have that tile, and the panel be as deep as the block.
#[inline(always)]
unsafe fn sums<const N: usize>(
    block: &Block,
    first: usize,
    strip: &Strip,
    mut panel: *const f32,
    (ahead, zero): (&mut Ahead, usize),
) -> [Pair; N] {
    let run = block.run;
    // SAFETY: each tap reads `run` values of each row and as many rows of the panel.
    unsafe {
        let mut sums = [load_pair(strip.bias.as_ptr()); N];
        for tap in 0..block.taps {
            let from = block.tap_of_rows::<N>(first, tap);
            down_the_run!(run, zero, |done, at| {
                if at.is_multiple_of(2) {
                    ahead.fetch();
                }
                let [left, right] = load_pair(panel.add(done * COLUMNS).add(at * COLUMNS));
                for (sum, row) in sums.iter_mut().zip(from) {
                    let value = F32s::splat(*row.add(done).add(at));
                    *sum = [value.mul_add(left, sum[0]), value.mul_add(right, sum[1])];
                }
            });
            panel = panel.add(run * COLUMNS);
        }
        sums
    }
}

/// Multiplies the first `rows` rows of a block by one panel.
///
/// # Safety
/// The block must be valid, the strip one of its own, and the panel as deep as the block.
#[inline(never)]
#[cfg_attr(relaxed, target_feature(enable = "relaxed-simd"))]
pub(super) unsafe fn tiles(block: &Block, rows: usize, strip: &Strip, panel: *const f32) {
    let next = panel.wrapping_add(block.taps * block.run * COLUMNS);
    let mut ahead = Ahead::new(next, rows, 2 * size_of::<Pair>());
    let zero = core::hint::black_box(0);
    // SAFETY: the caller's promise; the stores stay in the strip.
    unsafe {
        for_tiles!(block, rows, strip, ROWS, |first, N| {
            sums::<N>(block, first, strip, panel, (&mut ahead, zero))
        });
    }
}

/// Multiplies one row of a block by some of its panels. Where they are fewer than `ABREAST`, the last repeats.
///
/// # Safety
/// As `Panels::multiply`, and the row and the panels, of which there is at least one, must be the block's.
#[inline(never)]
#[cfg_attr(relaxed, target_feature(enable = "relaxed-simd"))]
unsafe fn one_row(
    block: &Block,
    row: usize,
    mut indices: StepBy<Range<usize>>,
    weights: FloatPanels,
) {
    let &Block { taps, run, .. } = block;
    let (mut index, zero) = (0, core::hint::black_box(0));
    let starts: [usize; ABREAST] = core::array::from_fn(|_| {
        index = indices.next().unwrap_or(index);
        index * COLUMNS
    });
    // SAFETY: as in `tiles`.
    unsafe {
        let mut panels =
            starts.map(|start| weights.0.add((block.columns.start + start) * taps * run));
        let mut sums = [[F32s::zero(); 2]; ABREAST];
        if let Some(bias) = block.bias {
            for (sum, start) in sums.iter_mut().zip(starts) {
                *sum = match bias.get(start..start + COLUMNS) {
                    Some(whole) => load_pair(whole.as_ptr()),
                    None => load_pair(block.strip(start / COLUMNS).bias.as_ptr()),
                };
            }
        }
        for values in block.taps_of(row) {
            down_the_run!(run, zero, |done, at| {
                let value = F32s::splat(*values.add(done).add(at));
                for (sum, panel) in sums.iter_mut().zip(panels) {
                    let [left, right] = load_pair(panel.add(done * COLUMNS).add(at * COLUMNS));
                    *sum = [value.mul_add(left, sum[0]), value.mul_add(right, sum[1])];
                }
            });
            panels = panels.map(|panel| panel.add(run * COLUMNS));
        }
        for (sum, start) in sums.into_iter().zip(starts) {
            let width = COLUMNS.min(block.columns.len() - start);
            store_pair(sum, block.out.add(row * block.pitch + start), width);
        }
    }
}

/// Multiplies each `rows` rows of `left` by the next matrix of `b`, which it packs first.
pub(super) fn packed_products(left: &[f32], rows: usize, b: &Strided) -> Result<Floats> {
    let &[ref batch @ .., (depth, down), (columns, across)] = b.axes() else {
        panic!("not matrices")
    };
    let matrices = left.len() / (rows * depth);
    let threads = parallel::threads_for(left.len().saturating_mul(columns));
    // SAFETY: each task packs one matrix of `b` in full, and then fills its own matrix of the result.
    unsafe {
        let (result, out) = Floats::uninit(&[matrices, rows, columns])?;
        // A few large matrices are better shared out inside each product.
        parallel::for_each(
            matrices,
            if matrices < 2 * threads { 1 } else { threads },
            &|index| {
                let (data, to) = Floats::uninit(&[columns.next_multiple_of(COLUMNS), depth])?;
                pack_panels(
                    b.address(batch.len(), index),
                    [down, across],
                    [depth, columns],
                    to.0,
                );
                let patches =
                    Patches::of_rows(&left[index * rows * depth..][..rows * depth], depth)?;
                let (right, out) = (
                    Matrix {
                        data,
                        groups: 1,
                        depth,
                        columns,
                    },
                    Out(out.at(index * rows * columns)),
                );
                product_into(&patches, &right, [1, columns], &Epilogue::NONE, out)
            },
        )?;
        Ok(result)
    }
}
