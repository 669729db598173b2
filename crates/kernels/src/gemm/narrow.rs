//! Products with 8-bit weights that span only seven bits in each column, as quantisers' "reduced range" gives.
//!
//! Counted from its column's least, such a weight is a valid operand of every 8-bit dot product, which takes
//! four at a time. With activations `s = a - d` as signed bytes and weights `u = w - shift`:
//! `Σ a·w = Σ s·u + shift · Σ a + d · Σ u`, all in exact integers.

use core::array::from_fn;

use super::patches::Patches;
use super::{Ahead, Block, COLUMNS, Pair, Panels, QuantizedWeights, ROWS, SHORT, Strip};
use super::{is_short, load_pair, product, store_pair, store_tile};
use crate::buffer::{count, filled};
use crate::quantize::Grid;
use crate::simd::{F32s, I32s, LANES, Quads};
use crate::{Epilogue, Floats, Quantization, Result};

/// Bytes in a 32-bit word.
const QUAD: usize = 4;
const GREATEST: u8 = 127;

/// Four weights of each column.
#[derive(Clone, Copy, Default)]
#[repr(align(32))]
struct Row([[u8; QUAD]; COLUMNS]);

#[derive(Clone, Default)]
struct Head {
    scales: [f32; COLUMNS],
    shifts: [i32; COLUMNS],
    totals: [i32; COLUMNS],
    /// What did not fit in seven bits, by row of the panel: a range such as -64 to 64 is one too wide.
    excess: Vec<(usize, Row)>,
}

pub struct NarrowMatrix {
    /// `[panels, words]`
    rows: Vec<Row>,
    heads: Vec<Head>,
    depth: usize,
    words: usize,
}

/// The least weight of each column, if none is far from it.
fn floors(values: &[i8], columns: usize) -> Result<Option<Vec<i8>>> {
    let (mut least, mut most) = (filled(columns, i8::MAX)?, filled(columns, i8::MIN)?);
    values
        .chunks_exact(columns)
        .for_each(|row| widen_bounds(row, &mut least, &mut most));
    Ok(least
        .iter()
        .zip(most)
        .all(|(least, most)| least.abs_diff(most) <= GREATEST + 1)
        .then_some(least))
}

#[inline(never)]
fn widen_bounds(row: &[i8], least: &mut [i8], most: &mut [i8]) {
    for ((&value, least), most) in row.iter().zip(least).zip(most) {
        (*least, *most) = (value.min(*least), value.max(*most));
    }
}

/// Fills one panel from the first columns of `values`, whose rows are `pitch` apart.
#[inline(never)]
fn pack_panel(values: &[i8], pitch: usize, floors: &[i8], rows: &mut [Row], head: &mut Head) {
    for (word, (lines, row)) in values.chunks(QUAD * pitch).zip(rows).enumerate() {
        for (at, line) in lines.chunks(pitch).enumerate() {
            for ((quad, &floor), value) in row.0.iter_mut().zip(floors).zip(line) {
                quad[at] = value.wrapping_sub(floor) as u8;
            }
        }
        for (total, quad) in head.totals.iter_mut().zip(row.0) {
            *total = total.wrapping_add(quad.map(i32::from).iter().sum());
        }
        if row
            .0
            .as_flattened()
            .iter()
            .fold(0, |bits, value| bits | value)
            > GREATEST
        {
            head.excess.push((
                word,
                Row(row
                    .0
                    .map(|quad| quad.map(|value| value.saturating_sub(GREATEST)))),
            ));
            row.0 = row.0.map(|quad| quad.map(|value| value.min(GREATEST)));
        }
    }
}

impl NarrowMatrix {
    /// `None` if the weights span too much.
    pub fn pack(
        QuantizedWeights {
            values,
            scales,
            zero_points,
        }: QuantizedWeights,
    ) -> Result<Option<Self>> {
        let (columns, depth) = (scales.len(), values.len() / scales.len());
        assert!(
            depth * columns == values.len() && zero_points.len() == columns,
            "the weights do not fit each other"
        );
        let Some(floors) = floors(values, columns)? else {
            return Ok(None);
        };
        let (panels, words) = (
            columns.div_ceil(COLUMNS),
            depth.next_multiple_of(QUAD * LANES) / QUAD,
        );
        let (mut rows, mut heads) = (
            filled(count(&[panels, words])?, Row::default())?,
            filled(panels, Head::default())?,
        );
        for (index, (rows, head)) in rows.chunks_exact_mut(words).zip(&mut heads).enumerate() {
            let (first, end) = (index * COLUMNS, columns.min((index + 1) * COLUMNS));
            for (at, column) in (first..end).enumerate() {
                head.scales[at] = scales[column];
                head.shifts[at] = i32::from(floors[column]) - i32::from(zero_points[column]);
            }
            pack_panel(&values[first..], columns, &floors[first..end], rows, head);
        }
        let excess: usize = heads.iter().map(|head| head.excess.len()).sum();
        Ok((excess <= rows.len() / 4).then_some(Self {
            rows,
            heads,
            depth,
            words,
        }))
    }

    pub fn linear(
        &self,
        x: &[f32],
        columns: usize,
        how: Quantization,
        epilogue: &Epilogue,
    ) -> Result<Floats> {
        assert!(columns.div_ceil(COLUMNS) == self.heads.len());
        let grid = Grid::new(how, x);
        let bytes = grid.bytes(x, self.depth)?;
        // SAFETY: each row is `words` words and its total, which is how `sums` reads it.
        unsafe {
            product(
                &Patches::of_rows(&bytes, self.words + 1)?,
                &Scaled(self, grid),
                [1, columns],
                epilogue,
            )
        }
    }
}

struct Scaled<'a>(&'a NarrowMatrix, Grid);

/// One panel, for one run's activations.
struct Panel<'a> {
    rows: &'a [Row],
    head: &'a Head,
    scales: [f32; COLUMNS],
    /// `d · Σ u`
    starts: [i32; COLUMNS],
}

impl Panels for Scaled<'_> {
    unsafe fn multiply(&self, block: &Block) -> Result<()> {
        let Self(matrix, grid) = *self;
        let single = if block.rows % ROWS <= 2 {
            block.rows % ROWS
        } else {
            0
        };
        for strip in (0..block.panels()).map(|index| block.strip(index)) {
            let (head, rows) = (
                &matrix.heads[strip.panel],
                &matrix.rows[strip.panel * matrix.words..][..matrix.words],
            );
            let starts = head
                .totals
                .map(|total| total.wrapping_mul(grid.byte_offset()));
            let panel = Panel {
                rows,
                head,
                scales: head.scales.map(|each| each * grid.scale),
                starts,
            };
            // SAFETY: the caller's promise, and the strip is the block's.
            unsafe {
                tiles(block, block.rows - single, &strip, &panel);
                (block.rows - single..block.rows)
                    .for_each(|row| one_row(block, row, &strip, &panel));
            }
        }
        Ok(())
    }
}

#[inline(always)]
fn load_words<T>(words: &[T; COLUMNS]) -> [I32s; 2] {
    const { assert!(size_of::<T>() == QUAD) };
    // SAFETY: the array holds `COLUMNS` words.
    unsafe { load_pair(words.as_ptr().cast()) }.map(F32s::to_bits)
}

/// # Safety
/// Word `at` of each row must be readable.
#[inline(always)]
unsafe fn accumulate<const N: usize>(
    sums: &mut [[I32s; 2]; N],
    rows: [*const f32; N],
    at: usize,
    weights: &Row,
    quads: Quads,
) {
    let [left, right] = load_words(&weights.0);
    for (sum, row) in sums.iter_mut().zip(rows) {
        // SAFETY: the caller's promise.
        let quad = F32s::splat(unsafe { *row.add(at) }).to_bits();
        *sum = [
            quads.add(sum[0], quad, left),
            quads.add(sum[1], quad, right),
        ];
    }
}

/// The results of `N` rows.
///
/// # Safety
/// Each row must have a word for each row of the panel, and then its total.
#[inline(always)]
unsafe fn sums<const N: usize>(
    rows: [*const f32; N],
    panel: &Panel,
    strip: &Strip,
    quads: Quads,
    mut each_step: impl FnMut(),
) -> [Pair; N] {
    // SAFETY: the caller's promise; the excess is of rows of the panel, and the scales and the bias are `COLUMNS` long.
    unsafe {
        let (starts, shifts) = (load_words(&panel.starts), load_words(&panel.head.shifts));
        let totals = rows.map(|row| F32s::splat(*row.add(panel.rows.len())).to_bits());
        let mut sums =
            totals.map(|total| from_fn(|half| starts[half].plus(shifts[half].times(total))));
        for (at, weights) in &panel.head.excess {
            accumulate(&mut sums, rows, *at, weights, quads);
        }
        for (at, weights) in panel.rows.iter().enumerate() {
            accumulate(&mut sums, rows, at, weights, quads);
            each_step();
        }
        let (scales, bias) = (
            load_pair(panel.scales.as_ptr()),
            load_pair(strip.bias.as_ptr()),
        );
        sums.map(|sum| from_fn(|half| sum[half].to_floats() * scales[half] + bias[half]))
    }
}

/// Multiplies the first `rows` rows of a block by one panel.
///
/// # Safety
/// The block must be valid, with one tap and rows as `sums` wants them, and the strip one of its own.
#[inline(never)]
#[cfg_attr(relaxed, target_feature(enable = "relaxed-simd"))]
unsafe fn tiles(block: &Block, rows: usize, strip: &Strip, panel: &Panel) {
    let (quads, mut ahead) = (
        Quads::new(),
        Ahead::new(panel.rows.as_ptr_range().end, rows, size_of::<Row>()),
    );
    for (first, &entry) in (0..rows).step_by(ROWS).zip(block.table) {
        // SAFETY: the caller's promise; the stores stay in the strip.
        unsafe {
            if is_short(rows - first) {
                let tile = sums::<SHORT>(from_fn(|row| entry[row]), panel, strip, quads, || {
                    ahead.fetch()
                });
                store_tile(
                    tile,
                    strip.out.add(first * block.pitch),
                    block.pitch,
                    rows - first,
                    strip.width,
                );
            } else {
                let tile = sums(entry, panel, strip, quads, || ahead.fetch());
                store_tile(
                    tile,
                    strip.out.add(first * block.pitch),
                    block.pitch,
                    rows - first,
                    strip.width,
                );
            }
        }
    }
}

/// # Safety
/// As `tiles`.
#[inline(never)]
#[cfg_attr(relaxed, target_feature(enable = "relaxed-simd"))]
unsafe fn one_row(block: &Block, row: usize, strip: &Strip, panel: &Panel) {
    let quads = Quads::new();
    // SAFETY: the caller's promise; the store stays in the strip.
    unsafe {
        let [sum] = sums(
            [block.table[row / ROWS][row % ROWS]],
            panel,
            strip,
            quads,
            || (),
        );
        store_pair(sum, strip.out.add(row * block.pitch), strip.width);
    }
}
