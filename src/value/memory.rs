//! The memory of a tensor on the host.

use std::cell::OnceCell;

use bytemuck::Pod;
use onnx_kiln_kernels::Bytes;
use onnx_kiln_onnx::Dtype;

use super::{Storage, Value};
use crate::backend::Buffer;

/// Little-endian elements, at an address that suits their type.
pub(crate) trait Memory {
    fn bytes(&self) -> &[u8];

    /// `None` if a device shares them.
    fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        None
    }

    /// The same memory as a device's, if it is one's.
    fn as_buffer(&self) -> Option<&Buffer> {
        None
    }
}

impl<T: Pod> Memory for Vec<T> {
    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }

    fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        Some(bytemuck::cast_slice_mut(self))
    }
}

impl Memory for Bytes {
    fn bytes(&self) -> &[u8] {
        self
    }

    fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        Some(self)
    }
}

/// The host reads the CPU backend's tensors where they lie.
impl Memory for Buffer {
    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self.on_host().expect("only plain memory is shared"))
    }

    fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        self.on_host_mut().map(bytemuck::cast_slice_mut)
    }

    fn as_buffer(&self) -> Option<&Buffer> {
        Some(self)
    }
}

/// A copy of bytes that lay at an unsuitable address.
pub(super) struct Realigned {
    words: Vec<u64>,
    len: usize,
}

impl Realigned {
    pub fn new(bytes: &[u8]) -> Self {
        Self {
            words: bytemuck::pod_collect_to_vec(bytes),
            len: bytes.len(),
        }
    }
}

impl Memory for Realigned {
    fn bytes(&self) -> &[u8] {
        &self.words.bytes()[..self.len]
    }
}

pub(crate) struct HostBuffer<M: ?Sized = dyn Memory> {
    /// The same elements on the device, once a kernel has needed them.
    pub uploaded: OnceCell<Buffer>,
    pub memory: M,
}

impl HostBuffer {
    /// The elements, which have this type, on the device, if they are there already.
    pub fn on_device(&self, dtype: Dtype) -> Option<&Buffer> {
        let shared = self.memory.as_buffer().filter(|_| dtype == Dtype::F32);
        shared.or(self.uploaded.get())
    }
}

impl Value {
    /// The elements, if they are floats that lie in plain memory, in row-major order.
    pub(crate) fn dense_floats(&self) -> Option<&[f32]> {
        let (layout, len) = (self.layout(), self.len());
        if len == 0 || !layout.is_contiguous() {
            return None;
        }
        let floats = match self.storage() {
            Storage::Device(buffer) => buffer.on_host()?,
            Storage::Host(_) if self.dtype() == Dtype::F32 => self.buffer_as(),
            _ => return None,
        };
        Some(&floats[layout.offset..][..len])
    }
}
