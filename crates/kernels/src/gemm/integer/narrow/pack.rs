//! Lays weights out for products of bytes, so that no sum of those can overflow.

use core::array::from_fn;

use super::{Head, NarrowMatrix, QUAD, Row};
use crate::buffer::{count, filled};
use crate::gemm::{Arrangement, COLUMNS, QuantizedWeights, load_words, store_pair};
use crate::parallel::part;
use crate::simd::{Dot, F32s, I32s, Instructions};
use crate::{OutOfMemory, Result};

/// An unfused product sums in 16 bits. Times any bytes, weights fit those if the ones of each sign add up to no more.
const LARGEST_SUM: i32 = 128;

/// With more than one in so many pairs of rows to part, it is faster not to chain them.
const CHAINS_PER_BREAK: usize = 4;

/// With an excess in more than one row in so many, it is faster to widen all weights.
const ROWS_PER_EXCESS: usize = 3;

/// A one in each byte, and in each half of a word.
const BYTES: i32 = 0x0101_0101;
const HALVES: i32 = 0x0001_0001;

const SIGN_BITS: i32 = BYTES << 7;

impl NarrowMatrix {
    /// `None` if these instructions do not multiply whole bytes, or too many of the weights are too large for them.
    pub fn pack(
        weights: QuantizedWeights,
        arrangement: Arrangement,
        instructions: Instructions,
    ) -> Result<Option<Self>> {
        let Some(sign) = instructions.sign else {
            return Ok(None);
        };
        let Arrangement {
            groups,
            taps,
            inputs,
            ..
        } = arrangement;
        let columns = weights.scales.len() / groups;
        let (panels, run) = (columns.div_ceil(COLUMNS), inputs.div_ceil(QUAD));
        let mut rows = filled(count(&[groups, panels, taps, run])?, Row::default())?;
        let mut heads = filled(groups * panels, Head::default())?;
        let mut spare_excess = rows.len() / ROWS_PER_EXCESS;
        for (index, (rows, head)) in rows
            .chunks_exact_mut(taps * run)
            .zip(&mut heads)
            .enumerate()
        {
            let own = part(index % panels, COLUMNS, columns);
            let (first, width) = (index / panels * columns + own.start, own.len());
            head.scales[..width].copy_from_slice(&weights.scales[first..][..width]);
            for (tap, rows) in rows.chunks_exact_mut(run).enumerate() {
                let start = first * arrangement.column_step + tap * arrangement.tap_step;
                interleave(&weights.values[start..], arrangement, width, rows);
            }
            center(rows, inputs, &weights.zero_points[first..][..width], head);
            if !instructions.is_fused() {
                let (chains, _) = rows.as_chunks::<2>();
                let breaks = chains.iter().filter(|&chain| can_overflow(chain)).count();
                head.is_chained =
                    run.is_multiple_of(2) && breaks <= chains.len() / CHAINS_PER_BREAK;
                take_excess(rows, head)?;
                match spare_excess.checked_sub(head.excess.len()) {
                    Some(left) => spare_excess = left,
                    None => return Ok(None),
                }
            }
        }
        Ok(Some(Self {
            has_shifts: heads.iter().any(|head| head.shifts != [0; COLUMNS]),
            rows,
            heads,
            panels,
            words: taps * run,
            instructions,
            sign,
        }))
    }
}

/// Copies the inputs under one tap, for `width` columns. The last input also fills the rest of its word.
#[inline(never)]
fn interleave(values: &[i8], arrangement: Arrangement, width: usize, rows: &mut [Row]) {
    let Arrangement {
        inputs,
        column_step,
        input_step,
        ..
    } = arrangement;
    for (word, row) in rows.iter_mut().enumerate() {
        let lines: [_; QUAD] =
            from_fn(|at| &values[(word * QUAD + at).min(inputs - 1) * input_step..]);
        for (column, quad) in row.0[..width].iter_mut().enumerate() {
            *quad = lines.map(|line| line[column * column_step]);
        }
    }
}

impl Row {
    #[inline(always)]
    fn change(&mut self, change: impl Fn(usize, I32s) -> I32s) {
        let words = load_words(&self.0);
        let changed = from_fn(|half| change(half, words[half]).as_float_bits());
        // SAFETY: the row holds `COLUMNS` words.
        unsafe { store_pair(changed, self.0.as_mut_ptr().cast(), COLUMNS) };
    }

    /// The bytes that the mask has, with zeros for the others.
    fn masked(mut self, mask: i32) -> Self {
        self.change(|_, words| words.and(I32s::splat(mask)));
        self
    }
}

/// The least and the greatest weight of each column.
#[inline(never)]
#[cfg_attr(relaxed, target_feature(enable = "relaxed-simd"))]
fn bounds(rows: &[Row]) -> [[f32; COLUMNS]; 2] {
    const TOP_BYTE: i32 = -1 << 24;
    let mut bounds = [[F32s::splat(f32::MAX); 2], [F32s::splat(f32::MIN); 2]];
    for row in rows {
        for (half, mut words) in load_words(&row.0).into_iter().enumerate() {
            for _ in 0..QUAD {
                let weights = words.and(I32s::splat(TOP_BYTE)).to_floats();
                bounds[0][half] = bounds[0][half].at_most(weights);
                bounds[1][half] = bounds[1][half].at_least(weights);
                words = words.shift_left(8);
            }
        }
    }
    let unit = F32s::splat(-1.0 / TOP_BYTE as f32);
    let mut by_column = [[0.0; COLUMNS]; 2];
    for (to, [left, right]) in by_column.iter_mut().zip(bounds) {
        // SAFETY: the array holds `COLUMNS` floats.
        unsafe { store_pair([left * unit, right * unit], to.as_mut_ptr(), COLUMNS) };
    }
    by_column
}

/// Counts each column's weights from its zero point, or from as near to that as leaves them signed bytes, and makes
/// the padding of each tap zero.
#[inline(never)]
#[cfg_attr(relaxed, target_feature(enable = "relaxed-simd"))]
fn center(rows: &mut [Row], inputs: usize, zero_points: &[i8], head: &mut Head) {
    let [least, most] = bounds(rows);
    let mut terms = [0; COLUMNS];
    for (column, &zero_point) in zero_points.iter().enumerate() {
        let center = i32::from(zero_point)
            .max(most[column] as i32 - i32::from(i8::MAX))
            .min(least[column] as i32 - i32::from(i8::MIN));
        terms[column] = center.wrapping_mul(-BYTES);
        head.shifts[column] = center - i32::from(zero_point);
    }
    let (terms, signs) = (load_words(&terms), I32s::splat(SIGN_BITS));
    let (dot, mut totals) = (Dot::<false>::new(), [I32s::splat(0); 2]);
    for tap in rows.chunks_exact_mut(inputs.div_ceil(QUAD)) {
        for (word, row) in tap.iter_mut().enumerate() {
            // Counted from -128, each byte of the result is in its range, so none carries into the next.
            row.change(|half, words| words.xor(signs).plus(terms[half]).xor(signs));
            if word == inputs / QUAD {
                *row = row.masked((1 << (8 * (inputs % QUAD))) - 1);
            }
            for (total, words) in totals.iter_mut().zip(load_words(&row.0)) {
                *total = dot.add(*total, words, I32s::splat(BYTES));
            }
        }
    }
    // SAFETY: the array holds `COLUMNS` words.
    unsafe {
        store_pair(
            totals.map(I32s::as_float_bits),
            head.totals.as_mut_ptr().cast(),
            COLUMNS,
        )
    };
}

/// Whether a partial sum of the products with these rows could leave 16 bits.
#[inline(never)]
#[cfg_attr(relaxed, target_feature(enable = "relaxed-simd"))]
fn can_overflow(rows: &[Row]) -> bool {
    let (ones, high_bytes) = (I32s::splat(BYTES), I32s::splat((0xff * HALVES) << 8));
    let mut is_too_large = false;
    for half in 0..2 {
        // From these starts, a sum that goes too far reaches the high byte of its half of the lane.
        let mut positive = I32s::splat((255 - LARGEST_SUM) * HALVES);
        let mut negative = I32s::splat(LARGEST_SUM * HALVES);
        for row in rows {
            let words = load_words(&row.0)[half];
            let is_negative = words.shift_right(7).and(ones);
            positive = positive.add_halves(words.dot_bytes(is_negative.xor(ones)));
            negative = negative.add_halves(words.dot_bytes(is_negative));
        }
        for sums in [positive, negative] {
            let overflows = sums.and(high_bytes).to_floats().abs();
            is_too_large |= F32s::zero().less(overflows).marks() != 0;
        }
    }
    is_too_large
}

/// Moves weights to rows of their own until no partial sum can overflow: the second row of a chain, and the second
/// weight of each pair in a row.
fn take_excess(rows: &mut [Row], head: &mut Head) -> Result<()> {
    let mut set_aside = |at: usize, row: Row| {
        head.excess.try_reserve(1).map_err(|_| OutOfMemory)?;
        head.excess.push((at, row));
        Ok(())
    };
    for at in 0..rows.len() {
        if can_overflow(&rows[at..=at]) {
            const FIRSTS: i32 = 0xff * HALVES;
            set_aside(at, rows[at].masked(!FIRSTS))?;
            rows[at] = rows[at].masked(FIRSTS);
        }
        if head.is_chained && at % 2 == 1 && can_overflow(&rows[at - 1..=at]) {
            set_aside(at, core::mem::take(&mut rows[at]))?;
        }
    }
    Ok(())
}
