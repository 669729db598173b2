//! Products of matrices of float64, and of integers of 32 and 64 bits, which wrap around.

use core::array::from_fn;
use core::hint::black_box;
use core::ops::Range;

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::chunk::keep_rolled;
use crate::buffer::{count, filled};
use crate::simd::doubles;
use crate::{Bytes, Result, parallel};

/// A tile has this many rows of `ROW_BYTES`, which makes the eight vectors of sums that V8 keeps in registers.
const ROWS: usize = 4;
const ROW_BYTES: usize = 32;
/// The rows that go past a panel while it is in cache.
const BLOCK_ROWS: usize = 32;

trait Number: Pod {
    /// Of a tile.
    type Row: Pod;

    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    fn plus_multiple(sums: Self::Row, factor: Self, row: Self::Row) -> Self::Row;
}

impl Number for f64 {
    type Row = [Self; ROW_BYTES / size_of::<Self>()];

    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        self + other
    }

    #[inline(always)]
    fn times(self, other: Self) -> Self {
        self * other
    }

    #[inline(always)]
    fn plus_multiple(sums: Self::Row, factor: Self, row: Self::Row) -> Self::Row {
        doubles::plus_multiple(sums, factor, row)
    }
}

macro_rules! wrapping {
    ($($integer:ty),+) => {$(
        impl Number for $integer {
            type Row = [Self; ROW_BYTES / size_of::<Self>()];

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                self.wrapping_add(other)
            }

            #[inline(always)]
            fn times(self, other: Self) -> Self {
                self.wrapping_mul(other)
            }

            #[inline(always)]
            fn plus_multiple(sums: Self::Row, factor: Self, row: Self::Row) -> Self::Row {
                from_fn(|at| sums[at].plus(factor.times(row[at])))
            }
        }
    )+};
}

wrapping!(u32, u64);

/// The loops that know what words mean. All else knows only their width.
struct Loops<Word> {
    tile: fn(&[Word], &[Word], &mut [Word]),
    dot: fn(&[Word], &[Word]) -> Word,
    add_multiple: fn(&mut [Word], Word, &[Word]),
}

impl<Word: Pod> Loops<Word> {
    fn of<T: Number>() -> Self {
        Self {
            tile: |strip, panel, sums| {
                tile::<T>(cast_slice(strip), cast_slice(panel), cast_slice_mut(sums))
            },
            dot: |a, b| bytemuck::cast(dot::<T>(cast_slice(a), cast_slice(b))),
            add_multiple: |sums, factor, row| {
                add_multiple::<T>(
                    cast_slice_mut(sums),
                    bytemuck::cast(factor),
                    cast_slice(row),
                )
            },
        }
    }
}

/// A batch of matrices in one buffer.
pub struct Matrices<'a, T> {
    pub elements: &'a [T],
    /// Where each matrix starts.
    pub starts: &'a [usize],
    /// From one row or column to the next, whichever the product keeps.
    pub line_stride: isize,
    /// Along the axis that the product sums over.
    pub depth_stride: isize,
}

impl<T: Copy> Matrices<'_, T> {
    #[inline(always)]
    fn position(&self, matrix: usize, line: usize, depth: usize) -> usize {
        let offset = line as isize * self.line_stride + depth as isize * self.depth_stride;
        self.starts[matrix].wrapping_add_signed(offset)
    }

    /// Fills panels of `[depth, width]` with these lines. The last panel's spare lines stay as they are.
    #[inline(never)]
    fn pack(
        &self,
        matrix: usize,
        lines: Range<usize>,
        [depth, width]: [usize; 2],
        panels: &mut [T],
    ) {
        for (index, line) in lines.enumerate() {
            let panel = &mut panels[index / width * depth * width..][..depth * width];
            let mut position = self.position(matrix, line, 0);
            for element in panel[index % width..].iter_mut().step_by(width) {
                *element = self.elements[position];
                position = position.wrapping_add_signed(self.depth_stride);
            }
        }
    }
}

/// `[batch, rows, depth] · [batch, depth, columns]`. The result is row-major.
pub struct Product<'a, T> {
    pub left: Matrices<'a, T>,
    pub right: Matrices<'a, T>,
    pub rows: usize,
    pub depth: usize,
    pub columns: usize,
}

impl Product<'_, u32> {
    pub fn of_integers(&self) -> Result<Bytes> {
        multiply(self, &Loops::of::<u32>())
    }
}

impl Product<'_, u64> {
    pub fn of_integers(&self) -> Result<Bytes> {
        multiply(self, &Loops::of::<u64>())
    }

    /// The words are the bits of float64.
    pub fn of_doubles(&self) -> Result<Bytes> {
        multiply(self, &Loops::of::<f64>())
    }
}

#[inline(never)]
fn multiply<T: Pod + Sync>(product: &Product<'_, T>, loops: &Loops<T>) -> Result<Bytes> {
    let tile_columns = ROW_BYTES / size_of::<T>();
    let Product {
        ref left,
        ref right,
        rows,
        depth,
        columns,
    } = *product;
    let batch = left.starts.len();
    // Packing a matrix for one vector would take longer than the product.
    let is_thin = rows.min(columns) == 1;
    let by_dots = is_thin && [left.depth_stride, right.depth_stride] == [1, 1];
    let by_rows = rows == 1 && right.line_stride == 1;
    let packs = !by_dots && !by_rows;
    let packed_len = count(&[columns.next_multiple_of(tile_columns), depth])?;
    let mut panels = filled(if packs { packed_len } else { 0 }, T::zeroed())?;

    // SAFETY: every row is zeroed by the one task that has it.
    let (result, out) = unsafe { Bytes::uninit(count(&[batch, rows, columns])?, size_of::<T>())? };
    let threads = parallel::threads_for(depth.saturating_mul(rows * columns));
    for matrix in 0..batch {
        if packs && (matrix == 0 || right.starts[matrix] != right.starts[matrix - 1]) {
            right.pack(matrix, 0..columns, [depth, tile_columns], &mut panels);
        }
        parallel::for_each(rows.div_ceil(BLOCK_ROWS), threads, &|block| {
            let block = parallel::part(block, BLOCK_ROWS, rows);
            // SAFETY: the blocks are disjoint parts of the result, and zeros are numbers.
            let sums = unsafe {
                let first = out
                    .byte(0)
                    .cast::<T>()
                    .add((matrix * rows + block.start) * columns);
                first.write_bytes(0, block.len() * columns);
                core::slice::from_raw_parts_mut(first, block.len() * columns)
            };
            if packs {
                let mut strips = filled(block.len().next_multiple_of(ROWS) * depth, T::zeroed())?;
                left.pack(matrix, block, [depth, ROWS], &mut strips);
                multiply_block(&strips, &panels, [depth, columns], sums, loops);
            } else if by_dots {
                for (at, sum) in sums.iter_mut().enumerate() {
                    let row =
                        &left.elements[left.position(matrix, block.start + at / columns, 0)..];
                    let column = &right.elements[right.position(matrix, at % columns, 0)..];
                    *sum = (loops.dot)(&row[..depth], &column[..depth]);
                }
            } else {
                for step in 0..depth {
                    let row = &right.elements[right.position(matrix, 0, step)..][..columns];
                    (loops.add_multiple)(sums, left.elements[left.position(matrix, 0, step)], row);
                }
            }
            Ok(())
        })?;
    }
    Ok(result)
}

fn multiply_block<T: Pod>(
    strips: &[T],
    panels: &[T],
    [depth, columns]: [usize; 2],
    sums: &mut [T],
    loops: &Loops<T>,
) {
    let tile_columns = ROW_BYTES / size_of::<T>();
    let mut tile = [0_u64; ROWS * ROW_BYTES / size_of::<u64>()];
    let tile: &mut [T] = cast_slice_mut(&mut tile);
    for (index, panel) in panels.chunks_exact(depth * tile_columns).enumerate() {
        let part = parallel::part(index, tile_columns, columns);
        let strips = strips.chunks_exact(depth * ROWS);
        for (strip, rows) in strips.zip(sums.chunks_mut(ROWS * columns)) {
            (loops.tile)(strip, panel, tile);
            for (row, sums) in rows
                .chunks_mut(columns)
                .zip(tile.chunks_exact(tile_columns))
            {
                if part.len() == tile_columns {
                    row[part.start..][..tile_columns].copy_from_slice(sums);
                } else {
                    row[part.clone()].copy_from_slice(&sums[..part.len()]);
                }
            }
        }
    }
}

#[inline(never)]
#[cfg_attr(relaxed, target_feature(enable = "relaxed-simd"))]
fn tile<T: Number>(strip: &[[T; ROWS]], panel: &[T::Row], tile: &mut [T::Row]) {
    let mut sums = [<T::Row as bytemuck::Zeroable>::zeroed(); ROWS];
    for (factors, &row) in strip.iter().zip(panel) {
        // LLVM would otherwise vectorise integers along the depth, with a shuffle for each.
        keep_rolled();
        for (sums, &factor) in sums.iter_mut().zip(factors) {
            *sums = T::plus_multiple(*sums, factor, row);
        }
    }
    tile.copy_from_slice(&sums);
}

#[inline(never)]
fn dot<T: Number>(a: &[T], b: &[T]) -> T {
    const SUMS: usize = 8;
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<SUMS>(), b.as_chunks::<SUMS>());
    let mut sums = [T::zeroed(); SUMS];
    for (a, b) in a.iter().zip(b) {
        keep_rolled();
        sums = from_fn(|at| sums[at].plus(a[at].times(b[at])));
    }
    let total = black_box(sums).into_iter().fold(T::zeroed(), T::plus);
    let rest = black_box(a_rest).iter().zip(black_box(b_rest));
    rest.fold(total, |total, (&a, &b)| total.plus(a.times(b)))
}

#[inline(never)]
fn add_multiple<T: Number>(sums: &mut [T], factor: T, row: &[T]) {
    for (sum, &element) in sums.iter_mut().zip(row) {
        *sum = sum.plus(factor.times(element));
    }
}
