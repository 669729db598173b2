//! Products of bytes with bytes, four at a time.
//!
//! An activation is the byte `b = a + z`, where `a` counts its steps and `z` stands for zero. A weight is the signed
//! byte `u = w - shift`, where `w` counts from its zero point. So `Σ a·w = Σ b·u - z · Σ u + shift · Σ a`.

mod pack;

use core::array::from_fn;

use crate::Result;
use crate::buffer::filled;
use crate::gemm::{Ahead, Block, COLUMNS, Pair, Panels, ROWS, Strip, UNFUSED_ROWS};
use crate::gemm::{down_the_run, for_tiles, load_pair, load_words, store_pair};
use crate::quantize::Grid;
use crate::simd::{Dot, F32s, I32s, Instructions, Sign, for_vectors};

/// Bytes in a 32-bit word.
const QUAD: usize = 4;

/// How many panels a single row runs down at once.
const ABREAST: usize = 4;

/// Four weights of each column.
#[derive(Clone, Copy, Default)]
#[repr(align(32))]
struct Row([[i8; QUAD]; COLUMNS]);

#[derive(Clone, Default)]
struct Head {
    scales: [f32; COLUMNS],
    shifts: [i32; COLUMNS],
    /// `Σ u`
    totals: [i32; COLUMNS],
    /// Whether unfused products of each two rows can be added in 16 bits, which saves widening one of them.
    is_chained: bool,
    /// Weights that were taken out of their rows, in the order of those, lest an unfused product overflow.
    excess: Vec<(usize, Row)>,
}

pub struct NarrowMatrix {
    /// `[groups, panels, words]`
    rows: Vec<Row>,
    heads: Vec<Head>,
    /// In each group.
    panels: usize,
    words: usize,
    has_shifts: bool,
    instructions: Instructions,
    pub sign: Sign,
}

impl NarrowMatrix {
    /// For a left side on this grid.
    pub fn scaled(&self, grid: Grid) -> impl Panels {
        Scaled {
            matrix: self,
            scale: grid.scale,
            zero: grid.zero_byte(self.sign),
        }
    }
}

struct Scaled<'a> {
    matrix: &'a NarrowMatrix,
    scale: f32,
    /// `z`
    zero: i32,
}

/// One panel's part of a block, for one run's activations.
struct Panel<'a> {
    strip: Strip,
    rows: *const Row,
    head: &'a Head,
    scale: f32,
    zero: i32,
}

impl Panels for Scaled<'_> {
    fn padding(&self) -> f32 {
        f32::from_ne_bytes([self.zero as u8; QUAD])
    }

    unsafe fn multiply(&self, block: &Block) -> Result<()> {
        // SAFETY: the caller's promise, and the instructions are this processor's.
        unsafe {
            if self.matrix.instructions.is_fused() {
                self.multiply_with::<true>(block)
            } else {
                self.multiply_with::<false>(block)
            }
        }
    }
}

impl Scaled<'_> {
    fn panel(&self, block: &Block, index: usize) -> Panel<'_> {
        let (matrix, strip) = (self.matrix, block.strip(index));
        let number = block.group * matrix.panels + strip.panel;
        let head = &matrix.heads[number];
        Panel {
            strip,
            rows: matrix.rows[number * matrix.words..].as_ptr(),
            head,
            scale: self.scale,
            zero: self.zero,
        }
    }

    /// # Safety
    /// As `Panels::multiply`.
    #[inline(always)]
    unsafe fn multiply_with<const FUSED: bool>(&self, block: &Block) -> Result<()> {
        let tiled = block.tiled_rows();
        let mut steps = filled(block.rows.next_multiple_of(ROWS), 0)?;
        // SAFETY: the caller's promise; the rows and the panels are the block's.
        unsafe {
            if self.matrix.has_shifts {
                for (row, total) in steps[..block.rows].iter_mut().enumerate() {
                    *total = total_of_steps::<FUSED>(block, row, self.zero);
                }
            }
            if tiled > 0 {
                for index in 0..block.panels() {
                    let panel = self.panel(block, index);
                    if !FUSED && panel.head.is_chained {
                        chained_tiles(block, tiled, &panel, &steps);
                    } else {
                        tiles::<FUSED>(block, tiled, &panel, &steps);
                    }
                }
            }
            if tiled < block.rows {
                let mut panels = Vec::with_capacity(ABREAST);
                for indices in block.far_apart(ABREAST) {
                    panels.clear();
                    panels.extend(indices.map(|index| self.panel(block, index)));
                    // A short set repeats its last panel, which gives the same results again.
                    let panels = from_fn(|at| &panels[at.min(panels.len() - 1)]);
                    for (row, &steps) in steps[..block.rows].iter().enumerate().skip(tiled) {
                        one_row::<FUSED>(block, row, panels, steps);
                    }
                }
            }
        }
        Ok(())
    }
}

/// `Σ a`
///
/// # Safety
/// The block must be valid, and have this row.
#[inline(never)]
#[cfg_attr(relaxed, target_feature(enable = "relaxed-simd"))]
unsafe fn total_of_steps<const FUSED: bool>(block: &Block, row: usize, zero: i32) -> i32 {
    let (dot, ones) = (Dot::<FUSED>::new(), I32s::splat(0x0101_0101));
    let mut sums = I32s::splat(0);
    for words in block.taps_of(row) {
        for_vectors!(block.run, |at, n| {
            // SAFETY: each tap has `run` words.
            let bytes = unsafe { F32s::load_some(words.add(at), n, 0.0) };
            sums = dot.add(sums, ones, bytes.to_bits());
        });
    }
    let bytes = (block.taps * block.run * QUAD) as i32;
    let lanes = sums.as_float_bits().lanes();
    lanes.iter().fold(bytes.wrapping_mul(-zero), |total, lane| {
        total.wrapping_add(lane.to_bits() as i32)
    })
}

/// Adds the products of one word of each row with one row of a panel.
///
/// # Safety
/// The words must be readable.
#[inline(always)]
unsafe fn accumulate<const FUSED: bool, const N: usize>(
    dot: Dot<FUSED>,
    sums: &mut [[I32s; 2]; N],
    words: [*const f32; N],
    weights: &Row,
) {
    let [left, right] = load_words(&weights.0);
    for (sum, word) in sums.iter_mut().zip(words) {
        // SAFETY: the caller's promise.
        let quad = F32s::splat(unsafe { *word }).to_bits();
        *sum = [dot.add(sum[0], left, quad), dot.add(sum[1], right, quad)];
    }
}

/// Like `accumulate`, for two neighbouring words and rows.
///
/// # Safety
/// Both words must be readable.
#[inline(always)]
unsafe fn accumulate_chained<const FUSED: bool, const N: usize>(
    dot: Dot<FUSED>,
    sums: &mut [[I32s; 2]; N],
    words: [*const f32; N],
    weights: &[Row; 2],
) {
    let [upper, lower] = [load_words(&weights[0].0), load_words(&weights[1].0)];
    for (sum, word) in sums.iter_mut().zip(words) {
        // SAFETY: the caller's promise.
        let [first, second] =
            unsafe { [*word, *word.add(1)] }.map(|word| F32s::splat(word).to_bits());
        for half in 0..2 {
            let partial = dot.add_partial(I32s::splat(0), upper[half], first);
            sum[half] = sum[half].plus(dot.widen(dot.add_partial(partial, lower[half], second)));
        }
    }
}

impl Panel<'_> {
    /// The sums that `N` rows start from. `rows` gives their words under a tap, and `steps` holds their `Σ a`.
    ///
    /// # Safety
    /// The rows must be the block's, and the panel too.
    #[inline(always)]
    unsafe fn start<const FUSED: bool, const N: usize>(
        &self,
        dot: Dot<FUSED>,
        block: &Block,
        rows: impl Fn(usize) -> [*const f32; N],
        steps: [i32; N],
    ) -> [[I32s; 2]; N] {
        let starts =
            load_words(&self.head.totals).map(|total| total.times(I32s::splat(-self.zero)));
        let shifts = load_words(&self.head.shifts);
        let mut sums = steps
            .map(|steps| from_fn(|half| starts[half].plus(shifts[half].times(I32s::splat(steps)))));
        if !FUSED {
            let (mut tap, mut first) = (0, 0);
            for (at, weights) in &self.head.excess {
                while at - first >= block.run {
                    (tap, first) = (tap + 1, first + block.run);
                }
                // SAFETY: the panel has a row for each word under each tap.
                unsafe {
                    let words = rows(tap).map(|row| row.add(at - first));
                    accumulate(dot, &mut sums, words, weights);
                }
            }
        }
        sums
    }

    #[inline(always)]
    fn ahead(&self, block: &Block, rows: usize) -> Ahead {
        let next = self.rows.wrapping_add(block.taps * block.run);
        Ahead::new(next, rows, 2 * size_of::<Row>())
    }

    #[inline(always)]
    fn finish(&self, sums: [I32s; 2]) -> Pair {
        // SAFETY: both arrays hold `COLUMNS` floats.
        let [scales, bias] =
            [&self.head.scales, &self.strip.bias].map(|each| unsafe { load_pair(each.as_ptr()) });
        let scale = F32s::splat(self.scale);
        from_fn(|half| sums[half].to_floats() * (scales[half] * scale) + bias[half])
    }
}

/// The results of `N` rows, from `first` on, which lie in one tile. `CHAINED` needs a panel that is.
///
/// # Safety
/// As `tiles`, and the block must have that tile.
#[inline(always)]
unsafe fn tile<const FUSED: bool, const CHAINED: bool, const N: usize>(
    dot: Dot<FUSED>,
    block: &Block,
    first: usize,
    panel: &Panel,
    steps: &[i32],
    (ahead, zero): (&mut Ahead, usize),
) -> [Pair; N] {
    let &Block { taps, run, .. } = block;
    // SAFETY: each tap reads `run` words of each row and as many rows of the panel.
    unsafe {
        let rows = |tap: usize| block.tap_of_rows::<N>(first, tap);
        let steps = from_fn(|row| *steps.get_unchecked(first + row));
        let mut sums: [_; N] = panel.start(dot, block, rows, steps);
        for tap in 0..taps {
            let (from, weights) = (rows(tap), panel.rows.add(tap * run));
            let turns = if CHAINED { run / 2 } else { run };
            down_the_run!(turns, zero, |done, at| {
                if at.is_multiple_of(2) {
                    ahead.fetch();
                }
                if CHAINED {
                    let words = from.map(|row| row.add(2 * done).add(2 * at));
                    accumulate_chained(
                        dot,
                        &mut sums,
                        words,
                        &*weights.cast::<[Row; 2]>().add(done).add(at),
                    );
                } else {
                    let words = from.map(|row| row.add(done).add(at));
                    accumulate(dot, &mut sums, words, &*weights.add(done).add(at));
                }
            });
        }
        sums.map(|sum| panel.finish(sum))
    }
}

/// Multiplies the first `rows` rows of a block by one panel.
///
/// # Safety
/// The block must be valid and the panel one of its own. `steps` must cover whole tiles.
#[inline(never)]
#[cfg_attr(relaxed, target_feature(enable = "relaxed-simd"))]
unsafe fn tiles<const FUSED: bool>(block: &Block, rows: usize, panel: &Panel, steps: &[i32]) {
    let (dot, zero) = (Dot::<FUSED>::new(), core::hint::black_box(0));
    let mut ahead = panel.ahead(block, rows);
    // SAFETY: the caller's promise; the stores stay in the strip.
    unsafe {
        if FUSED {
            for_tiles!(block, rows, panel.strip, ROWS, |first, N| {
                tile::<FUSED, false, N>(dot, block, first, panel, steps, (&mut ahead, zero))
            });
        } else {
            for_tiles!(block, rows, panel.strip, UNFUSED_ROWS, |first, N| {
                tile::<FUSED, false, N>(dot, block, first, panel, steps, (&mut ahead, zero))
            });
        }
    }
}

/// Like `tiles`, for a chained panel. Its steps need more registers, so they take half a tile at a time.
///
/// # Safety
/// As `tiles`.
#[inline(never)]
#[cfg_attr(relaxed, target_feature(enable = "relaxed-simd"))]
unsafe fn chained_tiles(block: &Block, rows: usize, panel: &Panel, steps: &[i32]) {
    let (dot, zero) = (Dot::<false>::new(), core::hint::black_box(0));
    let mut ahead = panel.ahead(block, rows);
    // SAFETY: the caller's promise; the stores stay in the strip.
    unsafe {
        for_tiles!(block, rows, panel.strip, ROWS / 2, |first, N| {
            tile::<false, true, N>(dot, block, first, panel, steps, (&mut ahead, zero))
        });
    }
}

/// Multiplies one row of a block, whose `Σ a` is `steps`, by several panels.
///
/// # Safety
/// The block must be valid, and the row and the panels its own.
#[inline(never)]
#[cfg_attr(relaxed, target_feature(enable = "relaxed-simd"))]
unsafe fn one_row<const FUSED: bool>(
    block: &Block,
    row: usize,
    panels: [&Panel; ABREAST],
    steps: i32,
) {
    let (dot, run, zero) = (Dot::<FUSED>::new(), block.run, core::hint::black_box(0));
    // SAFETY: as in `tile`; the stores stay in the strips.
    unsafe {
        let mut sums = [[[I32s::splat(0); 2]]; ABREAST];
        for (sum, panel) in sums.iter_mut().zip(panels) {
            *sum = panel.start(dot, block, |tap| [block.tap_of(row, tap)], [steps]);
        }
        for (tap, words) in block.taps_of(row).enumerate() {
            let weights = panels.map(|panel| panel.rows.add(tap * block.run));
            down_the_run!(run, zero, |done, at| {
                for (sum, weights) in sums.iter_mut().zip(weights) {
                    accumulate(
                        dot,
                        sum,
                        [words.add(done).add(at)],
                        &*weights.add(done).add(at),
                    );
                }
            });
        }
        for ([sum], panel) in sums.into_iter().zip(panels) {
            let Strip { out, width, .. } = panel.strip;
            store_pair(panel.finish(sum), out.add(row * block.pitch), width);
        }
    }
}
