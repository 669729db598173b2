//! Weights that are widened to 16 bits as they are loaded, and multiplied two at a time into 32-bit sums.

use super::{Arrangement, QuantizedWeights};
use crate::Result;
use crate::buffer::{count, filled};
use crate::gemm::{Ahead, Block, COLUMNS, Pair, Panels, Strip, UNFUSED_ROWS};
use crate::gemm::{down_the_run, for_tiles, load_pair, store_pair};
use crate::simd::{F32s, I32s, LANES};

/// Bytes in one row of a panel: two weights for each column.
const ROW: usize = 2 * COLUMNS;

/// What a panel's columns share from top to bottom.
#[derive(Clone, Copy, Default)]
struct Head {
    scales: [f32; COLUMNS],
    /// Laid out as a row of the panel.
    zero_points: [i8; ROW],
}

/// Packed weights: `[groups, panels, taps, inputs / 2, COLUMNS, 2]`.
pub struct WideMatrix {
    data: Vec<i8>,
    heads: Vec<Head>,
    /// In each group.
    columns: usize,
}

impl WideMatrix {
    pub fn pack(weights: QuantizedWeights, arrangement: Arrangement) -> Result<Self> {
        let QuantizedWeights {
            values,
            scales,
            zero_points,
        } = weights;
        let Arrangement {
            groups,
            taps,
            inputs,
            column_step,
            tap_step,
            input_step,
        } = arrangement;
        let columns = scales.len() / groups;
        let (panels, tap_len) = (columns.div_ceil(COLUMNS), inputs.div_ceil(2) * ROW);
        let mut data = filled(count(&[groups, panels, taps, tap_len])?, 0)?;
        let mut heads = filled(groups * panels, Head::default())?;
        for (index, (panel, head)) in data
            .chunks_exact_mut(taps * tap_len)
            .zip(&mut heads)
            .enumerate()
        {
            let start = index % panels * COLUMNS;
            let (first, width) = (
                index / panels * columns + start,
                COLUMNS.min(columns - start),
            );
            for at in 0..width {
                head.scales[at] = scales[first + at];
                head.zero_points[2 * at..][..2].fill(zero_points[first + at]);
            }
            for (tap, rows) in panel.chunks_exact_mut(tap_len).enumerate() {
                interleave(
                    &values[first * column_step + tap * tap_step..],
                    [input_step, column_step],
                    [inputs, width],
                    rows,
                );
            }
        }
        Ok(Self {
            data,
            heads,
            columns,
        })
    }

    /// For a left side whose steps are this large.
    pub fn scaled(&self, scale: f32) -> impl Panels {
        Scaled(self, scale)
    }
}

#[inline(never)]
fn interleave(
    values: &[i8],
    [down, across]: [usize; 2],
    [inputs, width]: [usize; 2],
    rows: &mut [i8],
) {
    for (pair, row) in rows.as_chunks_mut::<ROW>().0.iter_mut().enumerate() {
        let upper = &values[2 * pair * down..];
        if across == 1 && width == COLUMNS && 2 * pair + 1 < inputs {
            let lines = [&upper[..COLUMNS], &upper[down..][..COLUMNS]];
            *row = core::array::from_fn(|at| lines[at % 2][at / 2]);
            continue;
        }
        for half in 0..(inputs - 2 * pair).min(2) {
            (0..width)
                .for_each(|column| row[2 * column + half] = upper[half * down + column * across]);
        }
    }
}

struct Scaled<'a>(&'a WideMatrix, f32);

impl Panels for Scaled<'_> {
    unsafe fn multiply(&self, block: &Block) -> Result<()> {
        let Self(matrix, scale) = *self;
        let tiled = block.tiled_rows();
        for strip in block.strips() {
            let index = block.group * matrix.columns.div_ceil(COLUMNS) + strip.panel;
            let head = Head {
                scales: matrix.heads[index].scales.map(|each| each * scale),
                ..matrix.heads[index]
            };
            let panel = matrix.data[index * block.taps * block.run * ROW..].as_ptr();
            // SAFETY: the caller's promise, and the strip is the block's.
            unsafe {
                if head.zero_points == [0; ROW] {
                    tiles::<false>(block, tiled, &strip, &head, panel);
                } else {
                    tiles::<true>(block, tiled, &strip, &head, panel);
                }
                (tiled..block.rows).for_each(|row| one_row(block, row, &strip, &head, panel));
            }
        }
        Ok(())
    }
}

/// # Safety
/// `ROW` bytes must be readable.
#[inline(always)]
unsafe fn load_row(from: *const i8) -> [I32s; 2] {
    // SAFETY: the caller's promise.
    unsafe {
        [
            I32s::load_pairs(from),
            I32s::load_pairs(from.add(2 * LANES)),
        ]
    }
}

#[inline(always)]
fn to_floats([left, right]: [I32s; 2], head: &Head, strip: &Strip) -> Pair {
    // SAFETY: both arrays hold `COLUMNS` floats.
    let (scales, bias) = unsafe {
        (
            load_pair(head.scales.as_ptr()),
            load_pair(strip.bias.as_ptr()),
        )
    };
    [
        left.to_floats() * scales[0] + bias[0],
        right.to_floats() * scales[1] + bias[1],
    ]
}

/// The sums of `N` rows against a panel. `SHIFTED` is needed unless all zero points are zero.
///
/// # Safety
/// `rows` must give where the block's rows start under each tap, and the panel must be as deep as the block.
#[inline(always)]
unsafe fn sums<const N: usize, const SHIFTED: bool>(
    block: &Block,
    rows: impl Iterator<Item = [*const f32; N]>,
    head: &Head,
    mut panel: *const i8,
    mut each_step: impl FnMut(),
) -> [[I32s; 2]; N] {
    let (run, zero) = (block.run, core::hint::black_box(0));
    let mut sums = [[I32s::splat(0); 2]; N];
    // SAFETY: each tap reads `run` pairs of each row and as many rows of the panel.
    unsafe {
        let zero_points = load_row(head.zero_points.as_ptr());
        for entry in rows {
            down_the_run!(run, zero, |done, at| {
                let [mut left, mut right] = load_row(panel.add(done * ROW).add(at * ROW));
                each_step();
                if SHIFTED {
                    left = left.minus_pairs(zero_points[0]);
                    right = right.minus_pairs(zero_points[1]);
                }
                for (sum, row) in sums.iter_mut().zip(entry) {
                    let pair = F32s::splat(*row.add(done).add(at)).to_bits();
                    *sum = [
                        sum[0].plus_pairs(pair, left),
                        sum[1].plus_pairs(pair, right),
                    ];
                }
            });
            panel = panel.add(run * ROW);
        }
    }
    sums
}

/// Multiplies the first `rows` rows of a block by one panel.
///
/// # Safety
/// The block must be valid, the strip one of its own, and the panel as deep as the block.
#[inline(never)]
unsafe fn tiles<const SHIFTED: bool>(
    block: &Block,
    rows: usize,
    strip: &Strip,
    head: &Head,
    panel: *const i8,
) {
    let mut ahead = Ahead::new(panel.wrapping_add(block.taps * block.run * ROW), rows, ROW);
    // SAFETY: the caller's promise; the stores stay in the strip.
    unsafe {
        for_tiles!(block, rows, strip, UNFUSED_ROWS, |first, N| {
            let entries = (0..block.taps).map(|tap| block.tap_of_rows(first, tap));
            let sums = sums::<N, SHIFTED>(block, entries, head, panel, || ahead.fetch());
            sums.map(|sum| to_floats(sum, head, strip))
        });
    }
}

/// # Safety
/// As `tiles`.
#[inline(never)]
unsafe fn one_row(block: &Block, row: usize, strip: &Strip, head: &Head, panel: *const i8) {
    let entries = block.taps_of(row).map(|words| [words]);
    // SAFETY: the caller's promise; the store stays in the strip.
    unsafe {
        let [sum] = sums::<1, true>(block, entries, head, panel, || ());
        store_pair(
            to_floats(sum, head, strip),
            strip.out.add(row * block.pitch),
            strip.width,
        );
    }
}
