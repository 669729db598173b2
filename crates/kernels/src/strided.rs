//! Tensors with any strides, and the copy that makes them dense.

use crate::buffer::{Out, count};
use crate::parallel::{self, TOUCH};
use crate::simd::{F32s, LANES, for_vectors};
use crate::{Floats, Result};

/// Some elements of a slice, all within its bounds.
#[derive(Clone, Debug)]
pub struct Strided<'a> {
    data: &'a [f32],
    offset: usize,
    /// Each axis's size and stride, outermost first.
    axes: Vec<(usize, isize)>,
    len: usize,
}

impl<'a> Strided<'a> {
    /// Strides count elements: zero repeats an axis, and a negative one runs it backwards.
    pub fn new(data: &'a [f32], offset: usize, dims: &[usize], strides: &[isize]) -> Self {
        assert!(dims.len() == strides.len(), "one stride for each axis");
        let axes: Vec<_> = dims.iter().copied().zip(strides.iter().copied()).collect();
        let reach = axes
            .iter()
            .try_fold((offset, offset), |(first, last), &(size, stride)| {
                let span = size.checked_sub(1)?.checked_mul(stride.unsigned_abs())?;
                Some(if stride < 0 {
                    (first.checked_sub(span)?, last)
                } else {
                    (first, last.checked_add(span)?)
                })
            });
        assert!(
            reach.is_some_and(|(_, last)| last < data.len()),
            "a view is empty, or reaches outside its buffer"
        );
        Self {
            data,
            offset,
            axes,
            len: count(dims).expect("a view's size fits the address space"),
        }
    }

    /// All of `data`, in row-major order.
    pub fn dense(data: &'a [f32], dims: &[usize]) -> Self {
        assert!(
            count(dims) == Ok(data.len()),
            "the dimensions do not match the data"
        );
        let strides: Vec<isize> = (1..=dims.len())
            .map(|after| dims[after..].iter().product::<usize>() as isize)
            .collect();
        Self::new(data, 0, dims, &strides)
    }

    /// The same elements with their axes in another order.
    pub fn permute(&self, order: &[usize]) -> Self {
        let rank = self.axes.len();
        assert!(
            order.len() == rank && (0..rank).all(|axis| order.contains(&axis)),
            "not an order of the axes"
        );
        Self {
            axes: order.iter().map(|&axis| self.axes[axis]).collect(),
            ..*self
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn axes(&self) -> &[(usize, isize)] {
        &self.axes
    }

    /// The sizes and the strides.
    pub(crate) fn shape<const RANK: usize>(&self) -> ([usize; RANK], [isize; RANK]) {
        assert!(self.axes.len() == RANK, "a tensor has the wrong rank");
        (
            core::array::from_fn(|axis| self.axes[axis].0),
            core::array::from_fn(|axis| self.axes[axis].1),
        )
    }

    /// The first element, or the one at `index` in the row-major order of the leading `rank` axes.
    pub(crate) fn address(&self, rank: usize, mut index: usize) -> *const f32 {
        let mut position = self.offset;
        for &(size, stride) in self.axes[..rank].iter().rev() {
            position = position.wrapping_add_signed((index % size) as isize * stride);
            index /= size;
        }
        self.data.as_ptr().wrapping_add(position)
    }

    /// The same sequence of elements under as few axes as possible, but at least two.
    pub(crate) fn merged(&self) -> Self {
        let mut axes: Vec<(usize, isize)> = Vec::with_capacity(self.axes.len().max(2));
        for &(size, stride) in self.axes.iter().filter(|(size, _)| *size != 1) {
            match axes.last_mut() {
                Some(outer) if outer.1 == stride.wrapping_mul(size as isize) => {
                    *outer = (outer.0 * size, stride)
                }
                _ => axes.push((size, stride)),
            }
        }
        while axes.len() < 2 {
            axes.insert(0, (1, 1));
        }
        Self { axes, ..*self }
    }

    /// The elements, if they already lie in row-major order.
    pub fn as_slice(&self) -> Option<&'a [f32]> {
        let mut real = self.axes.iter().rev().filter(|(size, _)| *size != 1);
        let len = real.try_fold(1, |inner, &(size, stride)| {
            (stride == inner as isize).then(|| inner * size)
        })?;
        Some(&self.data[self.offset..][..len])
    }

    /// The elements in row-major order, copied into `spare` if they do not lie so already.
    pub fn slice_or_copy(&self, spare: &'a mut Option<Floats>) -> Result<&'a [f32]> {
        match self.as_slice() {
            Some(slice) => Ok(slice),
            None => Ok(spare.insert(self.copy()?)),
        }
    }

    /// A row-major copy.
    pub fn copy(&self) -> Result<Floats> {
        // SAFETY: `copy_to` writes `len` floats.
        unsafe {
            let (copy, out) = Floats::uninit(&[self.len])?;
            self.copy_to(out)?;
            Ok(copy)
        }
    }

    /// Like `copy`, for a caller that needs a `Vec`.
    pub fn to_vec(&self) -> Result<Vec<f32>> {
        let mut values = Vec::new();
        values
            .try_reserve_exact(self.len)
            .map_err(|_| crate::OutOfMemory)?;
        // SAFETY: there is room for the `len` floats that `copy_to` writes.
        unsafe {
            self.copy_to(Out(values.as_mut_ptr()))?;
            values.set_len(self.len);
        }
        Ok(values)
    }

    /// # Safety
    /// `len` floats must be writable.
    unsafe fn copy_to(&self, out: Out) -> Result<()> {
        let merged = self.merged();
        let (columns, step) = merged.axes[merged.axes.len() - 1];
        // A transposing copy takes sixteen rows at a time, to use all of each cache line that it reads.
        let unit = if matches!(step, 0 | 1) {
            16
        } else {
            columns.saturating_mul(16)
        };
        parallel::for_ranges(
            self.len.div_ceil(unit),
            unit.saturating_mul(TOUCH),
            &|units| {
                let (start, end) = (
                    units.start * unit,
                    self.len.min(units.end.saturating_mul(unit)),
                );
                // SAFETY: the ranges are disjoint and end at `len`.
                unsafe { merged.gather(start, end - start, out.at(start)) };
                Ok(())
            },
        )
    }

    /// Copies `len` elements from `start` on, in row-major order.
    ///
    /// # Safety
    /// The view must come from `merged` and hold those elements, and `len` floats must be writable.
    pub(crate) unsafe fn gather(&self, mut start: usize, len: usize, mut to: *mut f32) {
        let [.., (rows, row_step), (columns, step)] = self.axes[..] else {
            unreachable!()
        };
        let end = start + len;
        while start < end {
            let (left, column) = (end - start, start % columns);
            let size = if column != 0 || left < columns {
                [1, left.min(columns - column)]
            } else {
                [(left / columns).min(rows - start / columns % rows), columns]
            };
            // SAFETY: the block lies within the last two axes, and within what is left to copy.
            unsafe {
                copy_block(
                    self.address(self.axes.len(), start),
                    [row_step, step],
                    to,
                    columns,
                    size,
                );
                to = to.add(size[0] * size[1]);
            }
            start += size[0] * size[1];
        }
    }
}

/// Copies `[rows, columns]` elements, `steps` apart, into rows that start `pitch` apart.
///
/// # Safety
/// Those elements must be readable and those rows writable, and they must not overlap.
#[inline(never)]
pub(crate) unsafe fn copy_block(
    from: *const f32,
    steps: [isize; 2],
    to: *mut f32,
    pitch: usize,
    size: [usize; 2],
) {
    // V8 turns `memory.copy` into a call out of wasm, which pays only for long runs.
    const LONG: usize = 256;
    let [rows, columns] = size;
    let source = |row: usize, column: usize| {
        from.wrapping_offset(row as isize * steps[0] + column as isize * steps[1])
    };
    let target = |row: usize, column: usize| to.wrapping_add(row * pitch + column);
    // SAFETY: every row and column below is inside `size`.
    unsafe {
        match steps {
            _ if columns < LANES && rows >= LANES => {
                (0..columns).for_each(|column| {
                    (0..rows).for_each(|row| *target(row, column) = *source(row, column))
                });
            }
            [_, 1] if columns >= LONG => {
                (0..rows).for_each(|row| {
                    target(row, 0).copy_from_nonoverlapping(source(row, 0), columns)
                });
            }
            [_, 1] => {
                for row in 0..rows {
                    let (from, to) = (source(row, 0), target(row, 0));
                    for_vectors!(columns, |at, n| F32s::load_some(from.add(at), n, 0.0)
                        .store_some(to.add(at), n));
                }
            }
            [_, 0] => (0..rows).for_each(|row| fill(target(row, 0), columns, *source(row, 0))),
            [1, _] if rows >= LANES && columns >= LANES => {
                // The last tile of each direction overlaps the one before it.
                for column in (0..columns)
                    .step_by(LANES)
                    .map(|column| column.min(columns - LANES))
                {
                    for row in (0..rows).step_by(LANES).map(|row| row.min(rows - LANES)) {
                        let tile = F32s::transpose(core::array::from_fn(|at| {
                            F32s::load(source(row, column + at))
                        }));
                        (0..LANES).for_each(|at| tile[at].store(target(row + at, column)));
                    }
                }
            }
            _ => (0..rows).for_each(|row| {
                (0..columns).for_each(|column| *target(row, column) = *source(row, column))
            }),
        }
    }
}

/// # Safety
/// `len` floats must be writable.
#[inline]
pub(crate) unsafe fn fill(to: *mut f32, len: usize, value: f32) {
    // SAFETY: the caller's promise.
    for_vectors!(len, |at, n| unsafe {
        F32s::splat(value).store_some(to.add(at), n)
    });
}
