//! Attention, a few queries at a time: the scores in memory grow with the keys, never with keys times queries.

use core::ops::Range;

use crate::buffer::Out;
use crate::gemm::patches::table_of_rows;
use crate::gemm::{Block, COLUMNS, FloatPanels, ROWS, even_step, pack_panels};
use crate::parallel::{self, part};
use crate::rows::{divide, exponentials};
use crate::simd::{F32s, LANES, for_vectors, pairwise};
use crate::strided::copy_block;
use crate::{Adjustment, Floats, Result, Strided};

/// Queries whose scores are held at once.
const BAND: usize = 8 * ROWS;

fn adjust(adjustment: Adjustment, scores: &mut [f32], operand: &[f32]) {
    let pairs = scores.iter_mut().zip(operand);
    match adjustment {
        Adjustment::Add => pairs.for_each(|(score, term)| *score += term),
        Adjustment::Multiply => pairs.for_each(|(score, factor)| *score *= factor),
        Adjustment::Divide => pairs.for_each(|(score, divisor)| *score /= divisor),
        Adjustment::ReplaceWhere(fill) => {
            pairs.for_each(|(score, &test)| *score = if test != 0.0 { fill } else { *score })
        }
        Adjustment::ReplaceUnless(fill) => {
            pairs.for_each(|(score, &test)| *score = if test != 0.0 { *score } else { fill })
        }
    }
}

/// `softmax(adjusted(scale · (query_scale · query) · keyᵀ)) · value`.
#[derive(Clone, Debug)]
pub struct Attention<'a> {
    /// `[batch, heads, queries, depth]`
    pub query: Strided<'a>,
    /// `[batch, key_heads, keys, depth]`. Query head `h` uses key head `h / (heads / key_heads)`.
    pub key: Strided<'a>,
    /// `[batch, key_heads, keys, value_depth]`
    pub value: Strided<'a>,
    pub query_scale: f32,
    pub scale: f32,
    /// In order, each with an operand of `[batch, heads, queries, keys]`.
    pub adjustments: &'a [(Adjustment, Strided<'a>)],
}

impl Attention<'_> {
    /// Gives `[batch, queries, heads, value_depth]`.
    pub fn run(&self) -> Result<Floats> {
        let (dims @ [batch, heads, queries, depth], [.., step]) = self.query.shape();
        let ([_, key_heads, keys, value_depth], _) = self.value.shape();
        let fits = self.key.shape().0 == [batch, key_heads, keys, depth]
            && self.value.axes()[0].0 == batch
            && heads.is_multiple_of(key_heads)
            && self
                .adjustments
                .iter()
                .all(|(_, operand)| operand.shape().0 == [batch, heads, queries, keys]);
        assert!(fits, "the inputs of attention do not fit each other");
        if step != 1 && depth > 1 || self.query_scale != 1.0 {
            let mut query = self.query.copy()?;
            query
                .iter_mut()
                .for_each(|element| *element *= self.query_scale);
            return Attention {
                query: Strided::dense(&query, &dims),
                query_scale: 1.0,
                ..self.clone()
            }
            .run();
        }
        let work = (self.query.len() / depth)
            .saturating_mul(keys)
            .saturating_mul(depth + value_depth + 32);
        let threads = parallel::threads_for(work);
        // Each task packs its keys anew, so a head is split only where there are too few to go round.
        let splits = if threads > 1 {
            (3 * threads).div_ceil(batch * key_heads)
        } else {
            1
        };
        let step = even_step(queries, queries.div_ceil(splits), BAND);
        let parts = queries.div_ceil(step);
        // SAFETY: the shapes were checked, and the tasks cover each head's queries once.
        unsafe {
            let (result, out) = Floats::uninit(&[batch, queries, heads, value_depth])?;
            parallel::for_each(batch * key_heads * parts, threads, &|task| {
                self.attend(task / parts, part(task % parts, step, queries), out)
            })?;
            Ok(result)
        }
    }

    /// Some queries of all the heads that share one key head, which is counted through the batch.
    ///
    /// # Safety
    /// `run` must have checked the shapes, and those parts of the result must be this thread's alone.
    unsafe fn attend(&self, key_head: usize, range: Range<usize>, out: Out) -> Result<()> {
        let ([_, heads, queries, depth], [_, _, query_pitch, _]) = self.query.shape();
        let ([_, key_heads, keys, value_depth], [_, _, value_pitch, value_step]) =
            self.value.shape();
        let (_, [_, _, key_pitch, key_step]) = self.key.shape();
        let (key, value) = (
            self.key.address(2, key_head),
            self.value.address(2, key_head),
        );
        let (sharing, pitch, padded) = (
            heads / key_heads,
            heads * value_depth,
            keys.next_multiple_of(COLUMNS),
        );
        // For one query, as in decoding, packing would cost more than the products.
        let packs = queries > 1 || key_step != 1 || value_step != 1;
        // SAFETY: the views hold what is read of them, and each scratch area is written before it is read.
        unsafe {
            let (_keys, key_panels) = Floats::uninit(&[packs.into(), padded, depth])?;
            let (_values, value_panels) =
                Floats::uninit(&[packs.into(), value_depth.next_multiple_of(COLUMNS), keys])?;
            let (_scores, scores) = Floats::uninit(&[BAND.min(queries) + 1, padded])?;
            if packs {
                pack_panels(key, [key_step, key_pitch], [depth, keys], key_panels.0);
                pack_panels(
                    value,
                    [value_pitch, value_step],
                    [keys, value_depth],
                    value_panels.0,
                );
            }
            for head in key_head * sharing..(key_head + 1) * sharing {
                for first in range.clone().step_by(BAND) {
                    let rows = BAND.min(range.end - first);
                    let query = self.query.address(3, head * queries + first);
                    let to = out
                        .at((head / heads * queries + first) * pitch + head % heads * value_depth);
                    if packs {
                        let table = table_of_rows(query, query_pitch, rows);
                        FloatPanels(key_panels.0).multiply(&Block::plain(
                            &table,
                            [rows, depth, padded],
                            scores.0,
                            padded,
                        ));
                    } else {
                        dot_rows(query, (key, key_pitch), [keys, depth], scores.0);
                    }
                    self.weigh(head * queries + first, [rows, keys], scores, padded);
                    if packs {
                        let table = table_of_rows(scores.0, padded as isize, rows);
                        FloatPanels(value_panels.0).multiply(&Block::plain(
                            &table,
                            [rows, keys, value_depth],
                            to,
                            pitch,
                        ));
                    } else {
                        mix_rows(scores.0, (value, value_pitch), [keys, value_depth], to);
                    }
                }
            }
        }
        Ok(())
    }

    /// Turns a band of scores into shares. `first` counts the rows of the adjustments' operands.
    ///
    /// # Safety
    /// The scores must be written, in rows `pitch` apart, with room for one more row; the operands must have these rows.
    unsafe fn weigh(&self, first: usize, [rows, keys]: [usize; 2], scores: Out, pitch: usize) {
        // The softmax itself can scale, and add one mask, which is all that most models ask.
        let (adjustments, mask) = match self.adjustments {
            [earlier @ .., (Adjustment::Add, mask)] => (earlier, Some(mask)),
            all => (all, None),
        };
        let spare = scores.at(rows * pitch);
        for row in 0..rows {
            let scores = scores.at(row * pitch);
            // SAFETY: the caller's promise. Each operand's row is used before the next takes the spare one.
            unsafe {
                let row_of = |operand: &Strided| {
                    let (start, [.., across]) =
                        (operand.address(3, first + row), operand.shape::<4>().1);
                    if across == 1 {
                        return start;
                    }
                    copy_block(start, [0, across], spare, 0, [1, keys]);
                    spare
                };
                let mut scale = self.scale;
                if !adjustments.is_empty() {
                    let scores = core::slice::from_raw_parts_mut(scores, keys);
                    scores.iter_mut().for_each(|score| *score *= scale);
                    scale = 1.0;
                    for (adjustment, operand) in adjustments {
                        adjust(
                            *adjustment,
                            scores,
                            core::slice::from_raw_parts(row_of(operand), keys),
                        );
                    }
                }
                let total = exponentials(scores, scale, mask.map(row_of), scores, keys);
                // Dividing the mixed values instead would let their sum overflow.
                divide(scores, keys, total);
            }
        }
    }
}

/// The product of `vector` with each row of a matrix.
///
/// # Safety
/// The vector and the rows, `pitch` apart, must hold `columns` floats, and `rows` floats must be writable.
#[inline(never)]
#[cfg_attr(relaxed, target_feature(enable = "relaxed-simd"))]
unsafe fn dot_rows(
    vector: *const f32,
    (matrix, pitch): (*const f32, isize),
    [rows, columns]: [usize; 2],
    to: *mut f32,
) {
    // SAFETY: the caller's promise; rows past the last repeat it, and are not stored.
    for_vectors!(rows, |first, count| unsafe {
        let lines: [_; LANES] = core::array::from_fn(|row| {
            matrix.offset((first + row.min(count - 1)) as isize * pitch)
        });
        let mut sums = [F32s::zero(); LANES];
        for_vectors!(columns, |at, n| {
            let x = F32s::load_some(vector.add(at), n, 0.0);
            for (sum, line) in sums.iter_mut().zip(lines) {
                *sum = x.mul_add(F32s::load_some(line.add(at), n, 0.0), *sum);
            }
        });
        pairwise(F32s::transpose(sums), |a, b| a + b).store_some(to.add(first), count)
    });
}

/// The sum of a matrix's rows, each times its weight.
///
/// # Safety
/// There must be `rows` weights and as many rows, `pitch` apart, and `columns` floats must be writable.
#[inline(never)]
#[cfg_attr(relaxed, target_feature(enable = "relaxed-simd"))]
unsafe fn mix_rows(
    weights: *const f32,
    (matrix, pitch): (*const f32, isize),
    [rows, columns]: [usize; 2],
    to: *mut f32,
) {
    // SAFETY: the caller's promise.
    unsafe {
        crate::strided::fill(to, columns, 0.0);
        for row in 0..rows {
            let (weight, line) = (
                F32s::splat(*weights.add(row)),
                matrix.offset(row as isize * pitch),
            );
            for_vectors!(columns, |at, n| {
                let sum = F32s::load_some(to.add(at), n, 0.0);
                weight
                    .mul_add(F32s::load_some(line.add(at), n, 0.0), sum)
                    .store_some(to.add(at), n)
            });
        }
    }
}
