//! Floats with any strides.

use core::ops::Deref;

use crate::buffer::{Out, count, reserved};
use crate::movement::copy_elements;
use crate::simd::{F32s, for_vectors};
use crate::{Elements, Floats, PerAxis, Result};

/// `Elements` that are known to be floats.
#[derive(Clone, Debug)]
pub struct Strided<'a>(Elements<'a>);

impl<'a> Deref for Strided<'a> {
    type Target = Elements<'a>;

    fn deref(&self) -> &Elements<'a> {
        &self.0
    }
}

impl<'a> From<Strided<'a>> for Elements<'a> {
    fn from(floats: Strided<'a>) -> Self {
        floats.0
    }
}

impl<'a> Strided<'a> {
    /// Strides count elements: zero repeats an axis, and a negative one runs it backwards.
    pub fn new(data: &'a [f32], offset: usize, dims: &[usize], strides: &[isize]) -> Self {
        let bytes = bytemuck::cast_slice(data);
        Self(Elements::new(
            bytes,
            size_of::<f32>(),
            offset,
            dims,
            strides,
        ))
    }

    /// All of `data`, in row-major order.
    pub fn dense(data: &'a [f32], dims: &[usize]) -> Self {
        assert!(
            count(dims) == Ok(data.len()),
            "the dimensions do not match the data"
        );
        let strides: PerAxis<isize> = (1..=dims.len())
            .map(|after| dims[after..].iter().product::<usize>() as isize)
            .collect();
        Self::new(data, 0, dims, &strides)
    }

    /// The same elements with their axes in another order.
    pub fn permute(&self, order: &[usize]) -> Self {
        Self(self.0.permute(order))
    }

    /// The sizes and the strides.
    pub(crate) fn shape<const RANK: usize>(&self) -> ([usize; RANK], [isize; RANK]) {
        let axes = self.axes();
        assert!(axes.len() == RANK, "a tensor has the wrong rank");
        (
            core::array::from_fn(|axis| axes[axis].0),
            core::array::from_fn(|axis| axes[axis].1),
        )
    }

    /// The first element, or the one at `index` in the row-major order of the leading `rank` axes.
    pub(crate) fn address(&self, rank: usize, index: usize) -> *const f32 {
        self.0.address(rank, index).cast()
    }

    /// The same sequence of elements under as few axes as possible, but at least two.
    pub(crate) fn merged(&self) -> Self {
        Self(self.0.merged())
    }

    /// The elements, if they already lie in row-major order.
    pub fn as_slice(&self) -> Option<&'a [f32]> {
        self.0.as_slice().map(bytemuck::cast_slice)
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
        Ok(self.0.copy()?.into_floats())
    }

    /// Like `copy`, for a caller that needs a `Vec`.
    pub fn to_vec(&self) -> Result<Vec<f32>> {
        let mut values: Vec<f32> = reserved(self.len())?;
        // SAFETY: there is room for the floats that `copy_to` writes.
        unsafe {
            self.copy_to(Out(values.as_mut_ptr().cast()), &self.dims())?;
            values.set_len(self.len());
        }
        Ok(values)
    }

    /// # Safety
    /// As for `Elements::gather`.
    pub(crate) unsafe fn gather(&self, start: usize, len: usize, to: *mut f32) {
        // SAFETY: the caller's promise.
        unsafe { self.0.gather(start, len, to.cast()) }
    }
}

/// Copies `[rows, columns]` floats, `steps` apart, into rows that start `pitch` apart.
///
/// # Safety
/// Those floats must be readable and those rows writable, and they must not overlap.
#[inline(always)]
pub(crate) unsafe fn copy_block(
    from: *const f32,
    steps: [isize; 2],
    to: *mut f32,
    pitch: usize,
    size: [usize; 2],
) {
    // SAFETY: the caller's promise.
    unsafe { copy_elements(size_of::<f32>(), from.cast(), steps, to.cast(), pitch, size) }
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
