//! Reductions of integers and float64.

use onnx_kiln_plan::{Binary, Dtype};

use super::cast::convert;
use super::chunk::{CHUNK_BYTES, Chunk, Slot};
use super::{Function, Passes, count_in, width};
use crate::buffer::count;
use crate::parallel::{self, TOUCH};
use crate::{Bytes, Result};

/// Joins `[outer, rows, inner]` elements along the middle axis, in any order. `op` adds, multiplies or takes an extreme.
pub fn fold(
    elements: &[u8],
    dtype: Dtype,
    [outer, rows, inner]: [usize; 3],
    op: Binary,
    passes: Passes,
) -> Result<Bytes> {
    assert!(
        count(&[outer, rows, inner]) == Ok(count_in(elements, dtype))
            && !elements.is_empty()
            && matches!(op, Binary::Add | Binary::Mul | Binary::Max | Binary::Min),
        "the elements do not fit the reduction"
    );
    let width = width(dtype);
    if let Some(of_run) = run_fold(dtype, op).filter(|_| inner == 1 && rows <= LONGEST_RUN) {
        return fold_runs(elements, dtype, rows, of_run);
    }
    let columns = inner.min(CHUNK_BYTES / width);
    let blocks = inner.div_ceil(columns);
    // Short rows go several at a time, as one long row.
    let together = (CHUNK_BYTES / width / inner).clamp(1, rows);
    // SAFETY: each task reads some columns of one matrix, and writes their part of the result.
    unsafe {
        let (result, out) = Bytes::uninit(outer * inner, width)?;
        parallel::for_ranges(outer * blocks, rows * columns, &|tasks| {
            let mut slots = [Slot::uninit(), Slot::uninit()];
            for task in tasks {
                let (matrix, part) = (task / blocks, parallel::part(task % blocks, columns, inner));
                let first = elements
                    .as_ptr()
                    .add((matrix * rows * inner + part.start) * width);
                let mut totals = Totals {
                    rows: first,
                    count: together,
                    row_len: part.len(),
                    slots: slots.each_mut().map(|slot| slot.as_mut_ptr().cast()),
                    how: (passes, op, dtype),
                };
                for row in (together..rows).step_by(together) {
                    totals.join(first.add(row * inner * width), together.min(rows - row));
                }
                while totals.count > 1 {
                    let half = totals.count / 2;
                    totals.count -= half;
                    totals.join(totals.rows.add(totals.count * part.len() * width), half);
                }
                out.byte((matrix * inner + part.start) * width)
                    .copy_from(totals.rows, part.len() * width);
            }
            Ok(())
        })?;
        Ok(result)
    }
}

/// Past this, the passes that finish a row cost little beside the others.
const LONGEST_RUN: usize = 1 << 14;

/// Joins the integers of a run, and gives the result in the low bits.
type RunFold = fn(&[u8]) -> u64;

fn run_fold(dtype: Dtype, op: Binary) -> Option<RunFold> {
    macro_rules! of {
        ($integer:ty, $join:expr) => {
            Some(
                (|run: &[u8]| {
                    let elements: &[$integer] = bytemuck::cast_slice(run);
                    let total = elements.iter().copied().reduce($join);
                    i128::from(total.unwrap_or(0)) as u64
                }) as RunFold,
            )
        };
    }
    match (dtype, op) {
        (Dtype::BOOL | Dtype::U8, Binary::Max) => of!(u8, u8::max),
        (Dtype::BOOL | Dtype::U8, Binary::Min) => of!(u8, u8::min),
        (Dtype::I32, Binary::Add) => of!(i32, i32::wrapping_add),
        (Dtype::I32, Binary::Max) => of!(i32, i32::max),
        (Dtype::I32, Binary::Min) => of!(i32, i32::min),
        (Dtype::I64, Binary::Add) => of!(i64, i64::wrapping_add),
        _ => None,
    }
}

fn fold_runs(elements: &[u8], dtype: Dtype, run_len: usize, of_run: RunFold) -> Result<Bytes> {
    let width = width(dtype);
    let runs = elements.len() / (run_len * width);
    // SAFETY: each run's task writes its one element.
    unsafe {
        let (result, out) = Bytes::uninit(runs, width)?;
        parallel::for_ranges(runs, run_len, &|runs| {
            for run in runs {
                let total = of_run(&elements[run * run_len * width..][..run_len * width]);
                let total = total.to_le_bytes();
                out.byte(run * width).copy_from(total.as_ptr(), width);
            }
            Ok(())
        })?;
        Ok(result)
    }
}

/// Rows of partial results, which fit a chunk.
struct Totals {
    rows: *const u8,
    count: usize,
    row_len: usize,
    /// A pass cannot work in place, so these take turns. `rows` is never the first.
    slots: [*mut u8; 2],
    how: (Passes, Binary, Dtype),
}

impl Totals {
    /// Joins `count` other rows into the first ones.
    ///
    /// # Safety
    /// They must be readable, no more than there are, and apart from the first slot.
    unsafe fn join(&mut self, others: *const u8, count: usize) {
        let ([next, spare], (passes, op, dtype)) = (self.slots, self.how);
        let chunk = Chunk {
            inputs: [self.rows, others, others],
            out: next,
            len: count * self.row_len,
        };
        let [joined, all] = [count, self.count].map(|rows| rows * self.row_len * width(dtype));
        // SAFETY: the caller's promise, and the slots' size.
        unsafe {
            let outcome = passes.run(Function::Binary(op), dtype, &chunk);
            debug_assert!(outcome.is_ok(), "only a division fails");
            if joined < all {
                next.add(joined)
                    .copy_from(self.rows.add(joined), all - joined);
            }
        }
        (self.rows, self.slots) = (next, [spare, next]);
    }
}

/// The type of 64 bits that holds every value of this one.
fn widest(dtype: Dtype) -> Dtype {
    match dtype {
        Dtype::U64 => dtype,
        _ if dtype.is_float() => Dtype::F64,
        _ => Dtype::I64,
    }
}

/// Gives one word for each row. `step` gets the row's state and its next elements, as the bits of their `widest` type.
fn scan_rows<State: Copy + Default>(
    elements: &[u8],
    dtype: Dtype,
    row_len: usize,
    step: impl Fn(&mut State, &[u64]) + Sync,
    finish: impl Fn(State) -> u64 + Sync,
) -> Result<Bytes> {
    const PART: usize = CHUNK_BYTES / size_of::<u64>();
    let len = count_in(elements, dtype);
    assert!(len.is_multiple_of(row_len), "the rows are not whole");
    // SAFETY: each task converts its own rows, a slot at a time, and writes a word for each.
    unsafe {
        let (result, out) = Bytes::uninit(len / row_len, size_of::<u64>())?;
        parallel::for_ranges(len / row_len, row_len.saturating_mul(TOUCH), &|rows| {
            let mut slot = Slot::uninit();
            let slot = slot.as_mut_ptr().cast::<u64>();
            let (mut row, mut left, mut state) = (rows.start, row_len, State::default());
            for start in (rows.start * row_len..rows.end * row_len).step_by(PART) {
                let len = PART.min(rows.end * row_len - start);
                let input = elements.as_ptr().add(start * width(dtype));
                convert(input, dtype, slot.cast(), widest(dtype), len);
                let mut words = core::slice::from_raw_parts(slot, len);
                while !words.is_empty() {
                    let (own, rest) = words.split_at(left.min(words.len()));
                    step(&mut state, own);
                    (words, left) = (rest, left - own.len());
                    if left == 0 {
                        out.byte(0).cast::<u64>().add(row).write(finish(state));
                        (row, left, state) = (row + 1, row_len, State::default());
                    }
                }
            }
            Ok(())
        })?;
        Ok(result)
    }
}

/// The mean of each row, cut towards zero, in the low bits of an int64. The sum does not wrap around.
pub fn integer_mean(elements: &[u8], dtype: Dtype, row_len: usize) -> Result<Bytes> {
    // With this added, every element is a uint64, whose halves sum without overflow.
    let offset: u64 = if dtype == Dtype::U64 { 0 } else { 1 << 63 };
    let add = |[high, low]: &mut [u64; 2], words: &[u64]| {
        for word in words {
            *high += (word ^ offset) >> 32;
            *low += word & u64::from(u32::MAX);
        }
    };
    let divide = |[high, low]: [u64; 2]| {
        let count = row_len as u64;
        let rest = ((high % count) << 32) + low;
        let rounded_down = ((high / count) << 32).wrapping_add(rest / count);
        let is_negative_fraction = rounded_down < offset && !rest.is_multiple_of(count);
        (rounded_down + u64::from(is_negative_fraction)) ^ offset
    };
    assert!(row_len < 1 << 31, "a row is too long");
    scan_rows(elements, dtype, row_len, add, divide)
}

#[derive(Clone, Copy, Default)]
struct Largest {
    key: u64,
    position: u64,
    seen: u64,
}

/// The position of each row's first NaN or else its first largest element, as an int64.
pub fn arg_max(elements: &[u8], dtype: Dtype, row_len: usize) -> Result<Bytes> {
    const SIGN: u64 = 1 << 63;
    #[inline(always)]
    fn search(largest: &mut Largest, words: &[u64], key_of: impl Fn(u64) -> u64) {
        let mut best = *largest;
        for &word in words {
            if key_of(word) > best.key {
                (best.key, best.position) = (key_of(word), best.seen);
            }
            best.seen += 1;
        }
        *largest = best;
    }
    let double_key = |bits: u64| {
        let (magnitude, sign) = (bits & !SIGN, (bits as i64 >> 63) as u64);
        // Both zeros have one key.
        let signed = (magnitude ^ sign).wrapping_sub(sign);
        let is_nan = magnitude > f64::INFINITY.to_bits();
        if is_nan { u64::MAX } else { signed ^ SIGN }
    };
    let flip = if dtype == Dtype::U64 { 0 } else { SIGN };
    let step = |largest: &mut Largest, words: &[u64]| match dtype.is_float() {
        true => search(largest, words, double_key),
        false => search(largest, words, |bits| bits ^ flip),
    };
    scan_rows(elements, dtype, row_len, step, |largest| largest.position)
}
