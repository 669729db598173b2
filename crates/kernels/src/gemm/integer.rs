//! Products of 8-bit integers.
//!
//! Weights are widened to 16 bits as they are loaded, and multiplied two at a time into 32-bit sums. That is exact for
//! all values on every CPU, which the 8-bit dot products of AVX2 and relaxed SIMD are not; `narrow` uses those where they are.

#[cfg(byte_products)]
use super::narrow::NarrowMatrix;
use super::patches::Patches;
use super::{Ahead, Block, COLUMNS, Pair, Panels, ROWS, SHORT, Strip};
use super::{is_short, load_pair, product, store_pair, store_tile};
use crate::buffer::{count, filled};
use crate::quantize::Grid;
use crate::simd::{F32s, I32s, LANES};
use crate::{Epilogue, Floats, Quantization, Result};

/// Bytes in one row of a panel: two weights for each column.
const ROW: usize = 2 * COLUMNS;

#[derive(Clone, Copy, Debug)]
pub struct QuantizedWeights<'a> {
    /// Row-major: `[depth, columns]` for a matrix, `[outputs, inputs / groups, height, width]` for a filter.
    pub values: &'a [i8],
    /// One for each output column or channel.
    pub scales: &'a [f32],
    pub zero_points: &'a [i8],
}

pub struct QuantizedMatrix {
    columns: usize,
    form: Form,
}

enum Form {
    Wide(WideMatrix),
    #[cfg(byte_products)]
    Narrow(NarrowMatrix),
}

impl QuantizedMatrix {
    pub fn pack(weights: QuantizedWeights) -> Result<Self> {
        let columns = weights.scales.len();
        #[cfg(byte_products)]
        if let Some(narrow) = NarrowMatrix::pack(weights)? {
            return Ok(Self {
                columns,
                form: Form::Narrow(narrow),
            });
        }
        let wide = WideMatrix::pack_groups(
            weights,
            [1, 1, weights.values.len() / columns],
            [1, 0, columns],
        )?;
        Ok(Self {
            columns,
            form: Form::Wide(wide),
        })
    }

    pub fn columns(&self) -> usize {
        self.columns
    }

    /// Quantises the rows of `x`, sums their products with the weights exactly, and multiplies by both scales.
    pub fn linear(&self, x: &[f32], how: Quantization, epilogue: &Epilogue) -> Result<Floats> {
        match &self.form {
            Form::Wide(matrix) => matrix.linear(x, how, epilogue),
            #[cfg(byte_products)]
            Form::Narrow(matrix) => matrix.linear(x, self.columns, how, epilogue),
        }
    }
}

/// What a panel's columns share from top to bottom.
#[derive(Clone, Copy, Default)]
struct Head {
    scales: [f32; COLUMNS],
    /// Laid out as a row of the panel.
    zero_points: [i8; ROW],
}

/// Packed weights: `[groups, panels, taps, inputs / 2, COLUMNS, 2]`.
pub(crate) struct WideMatrix {
    data: Vec<i8>,
    heads: Vec<Head>,
    pub(crate) groups: usize,
    /// Both in each group.
    pub(crate) inputs: usize,
    pub(crate) columns: usize,
}

impl WideMatrix {
    /// `steps` are the distances in `weights.values` between columns, taps and inputs.
    pub(crate) fn pack_groups(
        weights: QuantizedWeights,
        shape: [usize; 3],
        steps: [usize; 3],
    ) -> Result<Self> {
        let (
            [groups, taps, inputs],
            QuantizedWeights {
                values,
                scales,
                zero_points,
            },
        ) = (shape, weights);
        let fits = count(&[scales.len(), taps, inputs]) == Ok(values.len())
            && zero_points.len() == scales.len();
        assert!(
            fits && !values.is_empty() && scales.len().is_multiple_of(groups),
            "the weights do not fit each other"
        );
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
                    &values[first * steps[0] + tap * steps[1]..],
                    [steps[2], steps[0]],
                    [inputs, width],
                    rows,
                );
            }
        }
        Ok(Self {
            data,
            heads,
            groups,
            inputs,
            columns,
        })
    }

    fn linear(&self, x: &[f32], how: Quantization, epilogue: &Epilogue) -> Result<Floats> {
        let grid = Grid::new(how, x);
        let pairs = grid.pairs(x, self.inputs)?;
        let patches = Patches::of_rows(&pairs, self.inputs.div_ceil(2))?;
        // SAFETY: the rows have this matrix's depth, and `QuantizedMatrix::pack` made one group with one tap.
        unsafe {
            product(
                &patches,
                &self.scaled(grid.scale),
                [1, self.columns],
                epilogue,
            )
        }
    }

    /// For a left side whose steps are this large.
    pub(crate) fn scaled(&self, scale: f32) -> impl Panels {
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
        let single = if block.rows % ROWS <= 2 {
            block.rows % ROWS
        } else {
            0
        };
        for strip in (0..block.panels()).map(|index| block.strip(index)) {
            let index = block.group * matrix.columns.div_ceil(COLUMNS) + strip.panel;
            let head = Head {
                scales: matrix.heads[index].scales.map(|each| each * scale),
                ..matrix.heads[index]
            };
            let panel = matrix.data[index * block.taps * block.run * ROW..].as_ptr();
            // SAFETY: the caller's promise, and the strip is the block's.
            unsafe {
                if head.zero_points == [0; ROW] {
                    tiles::<false>(block, block.rows - single, &strip, &head, panel);
                } else {
                    tiles::<true>(block, block.rows - single, &strip, &head, panel);
                }
                (block.rows - single..block.rows)
                    .for_each(|row| one_row(block, row, &strip, &head, panel));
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
/// `rows` must give pointers of the block's table, for each tap, and the panel must be as deep as the block.
#[inline(always)]
unsafe fn sums<const N: usize, const SHIFTED: bool>(
    block: &Block,
    rows: impl Iterator<Item = [*const f32; N]>,
    head: &Head,
    mut panel: *const i8,
    mut each_step: impl FnMut(),
) -> [[I32s; 2]; N] {
    let mut sums = [[I32s::splat(0); 2]; N];
    // SAFETY: each tap reads `run` pairs of each row and as many rows of the panel.
    unsafe {
        let zero_points = load_row(head.zero_points.as_ptr());
        for entry in rows {
            for at in block.offset..block.offset + block.run {
                let [mut left, mut right] = load_row(panel);
                panel = panel.add(ROW);
                each_step();
                if SHIFTED {
                    (left, right) = (
                        left.minus_pairs(zero_points[0]),
                        right.minus_pairs(zero_points[1]),
                    );
                }
                for (sum, row) in sums.iter_mut().zip(entry) {
                    let pair = F32s::splat(*row.add(at)).to_bits();
                    *sum = [
                        sum[0].plus_pairs(pair, left),
                        sum[1].plus_pairs(pair, right),
                    ];
                }
            }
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
    for (first, entries) in (0..rows)
        .step_by(ROWS)
        .zip(block.table.chunks_exact(block.taps))
    {
        // SAFETY: the caller's promise; the stores stay in the strip.
        unsafe {
            if is_short(rows - first) {
                let entries = entries
                    .iter()
                    .map(|entry| core::array::from_fn(|row| entry[row]));
                let sums = sums::<SHORT, SHIFTED>(block, entries, head, panel, || ahead.fetch());
                let tile = sums.map(|sum| to_floats(sum, head, strip));
                store_tile(
                    tile,
                    strip.out.add(first * block.pitch),
                    block.pitch,
                    rows - first,
                    strip.width,
                );
            } else {
                let sums =
                    sums::<ROWS, SHIFTED>(block, entries.iter().copied(), head, panel, || {
                        ahead.fetch()
                    });
                let tile = sums.map(|sum| to_floats(sum, head, strip));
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
unsafe fn one_row(block: &Block, row: usize, strip: &Strip, head: &Head, panel: *const i8) {
    let entries = block.table[row / ROWS * block.taps..][..block.taps]
        .iter()
        .map(|entry| [entry[row % ROWS]]);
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
