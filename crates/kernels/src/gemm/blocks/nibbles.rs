//! Products with 4-bit weights on the instructions for integers.
//!
//! Activations have one digit where the model allows rounding them. Elsewhere they have three, which for few rows cost
//! less than turning the weights into floats.

use core::array::from_fn;
use core::hint::black_box;
use core::iter::StepBy;
use core::ops::Range;

use super::digits::{self, CENTER, Digit, GROUP, WORDS};
use super::{BlockMatrix, Line};
use crate::gemm::patches::Patches;
use crate::gemm::{Block, COLUMNS, Pair, Panels, ROWS, Strip, UNFUSED_ROWS};
use crate::gemm::{for_tiles, load_words, product, store_pair};
use crate::parallel::part;
use crate::simd::{Dot, F32s, I32s, PER_WORD, prefetch};
use crate::{Epilogue, Floats, OutOfMemory, Result};

/// The lines of weights that go with a group, and how many words of activations go with each.
const LINES: usize = GROUP / 8;
const FIELDS: usize = WORDS / LINES;

const EXACT_DIGITS: usize = 3;

/// With more rows, it is cheaper to turn the weights into floats once than to multiply three digits of each row.
const MOST_EXACT_ROWS: usize = 4;

/// How many panels a single row runs down at once.
const ABREAST: usize = 8;

/// `None` if these activations need the product of floats.
pub fn linear(matrix: &BlockMatrix, x: &[f32], epilogue: &Epilogue) -> Result<Option<Floats>> {
    let depth = matrix.blocks.depth;
    let rows = x.len() / depth;
    let count = match matrix.blocks.may_round_input {
        true => 1,
        false if rows <= MOST_EXACT_ROWS => EXACT_DIGITS,
        false => return Ok(None),
    };
    let Some(rounded) = digits::round(x, depth, count, matrix.instructions)? else {
        return Ok(None);
    };
    let patches = Patches::of_rows(&rounded, rounded.len() / rows)?;
    // SAFETY: each row has the digits that `Rounded` reads.
    unsafe { product(&patches, &Rounded(matrix), [1, matrix.columns()], epilogue) }.map(Some)
}

/// The weights, for rows that hold the digits of each group.
struct Rounded<'a>(&'a BlockMatrix);

impl Panels for Rounded<'_> {
    unsafe fn multiply(&self, block: &Block) -> Result<()> {
        // SAFETY: the caller's promise, and the instructions are this processor's.
        unsafe {
            if self.0.instructions.is_fused() {
                self.multiply_with::<true>(block)
            } else {
                self.multiply_with::<false>(block)
            }
        }
    }
}

/// Where the weights for a group lie in each panel.
#[derive(Clone, Copy)]
struct Place {
    block: usize,
    scales: usize,
    words: usize,
}

/// A panel's weights for one group, each in a byte or a half of its own.
struct Unpacked {
    words: [[I32s; 2]; WORDS],
    scales: Pair,
    offsets: Pair,
}

/// The weights in a line that go with one word of activations.
#[inline(always)]
fn field(line: [I32s; 2], index: usize, mask: I32s) -> [I32s; 2] {
    line.map(|half| half.shift_right(4 * index as u32).and(mask))
}

#[inline(always)]
fn field_mask() -> I32s {
    I32s::splat(black_box(if PER_WORD == 4 {
        0x0f0f_0f0f
    } else {
        0x000f_000f
    }))
}

#[inline(always)]
fn add_products<const FUSED: bool>(
    dot: Dot<FUSED>,
    partial: &mut [I32s; 2],
    values: I32s,
    weights: [I32s; 2],
) {
    *partial = [
        dot.add_partial(partial[0], values, weights[0]),
        dot.add_partial(partial[1], values, weights[1]),
    ];
}

/// Runs the body for each word of a group, where `at` is a constant.
///
/// As in `down_the_run`, each step ends in a branch. `words` is `WORDS`, and the compiler must not see that.
macro_rules! for_words {
    ($words:ident, |$at:ident| $body:block) => {
        for_words!($words, |$at| $body, 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)
    };
    ($words:ident, |$at:ident| $body:block, $($step:literal)+) => {
        'steps: {$(
            let $at: usize = $step;
            $body
            if $at + 1 == WORDS || $words <= $at + 1 {
                break 'steps;
            }
        )+}
    };
}

/// Sums that stay in memory, and so leave the registers to the partial ones.
#[derive(Clone, Copy)]
struct Sums(Pair);

impl Sums {
    #[inline(always)]
    fn of_bias(strip: &Strip) -> Self {
        Self(load_words(&strip.bias).map(I32s::as_float_bits))
    }

    #[inline(always)]
    fn add(&mut self, factors: Pair, others: Pair) {
        for (half, sum) in self.0.iter_mut().enumerate() {
            let sum = &raw mut *sum;
            // SAFETY: the pointer comes from a reference.
            unsafe { sum.write_volatile(factors[half].mul_add(others[half], sum.read_volatile())) };
        }
    }

    /// Adds what a digit's products with a group of weights come to.
    #[inline(always)]
    fn add_scaled<const FUSED: bool>(
        &mut self,
        dot: Dot<FUSED>,
        partial: [I32s; 2],
        step: F32s,
        scales: Pair,
    ) {
        let products = [
            dot.widen(partial[0]).to_floats(),
            dot.widen(partial[1]).to_floats(),
        ];
        self.add(products, [scales[0] * step, scales[1] * step]);
    }
}

impl Rounded<'_> {
    fn groups(&self) -> usize {
        self.0.blocks.depth.div_ceil(GROUP)
    }

    #[inline(always)]
    fn place(&self, group: usize) -> Place {
        let block = group >> (self.0.blocks.block / GROUP).trailing_zeros();
        Place {
            block,
            scales: block * self.0.lines_per_block,
            words: group * LINES + block + 1,
        }
    }

    /// What each weight of a block has beyond its distance from `CENTER`.
    #[inline(always)]
    fn offsets(&self, panel: usize, block: usize, scales: Pair) -> Pair {
        let zero_points = self.0.zero_points_of(panel, block);
        from_fn(|half| (F32s::splat(CENTER) - zero_points[half]) * scales[half])
    }

    /// # Safety
    /// As `Panels::multiply`, for a block with one tap and no offset.
    #[inline(always)]
    unsafe fn multiply_with<const FUSED: bool>(&self, block: &Block) -> Result<()> {
        let is_rounded = self.0.blocks.may_round_input;
        let tiled = if is_rounded { block.tiled_rows() } else { 0 };
        // SAFETY: the caller's promise; the rows and the strips are the block's.
        unsafe {
            if tiled > 0 {
                let mut panel = Vec::new();
                panel
                    .try_reserve_exact(self.groups())
                    .map_err(|_| OutOfMemory)?;
                for strip in block.strips() {
                    self.unpack(strip.panel, &mut panel);
                    self.tiles::<FUSED>(block, tiled, &strip, &panel);
                }
            }
            for indices in block.far_apart(ABREAST) {
                for row in tiled..block.rows {
                    if is_rounded {
                        self.one_row::<FUSED, 1>(block, row, indices.clone());
                    } else {
                        self.one_row::<FUSED, EXACT_DIGITS>(block, row, indices.clone());
                    }
                }
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn unpack(&self, panel: usize, unpacked: &mut Vec<Unpacked>) {
        let (lines, mask) = (self.0.panel(panel), field_mask());
        unpacked.clear();
        unpacked.extend((0..self.groups()).map(|group| {
            let place = self.place(group);
            let (scales, lines) = (lines[place.scales].floats(), &lines[place.words..][..LINES]);
            Unpacked {
                words: from_fn(|at| field(load_words(&lines[at / FIELDS].0), at % FIELDS, mask)),
                scales,
                offsets: self.offsets(panel, place.block, scales),
            }
        }));
    }

    /// The results of `N` rows.
    ///
    /// # Safety
    /// Each row must hold a digit for each group of the panel.
    #[inline(always)]
    unsafe fn tile<const FUSED: bool, const N: usize>(
        &self,
        rows: [*const f32; N],
        strip: &Strip,
        panel: &[Unpacked],
    ) -> [Pair; N] {
        let (dot, is_centered) = (Dot::<FUSED>::new(), self.0.is_centered);
        let (words, zero) = black_box((WORDS, 0));
        let mut sums = [Sums::of_bias(strip); N];
        for group in 0..panel.len() {
            // As in `down_the_run`, this keeps constants in the loads' offsets.
            let group = group ^ zero;
            // SAFETY: the caller's promise.
            let (weights, digits) = unsafe {
                let digits: [&Digit; N] = from_fn(|row| &*rows[row].cast::<Digit>().add(group));
                (panel.get_unchecked(group), digits)
            };
            let mut partials = digits.map(|digit| [I32s::splat(digit.start); 2]);
            for_words!(words, |at| {
                for (partial, digit) in partials.iter_mut().zip(digits) {
                    add_products(
                        dot,
                        partial,
                        I32s::splat(digit.words[at % WORDS]),
                        weights.words[at % WORDS],
                    );
                }
            });
            for row in 0..N {
                sums[row].add_scaled(
                    dot,
                    partials[row],
                    F32s::splat(digits[row].step),
                    weights.scales,
                );
            }
            if !is_centered {
                for (sums, digit) in sums.iter_mut().zip(digits) {
                    sums.add([F32s::splat(digit.total); 2], weights.offsets);
                }
            }
        }
        sums.map(|sums| sums.0)
    }

    /// Multiplies the first `rows` rows of a block by one panel.
    ///
    /// # Safety
    /// The block must be valid, with one digit for each group, and the strip one of its own.
    #[inline(never)]
    #[cfg_attr(relaxed, target_feature(enable = "relaxed-simd"))]
    unsafe fn tiles<const FUSED: bool>(
        &self,
        block: &Block,
        rows: usize,
        strip: &Strip,
        panel: &[Unpacked],
    ) {
        // SAFETY: the caller's promise; the stores stay in the strip.
        unsafe {
            if FUSED {
                for_tiles!(block, rows, strip, ROWS, |first, N| {
                    self.tile::<FUSED, N>(block.tap_of_rows(first, 0), strip, panel)
                });
            } else {
                for_tiles!(block, rows, strip, UNFUSED_ROWS, |first, N| {
                    self.tile::<FUSED, N>(block.tap_of_rows(first, 0), strip, panel)
                });
            }
        }
    }

    /// Multiplies one row of a block by several panels, which it unpacks in registers.
    ///
    /// # Safety
    /// The block must be valid, with `DIGITS` for each group, and the row and the panels its own. They are at most
    /// `ABREAST`.
    #[inline(never)]
    #[cfg_attr(relaxed, target_feature(enable = "relaxed-simd"))]
    unsafe fn one_row<const FUSED: bool, const DIGITS: usize>(
        &self,
        block: &Block,
        row: usize,
        indices: StepBy<Range<usize>>,
    ) {
        let (dot, mask, is_centered) = (Dot::<FUSED>::new(), field_mask(), self.0.is_centered);
        let (words, zero) = black_box((WORDS, 0));
        let groups = block.tap_of(row, 0).cast::<[Digit; DIGITS]>();
        let mut panels = [(core::ptr::null::<Line>(), Sums([F32s::zero(); 2])); ABREAST];
        let first_panel = block.columns.start / COLUMNS;
        for ((lines, sums), index) in panels.iter_mut().zip(indices.clone()) {
            *lines = self.0.panel(first_panel + index).as_ptr();
            if block.bias.is_some() {
                *sums = Sums::of_bias(&block.strip(index));
            }
        }
        // Their number is hidden, which keeps the loop over them rolled.
        let panels = black_box(&mut panels[..indices.len()]);
        // SAFETY: the caller's promise; each panel has the lines of each group, and the stores stay in the strips.
        unsafe {
            for group in 0..self.groups() {
                let (digits, place) = (&*groups.add(group ^ zero), self.place(group));
                let mut values = [[mask; WORDS]; DIGITS];
                for (values, digit) in values.iter_mut().zip(digits) {
                    for (value, &word) in values.iter_mut().zip(&digit.words) {
                        *value = I32s::splat(word);
                    }
                }
                for (panel, sums) in panels.iter_mut() {
                    let lines = panel.add(place.words ^ zero);
                    prefetch(lines.wrapping_add(2 * LINES).cast());
                    let mut partials: [_; DIGITS] =
                        from_fn(|digit| [I32s::splat(digits[digit].start); 2]);
                    for_words!(words, |at| {
                        let weights =
                            field(load_words(&(*lines.add(at / FIELDS)).0), at % FIELDS, mask);
                        for (partial, values) in partials.iter_mut().zip(&values) {
                            add_products(dot, partial, values[at % WORDS], weights);
                        }
                    });
                    let scales = (*panel.add(place.scales ^ zero)).floats();
                    for (partial, digit) in partials.into_iter().zip(digits) {
                        sums.add_scaled(dot, partial, F32s::splat(digit.step), scales);
                    }
                }
                if !is_centered {
                    let total = F32s::splat(digits.iter().map(|digit| digit.total).sum());
                    for ((panel, sums), index) in panels.iter_mut().zip(indices.clone()) {
                        let scales = (*panel.add(place.scales)).floats();
                        sums.add(
                            [total; 2],
                            self.offsets(first_panel + index, place.block, scales),
                        );
                    }
                }
            }
            for ((_, sums), index) in panels.iter().zip(indices) {
                let columns = part(index, COLUMNS, block.columns.len());
                store_pair(
                    sums.0,
                    block.out.add(row * block.pitch + columns.start),
                    columns.len(),
                );
            }
        }
    }
}
