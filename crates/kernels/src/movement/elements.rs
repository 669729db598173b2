//! Tensors of any type, with any strides.

use super::copy_elements;
use crate::PerAxis;
use crate::buffer::count;

/// Some elements of a slice, all within its bounds.
#[derive(Clone, Debug)]
pub struct Elements<'a> {
    bytes: &'a [u8],
    /// The bytes of one element: 1, 2, 4 or 8.
    width: usize,
    offset: usize,
    /// Each axis's size and stride, outermost first.
    axes: PerAxis<(usize, isize)>,
    len: usize,
}

impl<'a> Elements<'a> {
    /// The offset and the strides count elements. A stride of zero repeats an axis, and a negative one runs it
    /// backwards.
    pub fn new(
        bytes: &'a [u8],
        width: usize,
        offset: usize,
        dims: &[usize],
        strides: &[isize],
    ) -> Self {
        assert!(matches!(width, 1 | 2 | 4 | 8), "no type has this width");
        assert!(dims.len() == strides.len(), "one stride for each axis");
        let axes: PerAxis<_> = dims.iter().copied().zip(strides.iter().copied()).collect();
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
            reach.is_some_and(|(_, last)| last < bytes.len() >> width.trailing_zeros()),
            "a view is empty, or reaches outside its buffer"
        );
        Self {
            bytes,
            width,
            offset,
            axes,
            len: count(dims).expect("a view's size fits the address space"),
        }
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

    pub(crate) fn width(&self) -> usize {
        self.width
    }

    pub(crate) fn axes(&self) -> &[(usize, isize)] {
        &self.axes
    }

    pub(crate) fn dims(&self) -> PerAxis<usize> {
        self.axes.iter().map(|&(size, _)| size).collect()
    }

    /// The first element, or the one at `index` in the row-major order of the leading `rank` axes.
    pub(crate) fn address(&self, rank: usize, mut index: usize) -> *const u8 {
        let mut position = self.offset;
        for &(size, stride) in self.axes[..rank].iter().rev() {
            position = position.wrapping_add_signed((index % size) as isize * stride);
            index /= size;
        }
        self.bytes.as_ptr().wrapping_add(position * self.width)
    }

    /// The same sequence of elements under as few axes as possible, but at least two.
    pub(crate) fn merged(&self) -> Self {
        let mut axes: PerAxis<(usize, isize)> = PerAxis::new();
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
    pub fn as_slice(&self) -> Option<&'a [u8]> {
        let mut real = self.axes.iter().rev().filter(|(size, _)| *size != 1);
        let len = real.try_fold(1, |inner, &(size, stride)| {
            (stride == inner as isize).then(|| inner * size)
        })?;
        Some(&self.bytes[self.offset * self.width..][..len * self.width])
    }

    /// Copies `len` elements from `start` on, in row-major order.
    ///
    /// # Safety
    /// The view must come from `merged` and hold those elements, and as many must be writable.
    pub(crate) unsafe fn gather(&self, mut start: usize, len: usize, mut to: *mut u8) {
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
                let from = self.address(self.axes.len(), start);
                copy_elements(self.width, from, [row_step, step], to, columns, size);
                to = to.add(size[0] * size[1] * self.width);
            }
            start += size[0] * size[1];
        }
    }
}
