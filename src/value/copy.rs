//! Copies of tensors on the host.

use onnx_kiln_kernels::Elements;

use super::Value;
use crate::memory::{byte_count, zeroed};
use crate::{Layout, Result};

impl Value {
    /// A tensor that is not empty, as kernels take it.
    pub(crate) fn host_elements(&self) -> Elements<'_> {
        let Layout {
            dims,
            strides,
            offset,
        } = self.layout();
        Elements::new(self.buffer(), self.width(), *offset, dims, strides)
    }

    /// A tensor that is not empty, in row-major order and a buffer of its own.
    pub(crate) fn copied(&self) -> Result<Self> {
        byte_count(self.dtype(), self.dims())?;
        let copy = self.host_elements().copy()?;
        let layout = Layout::contiguous(self.dims());
        Ok(Self::from_memory(self.dtype(), layout, copy))
    }

    /// The same tensor, which is copied unless its elements lie in row-major order.
    pub(crate) fn row_major(&self) -> Result<Self> {
        if self.is_empty() || self.layout().is_contiguous() {
            return Ok(self.clone());
        }
        self.copied()
    }

    /// The elements of a tensor that lie together, in the order in which they do.
    pub(crate) fn dense_bytes(&self) -> &[u8] {
        &self.buffer()[self.layout().offset * self.width()..][..self.len() * self.width()]
    }

    /// The elements in row-major order.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = zeroed(byte_count(self.dtype(), self.dims())?)?;
        self.copy_into(&mut bytes)?;
        Ok(bytes)
    }

    /// Writes the elements in row-major order.
    pub(crate) fn copy_into(&self, target: &mut [u8]) -> Result<()> {
        if self.is_empty() || self.layout().is_contiguous() {
            target.copy_from_slice(self.dense_bytes());
            return Ok(());
        }
        Ok(self.host_elements().copy_into(target)?)
    }
}
