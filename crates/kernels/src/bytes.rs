//! Memory for results of any type.

use core::mem::MaybeUninit;
use core::ops::{Deref, DerefMut};

use crate::buffer::{Out, count};
use crate::{Floats, Result};

/// Bytes that are aligned as `Floats` are.
pub struct Bytes {
    floats: Floats,
    len: usize,
}

/// Writes all of some memory, and gives it back as proof.
pub type Writer<'a> = &'a dyn Fn(&mut [MaybeUninit<u8>]) -> &mut [u8];

impl Out {
    #[inline(always)]
    pub fn byte(self, index: usize) -> *mut u8 {
        self.0.cast::<u8>().wrapping_add(index)
    }
}

impl Bytes {
    /// Room for `len` elements of `width` bytes, and the address to fill it through.
    ///
    /// # Safety
    /// As `Floats::uninit`.
    pub(crate) unsafe fn uninit(len: usize, width: usize) -> Result<(Self, Out)> {
        let len = count(&[len, width])?;
        let whole = len.div_ceil(size_of::<f32>());
        // SAFETY: the caller's promise, but for the end of the last float, which is written here.
        unsafe {
            let (floats, out) = Floats::uninit(&[whole])?;
            if whole > 0 {
                out.at(whole - 1).write(0.0);
            }
            Ok((Self { floats, len }, out))
        }
    }

    pub fn written_by(len: usize, write: Writer<'_>) -> Result<Self> {
        // SAFETY: safe code can give this memory back as bytes only once it has written it.
        unsafe {
            let (bytes, out) = Self::uninit(len, 1)?;
            let written = write(core::slice::from_raw_parts_mut(out.byte(0).cast(), len));
            assert!(
                written.as_mut_ptr() == out.byte(0) && written.len() == len,
                "other memory was written"
            );
            Ok(bytes)
        }
    }

    pub fn copy_of(bytes: &[u8]) -> Result<Self> {
        Self::written_by(bytes.len(), &|place| place.write_copy_of_slice(bytes))
    }

    pub fn into_floats(self) -> Floats {
        self.floats
    }
}

impl Floats {
    pub fn copy_of(values: &[f32]) -> Result<Self> {
        // SAFETY: these are the slice's own bytes.
        let bytes =
            unsafe { core::slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values)) };
        Bytes::copy_of(bytes).map(Bytes::into_floats)
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the floats take up at least `len` bytes.
        unsafe { core::slice::from_raw_parts(self.floats.as_ptr().cast(), self.len) }
    }
}

impl DerefMut for Bytes {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`, and any bytes make a float.
        unsafe { core::slice::from_raw_parts_mut(self.floats.as_mut_ptr().cast(), self.len) }
    }
}
