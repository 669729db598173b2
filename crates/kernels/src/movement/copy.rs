//! Copies whole tensors, in tiles that fit the cache.

use super::{Elements, copy_elements};
use crate::buffer::{Out, count};
use crate::parallel::{self, TOUCH};
use crate::{Bytes, PerAxis, Result};

/// The elements of a tile.
const TILE: usize = 4096;

/// A smaller block takes longer to find than to copy.
const WORTH_A_CALL: usize = 64;

/// An axis of a copy, with its strides in the source and in the target.
#[derive(Clone, Copy, Default)]
struct Axis {
    size: usize,
    from: isize,
    to: usize,
}

/// As few axes as possible, but at least two, innermost first. The first is dense in the target, which is a corner of
/// a row-major tensor with the dimensions `whole`.
fn merged_axes(source: &[(usize, isize)], whole: &[usize]) -> PerAxis<Axis> {
    let single = Axis {
        size: 1,
        from: 1,
        to: 1,
    };
    let mut axes = PerAxis::new();
    let (mut inner, mut to) = (single, 1);
    for (&(size, from), &room) in source.iter().zip(whole).rev() {
        if size > 1 {
            let follows_in_target = to == inner.to * inner.size;
            if follows_in_target && inner.size == 1 {
                inner = Axis { size, from, to };
            } else if follows_in_target && from == inner.from.wrapping_mul(inner.size as isize) {
                inner.size *= size;
            } else {
                axes.push(core::mem::replace(&mut inner, Axis { size, from, to }));
            }
        }
        to *= room;
    }
    axes.push(inner);
    if axes.len() == 1 {
        axes.push(single);
    }
    axes
}

/// The axis that makes the rows of a tile, and the size of a tile. Its columns are along the first axis.
fn choose_tile(axes: &[Axis]) -> (usize, [usize; 2]) {
    let columns = axes[0];
    let outer = || 1..axes.len();
    let is_long = |&axis: &usize| axes[axis].size * columns.size >= WORTH_A_CALL;
    // Along the source's dense axis, a tile uses all of each cache line that it reads.
    let dense = outer()
        .filter(|_| columns.from.unsigned_abs() > 1)
        .find(|axis| axes[*axis].from == 1 && is_long(axis));
    let rows = dense.or_else(|| outer().find(is_long)).unwrap_or(1);
    let widest = match dense {
        Some(_) => TILE / axes[rows].size.min(TILE.isqrt()),
        None => 4 * TILE,
    };
    let width = columns.size.min(widest);
    (rows, [(TILE / width).max(1), width])
}

impl Elements<'_> {
    /// A row-major copy.
    pub fn copy(&self) -> Result<Bytes> {
        // SAFETY: `copy_to` writes all elements.
        unsafe {
            let (copy, out) = Bytes::uninit(self.len(), self.width())?;
            self.copy_to(out, &self.dims())?;
            Ok(copy)
        }
    }

    /// Like `copy`, into the caller's memory.
    pub fn copy_into(&self, target: &mut [u8]) -> Result<()> {
        assert!(
            Some(target.len()) == self.len().checked_mul(self.width()),
            "the target has another size"
        );
        // SAFETY: as just checked.
        unsafe { self.copy_to(Out(target.as_mut_ptr().cast()), &self.dims()) }
    }

    /// Fills a box in a row-major tensor with the dimensions `whole`. `out` is its first element.
    ///
    /// # Safety
    /// The box must be writable.
    pub(crate) unsafe fn copy_to(&self, out: Out, whole: &[usize]) -> Result<()> {
        let axes = merged_axes(self.axes(), whole);
        let (down, [height, width]) = choose_tile(&axes);
        let extent = |axis: usize| match axis {
            0 => width,
            _ if axis == down => height,
            _ => 1,
        };
        let tiles_along = |axis: usize| axes[axis].size.div_ceil(extent(axis));
        let tiles = (0..axes.len()).map(tiles_along).product();
        parallel::for_ranges(tiles, self.len() / tiles * TOUCH, &|range| {
            for mut tile in range {
                let (mut from, mut to, mut size) = (0, 0, [height, width]);
                for (number, axis) in axes.iter().enumerate() {
                    let first = tile % tiles_along(number) * extent(number);
                    tile /= tiles_along(number);
                    from += first as isize * axis.from;
                    to += first * axis.to;
                    if number == 0 {
                        size[1] = width.min(axis.size - first);
                    } else if number == down {
                        size[0] = height.min(axis.size - first);
                    }
                }
                // SAFETY: the tiles lie within the view and the box, and do not overlap.
                unsafe {
                    copy_elements(
                        self.width(),
                        self.address(0, 0).offset(from * self.width() as isize),
                        [axes[down].from, axes[0].from],
                        out.byte(to * self.width()),
                        axes[down].to,
                        size,
                    );
                }
            }
            Ok(())
        })
    }
}

/// Joins the parts along an axis. They agree in all others.
pub fn concat(parts: &[Elements], axis: usize) -> Result<Bytes> {
    let (mut dims, width) = (parts[0].dims(), parts[0].width());
    dims[axis] = 0;
    for part in parts {
        let agrees = |other: usize| other == axis || part.axes()[other].0 == dims[other];
        assert!(
            part.width() == width && part.axes().len() == dims.len() && (0..dims.len()).all(agrees),
            "the parts do not join"
        );
        dims[axis] = dims[axis].saturating_add(part.axes()[axis].0);
    }
    // SAFETY: the parts' boxes cover the result.
    unsafe {
        let (result, mut out) = Bytes::uninit(count(&dims)?, width)?;
        let inner: usize = dims[axis + 1..].iter().product();
        for part in parts {
            part.copy_to(out, &dims)?;
            out = Out(out.byte(part.axes()[axis].0 * inner * width).cast());
        }
        Ok(result)
    }
}
