//! Attention, a few queries at a time: the scores in memory grow with the keys, never with keys times queries.

mod one_query;

use core::ops::Range;

use crate::buffer::Out;
use crate::gemm::patches::table_of_rows;
use crate::gemm::{Block, COLUMNS, FloatPanels, ROWS, even_step, pack_panels};
use crate::parallel::{self, part};
use crate::rows::{divide, exponentials};
use crate::strided::{copy_block, fill};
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
    /// Whether a softmax that is NaN counts as zero.
    pub clears_nan: bool,
    /// In order, each with an operand of `[batch, heads, queries, keys]`.
    pub adjustments: &'a [(Adjustment, Strided<'a>)],
    /// For each of `[batch, queries]`: the keys that it sees, which are at least one. Without them it sees all.
    pub spans: Option<&'a [Range<u32>]>,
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
        let is_span = |span: &Range<u32>| span.start < span.end && span.end as usize <= keys;
        let are_spans =
            |spans: &[Range<u32>]| spans.len() == batch * queries && spans.iter().all(is_span);
        let fits = fits && self.spans.is_none_or(are_spans);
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
        let has_whole_rows = |x: &Strided| x.shape::<4>().1[3] == 1;
        if queries == 1 && has_whole_rows(&self.key) && has_whole_rows(&self.value) {
            let step = heads
                .div_ceil(threads.div_ceil(batch))
                .next_multiple_of(self.team_size());
            let parts = heads.div_ceil(step);
            // SAFETY: the shapes were checked, and the tasks cover each head once.
            unsafe {
                let (result, out) = Floats::uninit(&[batch, heads, value_depth])?;
                parallel::for_each(batch * parts, threads, &|task| {
                    self.attend_in_place(task / parts, part(task % parts, step, heads), out)
                })?;
                return Ok(result);
            }
        }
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

    /// From the first key to the last that any of these queries sees, in one element of the batch.
    fn reach(&self, sequence: usize, own_queries: Range<usize>) -> Range<usize> {
        let [queries, keys] = [&self.query, &self.key].map(|x| x.shape::<4>().0[2]);
        let Some(spans) = self.spans else {
            return 0..keys;
        };
        let widen = |reach: Range<usize>, span: &Range<u32>| {
            reach.start.min(span.start as usize)..reach.end.max(span.end as usize)
        };
        let spans = &spans[sequence * queries..][own_queries];
        spans.iter().fold(keys..0, widen)
    }

    /// Some queries of all the heads that share one key head, which is counted through the batch.
    ///
    /// # Safety
    /// `run` must have checked the shapes, and those parts of the result must be this thread's alone.
    unsafe fn attend(&self, key_head: usize, range: Range<usize>, out: Out) -> Result<()> {
        let ([_, heads, queries, depth], [_, _, query_pitch, _]) = self.query.shape();
        let ([_, key_heads, _, value_depth], [_, _, value_pitch, value_step]) = self.value.shape();
        let (_, [_, _, key_pitch, key_step]) = self.key.shape();
        let (sequence, sharing) = (key_head / key_heads, heads / key_heads);
        let packed = self.reach(sequence, range.clone());
        let (keys, padded) = (packed.len(), packed.len().next_multiple_of(COLUMNS));
        let pitch = heads * value_depth;
        // SAFETY: the views hold what is read of them, and each scratch area is written before it is read.
        unsafe {
            let (_keys, key_panels) = Floats::uninit(&[padded, depth])?;
            let (_values, value_panels) =
                Floats::uninit(&[value_depth.next_multiple_of(COLUMNS), keys])?;
            let (_scores, scores) = Floats::uninit(&[BAND.min(queries) + 1, padded])?;
            let spare = scores.at(BAND.min(queries) * padded);
            let skipped = packed.start as isize;
            let key = self.key.address(2, key_head).offset(skipped * key_pitch);
            let value = self
                .value
                .address(2, key_head)
                .offset(skipped * value_pitch);
            pack_panels(key, [key_step, key_pitch], [depth, keys], key_panels.0);
            let value_steps = [value_pitch, value_step];
            pack_panels(value, value_steps, [keys, value_depth], value_panels.0);

            for head in key_head * sharing..(key_head + 1) * sharing {
                for first in range.clone().step_by(BAND) {
                    let rows = BAND.min(range.end - first);
                    // A row of scores begins with the first panel that the band reaches.
                    let reach = self.reach(sequence, first..first + rows);
                    let unseen = (reach.start - packed.start) / COLUMNS * COLUMNS;
                    let seen = packed.start + unseen..reach.end;

                    let query = self.query.address(3, head * queries + first);
                    let table = table_of_rows(query, query_pitch, rows);
                    let size = [rows, depth, seen.len().next_multiple_of(COLUMNS)];
                    FloatPanels(key_panels.at(unseen * depth))
                        .multiply(&Block::plain(&table, size, scores.0, padded));

                    for row in 0..rows {
                        let span = self.reach(sequence, first + row..first + row + 1);
                        let place = |key: usize| scores.at(row * padded + key - seen.start);
                        fill(place(seen.start), span.start - seen.start, 0.0);
                        fill(place(span.end), seen.end - span.end, 0.0);
                        self.weigh(
                            head * queries + first + row,
                            span.clone(),
                            place(span.start),
                            spare,
                        );
                    }

                    let table = table_of_rows(scores.0, padded as isize, rows);
                    let to = (sequence * queries + first) * pitch + head % heads * value_depth;
                    // A product finds its next panel behind the rows that it has read, so a part takes one at a time.
                    let width = if seen == packed { value_depth } else { COLUMNS };
                    for column in (0..value_depth).step_by(width) {
                        let size = [rows, seen.len(), width.min(value_depth - column)];
                        FloatPanels(value_panels.at(column * keys + unseen * COLUMNS))
                            .multiply(&Block::plain(&table, size, out.at(to + column), pitch));
                    }
                }
            }
        }
        Ok(())
    }

    /// Turns one query's scores for some keys into shares. `row` counts the rows of the adjustments' operands.
    ///
    /// # Safety
    /// The scores must be written, and as many floats must be spare; the operands must have this row and these keys.
    unsafe fn weigh(&self, row: usize, span: Range<usize>, scores: *mut f32, spare: *mut f32) {
        // The softmax itself can scale, and add one mask, which is all that most models ask.
        let (adjustments, mask) = match self.adjustments {
            [earlier @ .., (Adjustment::Add, mask)] => (earlier, Some(mask)),
            all => (all, None),
        };
        let keys = span.len();
        // SAFETY: the caller's promise. Each operand's row is used before the next takes the spare one.
        unsafe {
            let row_of = |operand: &Strided| {
                let [.., across] = operand.shape::<4>().1;
                let start = operand.address(3, row).offset(span.start as isize * across);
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
                    let operand = core::slice::from_raw_parts(row_of(operand), keys);
                    adjust(*adjustment, scores, operand);
                }
            }
            let total = exponentials(scores, scale, mask.map(row_of), scores, keys);
            if self.clears_nan && total.is_nan() {
                return fill(scores, keys, 0.0);
            }
            // Dividing the mixed values instead would let their sum overflow.
            divide(scores, keys, total);
        }
    }
}
