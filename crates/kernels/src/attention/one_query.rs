//! One query for each head, as in decoding. Packing would cost more than the products, so the keys and values are read
//! where they lie, once for a *team* of heads that share them.

use core::ops::Range;

use super::Attention;
use crate::buffer::Out;
use crate::simd::{F32s, LANES};
use crate::strided::fill;
use crate::{Floats, Result, Strided};

/// The keys that all teams take before any goes on. A growing cache holds each token's heads side by side, so these
/// are one block of memory.
const KEYS_AT_ONCE: usize = 48;

/// The steps in one turn of a loop.
const TURN: usize = 4;

/// For each team, the rows of a matrix whose elements are neighbours.
struct Rows {
    firsts: Vec<*const f32>,
    pitch: isize,
    count: usize,
    columns: usize,
}

impl Rows {
    /// Brings the rows that are next into the processor's cache, by reading one float of each of its lines. A model's
    /// weights have pushed them out since the last token, and memory serves several runs at once faster than one.
    ///
    /// # Safety
    /// The rows must be readable, and `start` one of them.
    #[inline(never)]
    unsafe fn fetch(&self, start: usize) {
        const RUNS: usize = 8;
        const LINE: usize = 64 / size_of::<f32>();
        let run = KEYS_AT_ONCE.min(self.count - start) / RUNS;
        let run_pitch = run as isize * self.pitch;
        for row in start..start + run {
            for &first in &self.firsts {
                let line = first.wrapping_offset(row as isize * self.pitch);
                for column in (0..self.columns).step_by(LINE) {
                    for at in 0..RUNS as isize {
                        // SAFETY: the last run ends within the rows.
                        _ = unsafe { line.add(column).offset(at * run_pitch).read_volatile() };
                    }
                }
            }
        }
    }
}

/// A row for each head.
#[derive(Clone, Copy)]
struct PerHead {
    first: *mut f32,
    pitch: isize,
}

impl PerHead {
    #[inline(always)]
    fn of_team<const HEADS: usize>(self, team: usize) -> [*mut f32; HEADS] {
        core::array::from_fn(|at| {
            self.first
                .wrapping_offset((team * HEADS + at) as isize * self.pitch)
        })
    }
}

type Product = unsafe fn(PerHead, &Rows, PerHead);

impl Attention<'_> {
    /// How many heads make a team.
    pub(super) fn team_size(&self) -> usize {
        let [heads, key_heads] = [&self.query, &self.key].map(|x| x.shape::<4>().0[1]);
        let divides = |size: &usize| (heads / key_heads).is_multiple_of(*size);
        [3, 2].into_iter().find(divides).unwrap_or(1)
    }

    /// Some whole teams of one element of the batch.
    ///
    /// # Safety
    /// `run` must have checked the shapes, and those parts of the result must be this thread's alone.
    pub(super) unsafe fn attend_in_place(
        &self,
        sequence: usize,
        own_heads: Range<usize>,
        out: Out,
    ) -> Result<()> {
        let ([_, heads, ..], [_, query_pitch, ..]) = self.query.shape::<4>();
        let [.., value_depth] = self.value.shape::<4>().0;
        let span = self.reach(sequence, 0..1);
        let (keys, team_size) = (span.len(), self.team_size());
        // Each tile has at most nine vectors of sums.
        let (score, mix): (Product, Product) = match team_size {
            3 => (dot_rows::<3, 3>, mix_rows::<3, 2>),
            2 => (dot_rows::<2, 4>, mix_rows::<2, 4>),
            _ => (dot_rows::<1, 4>, mix_rows::<1, 4>),
        };
        let rows_of = |x: &Strided| {
            let ([_, key_heads, _, columns], [_, _, pitch, _]) = x.shape();
            let first_row = |head: usize| {
                let key_head = sequence * key_heads + head / (heads / key_heads);
                x.address(2, key_head)
                    .wrapping_offset(span.start as isize * pitch)
            };
            Rows {
                firsts: own_heads
                    .clone()
                    .step_by(team_size)
                    .map(first_row)
                    .collect(),
                pitch,
                count: keys,
                columns,
            }
        };
        let first_head = sequence * heads + own_heads.start;
        let queries = PerHead {
            first: self.query.address(2, first_head).cast_mut(),
            pitch: query_pitch,
        };
        let results = PerHead {
            first: out.at(first_head * value_depth),
            pitch: value_depth as isize,
        };

        // SAFETY: the views hold what is read of them, and the scores and results are written before they are read.
        unsafe {
            let (_scores, scratch) = Floats::uninit(&[own_heads.len() + 1, keys])?;
            let spare = scratch.at(own_heads.len() * keys);
            let scores = PerHead {
                first: scratch.0,
                pitch: keys as isize,
            };
            score(queries, &rows_of(&self.key), scores);
            for own in 0..own_heads.len() {
                self.weigh(
                    first_head + own,
                    span.clone(),
                    scratch.at(own * keys),
                    spare,
                );
            }
            fill(results.first, own_heads.len() * value_depth, 0.0);
            mix(scores, &rows_of(&self.value), results);
        }
        Ok(())
    }
}

/// The product of each head's vector with each of its rows, `KEYS` rows at a time.
///
/// # Safety
/// The vectors must be as long as a row, and a float for each row must be writable.
#[inline(never)]
#[cfg_attr(relaxed, target_feature(enable = "relaxed-simd"))]
unsafe fn dot_rows<const HEADS: usize, const KEYS: usize>(
    vectors: PerHead,
    rows: &Rows,
    products: PerHead,
) {
    let &Rows {
        pitch,
        count,
        columns,
        ..
    } = rows;
    // While the compiler cannot see through it, the places within a turn stay in the loads' offsets.
    let zero = core::hint::black_box(0);
    for start in (0..count).step_by(KEYS_AT_ONCE) {
        // SAFETY: the caller's promise.
        unsafe { rows.fetch(start) };
        for (team, &first_row) in rows.firsts.iter().enumerate() {
            let (vectors, products) = (
                vectors.of_team::<HEADS>(team),
                products.of_team::<HEADS>(team),
            );
            for first in (start..count.min(start + KEYS_AT_ONCE)).step_by(KEYS) {
                // Rows past the last repeat it.
                let keys: [_; KEYS] = core::array::from_fn(|at| (first + at).min(count - 1));
                let lines = keys.map(|key| first_row.wrapping_offset(key as isize * pitch));
                let mut sums = [[F32s::zero(); KEYS]; HEADS];
                let mut done = 0;
                // SAFETY: the caller's promise.
                unsafe {
                    while done + TURN * LANES <= columns {
                        for at in 0..TURN {
                            let place = |row: *const f32| row.add(done).add(at * LANES);
                            let ys = lines.map(|line| F32s::load(place(line)));
                            add_products(
                                &mut sums,
                                vectors.map(|vector| F32s::load(place(vector))),
                                ys,
                            );
                            // The compiler would otherwise mix the steps, until V8 spills the sums.
                            if at + 1 < TURN && zero > at {
                                break;
                            }
                        }
                        done = (done + TURN * LANES) ^ zero;
                    }
                    while done < columns {
                        let load = |row: *const f32| load_rest(row.add(done), columns - done);
                        add_products(
                            &mut sums,
                            vectors.map(|vector| load(vector)),
                            lines.map(load),
                        );
                        done += LANES;
                    }
                    for (sums, products) in sums.into_iter().zip(products) {
                        for (sum, key) in sums.into_iter().zip(keys) {
                            *products.add(key) = sum.sum();
                        }
                    }
                }
            }
        }
    }
}

/// Adds each head's rows, times its weights, to its sum, `VECTORS` vectors of columns at a time.
///
/// # Safety
/// There must be a weight for each row, and the sums must be as long as a row.
#[inline(never)]
#[cfg_attr(relaxed, target_feature(enable = "relaxed-simd"))]
unsafe fn mix_rows<const HEADS: usize, const VECTORS: usize>(
    weights: PerHead,
    rows: &Rows,
    totals: PerHead,
) {
    let &Rows {
        pitch,
        count,
        columns,
        ..
    } = rows;
    let whole = columns - columns % (VECTORS * LANES);
    let zero = core::hint::black_box(0);
    for start in (0..count).step_by(KEYS_AT_ONCE) {
        let end = count.min(start + KEYS_AT_ONCE);
        // SAFETY: the caller's promise.
        unsafe { rows.fetch(start) };
        for (team, &first_row) in rows.firsts.iter().enumerate() {
            let (weights, totals) = (
                weights.of_team::<HEADS>(team),
                totals.of_team::<HEADS>(team),
            );
            let first_row = first_row.wrapping_offset(start as isize * pitch);
            // SAFETY: the caller's promise.
            unsafe {
                for column in (0..whole).step_by(VECTORS * LANES) {
                    let load = |from: *const f32| -> [_; VECTORS] {
                        core::array::from_fn(|at| F32s::load(from.add(at * LANES)))
                    };
                    let mut sums = totals.map(|total| load(total.add(column)));
                    let (mut row, mut line) = (start, first_row.add(column));
                    'rows: loop {
                        for at in 0..TURN {
                            let xs = weights.map(|weights| F32s::splat(*weights.add(row).add(at)));
                            add_products(&mut sums, xs, load(line));
                            if end - row <= at + 1 {
                                break 'rows;
                            }
                            line = line.offset(pitch);
                        }
                        row = (row + TURN) ^ zero;
                    }
                    for (sums, total) in sums.into_iter().zip(totals) {
                        for (at, sum) in sums.into_iter().enumerate() {
                            sum.store(total.add(column).add(at * LANES));
                        }
                    }
                }
                if whole < columns {
                    for (weights, total) in weights.into_iter().zip(totals) {
                        mix_rest(
                            weights.add(start),
                            (first_row.add(whole), pitch),
                            [end - start, columns - whole],
                            total.add(whole),
                        );
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn add_products<const ROWS: usize, const COLUMNS: usize>(
    sums: &mut [[F32s; COLUMNS]; ROWS],
    xs: [F32s; ROWS],
    ys: [F32s; COLUMNS],
) {
    for row in 0..ROWS {
        for column in 0..COLUMNS {
            sums[row][column] = xs[row].mul_add(ys[column], sums[row][column]);
        }
    }
}

/// # Safety
/// As `F32s::load_some`.
#[inline(never)]
unsafe fn load_rest(from: *const f32, count: usize) -> F32s {
    // SAFETY: the caller's promise.
    unsafe { F32s::load_some(from, count, 0.0) }
}

/// Like `mix_rows`, for one head and the columns that fill no tile.
///
/// # Safety
/// There must be `rows` weights and as many rows, `pitch` apart, and the sum must have `columns` floats.
#[inline(never)]
unsafe fn mix_rest(
    weights: *const f32,
    (first_row, pitch): (*const f32, isize),
    [rows, columns]: [usize; 2],
    sum: *mut f32,
) {
    // SAFETY: the caller's promise.
    unsafe {
        let sum = core::slice::from_raw_parts_mut(sum, columns);
        for row in 0..rows {
            let weight = *weights.add(row);
            let line = core::slice::from_raw_parts(first_row.offset(row as isize * pitch), columns);
            sum.iter_mut()
                .zip(line)
                .for_each(|(sum, x)| *sum += weight * x);
        }
    }
}
