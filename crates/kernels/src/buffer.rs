//! Memory for results: aligned for vectors, and never zeroed only to be overwritten.

use core::mem::MaybeUninit;
use core::ops::{Deref, DerefMut};

use crate::simd::F32s;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutOfMemory;

pub type Result<T> = core::result::Result<T, OutOfMemory>;

/// The product of the sizes. One that overflows could never be allocated.
pub(crate) fn count(sizes: &[usize]) -> Result<usize> {
    sizes
        .iter()
        .try_fold(1_usize, |product, &size| product.checked_mul(size))
        .ok_or(OutOfMemory)
}

/// An empty list with room for `len` values.
pub(crate) fn reserved<T>(len: usize) -> Result<Vec<T>> {
    let mut values = Vec::new();
    values.try_reserve_exact(len).map_err(|_| OutOfMemory)?;
    Ok(values)
}

pub(crate) fn filled<T: Clone>(len: usize, value: T) -> Result<Vec<T>> {
    let mut values = reserved(len)?;
    values.resize(len, value);
    Ok(values)
}

/// Vectors that are wider than the allocator's alignment of 16 bytes would straddle cache lines, so they start on one.
const ALIGNMENT: usize = if size_of::<F32s>() > size_of::<u128>() {
    64
} else {
    size_of::<u128>()
};

/// The units that it may take to reach that boundary.
const SLACK: usize = ALIGNMENT / size_of::<u128>() - 1;

/// Floats that start on a boundary of `ALIGNMENT`, a little way into their memory.
pub struct Floats {
    vectors: Vec<MaybeUninit<u128>>,
    len: usize,
}

/// How many units lie ahead of the floats.
#[inline(always)]
fn skipped(memory: *const MaybeUninit<u128>) -> usize {
    (memory.addr().wrapping_neg() / size_of::<u128>()) & SLACK
}

/// Where a kernel writes. Its tasks share it, and each writes a part that no other touches.
#[derive(Clone, Copy)]
pub(crate) struct Out(pub *mut f32);

// SAFETY: it is only an address; each write through it is justified where it happens.
unsafe impl Sync for Out {}

impl Out {
    #[inline(always)]
    pub fn at(self, index: usize) -> *mut f32 {
        self.0.wrapping_add(index)
    }
}

impl Floats {
    /// Room for the product of `dims`, and the address to fill it through.
    ///
    /// # Safety
    /// Every element must be written before it is read, and all of them before the buffer is used as a slice.
    pub(crate) unsafe fn uninit(dims: &[usize]) -> Result<(Self, Out)> {
        let len = count(dims)?;
        let mut vectors: Vec<MaybeUninit<u128>> = Vec::new();
        vectors
            .try_reserve_exact(len.div_ceil(4) + SLACK)
            .map_err(|_| OutOfMemory)?;
        let skipped = skipped(vectors.as_ptr());
        // SAFETY: the capacity was just reserved, and the elements need no value.
        unsafe { vectors.set_len(skipped + len.div_ceil(4)) };
        vectors[..skipped].fill(MaybeUninit::new(0));
        if let Some(padded) = vectors.last_mut() {
            padded.write(0);
        }
        let out = Out(vectors.as_mut_ptr().wrapping_add(skipped).cast());
        Ok((Self { vectors, len }, out))
    }

    pub(crate) fn zeros(dims: &[usize]) -> Result<Self> {
        // SAFETY: all elements are written at once.
        unsafe {
            let (floats, out) = Self::uninit(dims)?;
            out.0.write_bytes(0, floats.len);
            Ok(floats)
        }
    }

    /// How many floats into the vectors the first one lies.
    #[inline]
    fn offset(&self) -> usize {
        skipped(self.vectors.as_ptr()) * 4
    }
}

impl Deref for Floats {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        // SAFETY: the vectors hold `len` floats from the offset on, which the caller of `uninit` has written.
        unsafe {
            core::slice::from_raw_parts(
                self.vectors.as_ptr().cast::<f32>().add(self.offset()),
                self.len,
            )
        }
    }
}

impl DerefMut for Floats {
    fn deref_mut(&mut self) -> &mut [f32] {
        let offset = self.offset();
        // SAFETY: as in `deref`.
        unsafe {
            core::slice::from_raw_parts_mut(
                self.vectors.as_mut_ptr().cast::<f32>().add(offset),
                self.len,
            )
        }
    }
}

/// Floats that arrive as little-endian bytes, in pieces of any length.
pub struct Filling {
    floats: Floats,
    written: usize,
}

const _: () = assert!(
    cfg!(target_endian = "little"),
    "weights are copied as they lie in the file"
);

impl Filling {
    pub fn new(len: usize) -> Result<Self> {
        // SAFETY: `finish` hands the buffer out only once it is full.
        Ok(Self {
            floats: unsafe { Floats::uninit(&[len])?.0 },
            written: 0,
        })
    }

    pub fn write(&mut self, bytes: &[u8]) {
        assert!(
            bytes.len() <= self.floats.len * 4 - self.written,
            "more bytes than the tensor holds"
        );
        let start = self
            .floats
            .vectors
            .as_mut_ptr()
            .cast::<f32>()
            .wrapping_add(self.floats.offset())
            .cast::<u8>();
        // SAFETY: the bytes fit, as just checked.
        unsafe {
            start
                .add(self.written)
                .copy_from_nonoverlapping(bytes.as_ptr(), bytes.len())
        };
        self.written += bytes.len();
    }

    pub fn finish(self) -> Floats {
        assert!(
            self.written == self.floats.len * 4,
            "fewer bytes than the tensor holds"
        );
        self.floats
    }
}
