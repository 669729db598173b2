//! Buffers that are filled from their start, over many runs.

use super::Gpu;
use super::memory::Binding;
use crate::backend::{Buffer, View};
use crate::{Layout, Result};

impl Gpu {
    pub(super) fn write_behind(&self, buffer: &Buffer, filled: usize, part: &View) -> Result<()> {
        // A dispatch may not read the buffer that it writes.
        let is_own_part = self.place_of(&part.buffer)? == self.place_of(buffer)?;
        let copy = is_own_part.then(|| self.row_major(part)).transpose()?;
        let layout = Layout {
            offset: filled,
            ..Layout::contiguous(part.dims())
        };
        self.copy_into(copy.as_ref().unwrap_or(part), buffer, &layout)
    }

    /// The device's buffer, and the byte at which this one starts there.
    pub fn place_of(&self, buffer: &Buffer) -> Result<(wgpu::Buffer, u64)> {
        let Binding { buffer, offset } = self.0.connection.binding(buffer)?;
        Ok((buffer, offset))
    }
}
